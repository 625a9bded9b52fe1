"""What a reader gives for a file that describes its own axes."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastgabor.images.geometry import Geometry
from fastgabor.io.errors import ImageError

# Not every function takes volumes, and the readers do not know which one has called them.
IF_A_VOLUME = (
    "if it is a volume, note that feature_maps, region_features, orientation and PixelClassifier "
    "take volume=True (--volume)"
)


@dataclasses.dataclass(frozen=True)
class LazyPixels:
    """Pixels that stay in their file until they are sliced. The channels come last."""

    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...]
    read: Callable[[tuple[slice, ...]], np.ndarray]  # It takes a slice for each spatial axis.

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        return self.read(key[:-1])[..., key[-1]]


class Described(NamedTuple):
    """An image of (H, W, C) or a volume of (D, H, W, C), and what its file says about it."""

    pixels: np.ndarray | LazyPixels
    bands: bool = False  # Whether the channels are bands, and not grey or colours.
    geometry: Geometry | None = None
    band_names: tuple[str, ...] = ()


def distinct_names(names: Sequence[str | None], count: int) -> tuple[str, ...]:
    """Names for `count` bands, or none if they do not tell the bands apart."""
    filled = tuple((name or "").strip() or f"band{band}" for band, name in enumerate(names))
    return filled if any(names) and len(filled) == len(set(filled)) == count else ()


def time_axis_error(frames: int, way_out: str) -> ImageError:
    return ImageError(f"has a time axis of {frames} frames, but only one can be used; {way_out}")
