"""Which blocks matter to a task, and whether mirror images do, from leave-one-out answers."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from fastgabor.features.signature import BLOCKS
from fastgabor.recognizers.kernel_ridge import calibration, ridge
from fastgabor.recognizers.kernel_ridge.sampling import spread_over_classes
from fastgabor.recognizers.kernel_ridge.similarity import (
    Similarity,
    block_similarities,
    kernel_rates,
)

# The prior, and so the answer when there is one example a class.
_SOURCE_WEIGHTS = {"fine": 1.4, "coarse": 0.8, "edges": 1.0, "colour": 1.0, "energy": 0.3}
_POOLING_WEIGHTS = {"regions": 1.0, "whole": 0.12, "turned": 0.17, "grid": 1.0}
_WEIGHTS = [
    _SOURCE_WEIGHTS[source] * _POOLING_WEIGHTS[pooling]
    for source, pooling in (block.name.split() for block in BLOCKS)
]
_PENALTY = 0.02
# The search is over the logs of the weights, the logit of the mirror's weight, and the logs of the
# penalty and the sharpness; each in units of its prior's deviation.
_PRIOR_MEANS = np.log([*_WEIGHTS, 1.0, _PENALTY, 1.0])
_PRIOR_DEVIATIONS = np.array([1.0] * len(BLOCKS) + [2.0, 1.0, calibration.SHARPNESS_PRIOR])

_SAMPLE, _LEAST_OF_A_CLASS = 640, 5
_EVALUATIONS = 15
_LEAST_MIRROR = 0.1  # Any less is not worth doubling the work.


def choose_similarity(
    examples: np.ndarray, labels: np.ndarray, sample_weights: np.ndarray, n_jobs: int | None
) -> tuple[Similarity, float]:
    """The similarity and the ridge penalty for int8 signatures.

    Their labels count from 0, and their weights have a mean of 1.
    """
    sample = _sample(labels)
    examples, labels = examples[sample], np.unique(labels[sample], return_inverse=True)[1]
    rates, point = kernel_rates(examples), np.zeros(len(_PRIOR_MEANS))
    if (trial := calibration.LeaveOneOutLoss.of(labels, sample_weights[sample])).informative:
        point = minimize(
            cost,
            point,
            (block_similarities(examples, rates, n_jobs), trial),
            jac=True,
            method="L-BFGS-B",
            bounds=[(-4, 4)] * len(point),
            options={"maxfun": _EVALUATIONS, "ftol": 1e-3},
        ).x
    weights, mirror, penalty, _ = _settings(point)
    return Similarity(rates, weights, mirror if mirror >= _LEAST_MIRROR else 0.0), penalty


def cost(
    point: np.ndarray, kernels: np.ndarray, trial: calibration.LeaveOneOutLoss
) -> tuple[float, np.ndarray]:
    """The leave-one-out loss plus the prior's, and its gradient."""
    weights, mirror, penalty, sharpness = _settings(point)
    shares = np.outer(weights, [1, mirror]).astype(np.float32)
    noise = ridge.noise_of(penalty, trial.sample_weights)
    whitening = ridge.whitening_of(np.tensordot(shares, kernels, 2), noise)
    inverse = whitening.T @ whitening
    targets, diagonal = ridge.indicators(trial.labels), inverse.diagonal()[:, None]
    coefficients = inverse @ targets
    logits = sharpness * trial.balanced(targets - coefficients / diagonal)
    loss, by_logit = trial.loss(logits)

    pull = sharpness * trial.balanced(by_logit) / diagonal
    push = (pull * coefficients).sum(axis=1, keepdims=True) / diagonal
    by_kernel = inverse @ (pull @ coefficients.T - push * inverse)
    by_share = np.tensordot(kernels, by_kernel.astype(np.float32), 2)
    by_weight = by_share @ [1, mirror]
    gradient = [
        *(weights * (by_weight - weights @ by_weight)),
        mirror * (1 - mirror) * (weights @ by_share[:, 1]),
        noise @ by_kernel.diagonal(),
        (by_logit * logits).sum(),
    ]
    return loss + point @ point / 2, _PRIOR_DEVIATIONS * gradient + point


def _sample(labels: np.ndarray) -> np.ndarray:
    """Few enough examples to search quickly, and from few enough classes that each has several."""
    if len(labels) <= _SAMPLE:
        return np.arange(len(labels))
    sizes = np.minimum(np.bincount(labels), _LEAST_OF_A_CLASS)
    shuffled = np.random.RandomState(0).permutation(len(sizes))
    classes = shuffled[np.argsort(-sizes[shuffled], kind="stable")]
    members = np.flatnonzero(np.isin(labels, classes[sizes[classes].cumsum() <= _SAMPLE]))
    return members[spread_over_classes(labels[members], _SAMPLE)]


def _settings(point: np.ndarray) -> tuple[np.ndarray, float, float, float]:
    *weights, mirror, penalty, sharpness = _PRIOR_MEANS + _PRIOR_DEVIATIONS * point
    return softmax(weights), float(expit(mirror)), float(np.exp(penalty)), float(np.exp(sharpness))
