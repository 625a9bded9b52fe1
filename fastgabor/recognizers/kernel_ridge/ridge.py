"""Kernel ridge regression on class indicators, with its leave-one-out answers."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from artmap_nb.runtime.threads import runs

OFFSET = 1.0  # Added to the kernel, it gives the regression an intercept.

_JITTER = 1e-3  # Keeps the kernel of the centres invertible when some are copies.
_CHUNK = 512
_AXES = 64  # See `_normal_equations`.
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
    others = np.delete(np.arange(len(targets)), centres)

    def equations() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for examples in (centres, others):
            for chunk in runs(len(examples), _CHUNK):
                some = examples[chunk]
                rows = OFFSET + (kernel[chunk] if examples is centres else against_centres(some))
                rows *= scales[some]
                yield rows, scales[some] * targets[some]

    normal, moments = _normal_equations(kernel + OFFSET, equations(), targets.shape[1])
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


def _normal_equations(
    prior: np.ndarray, equations: Iterator[tuple[np.ndarray, np.ndarray]], classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """The lower triangle of `prior + Σ rows.T @ rows`, and `Σ rows.T @ targets`, in float64.

    float32 is twice as fast, but its rounding of a kernel's few strong directions would drown the
    weak ones. So each row is split into its scores on the prior's leading axes and the rest.
    """
    axes = np.linalg.qr(prior @ np.linalg.qr(prior[:, :: len(prior) // _AXES + 1]).Q).Q
    rests, syrk = np.zeros_like(prior, order="F"), linalg.get_blas_funcs("syrk", [prior])
    mixed, moments = np.zeros(axes.shape), np.zeros((len(prior), classes))
    for rows, targets in equations:
        moments += rows.T @ sparse.csr_array(targets)
        scores = rows @ axes
        rows -= scores @ axes.T
        syrk(1.0, rows.T, 1.0, rests, overwrite_c=True)
        mixed += rows.T @ scores + axes @ (scores.T.astype(float) @ scores / 2)
    # A slightly larger diagonal keeps the matrix positive definite, in spite of rounding.
    rests[np.diag_indices_from(rests)] *= 1 + 32 * np.finfo(rests.dtype).eps
    normal = np.add(prior, rests.T, dtype=float, order="C")
    linalg.blas.dsyr2k(1.0, axes, mixed, 1.0, normal.T, overwrite_c=True)
    return normal, moments


def _whitening(matrix: np.ndarray, penalty: Penalty) -> np.ndarray:
    """The lower triangular W for which WᵀW inverts `matrix + penalty I`. Overwrites `matrix`."""
    matrix[np.diag_indices_from(matrix)] += penalty
    factor = linalg.cholesky(matrix.T, overwrite_a=True, check_finite=False)
    return linalg.get_lapack_funcs("trtri", [factor])(factor, overwrite_c=True)[0].T
