"""The examples that a `Recognizer` keeps. Each counts once, however often it is given."""

import dataclasses
import warnings
from collections.abc import Iterator, Set
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from artmap_nb import validation
from artmap_nb.runtime.threads import runs
from fastgabor.io.items import name_of
from fastgabor.recognizers.kernel_ridge.growing_array import GrowingArray
from fastgabor.recognizers.kernel_ridge.layout import COLUMNS

# Another processor or release may round a few of an image's bytes the other way.
_MOST_ROUNDED = COLUMNS // 16
_RUNS, _RUN = 32, 16  # Images are first compared in so many runs of so many columns.
_CANDIDATES = 8  # The nearest by those columns, which are then compared in all.


class TrainingImages(NamedTuple):
    """Images to learn, in the order that they came."""

    rows: np.ndarray  # int8 descriptions.
    labels: np.ndarray
    weights: np.ndarray
    names: np.ndarray  # Objects. None where an image has no name.
    numbers: np.ndarray  # Their places in the call.

    def take(self, which: np.ndarray) -> Self:
        """The images with these sorted indices. Nothing is copied if they are all there are."""
        return self if len(which) == len(self.rows) else type(self)(*(part[which] for part in self))

    def named(self, first: int) -> np.ndarray:
        """The names. An image without one is called by its number, counted from `first`."""
        pairs = zip(self.names, self.numbers.tolist(), strict=True)
        return np.array([name or name_of(None, first + number) for name, number in pairs], object)

    def merged(self) -> tuple[Self, np.ndarray]:
        """The images with their last copies' labels and weights, and a mask of the first copies."""
        count, firsts = len(self.rows), first_copies(self.rows, self.rows)
        lasts = np.arange(count)
        np.maximum.at(lasts, firsts, np.arange(count))
        lasts = lasts[firsts]
        for place in np.flatnonzero(self.labels != self.labels[lasts])[:1]:
            names = (
                self.names[at] or name_of(None, self.numbers[at]) for at in (place, lasts[place])
            )
            message = "{} and {} look the same but have different labels; the later one counts"
            warnings.warn(message.format(*names), stacklevel=1)
        merged = self._replace(labels=self.labels[lasts], weights=self.weights[lasts])
        return merged, firsts == np.arange(count)


@dataclasses.dataclass(frozen=True)
class Examples:
    """Distinct images. Each array but `classes` has a row for each."""

    rows: GrowingArray
    classes: np.ndarray
    labels: np.ndarray  # Indices into `classes`, each of which has an example.
    weights: np.ndarray
    names: np.ndarray
    numbered: int  # The next nameless image gets this number, so that no name is used twice.

    @classmethod
    def of(cls, given: TrainingImages, numbered: int = 0) -> Self:
        if not len(given.rows):
            raise ValueError("no example would be left; a model needs at least one")
        classes, labels = validation.merge_classes(None, given.labels)
        columns = labels.astype(np.int64), given.weights, given.named(0)
        numbered = max(numbered, int(given.numbers[-1]) + 1)
        return cls(GrowingArray(given.rows), classes, *columns, numbered)

    @classmethod
    def distinct(cls, given: TrainingImages, numbered: int = 0) -> Self:
        """Each image once, where it first came, unless it has no weight."""
        given, firsts = given.merged()
        kept = np.flatnonzero(firsts & (given.weights > 0))
        examples = cls.of(given._replace(rows=given.rows[:, :0]).take(kept), numbered)
        # The rows are copied just once, and with room, so that the next example does not move them.
        rows = GrowingArray.with_room([given.rows[at : at + 1] for at in kept])
        return dataclasses.replace(examples, rows=rows)

    def __len__(self) -> int:
        return len(self.labels)

    def revised(self, given: TrainingImages, places: np.ndarray) -> Self:
        """The examples after each image has corrected the one at its place, or been added for −1.

        Some examples may have no weight afterwards, and some classes no example.
        """
        new, known = given.take(np.flatnonzero(places < 0)), places >= 0
        classes, labels = validation.merge_classes(self.classes, given.labels)

        def merged(old: np.ndarray, values: np.ndarray) -> np.ndarray:
            column = np.concatenate([old, values[~known]])
            column[places[known]] = values[known]
            return column

        labels = merged(classes.searchsorted(self.classes)[self.labels], labels)
        weights = merged(self.weights, given.weights)
        names = np.concatenate([self.names, new.named(self.numbered)])
        named = known & given.names.astype(bool)
        names[places[named]] = given.names[named]
        numbered = self.numbered + int(new.numbers.max(initial=-1)) + 1
        return type(self)(self.rows.plus(new.rows), classes, labels, weights, names, numbered)

    def picked(self, exemplars: object) -> np.ndarray:
        """A mask of the examples, from their names, their indices or a mask."""
        given = list(exemplars) if isinstance(exemplars, Set | Iterator) else exemplars
        chosen, mask = np.array(np.ravel(np.asarray(given)).tolist()), np.zeros(len(self), bool)
        if chosen.dtype.kind in "UO":
            wanted = set(map(str, chosen))
            for missing in sorted(wanted - set(self.names)):
                raise ValueError(f"no example is named {missing!r}; see exemplar_names_")
            return np.array([name in wanted for name in self.names])
        try:
            mask[chosen if chosen.size else []] = True
        except IndexError as error:
            raise ValueError(f"exemplars must pick from {len(self):,} examples: {error}") from None
        return mask

    def as_images(self) -> TrainingImages:
        labels = self.classes[self.labels]
        return TrainingImages(
            self.rows.values, labels, self.weights, self.names, np.arange(len(self))
        )


def first_copies(rows: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each description, the first row of `among` that shows the same image; or −1."""
    places = np.arange(len(rows)) if rows is among else np.full(len(rows), -1)
    for row, candidates in _candidates(rows, among):
        for other in candidates:
            gaps = np.abs(np.subtract(rows[row, :COLUMNS], among[other, :COLUMNS], dtype=np.int16))
            if gaps.max() <= 1 and np.count_nonzero(gaps) <= _MOST_ROUNDED:
                places[row] = places[other] if rows is among else other  # It may be a copy too.
                break
    return places


def _candidates(rows: np.ndarray, among: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each row that may have a copy, with the few rows of `among` that are likeliest to be one.

    If `rows` is `among`, those are earlier rows.
    """
    ours, theirs = (
        table[:, :COLUMNS].reshape(-1, _RUNS, COLUMNS // _RUNS)[..., :_RUN]
        for table in (rows, among)
    )
    # One column of each run tells nearly all images apart. In its own table a row is its own
    # nearest neighbour, so there the second is wanted. An exact search is slow among many alike
    # rows. This one may give three times the true distance, so a copy shows as 3 or less.
    tree, rank = KDTree(theirs[..., 0], balanced_tree=False), 1 + (rows is among)
    nearest = tree.query(ours[..., 0], [rank], eps=2, p=np.inf, distance_upper_bound=4)[0]
    if not len(suspects := np.flatnonzero(nearest <= 3)):
        return
    # The frames of a fixed camera are all that close, so only the nearest are compared in full.
    others = suspects if rows is among else np.arange(len(among))
    points = theirs[others].reshape(len(others), -1).astype(np.float32)
    norms = np.square(points).sum(axis=1)
    for some in runs(len(suspects), 256):
        stop = some.stop if rows is among else None
        products = ours[suspects[some]].reshape(-1, _RUNS * _RUN) @ points[:stop].T
        for place, line in enumerate(norms[:stop] - 2 * products, some.start):
            if len(line := line[:place] if rows is among else line):
                best = line.argpartition(min(_CANDIDATES, len(line)) - 1)[:_CANDIDATES]
                yield suspects[place], others[np.sort(best)]
