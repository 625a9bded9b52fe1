"""Kernel ridge regression on class indicators, and scores from its leave-one-out answers."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.optimize import minimize
from scipy.special import log_softmax

OFFSET = 1.0  # Added to the kernel, it gives the regression an intercept.

# A class with more examples answers more strongly, by about this power of their number.
_SIZE_POWER = 0.55
SHARPNESS_DOUBT, _BIAS_DOUBT = 0.7, 0.5  # Deviations of the priors, in logs and logits.
_JITTER = 1e-3  # Keeps the kernel of the centres invertible when some are copies.
_CHUNK = 2048


class Solution(NamedTuple):
    coefficients: np.ndarray  # (centre, class)
    left_out: np.ndarray  # (example, class): the answer for each example, had it not been learnt.


def indicators(labels: np.ndarray) -> np.ndarray:
    """(example, class) ones and zeros, for labels that count from 0."""
    return (labels[:, None] == np.arange(labels.max() + 1)).astype(np.float32)


def inverse(kernel: np.ndarray, penalty: float) -> np.ndarray:
    """`(kernel + OFFSET + penalty I)⁻¹`, in float64."""
    whitening = _whitening(np.add(kernel, OFFSET, dtype=float), penalty)
    return whitening.T @ whitening


def solve_exactly(kernel: np.ndarray, targets: np.ndarray, penalty: float) -> Solution:
    """Every example is a centre."""
    whitening = _whitening(np.add(kernel, OFFSET, dtype=float), penalty)
    coefficients = whitening.T @ (whitening @ targets)
    diagonal = np.einsum("ij,ij->j", whitening, whitening)
    return Solution(coefficients, targets - coefficients / diagonal[:, None])


def solve_with_centres(
    kernel: np.ndarray, centres: np.ndarray, targets: np.ndarray, penalty: float
) -> Solution:
    """Nyström's method: `kernel` is (example, centre), and `centres` indexes its rows."""
    chunks = [slice(start, start + _CHUNK) for start in range(0, len(kernel), _CHUNK)]
    normal = penalty * np.add(kernel[centres], OFFSET, dtype=float)
    moments = np.zeros((len(centres), targets.shape[1]))
    for chunk in chunks:
        rows = np.add(kernel[chunk], OFFSET, dtype=float)
        normal += rows.T @ rows
        moments += rows.T @ targets[chunk]
    whitening = _whitening(normal, penalty * _JITTER)
    coefficients = whitening.T @ (whitening @ moments)
    left_out = np.empty_like(targets)
    for chunk in chunks:
        rows = np.add(kernel[chunk], OFFSET, dtype=float)
        errors = targets[chunk] - rows @ coefficients
        whitened = linalg.blas.dtrmm(1.0, whitening, rows.T, lower=True, overwrite_b=True)
        leverage = np.einsum("ij,ij->j", whitened, whitened)
        # An example that is left out is no centre either, so its coefficient is held at zero.
        own = np.flatnonzero((chunk.start <= centres) & (centres < chunk.stop))
        places, basis = centres[own] - chunk.start, whitening[:, own]
        overlap = np.einsum("ij,ij->j", whitened[:, places], basis)
        share = overlap / np.einsum("ij,ij->j", basis, basis)
        errors[places] += share[:, None] * coefficients[own]
        leverage[places] -= share * overlap
        left_out[chunk] = targets[chunk] - errors / np.maximum(1 - leverage, 1e-6)[:, None]
    return Solution(coefficients, left_out)


def _whitening(matrix: np.ndarray, penalty: float) -> np.ndarray:
    """The lower triangular W for which WᵀW inverts `matrix + penalty I`. Overwrites `matrix`."""
    matrix[np.diag_indices_from(matrix)] += penalty
    factor = linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


class Trial:
    """Judges leave-one-out answers by their log loss, with every class counting the same.

    The only example of a class cannot be recognised without itself, so it is not judged.
    """

    def __init__(self, labels: np.ndarray, counts: np.ndarray) -> None:
        self.labels, self.judged = labels, counts > 1
        self.informative = self.judged.sum() > 1
        typical = np.exp(np.log(counts).mean())
        # From answers to logits, until the examples show better. More rivals mean weaker answers.
        sharpness = 7 + 2.6 * np.log(len(counts))
        self.gains = sharpness * (counts / typical) ** -_SIZE_POWER
        self._own_gains = sharpness * (np.maximum(counts - 1, 1) / typical)[labels] ** -_SIZE_POWER
        present = np.bincount(labels, minlength=len(counts))
        shares = self.judged / np.maximum(present, 1)
        self._weights = shares[labels] * self.judged.sum() / max(shares.sum(), 1e-9)

    def balanced(self, table: np.ndarray) -> np.ndarray:
        """Leave-one-out answers, or slopes by them, scaled to suit the sizes of the classes."""
        own = np.arange(len(table)), self.labels
        out = table * self.gains
        out[own] = table[own] * self._own_gains
        return out

    def loss(self, logits: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss, and its slope by each logit."""
        own, logs = (np.arange(len(logits)), self.labels), log_softmax(logits, axis=1)
        slopes = np.exp(logs)
        slopes[own] -= 1
        return -float(self._weights @ logs[own]), slopes * self._weights[:, None]


def calibrate(left_out: np.ndarray, trial: Trial) -> tuple[np.ndarray, np.ndarray]:
    """For each class, the factor and the bias that turn its answers into logits."""
    if not trial.informative:
        return trial.gains, np.zeros(len(trial.gains))
    answers, judged = trial.balanced(left_out), trial.judged

    def centred(values: np.ndarray) -> np.ndarray:
        # Or classes that are never judged would lose to all the others.
        return _BIAS_DOUBT * judged * (values - values[judged].mean())

    def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.exp(SHARPNESS_DOUBT * point[0]) * answers
        loss, slopes = trial.loss(logits + centred(point[1:]))
        gradient = np.append(SHARPNESS_DOUBT * (slopes * logits).sum(), centred(slopes.sum(0)))
        return loss + point @ point / 2, gradient + point

    start = np.zeros(1 + len(judged))
    point = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=[(-8, 8)] * len(start)).x
    return np.exp(SHARPNESS_DOUBT * point[0]) * trial.gains, centred(point[1:])
