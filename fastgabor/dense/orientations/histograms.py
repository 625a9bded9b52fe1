"""The histogram, mean angle and order of orientation fields, from sums that add up over blocks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastgabor.images.raster import cut, slices_of
from fastgabor.io.arrays import is_dask_array

_DEGREES = 180  # At least so many bins are counted.
_AT_ONCE = 1 << 18  # Pixels.
_VAGUE, _CLEAR = 0.3, 0.7  # Noise seldom passes the first coherence, and fibres pass the second.


class Summary(NamedTuple):
    """An entry for each region. Where there are no ridges, the shares are 0 and the rest NaN."""

    shares: np.ndarray  # (region, bin)
    mean_angle: np.ndarray
    order: np.ndarray
    wavelength: np.ndarray
    coherence: np.ndarray


def check_bins(bins: int) -> None:
    if not isinstance(bins, int | np.integer) or not 1 <= bins <= 3600:
        raise ValueError(f"bins must be a whole number from 1 to 3600, not {bins!r}")


def weights_of(strength: np.ndarray, coherence: np.ndarray) -> np.ndarray:
    """How much each pixel counts: not at all if it is flat or masked, and little if it is noise."""
    clarity = np.clip((coherence - _VAGUE) / (_CLEAR - _VAGUE), 0.01, 1)
    return np.nan_to_num(np.square(strength, dtype=float) * clarity)


def summed(
    sums_of: Callable[[Sequence[np.ndarray]], np.ndarray], fields: Sequence[np.ndarray]
) -> np.ndarray:
    """Add up `sums_of` over the blocks of fields of one shape. Lazy fields are computed once."""
    if is_dask_array(fields[0]):
        import dask.array

        lazy = [dask.array.asarray(own) for own in fields]
        parts = zip(*(own.rechunk(lazy[0].chunks).to_delayed().flat for own in lazy), strict=True)
        return np.asarray(dask.delayed(sum)(list(map(dask.delayed(sums_of), parts))).compute())
    shape = np.shape(fields[0])
    boxes = cut(tuple(map(range, shape)), [round(_AT_ONCE ** (1 / len(shape)))] * len(shape))
    return np.asarray(sum(sums_of([own[slices_of(box)] for own in fields]) for box in boxes))


def angle_sums(
    fields: Sequence[np.ndarray], regions: np.ndarray | int = 0, count: int = 1, bins: int = 1
) -> np.ndarray:
    """(count, sums) for `summarised`. `regions` gives each pixel's row."""
    weights = weights_of(fields[2], fields[3])
    counted = weights > 0
    angle, wavelength, _, coherence, weights, rows = (
        np.broadcast_to(values, counted.shape)[counted] for values in (*fields, weights, regions)
    )
    fine = bins * -(-_DEGREES // bins)
    places = rows * fine + (angle * np.float64(fine / np.pi)).astype(int) % fine
    known = weights * np.isfinite(wavelength)
    moments = [weights * np.cos(2 * angle), weights * np.sin(2 * angle)]
    moments += known, known * np.nan_to_num(wavelength), weights * coherence
    counts = np.bincount(places, weights, count * fine).reshape(count, fine)
    return np.column_stack([*(np.bincount(rows, values, count) for values in moments), counts])


@np.errstate(invalid="ignore", divide="ignore")
def summarised(sums: np.ndarray, bins: int = 1) -> Summary:
    """Each pixel has one angle, so where fibres overlap the commoner direction wins too often.

    That sharpens the histogram much as raising it to a power would, and a root undoes it. Overlap
    lowers coherence, and the cube of the mean coherence is the exponent that suits drawn fibres.
    """
    (x, y, known, lengths, coherent), counts = sums[:, :5].T, sums[:, 5:]
    total, fine = counts.sum(axis=1), counts.shape[1]
    coherence, counts = coherent / total, counts / total[:, None]
    # Noise lowers coherence too. A histogram that is far from even has suffered little overlap.
    unevenness = abs(counts - 1 / fine).sum(axis=1) / 2
    shares = counts ** np.maximum(coherence**3, unevenness)[:, None]
    shares /= shares.sum(axis=1, keepdims=True)
    order = abs(shares @ np.exp(2j * np.pi * np.arange(fine) / fine))
    mean_angle = np.where(total > 0, np.arctan2(y, x) / 2 % np.pi % np.pi, np.nan)
    binned = np.nan_to_num(shares).reshape(len(sums), bins, fine // bins).sum(axis=2)
    return Summary(binned, mean_angle, order, lengths / known, coherence)
