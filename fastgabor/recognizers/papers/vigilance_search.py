"""Choosing a vigilance and class weights for Fuzzy ARTMAP by cross-validation."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from artmap_nb import FuzzyARTMAP
from artmap_nb.runtime.libraries import serial_libraries
from fastgabor.recognizers.kernel_ridge.sampling import places_in_class

# The largest box, in typical distances between two rows. The first wins unless clearly beaten.
_BOX_SIZES = (1.35, 1.0, 1.7, 2.2, 0.0)
_FOLDS = 5
_ROWS, _COLUMNS = 2000, 512  # A larger table is sampled.
_SHRINKAGE = 0.5  # Of each class's bias, divided by its number of examples.
_TINY = 1e-9


class Setting(NamedTuple):
    vigilance: float
    biases: np.ndarray  # Of each class: the logarithm of a factor for its votes.


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Rows of length 1, or of zeros. An image's distance from the mean says little of its class."""
    rows = np.array(rows, np.float64, order="C")
    lengths = np.sqrt(np.square(rows).sum(axis=1, keepdims=True))
    return np.divide(rows, lengths, out=rows, where=lengths > 0)


def weighted(votes: np.ndarray, biases: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each class's share of the (rows, classes) votes, if they count `exp(bias) / count` times."""
    shares = votes * (np.exp(biases) / counts)
    return shares / shares.sum(axis=1, keepdims=True)


def choose_setting(
    centred: np.ndarray,
    labels: np.ndarray,
    network: Callable[[float], FuzzyARTMAP],
    vigilance: float | None,
    principal: bool,
    seed: int,
) -> Setting:
    """The best vigilance, unless one is given, and the biases that make the classes equally likely.

    `labels` count from 0. `principal` says that the columns are principal components of these rows.
    """
    generator = np.random.default_rng(seed)
    places = places_in_class(labels, generator.random(len(labels)).argsort())
    share = min(1, _ROWS / len(labels))
    sample = places < np.maximum(share * np.bincount(labels), _FOLDS)[labels]
    rows, labels, places = centred[sample], labels[sample], places[sample]
    if rows.shape[1] > _COLUMNS:  # City-block distances are sums, which a sample estimates.
        rows, principal = rows[:, generator.choice(rows.shape[1], _COLUMNS, replace=False)], False
    distance = _typical_distance(unit_rows(centred[sample]), generator)
    options = [max(0, 1 - size * distance) for size in _BOX_SIZES]
    options = options if vigilance is None else [vigilance]

    counts = np.bincount(labels)
    tested = counts[labels] > 1  # A class's only example is needed for training.
    if (counts > 1).sum() < 2:
        return Setting(options[0], np.zeros(len(counts)))
    votes = np.zeros((len(options), len(rows), len(counts)))
    folds = np.where(tested, (places + labels) % _FOLDS, -1)
    with serial_libraries():
        for held, train, test in _splits(rows, folds, principal):
            fair = np.zeros(len(counts)), np.bincount(labels[~held])
            for option, out in zip(options, votes, strict=True):
                fitted = network(option).fit(train, labels[~held])
                out[held] = weighted(fitted.predict_proba(test), *fair) + _TINY
        votes, labels = votes[:, tested], labels[tested]
        biases = [_fair_biases(table, labels) for table in votes]
    scores = [_scores(np.log(v) + b, labels) for v, b in zip(votes, biases, strict=True)]
    best = _clearly_best(scores, labels)
    return Setting(options[best], biases[best])


def _typical_distance(rows: np.ndarray, generator: np.random.Generator) -> float:
    """The mean size of a box around two rows, where the box around everything has size 1."""
    sample = rows[generator.permutation(len(rows))[:256]]
    span = rows.max() - rows.min()
    return float(np.abs(np.diff(sample, axis=0)).mean() / span) if span and len(rows) > 1 else 0


def _splits(
    rows: np.ndarray, folds: np.ndarray, principal: bool
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Which rows each fold holds out, and both sides as the recogniser would scale them."""
    for fold in np.unique(folds[folds >= 0]):
        held = folds == fold
        moved = rows - rows[~held].mean(axis=0, dtype=np.float64)
        if principal:  # New images took no part in the components, so held ones must not.
            axes = np.linalg.eigh(moved[~held].T @ moved[~held]).eigenvectors
            moved = moved @ axes[:, ::-1][:, : max(1, (~held).sum() - 1)]
        yield held, unit_rows(moved[~held]), unit_rows(moved[held])


def _fair_biases(votes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The biases of a logistic model in which every class counts the same, by Newton's method."""
    counts = np.bincount(labels, minlength=votes.shape[1])
    each, known = 1 / counts[labels], counts > 0
    shrinkage, biases = _SHRINKAGE / np.maximum(counts, 1), np.zeros(len(counts))
    for _ in range(20):
        shares = weighted(votes, biases, np.ones_like(counts))
        slope = each @ shares - 1 + shrinkage * biases
        curvature = each @ (shares * (1 - shares)) + shrinkage
        biases -= known * np.clip(slope / curvature, -2, 2) / 2
    return biases


def _scores(evidence: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """From −1 for a clear mistake to 1 for a clear success: accuracy, with less noise."""
    true = np.arange(len(labels)), labels
    others = evidence.copy()
    others[true] = -np.inf
    margins = evidence[true] - others.max(axis=1)
    return np.tanh(2 * margins / (np.abs(margins).mean() + _TINY))


def _clearly_best(scores: Sequence[np.ndarray], labels: np.ndarray) -> int:
    """The option whose gain over the first, less its standard error, is largest."""
    each = 1 / np.bincount(labels)[labels]
    each /= each.sum()
    gains = np.array(scores) - scores[0]
    means = (gains * each).sum(axis=1)
    errors = np.sqrt(np.square((gains - means[:, None]) * each).sum(axis=1))
    return int((means - errors).argmax())
