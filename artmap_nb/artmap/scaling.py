"""The range that maps a table's columns to [0, 1]."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from artmap_nb.runtime.compiler import inlined, kernel
from artmap_nb.runtime.threads import runs
from artmap_nb.validation import as_kernel_input, not_finite

_VALUES_AT_ONCE = 2**18


def fixed_range(known: np.ndarray | None, X: np.ndarray, bounds: Any) -> np.ndarray:
    """The rows low and high of a range that holds `known` and `bounds`; `known` if that does."""
    limits = _check_bounds(bounds, X)
    if known is None:
        return limits
    return known if contains(known, limits) else range_of(known, start=limits)


def shared(limits: np.ndarray, common: bool) -> np.ndarray:
    """The limits or, if `common`, the outermost of them for every column."""
    return (
        np.repeat([[limits[0].min()], [limits[1].max()]], limits.shape[1], 1) if common else limits
    )


def each_part(X: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Runs of rows as kernels take them, so that no float64 copy of the whole table is made."""
    for at in runs(len(X), max(1, _VALUES_AT_ONCE // X.shape[1])):
        yield at, as_kernel_input(X[at], np.float64)


def holds(limits: np.ndarray, X: np.ndarray) -> bool:
    """Whether all of X lies within the limits. NaN does not."""
    if X.size <= _VALUES_AT_ONCE:
        return _holds(limits, as_kernel_input(X, np.float64))
    return all(_holds(limits, part) for _, part in each_part(X))


def range_of(
    X: np.ndarray, start: np.ndarray | None = None, without: np.ndarray | None = None
) -> np.ndarray:
    """The rows low and high that hold `start`, and X but for the rows `without`."""
    limits, skipped = np.empty((2, X.shape[1])), np.zeros(len(X), bool)
    limits[:] = X[0] if start is None else start
    if without is not None:
        skipped[without] = True
    for at, part in each_part(X):
        if not _widen(limits, part, skipped[at]):
            raise not_finite(X)
    return limits


def _check_bounds(bounds: Any, X: np.ndarray) -> np.ndarray:
    limits = np.empty((2, X.shape[1]))
    try:
        limits[0], limits[1] = bounds
    except (TypeError, ValueError):
        limits[:] = np.nan
    if not spans_are_finite(limits):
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
    return limits


@kernel
def spans_are_finite(limits: np.ndarray) -> bool:
    """Whether each high − low is finite and not negative. limits: (2, columns)."""
    good = True
    for column in range(limits.shape[1]):
        span = limits[1, column] - limits[0, column]
        good &= (span >= 0) & (span < np.inf)
    return good


@kernel
def contains(outer: np.ndarray, inner: np.ndarray) -> bool:
    """Whether one range holds another. Both are (low and high, columns)."""
    good = True
    for column in range(outer.shape[1]):
        good &= (outer[0, column] <= inner[0, column]) & (inner[1, column] <= outer[1, column])
    return good


@kernel
def _holds(limits: np.ndarray, samples: np.ndarray) -> bool:
    """Whether the limits, (2, columns), hold the samples, (rows, columns)."""
    good = True
    for row in range(len(samples)):
        good &= inside(samples[row], limits[0], limits[1])
    return good


@inlined
def inside(sample: np.ndarray, low: np.ndarray, high: np.ndarray) -> bool:
    """Whether a sample lies in a box or range. All are (columns,)."""
    good = True
    for column in range(len(sample)):
        good &= (low[column] <= sample[column]) & (sample[column] <= high[column])
    return good


@inlined
def gap_to(value: float, low: float, high: float) -> float:
    """How far a value lies outside a range."""
    return max(low - value, value - high, 0.0)


@kernel
def _widen(limits: np.ndarray, samples: np.ndarray, skipped: np.ndarray) -> bool:
    """Make the limits hold the samples that are not skipped. Were those all finite?

    limits: (2, columns). samples: (rows, columns). skipped: (rows,).
    """
    low, high, finite = limits[0], limits[1], True
    for row in range(len(samples)):
        for column in range(0 if skipped[row] else samples.shape[1]):
            value = samples[row, column]
            finite &= abs(value) < np.inf
            low[column] = value if value < low[column] else low[column]
            high[column] = value if value > high[column] else high[column]
    return finite


@kernel
def scaling_for(limits: np.ndarray) -> np.ndarray:
    """The limits, (2, columns), and a third row of 1 / (high − low); 0 for a constant column."""
    scaling = np.empty((3, limits.shape[1]))
    for column in range(limits.shape[1]):
        low, high = limits[0, column], limits[1, column]
        scale = 1 / (high - low)
        scaling[0, column], scaling[1, column] = low, high
        scaling[2, column] = scale if 0 < scale < np.inf else 0.0
    return scaling


@kernel
def clip(queries: np.ndarray, scaling: np.ndarray, out: np.ndarray) -> bool:
    """Move the queries to the nearest point of the range. Were they all finite?

    queries, out: (queries, columns). scaling: (3, columns).
    """
    finite = True
    for row in range(len(queries)):
        for column in range(queries.shape[1]):
            value = queries[row, column]
            finite &= abs(value) < np.inf
            out[row, column] = min(max(value, scaling[0, column]), scaling[1, column])
    return finite
