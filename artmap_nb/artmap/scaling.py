"""The range that maps a table's columns to [0, 1]."""

from typing import Any

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.validation import as_kernel_input, not_finite

_VALUES_AT_ONCE = 2**18


def grown_range(known: np.ndarray | None, X: np.ndarray, common: bool, bounds: Any) -> np.ndarray:
    """The rows low and high of a range that holds both `known` and `X`; `known` if that does."""
    if known is not None and bounds is None and _holds(known, X):
        return known
    if bounds is None:
        seen = _range_of(X)
        if common:
            seen[0], seen[1] = seen[0].min(), seen[1].max()
    else:
        seen = _check_bounds(bounds, X)
    if known is not None:
        if seen.tobytes() == known.tobytes():
            return known
        seen = np.array([np.minimum(seen[0], known[0]), np.maximum(seen[1], known[1])])
    if not spans_are_finite(seen):
        raise not_finite(X)
    return seen


def _range_of(X: np.ndarray) -> np.ndarray:
    seen = np.empty((2, X.shape[1]))
    seen[:] = X[0]
    step = max(1, _VALUES_AT_ONCE // X.shape[1])
    for start in range(0, len(X), step):
        if not _widen(seen, as_kernel_input(X[start : start + step], np.float64)):
            raise not_finite(X)
    return seen


def _holds(limits: np.ndarray, X: np.ndarray) -> bool:
    return _contains(as_kernel_input(limits, np.float64), _range_of(X))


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
    if not _holds(limits, X):
        row, column = np.argwhere((limits[0] > X) | (limits[1] < X))[0]
        raise ValueError(
            f"X[{row}, {column}] = {X[row, column]} lies outside the bounds "
            f"[{limits[0, column]}, {limits[1, column]}]. Widen them, or pass bounds=None."
        )
    return limits


@kernel
def spans_are_finite(limits: np.ndarray) -> bool:
    """Whether each high − low is finite and not negative."""
    good = True
    for column in range(limits.shape[1]):
        span = limits[1, column] - limits[0, column]
        good &= (span >= 0) & (span < np.inf)
    return good


@kernel
def _contains(outer: np.ndarray, inner: np.ndarray) -> bool:
    good = True
    for column in range(outer.shape[1]):
        good &= (outer[0, column] <= inner[0, column]) & (inner[1, column] <= outer[1, column])
    return good


@kernel
def _widen(limits: np.ndarray, samples: np.ndarray) -> bool:
    """Make the limits hold the samples. Were they all finite?"""
    low, high, finite = limits[0], limits[1], True
    for row in range(len(samples)):
        for column in range(samples.shape[1]):
            value = samples[row, column]
            finite &= abs(value) < np.inf
            low[column] = value if value < low[column] else low[column]
            high[column] = value if value > high[column] else high[column]
    return finite


@kernel
def scaling_for(limits: np.ndarray) -> np.ndarray:
    """The rows low, high and 1 / (high − low). A constant column is scaled by 0."""
    scaling = np.empty((3, limits.shape[1]))
    for column in range(limits.shape[1]):
        low, high = limits[0, column], limits[1, column]
        scale = 1 / (high - low)
        scaling[0, column], scaling[1, column] = low, high
        scaling[2, column] = scale if 0 < scale < np.inf else 0.0
    return scaling


@kernel
def clip(queries: np.ndarray, scaling: np.ndarray, out: np.ndarray) -> bool:
    """Move the queries to the nearest point of the range. Were they all finite?"""
    finite = True
    for row in range(len(queries)):
        for column in range(queries.shape[1]):
            value = queries[row, column]
            finite &= abs(value) < np.inf
            out[row, column] = min(max(value, scaling[0, column]), scaling[1, column])
    return finite
