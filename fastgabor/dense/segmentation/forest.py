"""Extremely randomised trees, which vote beside the network where classes differ in colour.

A class of land cover is a few fields, each with a colour of its own. A network draws one smooth
boundary through them, and is sure of itself far from any. Trees stay close to the examples.
scikit-learn grows them, and they are kept as plain arrays, so that a model's file holds no pickle.
"""

from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.validation import require

_TREES, _DEPTH = 32, 12
_SHARE = 0.7  # Of the vote. The network has the rest.
_MOST_LEAVES = 1000
_GENEROSITY = 0.3  # 1 would make the classes equally common.
_RUN = 128  # Samples whose features stay in the cache together.


class Forest(NamedTuple):
    inputs: np.ndarray  # The features that the trees see.
    nodes: np.ndarray  # (tree, node, 3): an input, and two children. A leaf is its own child.
    thresholds: np.ndarray  # (tree, node): above it, a sample goes to the second child.
    votes: np.ndarray  # (tree, node, class)

    def join(self, features: np.ndarray, some: slice, shares: np.ndarray) -> None:
        """Add its vote to the `shares`, (class, sample), of `some` of (feature, sample)."""
        votes = np.zeros(shares.shape[::-1], np.float32)
        arrays = (np.array(own, order="C") for own in self[1:])  # A loaded one may be read-only.
        _add_votes(features[self.inputs, some], *arrays, votes)
        shares += votes.T * (_SHARE / (1 - _SHARE) / (np.einsum("sc->s", votes) + 1e-20))
        shares /= shares.sum(axis=0)

    def check(self, features: int) -> None:
        """Refuse stored trees that lead outside their arrays, or in circles."""
        count, children = self.nodes.shape[1], self.nodes[..., 1:]
        fit = (children >= np.arange(count)[:, None]).all() and (children < count).all()
        fit &= (self.nodes[..., 0] < len(self.inputs)).all() and (self.inputs < features).all()
        require(fit and self.nodes.size > 0 and self.votes.min() >= 0, "its trees do not fit")


def grow(
    samples: np.ndarray,
    labels: np.ndarray,
    inputs: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
) -> Forest:
    """Grow trees on the `inputs` among (sample, feature).

    The samples stand for `counts` pixels of each class, of which each has its class's `weights`.
    """
    from sklearn.tree import ExtraTreeClassifier

    values, each = np.asfortranarray(samples[:, inputs]), (counts / np.bincount(labels))[labels]
    tree = ExtraTreeClassifier(
        max_depth=_DEPTH,
        min_samples_leaf=2 + len(labels) // (2 * _MOST_LEAVES),
        random_state=np.random.RandomState(0),
    )
    trees = [tree.fit(values, labels, each, check_input=False).tree_ for _ in range(_TREES)]
    shape = _TREES, max(own.node_count for own in trees)
    nodes = np.zeros((*shape, 3), np.uint32)
    nodes[..., 1:] = np.arange(shape[1])[:, None]
    thresholds, votes = np.zeros(shape, np.float32), np.zeros((*shape, len(counts)), np.float32)
    for at, own in enumerate(trees):
        forks = np.flatnonzero(own.children_left > 0)
        nodes[at, forks] = np.c_[own.feature, own.children_left, own.children_right][forks]
        thresholds[at, : own.node_count] = own.threshold
        votes[at, : own.node_count] = own.value[:, 0]
    # Trees seldom vote for a class with few examples, so its votes count for more.
    shares = counts * weights / (counts @ weights)
    votes *= weights / weights.max() / shares.clip(1e-3) ** _GENEROSITY
    return Forest(inputs.astype(np.uint32), nodes, thresholds, votes)


@kernel
def _add_votes(
    values: np.ndarray,
    nodes: np.ndarray,
    thresholds: np.ndarray,
    votes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each tree's votes for (input, sample) to `out`, (sample, class).

    A run of samples descends one level at a time, since branches here would be mispredicted.
    """
    run, places = np.zeros((len(values), _RUN), np.float32), np.empty(_RUN, np.uint32)
    for start in range(0, len(out), _RUN):
        count = min(_RUN, len(out) - start)
        for feature in range(len(values)):
            for at in range(count):
                run[feature, at] = values[feature, start + at]
        for tree in range(len(nodes)):
            own, limits, moved = nodes[tree], thresholds[tree], np.uint32(1)
            for at in range(_RUN):
                places[at] = 0
            while moved:
                moved = np.uint32(0)
                for at in range(_RUN):
                    node = places[at]
                    places[at] = own[node, np.uint32(1 + (run[own[node, 0], at] > limits[node]))]
                    moved |= places[at] ^ node
            for at in range(count):
                for label in range(out.shape[1]):
                    out[start + at, label] += votes[tree, places[at], label]
