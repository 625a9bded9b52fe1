"""The histogram, mean angle and order of orientation fields, from sums that add up over blocks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastgabor.images.raster import cut, slices_of
from fastgabor.io.arrays import is_dask_array

_DEGREES = 180  # At least so many bins are counted.
_AT_ONCE = 1 << 18  # Pixels.
_VAGUE = 0.25  # Coherence below this is chance, and weighing by it would only add scatter.
_EXPONENTS = np.linspace(1, 0.2, 17)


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
    return np.nan_to_num(np.square(strength, dtype=float) * np.maximum(coherence, _VAGUE))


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
    moments += (
        known,
        known * np.nan_to_num(wavelength),
        weights**2,
        weights**2 / np.maximum(coherence, 0.01),
    )
    counts = np.bincount(places, weights, count * fine).reshape(count, fine)
    return np.column_stack([*(np.bincount(rows, values, count) for values in moments), counts])


@np.errstate(invalid="ignore", divide="ignore")
def summarised(sums: np.ndarray, bins: int = 1) -> Summary:
    """Each pixel has one angle, so where fibres overlap the commoner direction wins too often.

    That sharpens the histogram much as raising it to a power would, and a root undoes it. The
    root is chosen so that the order falls as far as the pixels' coherence calls for.
    """
    (x, y, known, lengths, squares, mixed), counts = sums[:, :6].T, sums[:, 6:]
    turns = np.exp(2j * np.pi * (np.arange(counts.shape[1]) + 0.5) / counts.shape[1])
    coherence = squares / mixed
    orders = np.array([abs((root := counts**power) @ turns) / root.sum(1) for power in _EXPONENTS])
    # These constants are fitted to drawn fibres. The limit is what complete overlap would do.
    # Coherence that is lower still must come from blobs and noise, which do not sharpen anything.
    limit = np.maximum(orders[0] ** 2.5, 0.5)
    wanted = orders[0] * np.clip((coherence / 0.98) ** 2, limit, 1)
    falling = np.minimum.accumulate(orders)[::-1].T
    powers = [
        np.interp(goal, own, _EXPONENTS[::-1]) for goal, own in zip(wanted, falling, strict=True)
    ]
    shares = counts ** np.nan_to_num(powers, nan=1)[:, None]
    shares /= shares.sum(axis=1, keepdims=True)
    mean_angle = np.where(squares > 0, np.arctan2(y, x) / 2 % np.pi % np.pi, np.nan)
    binned = np.nan_to_num(shares).reshape(len(sums), bins, counts.shape[1] // bins).sum(axis=2)
    return Summary(binned, mean_angle, abs(shares @ turns), lengths / known, coherence)
