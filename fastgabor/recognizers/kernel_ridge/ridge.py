"""Kernel ridge regression on class indicators, with its leave-one-out answers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from artmap_nb.runtime.threads import runs

OFFSET = 1.0  # Added to the kernel, it gives the regression an intercept.

_JITTER = 1e-3  # Keeps the kernel of the centres invertible when some are copies.
_CHUNK = 512
_NOISES = 1e-4, 1e3  # Less would drown in the kernel's rounding, and more would drown the kernel.

Penalty = float | np.ndarray  # For all examples, or for each.


class Solution(NamedTuple):
    coefficients: np.ndarray  # (centre, class)
    left_out: np.ndarray  # (centre, class): the answer for each centre, had it not been learnt.
    whitening: np.ndarray | None = None  # Where every example is a centre, see `whitening_of`.


def indicators(labels: np.ndarray) -> np.ndarray:
    """(example, class) ones and zeros, for labels that count from 0."""
    return (labels[:, None] == np.arange(labels.max() + 1)).astype(np.float32)


def noise_of(penalty: float, sample_weights: np.ndarray) -> np.ndarray:
    """Each example's penalty: the variance of its target, for a Gaussian process."""
    return np.clip(penalty / sample_weights, *_NOISES)


def whitening_of(kernel: np.ndarray, penalty: Penalty, in_place: bool = False) -> np.ndarray:
    """The lower triangular W for which WᵀW inverts `kernel + OFFSET + penalty I`.

    It is float64, unless it is to be found `in_place` of a float32 kernel, in half the time.
    """
    matrix = np.add(kernel, OFFSET, out=kernel) if in_place else np.add(kernel, OFFSET, dtype=float)
    return _whitening(matrix, penalty)


def solve_exactly(
    kernel: np.ndarray, targets: np.ndarray, penalty: Penalty, in_place: bool = False
) -> Solution:
    """Every example is a centre."""
    whitening = whitening_of(kernel, penalty, in_place)
    coefficients = whitening.T @ (whitening @ targets)
    diagonal = np.einsum("ij,ij->j", whitening, whitening)
    return Solution(coefficients, targets - coefficients / diagonal[:, None], whitening)


def solve_with_centres(
    kernel: np.ndarray,
    against_centres: Callable[[np.ndarray], np.ndarray],
    centres: np.ndarray,
    targets: np.ndarray,
    penalty: Penalty,
) -> Solution:
    """Nyström's method, in memory that does not grow with the examples.

    `kernel` is (centre, centre). `against_centres` gives such rows for other examples, by index.
    """
    scales = np.broadcast_to(penalty, len(targets))[:, None] ** -0.5
    normal = np.add(kernel, OFFSET, dtype=float, order="C")
    moments = np.zeros((len(centres), targets.shape[1]))

    def add(examples: np.ndarray, kernel_rows: np.ndarray) -> None:
        rows = np.add(kernel_rows, OFFSET, dtype=float)
        rows *= scales[examples]
        linalg.blas.dsyrk(1.0, rows.T, 1.0, normal.T, overwrite_c=True)  # Fills one triangle.
        moments[:] += rows.T @ sparse.csr_array(scales[examples] * targets[examples])

    for chunk in runs(len(centres), _CHUNK):
        add(centres[chunk], kernel[chunk])
    others = np.delete(np.arange(len(targets)), centres)
    for chunk in runs(len(others), _CHUNK):
        add(others[chunk], against_centres(others[chunk]))
    whitening = _whitening(normal, _JITTER)
    coefficients, scales = whitening.T @ (whitening @ moments), scales[centres]
    errors = targets[centres] - kernel @ coefficients - OFFSET * coefficients.sum(axis=0)
    # The leverages need no more precision than the kernel has.
    whitening, rows = whitening.astype(kernel.dtype, copy=False), kernel + OFFSET
    rows *= scales
    trmm = linalg.get_blas_funcs("trmm", [rows])
    whitened = trmm(1.0, whitening.T, rows.T, trans_a=True, overwrite_b=True)
    # An example that is left out is no centre either, so its coefficient is held at zero.
    overlap = np.einsum("ij,ij->j", whitened, whitening)
    share = overlap / np.einsum("ij,ij->j", whitening, whitening)
    errors += share[:, None] * coefficients / scales
    leverage = np.einsum("ij,ij->j", whitened, whitened) - share * overlap
    return Solution(
        coefficients, targets[centres] - errors / np.maximum(1 - leverage, 1e-6)[:, None]
    )


def _whitening(matrix: np.ndarray, penalty: Penalty) -> np.ndarray:
    """The lower triangular W for which WᵀW inverts `matrix + penalty I`. Overwrites `matrix`."""
    matrix[np.diag_indices_from(matrix)] += penalty
    factor = linalg.cholesky(matrix.T, overwrite_a=True, check_finite=False)
    return linalg.get_lapack_funcs("trtri", [factor])(factor, overwrite_c=True)[0].T
