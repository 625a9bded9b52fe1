"""What a file's header says about showing it, as Pillow reads that."""

import io

from PIL import Image
from PIL.ExifTags import Base as Tag

from fastgabor.io.errors import raise_if_system_failure


def annotations(content: bytes, form: str) -> tuple[int | None, bytes | None]:
    """The orientation in a JPEG's or PNG's EXIF or XMP, and its colour profile."""
    try:
        image = Image.open(io.BytesIO(content), formats=[form])
    except Image.UnidentifiedImageError:
        return None, None
    return orientation_of(image), image.info.get("icc_profile")


def orientation_of(image: Image.Image) -> int | None:
    """The orientation in an image's EXIF or XMP."""
    try:
        return image.getexif().get(Tag.Orientation)
    except Exception as error:  # Viewers show a picture with damaged EXIF as it is stored.
        raise_if_system_failure(error)
        return 1
