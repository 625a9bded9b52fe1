"""Extremely randomised trees, which vote beside the network where classes differ in colour.

A class of land cover is a few fields, each with a colour of its own. A network draws one smooth
boundary through them, and is sure of itself far from any. Trees stay close to the examples.
scikit-learn grows them, and they are kept as plain arrays, so that a model's file holds no pickle.
"""

from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import LANES, load, padded, store
from artmap_nb.validation import require
from fastgabor.numerics.lanes import constant

_TREES, _LEAVES = 24, 160  # A leaf's number must fit in a byte.
_SHARE = 0.7  # Of the vote. The network has the rest.
_GENEROSITY = 0.3  # 1 would make the classes equally common.
_RUN = 1024  # Samples that stay in the cache together.


class Forest(NamedTuple):
    """Trees as lists of splits. All samples start in leaf 0, and split i moves some to leaf i + 1.

    It moves those that are in its leaf, and whose input is above its threshold.
    """

    inputs: np.ndarray  # The numbers of the features that the trees see.
    splits: np.ndarray  # (tree, split, 3): a place among the inputs, a threshold and a leaf.
    votes: np.ndarray  # (tree, leaf, class)

    def join(
        self, features: np.ndarray, some: slice, limits: np.ndarray, shares: np.ndarray
    ) -> None:
        """Mix the trees' votes into the network's `shares`, (class, sample), in place.

        Those are for `some` samples of (feature, sample). `limits` are the network's.
        """
        table = np.zeros((*self.votes.shape[:2], padded(len(shares), LANES)), np.float32)
        table[..., : len(shares)] = self.votes
        values = _as_bytes(features, some, self.inputs, limits)
        _add_votes(values, self.splits.copy(), table, np.empty(table.shape[2], "f4"), shares)
        shares /= shares.sum(axis=0)

    def check(self, features: int) -> None:
        """Refuse stored trees that lead outside their arrays, or whose votes cannot be summed."""
        fit = (self.splits[..., 0] < len(self.inputs)).all() and (self.inputs < features).all()
        require(fit and len(self.votes) and self.votes.shape[1] <= 256, "its trees do not fit")
        require(0 <= self.votes.min() <= self.votes.max() < 1e6, "its trees do not fit")


def grow(
    samples: np.ndarray,
    labels: np.ndarray,
    inputs: np.ndarray,
    limits: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
) -> Forest:
    """Grow trees on the `inputs` among (sample, feature), which they see within the `limits`.

    `counts` are the labelled pixels of each class, and `weights` what each pixel of it weighs.
    """
    from sklearn.tree import ExtraTreeClassifier

    values = _as_bytes(samples.T, slice(None), inputs, limits).T.astype(np.float32)
    each, rng = (counts / np.bincount(labels))[labels], np.random.RandomState(0)
    grower = ExtraTreeClassifier(max_leaf_nodes=_LEAVES, random_state=rng)
    trees = [grower.fit(values, labels, each, check_input=False).tree_ for _ in range(_TREES)]
    most = max(tree.n_leaves for tree in trees)
    splits = np.tile(np.array([0, 255, 0], np.uint8), (_TREES, most - 1, 1))  # These move nothing.
    votes = np.zeros((_TREES, most, len(counts)), np.float32)
    for tree, own_splits, own_votes in zip(trees, splits, votes, strict=True):
        left, right = tree.children_left, tree.children_right
        leaves = np.zeros(tree.node_count, int)  # A left child keeps its parent's leaf.
        for number, node in enumerate(forks := np.flatnonzero(left > 0)):  # Parents come first.
            leaves[left[node]], leaves[right[node]] = leaves[node], number + 1
        own_splits[: len(forks)] = np.c_[tree.feature, tree.threshold, leaves][forks]
        own_votes[leaves[left < 0]] = tree.value[left < 0, 0]
    # Trees seldom vote for a class with few examples, so its votes count for more.
    shares = counts * weights / (counts @ weights)
    votes *= weights / weights.max() / shares.clip(1e-3) ** _GENEROSITY
    return Forest(inputs.astype(np.uint32), splits, votes)


def _as_bytes(
    features: np.ndarray, some: slice, inputs: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """(input, sample): `some` of (feature, sample), from 0 to 255 between its limits."""
    values, (low, high) = features[inputs, some], limits[:, inputs, None]
    values -= low
    values *= 255 / (high - low + 1e-6)
    return np.ascontiguousarray(values.clip(0, 255, out=values), np.uint8)


@kernel
def _add_votes(
    values: np.ndarray, splits: np.ndarray, votes: np.ndarray, sums: np.ndarray, shares: np.ndarray
) -> None:
    """Add the trees' share of the vote for (input, sample) to `shares`.

    Every split looks at every sample. With bytes in vectors, that is quicker than any descent.
    """
    trees, most, pitch = votes.shape
    leaves = np.empty((trees, _RUN + 64), np.uint8)  # A power of two would thrash the cache.
    for start in range(0, values.shape[1], _RUN):
        for tree in range(trees):
            own = leaves[tree]
            for at in range(_RUN):
                own[at] = 0
            for split in range(most - 1):
                row = values[splits[tree, split, 0], start : start + _RUN]
                limit, old = splits[tree, split, 1], splits[tree, split, 2]
                new = np.uint8(split + 1)
                for at in range(len(row)):  # `new` is the highest leaf so far, so `max` moves it.
                    own[at] = max(own[at], np.uint8(new * ((own[at] == old) & (row[at] > limit))))
        for at in range(min(_RUN, values.shape[1] - start)):
            for lane in range(0, pitch, LANES):
                some = constant(0)
                for tree in range(trees):
                    some += load(votes, (tree * most + leaves[tree, at]) * pitch + lane, LANES)
                store(sums, lane, some)
            total = np.float32(1e-20)
            for label in range(len(shares)):
                total += sums[label]
            gain = np.float32(_SHARE / (1 - _SHARE)) / total
            for label in range(len(shares)):
                shares[label, start + at] += gain * sums[label]
