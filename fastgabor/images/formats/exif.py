"""What a file's header says about showing it, as Pillow reads that."""

import io

from PIL import Image
from PIL.ExifTags import Base as Tag

from fastgabor.images.formats.common import orientation_in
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
        # A TIFF that Pillow has loaded, or a copy, may be upright already and still have its XMP.
        xmp = b"" if image.format in (None, "TIFF") else image.info.get("xmp", b"")
        return image.getexif().get(Tag.Orientation) or orientation_in(xmp)
    except Exception as error:  # Viewers show a picture with damaged EXIF as it is stored.
        raise_if_system_failure(error)
        return 1
