"""Noticing images whose values lie far from those that a model has learnt.

Classes differ in brightness and contrast too, so such an image would come out as one class.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastgabor.images.raster import Raster, cut
from fastgabor.io.errors import ImageError

_SIDE, _MOST_TILES, _MOST_SAMPLES = 256, 64, 1 << 14
_OTHER_SCALE = 3  # Values that are all larger or smaller by this factor are on another scale.
_OTHER_UNITS = 16  # Images of two dtypes are on two scales if their peaks differ by this factor.
_BLACK = 0.02  # Floats that run to 1 and stay below this are a dark frame.


class ValueRange(NamedTuple):
    """Each is an array with a value for each band, or one for the mean of the colours."""

    low: np.ndarray
    high: np.ndarray
    typical: np.ndarray  # The median absolute value.

    @property
    def peak(self) -> np.ndarray:
        return np.maximum(abs(self.low), abs(self.high))


def sampled_values(raster: Raster) -> np.ndarray:
    """(band, sample): valid values from all over an image, in float64."""
    tiles = cut(raster.whole, [1] * (len(raster.shape) - 2) + [_SIDE] * 2)
    step, parts = (1 + int(min(len(tiles), _MOST_TILES) * _SIDE**2 / _MOST_SAMPLES)) | 1, []
    for at in np.linspace(0, len(tiles) - 1, min(len(tiles), _MOST_TILES), dtype=int):
        pixels = raster.read(tiles[at])
        rows = pixels.reshape(-1, pixels.shape[-1])
        parts.append(rows[:: min(step, 1 + len(rows) // 256)].T.astype(float))
    values = np.hstack(parts)
    values = values if raster.bands else values[:3].mean(axis=0, keepdims=True)
    return values[:, (abs(values) < 1e30).all(axis=0)]


def range_of(samples: Sequence[np.ndarray]) -> ValueRange:
    """The range that holds nearly all of each image's `sampled_values`."""
    samples = [own for own in samples if own.size] or [np.zeros((len(samples[0]), 1))]
    ordered = [np.sort(own) for own in samples]  # This is quicker than `np.quantile`.
    low, high = ([own[:, round(q * (own.shape[1] - 1))] for own in ordered] for q in (0.01, 0.9995))
    sizes = np.sort(abs(np.hstack(samples)))
    return ValueRange(np.min(low, axis=0), np.max(high, axis=0), sizes[:, sizes.shape[1] // 2])


def require_units(found: ValueRange, dtype: str, learnt: ValueRange, learnt_dtype: str) -> None:
    """Refuse another dtype on another scale, and floats that run to 1 beside those that do not."""
    peak, learnt_peak = found.peak.max(), learnt.peak.max()
    if dtype == learnt_dtype and ("float" not in dtype or (peak <= 1) == (learnt_peak <= 1)):
        return
    if peak and not learnt_peak / _OTHER_UNITS < peak < learnt_peak * _OTHER_UNITS:
        raise ImageError(
            f"it holds {dtype} up to {peak:g}, but the scribbled images hold {learnt_dtype} up to "
            f"{learnt_peak:g}; bring it to their scale"
        )


def require_near(raster: Raster, values: np.ndarray, learnt: ValueRange, learnt_dtype: str) -> None:
    """Refuse an image if its sampled `values` are shifted or scaled far from the learnt ones."""
    if not values.size:
        return
    found, dtype = range_of([values]), np.dtype(raster.values.dtype).name
    require_units(found, dtype, learnt, learnt_dtype)
    span, median = learnt.high - learnt.low, np.median(values, axis=1)
    outside = (values < (learnt.low - span)[:, None]) | (values > (learnt.high + span)[:, None])
    shifted = outside.mean(axis=1) > 0.75
    # A few bright specks are no other scale, and nor is a part that shows only the background.
    larger = found.peak > _OTHER_SCALE * learnt.peak
    larger &= found.typical >= _OTHER_SCALE * learnt.typical
    smaller = (_OTHER_SCALE * found.peak < learnt.peak) & (median < learnt.low)
    black = found.peak == 0
    if "float" in dtype:
        black |= (learnt.peak <= 1) & (found.peak < _BLACK * learnt.peak)
    for band in np.flatnonzero((shifted | larger | smaller) & (span > 0) & ~black):
        whose = f"the values of band {band}" if raster.bands else "its values"
        raise ImageError(
            f"{whose} run from {found.low[band]:g} to {found.high[band]:g}, far from the "
            f"{learnt.low[band]:g} to {learnt.high[band]:g} of the scribbled images; bring it to "
            "their scale, or scribble on an image like it too"
        )
