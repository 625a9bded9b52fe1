"""Cutting an image down to what can reach its mask, and filling the missing pixels there."""

import numpy as np

from fastgabor.images.resize import Shape, fitted_shape, nearest_resized
from fastgabor.images.views import is_missing
from fastgabor.io.errors import ImageError

_SMALL = 1 << 14  # Pixels. Cutting such an image would hold the GIL for more than it saves.


def masked_region(
    pixels: np.ndarray, mask: np.ndarray, size: int | Shape | None, reach: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pixels to filter, and the mask at the working `size`, for kernels of this `reach`.

    Missing pixels, and all that lie out of reach, take the mean of those inside: a wild value
    would otherwise spread through the transform.
    """
    if mask.shape != pixels.shape[:2]:
        raise ImageError(f"is {pixels.shape[:2]}, but its mask is {mask.shape}")
    inside = nearest_resized(mask, fitted_shape(mask.shape, size))
    if not inside.any():
        raise ImageError("its mask is empty")
    if size is None and mask.size > _SMALL:
        spans = (np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0))
        box = tuple(
            slice(max(0, span[0] - margin), span[-1] + margin + 1)
            for span, margin in zip(spans, reach, strict=True)
        )
        pixels, mask, inside = pixels[box], mask[box], inside[box]
    elif inside.shape != mask.shape:
        reach = np.ceil((reach + 3) * np.maximum(1, np.divide(mask.shape, inside.shape)))
    if pixels.dtype.kind in "bu" and pixels.itemsize <= 2:
        return pixels, inside
    from scipy.ndimage import maximum_filter  # Slow to import.

    missing = is_missing(pixels).any(axis=2)
    if (missing & mask).any():
        raise ImageError("holds NaN, infinity or no-data pixels inside its mask")
    unused = missing | ~maximum_filter(mask, 2 * reach.astype(int) + 1, mode="constant")
    if unused.any():
        values, pixels = pixels[mask], pixels.astype(np.promote_types(pixels.dtype, np.float32))
        pixels[unused] = (values / np.float64(len(values))).sum(axis=0)
    return pixels, inside
