"""Near copies among the examples: images that were saved again, cropped, scaled or mirrored.

An example that is left out alone is still recognised by its copy, far better than a new image can
be. New images would then all seem unfamiliar. So its copies are left out with it.
"""

from collections.abc import Iterator

import numpy as np

from fastgabor.recognizers.kernel_ridge.products import Signatures
from fastgabor.recognizers.kernel_ridge.similarity import Similarity

_GAP = 0.65  # Copies are nearer than this share of the distance to the next example.
_MOST_COPIES = 31
_LEAST_GROUPS = 3  # A larger part of a class than one in so many is a variety of it.


def near_copies(
    examples: Signatures, labels: np.ndarray, similarity: Similarity, n_jobs: int | None
) -> Iterator[np.ndarray]:
    """For each example that has copies in its class: its index, and then theirs."""
    either_way = Similarity(similarity.rates, similarity.weights, mirror=1.0)
    for label in np.flatnonzero(np.bincount(labels) >= 2 * _LEAST_GROUPS):
        members = np.flatnonzero(labels == label)
        kernel = either_way.among(examples.take(members), n_jobs)
        squares = np.maximum(kernel.diagonal()[:, None] + kernel.diagonal() - 2 * kernel, 0)
        np.fill_diagonal(squares, np.inf)
        most = min(_MOST_COPIES, len(members) // _LEAST_GROUPS - 1)
        nearest = np.sort(np.partition(squares, most, axis=1)[:, : most + 1], axis=1)
        before_gap = nearest[:, :-1] < _GAP**2 * nearest[:, 1:]
        for row in np.flatnonzero(before_gap.any(axis=1)):
            reach = nearest[row, :-1][before_gap[row]].max()
            yield members[[row, *np.flatnonzero(squares[row] <= reach)]]
