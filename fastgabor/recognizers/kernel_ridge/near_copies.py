"""Near copies: images that were saved again, cropped, scaled or mirrored.

An example that is left out alone is still recognised by its copy, far better than a new image can
be. New images would then all seem unfamiliar. So its copies are left out with it.
"""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np
from scipy import sparse

from artmap_nb.runtime.threads import runs
from fastgabor.recognizers.kernel_ridge.products import CodedRows
from fastgabor.recognizers.kernel_ridge.similarity import Similarity

_GAP = 0.65  # Copies are nearer than this share of the distance to the next example.
_MOST_COPIES = 31
_DETAIL = 0.25  # This share of a compressed code is enough to show a copy.
_LEAST_GROUPS = 3  # A group that is more than a third of its class is a variety of it, not copies.


def near_copies(
    examples: CodedRows, labels: np.ndarray, similarity: Similarity, n_jobs: int | None
) -> Iterator[np.ndarray]:
    """For each example that has copies in its class: its index, and then theirs."""
    either_way = dataclasses.replace(similarity, mirror=1.0, detail=_DETAIL)
    for label in np.flatnonzero(np.bincount(labels) >= 2 * _LEAST_GROUPS):
        members = np.flatnonzero(labels == label)
        kernel = either_way.among(examples.take(members), n_jobs)
        own, most = kernel.diagonal(), len(members) // _LEAST_GROUPS - 1
        for rows in runs(len(members), 256):
            squares = np.maximum(own[rows, None] + own - 2 * kernel[rows], 0)
            yield from (members[group] for group in before_gaps(squares, rows.start, most, _GAP))


def before_gaps(
    squares: np.ndarray, first: int, most: int | np.ndarray, gap: float
) -> Iterator[np.ndarray]:
    """For each image with a few neighbours far nearer than the rest: its index, and then theirs.

    `squares` are the squared distances from the images `first`, `first + 1` … to all. Up to `most`
    neighbours count, if they are nearer than `gap` times the distance to the next.
    """
    np.fill_diagonal(squares[:, first:], np.inf)
    count = min(_MOST_COPIES, int(np.max(most)), squares.shape[1] - 2)
    nearest = np.sort(np.partition(squares, count, axis=1)[:, : count + 1], axis=1)
    found = (nearest[:, :-1] < gap**2 * nearest[:, 1:]) & (np.arange(count) < np.c_[most])
    for row in np.flatnonzero(found.any(axis=1)):
        reach = nearest[row, :-1][found[row]].max()
        yield np.array([first + row, *np.flatnonzero(squares[row] <= reach)])


def joined_groups(groups: Iterable[np.ndarray], count: int) -> np.ndarray:
    """For each of `count` images, the first image that a chain of groups links it with."""
    pairs = np.array([(group[0], other) for group in groups for other in group], int).reshape(-1, 2)
    links = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    components = sparse.csgraph.connected_components(links, directed=False)[1]
    return np.unique(components, return_index=True)[1][components]
