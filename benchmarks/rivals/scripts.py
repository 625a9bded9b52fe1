"""Hamilton's features and pipeline from other libraries alone, fit to run as a new process."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.rivals import peers
from tests import reference

_FILTERER = peers.opencv(reference.hamilton_kernels())


def features(paths: Sequence[Any]) -> np.ndarray:
    return np.stack([peers.pooled(_FILTERER, peers.read(path)).ravel() for path in paths])


def hamilton(
    train: Sequence[Any], labels: Sequence[int], test: Sequence[Any], vigilance: float
) -> tuple[np.ndarray, Any]:
    """The answers of nine voters, for the labels 0 and 1; and the PCA."""
    import artlib
    from sklearn.decomposition import PCA

    pca, known = PCA(50, svd_solver="arpack", copy=False), len(train)
    rows = np.vstack([pca.fit_transform(features(train)), pca.transform(features(test))])
    rows = rows.astype(np.float64) / np.linalg.norm(rows, axis=1, keepdims=True)
    rows = np.clip((rows - rows[:known].min()) / np.ptp(rows[:known]), 0, 1)
    coded, rng, votes = np.hstack([rows, 1 - rows]), np.random.default_rng(0), []
    for order in (rng.permutation(known) for _ in range(9)):
        network = artlib.FuzzyARTMAP(rho=vigilance, alpha=1.0, beta=1.0, backend="c++")
        votes.append(network.fit(coded[order], np.take(labels, order)).predict(coded[known:]))
    return np.mean(votes, axis=0) > 0.5, pca
