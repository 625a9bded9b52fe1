"""Splits into training and test images: seeded random ones, and checks of a user's own."""

import collections
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastgabor.recognizers.kernel_ridge.sampling import places_in_class

MAX_SPLITS = 10_000


class Split(NamedTuple):
    """Indices of images. The training images are in the order in which they are learnt."""

    train: np.ndarray
    test: np.ndarray


def draw_splits(
    labels: np.ndarray, sizes: Mapping[Any, tuple[int, int]], count: int, seed: int | list[int]
) -> list[Split]:
    """Splits with (training, test) images of each class that `sizes` names.

    With one seed, test sets are the same whatever the training sizes, and a larger training set
    holds the smaller. So differences between sizes are not differences of luck.
    """
    members = {label: np.flatnonzero(labels == label) for label in sizes}
    splits = []
    for sequence in np.random.SeedSequence(seed).spawn(count):
        generator = np.random.default_rng(sequence)
        train, test = [], []
        for label, (learnt, tested) in sizes.items():
            order = generator.permutation(members[label])
            test.append(order[:tested])
            train.append(order[tested : tested + learnt])
        splits.append(Split(generator.permutation(np.concatenate(train)), np.concatenate(test)))
    return splits


def stratified_splits(
    labels: np.ndarray, train_size: float, count: int, seed: int, groups: np.ndarray | None = None
) -> list[Split]:
    """Splits that train on a share of each class, or a number of its images, and test on the rest.

    Every class keeps an image on each side. A class of one image is only trained on. `groups`
    stay whole, so with them the sizes are met as nearly as they allow.
    """
    sizes = {}
    for label, images in zip(*np.unique(labels, return_counts=True), strict=True):
        wanted = train_size if train_size >= 1 else round(train_size * images)
        if train_size >= images > 1:
            raise ValueError(
                f"class {str(label)!r} has {images} images: too few to train on {train_size} "
                "and test on the rest"
            )
        learnt = int(max(1, min(wanted, images - 1)))
        sizes[label] = (learnt, images - learnt)
    if not any(tested for _, tested in sizes.values()):
        raise ValueError("every class has only one image, so none is left to test on")
    if groups is None:
        return draw_splits(labels, sizes, count, seed)
    members = collections.defaultdict[object, collections.Counter[Any]](collections.Counter)
    for group, label in zip(groups.tolist(), labels.tolist(), strict=True):
        members[group][label] += 1
    splits, names, contents = [], np.array(list(members)), list(members.values())
    for generator in np.random.default_rng(seed).spawn(count):
        order = generator.permutation(len(names))
        tested = np.isin(groups, names[_test_groups(contents, order, sizes, train_size >= 1)])
        if not tested.any():
            raise ValueError(
                "no group can be left out for testing: its classes need it to train "
                "(an image and its copies count as a group)"
            )
        splits.append(Split(generator.permutation(np.flatnonzero(~tested)), np.flatnonzero(tested)))
    return fewer_examples(splits, labels, train_size, seed) if train_size >= 1 else splits


def fewer_examples(splits: list[Split], labels: np.ndarray, size: float, seed: int) -> list[Split]:
    """The splits with a random share of each class's training images, or at most `size` of them.

    With one seed, a larger training set holds the smaller.
    """
    cut = []
    generators = np.random.default_rng(seed).spawn(len(splits))
    for (train, test), generator in zip(splits, generators, strict=True):
        train = generator.permutation(train)
        _, which, counts = np.unique(labels[train], return_inverse=True, return_counts=True)
        most = size if size >= 1 else np.maximum(1, np.round(size * counts))[which]
        cut.append(Split(train[places_in_class(which) < most], test))
    return cut


def _test_groups(
    contents: list[collections.Counter[Any]],
    order: np.ndarray,
    sizes: Mapping[Any, tuple[int, int]],
    exact: bool,
) -> list[int]:
    """Each group in turn goes to the test side if it brings that nearer to its size.

    `contents` counts each group's classes. If `exact`, classes keep their whole training size.
    """
    spare = {k: tested if exact else learnt + tested - 1 for k, (learnt, tested) in sizes.items()}
    chosen, taken = [], collections.Counter[Any]()
    for group in order.tolist():
        counts = contents[group].items()
        if all(taken[label] + count <= spare[label] for label, count in counts):
            gaps = [(sizes[label][1] - taken[label], count) for label, count in counts]
            nearer = sum(abs(gap) - abs(gap - count) for gap, count in gaps) > 0
            if nearer or not all(taken[label] for label, _ in counts):
                chosen.append(group)
                taken.update(contents[group])
    return chosen


def check_seed(seed: int) -> None:
    if not isinstance(seed, numbers.Integral) or not 0 <= seed < 2**32:
        raise ValueError(f"the seed must be a whole number from 0 to {2**32 - 1}, not {seed!r}")


def given_splits(pairs: Iterable[tuple[ArrayLike, ArrayLike]], images: int) -> list[Split]:
    """A user's own pairs of training and test indices, checked."""
    splits = [Split(*map(np.asarray, pair)) for pair in pairs]
    if not splits:
        raise ValueError("splits is empty")
    for number, split in enumerate(splits):
        for side in split:
            indices = side.ndim == 1 and side.size and side.dtype.kind in "iu"
            if not indices or side.min() < 0 or side.max() >= images:
                raise ValueError(f"split {number} must be two lists of indices below {images}")
        if len(shared := np.intersect1d(*split)):
            raise ValueError(f"split {number} both trains and tests on image {shared[0]}")
    return splits


def without_skipped(splits: list[Split], kept: np.ndarray) -> list[Split]:
    """The same splits, as places among the images that were `kept`."""
    left = [Split(*(kept.searchsorted(s[np.isin(s, kept)]) for s in split)) for split in splits]
    return given_splits(left, len(kept))
