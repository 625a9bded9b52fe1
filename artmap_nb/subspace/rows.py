"""Tables as the kernels read them: where they lie, and a run of rows at a time."""

import numpy as np
from numpy.typing import DTypeLike

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.threads import runs
from artmap_nb.runtime.vectors import pointer_to
from artmap_nb.validation import as_kernel_input

_STEP_VALUES = 2**19  # Queries are read twice, and should stay in the cache between.
_STEP_ROWS = 1024
_STEP_WORK = 2**30  # Multiply-adds, or their like: a fraction of a second.


def steps(*views: np.ndarray, row_work: int = 1) -> list[slice]:
    """Runs of rows that are short enough for the cache and for Ctrl-C."""
    step = min(_STEP_ROWS, max(16, _STEP_VALUES // max(view.shape[1] for view in views)))
    step = max(1, min(step, _STEP_WORK // row_work))
    return runs(len(views[0]), step)


def as_rows(table: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """The table with each row in one piece. Some columns of a wider table need no copy."""
    if table.dtype == dtype and table.flags.behaved and table.strides[1] == table.itemsize:
        return table
    return as_kernel_input(table, dtype)


@kernel
def add_rows(rows: np.ndarray, picks: np.ndarray, sign: float, sums: np.ndarray) -> None:
    """`sums += sign * rows[picks].sum(0)`. rows: (rows, columns). sums: (columns,) float64."""
    for pick in picks:
        row = pointer_to(rows[pick], 0)  # So that the loop becomes vectors.
        for column in range(len(sums)):
            sums[column] += sign * row[column]


def mean_of(rows: np.ndarray, picks: np.ndarray) -> np.ndarray:
    """The mean of some rows, summed in float64."""
    add_rows(rows, picks, 1.0, sums := np.zeros(rows.shape[1]))
    return (sums / len(picks)).astype(rows.dtype)
