"""The range that maps a table's columns to [0, 1]."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from artmap_nb.runtime.compiler import inlined, kernel
from artmap_nb.runtime.threads import runs
from artmap_nb.validation import as_kernel_input, not_finite

Bounds = tuple[ArrayLike, ArrayLike]

_VALUES_AT_ONCE = 2**18


def fixed_range(known: np.ndarray | None, X: np.ndarray, bounds: Bounds) -> np.ndarray:
    """A range, (low and high, columns), that holds both `known` and `bounds`."""
    limits = np.empty((2, X.shape[1]))
    try:
        limits[0], limits[1] = bounds
    except (TypeError, ValueError):
        limits[:] = np.nan
    if known is not None and limits.tobytes() == known.tobytes():  # As for each row of a stream.
        limits = known
    elif not spans_are_finite(limits):
        raise ValueError(
            "bounds must be (low, high) with low ≤ high, each a finite number or one for each of "
            f"the {X.shape[1]} columns, not {bounds!r}"
        )
    if not holds(limits, X):
        range_of(X)  # It refuses NaN.
        row, column = np.argwhere((limits[0] > X) | (limits[1] < X))[0]
        raise ValueError(
            f"X[{row}, {column}] = {X[row, column]} lies outside the bounds "
            f"[{limits[0, column]}, {limits[1, column]}]. Widen them, or pass bounds=None."
        )
    return limits if known is None or known is limits else range_of(known, start=limits)


def shared(limits: np.ndarray, common: bool) -> np.ndarray:
    """The limits or, if `common`, the outermost of them for every column."""
    if not common:
        return limits
    return np.repeat([[limits[0].min()], [limits[1].max()]], limits.shape[1], axis=1)


def each_part(X: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Runs of rows as kernels take them, so that no float64 copy of the whole table is made."""
    for at in runs(len(X), max(1, _VALUES_AT_ONCE // X.shape[1])):
        yield at, as_kernel_input(X[at], np.float64)


def holds(limits: np.ndarray, X: np.ndarray) -> bool:
    """Whether all of X lies within the limits. NaN does not."""
    if X.size <= _VALUES_AT_ONCE:
        return clip(as_kernel_input(X, np.float64), limits, np.empty(X.shape))[1]
    return all(clip(part, limits, np.empty(part.shape))[1] for _, part in each_part(X))


def range_of(
    X: np.ndarray, start: np.ndarray | None = None, without: np.ndarray | None = None
) -> np.ndarray:
    """The smallest range that holds `start` and X, ignoring the rows listed in `without`."""
    limits, kept = np.empty((2, X.shape[1])), np.ones(len(X), bool)
    limits[:] = X[0] if start is None else start
    kept[[] if without is None else without] = False
    for at, part in each_part(X):
        rows = part if kept[at].all() else part[kept[at]]
        np.minimum(limits[0], rows.min(axis=0, initial=np.inf), out=limits[0])
        np.maximum(limits[1], rows.max(axis=0, initial=-np.inf), out=limits[1])
    if not np.isfinite(limits).all():
        raise not_finite(X)
    return limits


@np.errstate(over="ignore", invalid="ignore")
def spans_are_finite(limits: np.ndarray) -> bool:
    """Whether each high − low is finite and not negative. limits: (2, columns)."""
    spans = limits[1] - limits[0]
    return bool(spans.min() >= 0 and spans.max() < np.inf)


@inlined
def inside(sample: np.ndarray, low: np.ndarray, high: np.ndarray) -> bool:
    """Whether a sample lies in a box or range. All are (columns,)."""
    good = True
    for column in range(len(sample)):
        good &= (low[column] <= sample[column]) & (sample[column] <= high[column])
    return good


@np.errstate(over="ignore", divide="ignore")
def scaling_for(limits: np.ndarray) -> np.ndarray:
    """The limits, (2, columns), and a third row of 1 / (high − low); 0 for a constant column."""
    scales = 1 / (limits[1] - limits[0])
    return np.array([*limits, np.where(np.isfinite(scales), scales, 0)])


@kernel
def clip(rows: np.ndarray, limits: np.ndarray, out: np.ndarray) -> tuple[bool, bool]:
    """Move the rows to the nearest point of a range. Were they all finite, and all within it?

    rows, out: (rows, columns). limits: (low, high and perhaps more; columns).
    """
    finite = within = True
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            value = rows[row, column]
            out[row, column] = moved = min(max(value, limits[0, column]), limits[1, column])
            finite &= abs(value) < np.inf
            within &= moved == value
    return finite, within
