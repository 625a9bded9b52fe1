"""Which images train and which are scored, from what a data set and its user say."""

import dataclasses
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from artmap_nb.validation import check_count
from fastgabor.experiments import splits as splitting
from fastgabor.experiments.copies import with_copies
from fastgabor.experiments.labelled_images import LabelledImages
from fastgabor.experiments.splits import Split
from fastgabor.io.inputs import Inputs

SPLITS, TRAIN_SIZE = 10, 0.8  # Unless the data set has its own split.
SCORED_PARTS = ("test", "val")

Curves = dict[int, list[Split]]  # The splits for each number of shots.


@dataclasses.dataclass
class SplitPlan:
    """`evaluate`'s options for splitting, checked as far as they can be without the images."""

    splits: Any = None
    train_size: float | None = None
    shots: Iterable[int] | None = None
    part: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        splitting.check_seed(self.seed)
        check_count("splits", self.count, splitting.MAX_SPLITS)
        size = TRAIN_SIZE if self.train_size is None else self.train_size
        whole = isinstance(size, numbers.Integral) and size >= 1
        if not whole and not (isinstance(size, numbers.Real) and 0 < size < 1):
            raise ValueError(
                "the training size must be a share between 0 and 1, or a whole number of images "
                f"for each class; not {size!r}"
            )
        if self.part not in (None, *SCORED_PARTS):
            raise ValueError(f"the part to score must be test or val, not {self.part!r}")
        shots = () if self.shots is None else self.shots
        each = shots if isinstance(shots, Iterable) else [shots]
        self.shots = sorted({check_count("shots", count) for count in each})

    @property
    def count(self) -> int:
        """How many random splits, or draws from a fixed training part."""
        return SPLITS if self.splits is None or self.own_splits else self.splits

    @property
    def own_splits(self) -> bool:
        return self.splits is not None and not isinstance(self.splits, numbers.Number)

    def scored_part(self, parts: np.ndarray | None, *, training: bool, saved: bool) -> str | None:
        """The part "test" or "val", or "all" the images; None for random splits or a user's own.

        `training` and `saved` say whether some methods have to be trained, and some already are.
        """
        present = set() if parts is None or self.own_splits else set(parts.tolist())
        if self.part is not None and self.part not in present:
            raise ValueError(f"there is no {self.part} part to score")
        scored = self.part or next((part for part in SCORED_PARTS if part in present), None)
        if not training:
            if self.shots or self.splits is not None or self.train_size is not None:
                raise ValueError(
                    "a saved model is not trained again, so it takes no splits or shots"
                )
            return scored or "all"
        if scored is None and saved:
            raise ValueError(
                "a saved model may have learnt the images that a random split tests; to compare it "
                "with other methods, give the images a train and a test part"
            )
        if scored and "train" not in present:
            raise ValueError(f"there is a {scored} part, but no train part to learn from")
        if scored and self.splits not in (None, 1) and self.train_size is None and not self.shots:
            raise ValueError(
                f"the images are split into train and {scored} already, so {self.splits} splits "
                "would all be alike; give a training size or shots to draw from the train part"
            )
        return scored

    def split(
        self,
        data: LabelledImages,
        part: str | None,
        training: bool,
        kept: np.ndarray,
        originals: np.ndarray,
    ) -> tuple[list[Split], Curves]:
        """Split the images that are `kept`. `originals` gives the first copy of each of those."""
        _, labels, parts, groups = left = data.take(kept)
        learnt = np.full(len(kept), training) & (parts == "train" if part else True)
        if training and len(classes := np.unique(labels[learnt])) < 2:
            found = f"only {str(classes[0])!r}" if len(classes) else "none"
            raise ValueError(f"a comparison needs images of two classes or more, and found {found}")
        if self.own_splits:
            splits = splitting.without_skipped(self._own_splits_of(data), kept)
        elif part is None:
            splits = self.random_splits(labels, with_copies(groups, originals))
        else:
            splits = self.fixed_splits(labels, learnt, part)
        if groups is not None:
            _check_groups(splits, groups, Inputs(left.items).names())
        return splits, self.curve_splits(splits, labels)

    def random_splits(self, labels: np.ndarray, groups: np.ndarray | None) -> list[Split]:
        size = self.train_size or TRAIN_SIZE
        return splitting.stratified_splits(labels, size, self.count, self.seed, groups)

    def fixed_splits(self, labels: np.ndarray, learnt: np.ndarray, part: str) -> list[Split]:
        """The data set's own split or, given a training size, draws from its `learnt` images."""
        if learnt.all():
            raise ValueError("none of the images to score could be read")
        # Shuffled, since ARTMAP depends on the order, and folders list one class after another.
        train = np.random.default_rng(self.seed).permutation(np.flatnonzero(learnt))
        split = Split(train, np.flatnonzero(~learnt))
        if len(train) and not np.isin(labels[split.test], labels[train]).any():
            example, other = (str(labels[side[0]]) for side in split)
            raise ValueError(
                f"the train and {part} parts have no class in common: one has {example!r} and the "
                f"other {other!r}"
            )
        if self.train_size is None:
            return [split]
        for label, count in zip(*np.unique(labels[train], return_counts=True), strict=True):
            if count < self.train_size:
                problem = f"class {str(label)!r} has {count} training images"
                raise ValueError(f"{problem}: too few to train on {self.train_size}")
        return splitting.fewer_examples([split] * self.count, labels, self.train_size, self.seed)

    def curve_splits(self, splits: list[Split], labels: np.ndarray) -> Curves:
        """The splits cut down to each number of shots. A single split gives several draws."""
        drawn = splits * self.count if len(splits) == 1 else splits
        curves = {}
        for shots in self.shots or ():
            most = min(np.unique(labels[s.train], return_counts=True)[1].max() for s in splits)
            if shots > most:
                raise ValueError(
                    f"{shots} shots are too many: no class trains on over {most} images"
                )
            curves[shots] = splitting.fewer_examples(drawn, labels, shots, self.seed)
        return curves

    def _own_splits_of(self, data: LabelledImages) -> list[Split]:
        """The user's splits. They are kept, since a splitter or a generator might not repeat."""
        if hasattr(self.splits, "split"):
            grouping = {} if data.groups is None else {"groups": data.groups}
            self.splits = self.splits.split(np.zeros(len(data.labels)), data.labels, **grouping)
        self.splits = splitting.given_splits(self.splits, len(data.labels))
        return self.splits


def _check_groups(splits: list[Split], groups: np.ndarray, names: list[str]) -> None:
    """Refuse fixed or given splits that cut a group in two."""
    for split in splits:
        shared, *places = np.intersect1d(*(groups[side] for side in split), return_indices=True)
        if len(shared):
            learnt, tested = (names[side[at[0]]] for side, at in zip(split, places, strict=True))
            raise ValueError(
                f"group {str(shared[0])!r} is on both sides of the split: {learnt} trains and "
                f"{tested} is scored; move one of them, or give them different groups"
            )
