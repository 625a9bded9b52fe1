"""What `evaluate` is given, as one set of images with their labels, parts and groups."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fastgabor.images.reader import open_images
from fastgabor.io.inputs import Images
from fastgabor.io.items import Source, is_path, name_of
from fastgabor.io.labelled import read_labelled_set
from fastgabor.io.labels import check_spelling, pair_labels


class LabelledImages(NamedTuple):
    """Undecoded images, and an array with a value for each, or None."""

    items: list[Any]
    labels: np.ndarray
    parts: np.ndarray | None  # "train", "val" or "test".
    groups: np.ndarray | None

    def take(self, places: np.ndarray) -> Self:
        parts, groups = (
            None if each is None else each[places] for each in (self.parts, self.groups)
        )
        return type(self)([self.items[at] for at in places], self.labels[places], parts, groups)

    def part(self, name: str, source: str) -> Self:
        """One part or, if the set is not split, all of it."""
        if self.parts is None:
            return self
        if name not in self.parts:
            raise ValueError(f"{source} are split, but have no {name} part")
        return self.take(np.flatnonzero(self.parts == name))


def labelled_images(
    images: Images,
    labels: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    test: Any = None,
    reading: Mapping[str, Any] | None = None,
) -> LabelledImages:
    """`test` is a labelled set's path, or a pair of images and labels. It becomes the test part."""
    data = _one_set(images, labels, groups, reading or {})
    if test is None:
        return data
    if not is_path(test) and not (isinstance(test, tuple | list) and len(test) == 2):
        raise TypeError("test must be a folder of classes, a CSV file or a pair (images, labels)")
    test_images, test_labels = (test, None) if is_path(test) else test
    tested = _one_set(test_images, test_labels, None, reading or {})
    if tested.parts is not None and len(set(tested.parts)) > 1:
        tested = tested.part("test", "the test images")
    return _joined(data.part("train", "the training images"), tested)


def _one_set(
    images: Images, labels: ArrayLike | None, groups: ArrayLike | None, reading: Mapping[str, Any]
) -> LabelledImages:
    parts = None
    if labels is None:
        if not is_path(images):
            raise ValueError(
                "labels are needed, unless images is a folder of classes or a CSV file"
            )
        images, labels, parts, own_groups = read_labelled_set(images)
        groups = own_groups if groups is None else groups
    inputs = open_images(images, **reading)[1].listed()
    checked = pair_labels(inputs, labels)
    if groups is not None:
        if np.shape(groups) != checked.shape:
            raise ValueError(f"there are {len(checked)} images, but {np.size(groups)} groups")
        groups = np.asarray(groups).astype(str)
        if len(blank := np.flatnonzero(np.isin(groups, ["", "nan", "None", "<NA>"]))):
            raise ValueError(f"{name_of(inputs.images[blank[0]], blank[0])} has no group")
    return LabelledImages(list(inputs.images), checked, np.array(parts) if parts else None, groups)


def _joined(train: LabelledImages, test: LabelledImages) -> LabelledImages:
    learnt = set(map(_file_of, train.items))
    for item in test.items:
        if (file := _file_of(item)) and file in learnt:
            raise ValueError(f"{name_of(item, 0)} is among both the training and the test images")
    labels = np.concatenate([train.labels, test.labels])  # Beside a folder's names, 3 becomes "3".
    sides = np.split(labels.astype(str), [len(train.items)])
    places = ("the training images", "the test images")
    check_spelling((at, name) for at, side in zip(places, sides, strict=True) for name in set(side))
    grouped = train.groups is not None and test.groups is not None
    return LabelledImages(
        train.items + test.items,
        labels,
        np.repeat(["train", "test"], [len(train.items), len(test.items)]),
        np.concatenate([train.groups, test.groups]) if grouped else None,
    )


def _file_of(item: Any) -> str | None:
    name = item.name if isinstance(item, Source) and item.stamp() is not None else item
    return os.path.realpath(name) if is_path(name) else None
