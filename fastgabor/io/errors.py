"""What a bad image raises."""

import contextlib
from collections.abc import Iterator


class ImageError(ValueError):
    """An image cannot be used. The message names the file or item, then the cause."""


class MissingImageError(ImageError, FileNotFoundError):
    """A path leads nowhere."""


Errors = dict[int, ImageError]  # By each image's place. The messages lack the images' names.


def named(error: ImageError, name: str) -> ImageError:
    """`error`, with a name in front."""
    return type(error)(f"{name}: {error}")


@contextlib.contextmanager
def naming(name: str) -> Iterator[None]:
    """Put a name in front of any `ImageError`."""
    try:
        yield
    except ImageError as error:
        raise named(error, name) from error.__cause__
