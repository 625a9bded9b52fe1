"""An array of any library as an image."""

import numpy as np

from fastgabor.io.arrays import as_array
from fastgabor.io.errors import ImageError
from fastgabor.io.items import Item


def as_image(item: Item) -> np.ndarray:
    """Its real values as (H, W, C), uncopied if possible."""
    pixels = item if type(item) is np.ndarray else as_array(item)
    if pixels.dtype.kind not in "buif":
        found = "complex values" if pixels.dtype.kind == "c" else type(item).__name__
        raise ImageError(f"expected real pixel values, a PIL image, bytes or a path, not {found}")
    if pixels.ndim not in (2, 3):
        raise ImageError(f"has shape {pixels.shape}; an image is (H, W) or (H, W, channels)")
    if pixels.size == 0:
        raise ImageError(f"has shape {pixels.shape}, and so no pixels")
    return pixels if pixels.ndim == 3 else pixels[:, :, None]
