"""The histogram, mean angle and order of orientation fields, from sums that add up over blocks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastgabor.images.raster import cut, slices_of
from fastgabor.io.arrays import is_dask_array

_DEGREES = 180  # At least so many bins are counted.
_AT_ONCE = 1 << 18  # Pixels.
_VAGUE, _CLEAR = 0.45, 0.7  # Of coherence. White noise stays below the first; fibres pass both.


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
    return np.nan_to_num(np.square(strength, dtype=float) * _clarity(coherence))


def _clarity(coherence: np.ndarray) -> np.ndarray:
    return np.clip((coherence - _VAGUE) / (_CLEAR - _VAGUE), 0.02, 1)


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
    """Turn the `angle_sums` of each region into its statistics."""
    (x, y, known, lengths, coherent), counts = sums[:, :5].T, sums[:, 5:]
    total, fine = counts.sum(axis=1), counts.shape[1]
    shares = _without_overlap(counts / total[:, None], coherent / total)
    binned = np.nan_to_num(shares).reshape(len(sums), bins, fine // bins).sum(axis=2)
    mean_angle = np.where(total > 0, np.arctan2(y, x) / 2 % np.pi % np.pi, np.nan)
    # If most ridges lie beyond the bank's range, the few that were read would mislead.
    wavelength = np.where(known > total / 2, lengths / known, np.nan)
    return Summary(binned, mean_angle, _order(shares), wavelength, coherent / total)


def _without_overlap(shares: np.ndarray, coherence: np.ndarray) -> np.ndarray:
    """Each pixel has one angle, so where fibres overlap the commoner direction wins too often.

    The mean coherence tells how much they overlap. The constants are fitted to drawn fibres.
    """
    even, order = 1 / shares.shape[1], _order(shares)
    # Overlap sharpens a histogram much as a power would, and a root undoes that. Noise lowers
    # coherence too, so a histogram that is far from even is changed little.
    unevenness = abs(shares - even).sum(axis=1) / 2
    shares = shares ** np.maximum(coherence**3 * _clarity(coherence), unevenness)[:, None]
    shares /= shares.sum(axis=1, keepdims=True)
    # No root brings back stray fibres that won no pixel at all. They are spread evenly.
    seen = np.clip((coherence / 0.93) ** 2, order**2.5, 1)
    kept = np.fmin(np.fmax(seen * order / _order(shares), seen), 1)[:, None]
    return np.asarray(kept * shares + (1 - kept) * even)


def _order(shares: np.ndarray) -> np.ndarray:
    turns = np.exp(2j * np.pi * np.arange(shares.shape[1]) / shares.shape[1])
    return np.asarray(np.minimum(abs(shares @ turns), 1))
