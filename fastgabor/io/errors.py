"""What a bad image raises."""


class ImageError(ValueError):
    """An image cannot be used. The message names the file or item, then the cause."""


class MissingImageError(ImageError, FileNotFoundError):
    """A path leads nowhere."""


Errors = dict[int, ImageError]  # By the images' places. They do not name the images.
