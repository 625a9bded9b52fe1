"""The examples that a `Recognizer` keeps. Each counts once, however often it is given."""

import dataclasses
import functools
import warnings
from collections.abc import Iterator, Set
from typing import Any, NamedTuple, Self

import numpy as np

from artmap_nb import validation
from artmap_nb.runtime.compiler import inlined, kernel
from fastgabor.features.signature import BLOCKS
from fastgabor.io.items import name_of
from fastgabor.recognizers.kernel_ridge.growing_array import Growing
from fastgabor.recognizers.kernel_ridge.similarity import COLUMNS, Signatures

# Another processor or release may round a few of an image's bytes the other way.
_MOST_ROUNDED = COLUMNS // 16
_PROBE = slice(BLOCKS[1].start, BLOCKS[1].start + 64)  # Enough to tell nearly all images apart.


class Given(NamedTuple):
    """Images to learn, in the order that they came."""

    rows: np.ndarray  # int8 descriptions.
    labels: np.ndarray
    weights: np.ndarray
    names: np.ndarray  # Objects. None where an image has no name.
    numbers: np.ndarray  # Their places in the call.

    def take(self, which: np.ndarray) -> Self:
        """The images with these sorted indices, uncopied if that is all."""
        return self if len(which) == len(self.rows) else type(self)(*(part[which] for part in self))

    def named(self, first: int) -> np.ndarray:
        """The names, with nameless images counted on from `first`."""
        pairs = zip(self.names, self.numbers.tolist(), strict=True)
        return np.array([name or name_of(None, first + number) for name, number in pairs], object)

    def distinct(self) -> Self:
        """Each image once: where it first came, but with the label and weight that it last had."""
        count = len(self.rows)
        firsts = first_copies(self.rows, self.rows)
        if len(kept := np.flatnonzero(firsts == np.arange(count))) == count:
            return self
        lasts = np.arange(count)
        np.maximum.at(lasts, firsts, np.arange(count))
        for place in np.flatnonzero(self.labels != self.labels[lasts[firsts]])[:1]:
            last = lasts[firsts[place]]
            names = (self.names[at] or name_of(None, self.numbers[at]) for at in (place, last))
            message = "{} and {} look the same but have different labels; the later one counts"
            warnings.warn(message.format(*names), stacklevel=1)
        return self.take(kept)._replace(
            labels=self.labels[lasts[kept]], weights=self.weights[lasts[kept]]
        )


@dataclasses.dataclass(frozen=True)
class Examples:
    """Distinct images. Each array but `classes` has a row for each."""

    rows: Growing
    norms: Growing
    classes: np.ndarray
    labels: np.ndarray  # Indices into `classes`, each of which has an example.
    weights: np.ndarray
    names: np.ndarray
    numbered: int  # The next nameless image gets this number, so that no name is used twice.

    @classmethod
    def of(cls, given: Given, numbered: int = 0) -> Self:
        if not len(given.rows):
            raise ValueError("no example would be left; a model needs at least one")
        rows, norms, _ = Signatures.of(given.rows)
        classes, labels = validation.merge_classes(None, given.labels)
        columns = labels.astype(np.int64), given.weights, given.named(0)
        numbered = max(numbered, int(given.numbers[-1]) + 1)
        return cls(Growing(rows), Growing(norms), classes, *columns, numbered)

    def __len__(self) -> int:
        return len(self.labels)

    @functools.cached_property
    def signatures(self) -> Signatures:
        return Signatures(self.rows.values, self.norms.values, np.arange(len(self), dtype=np.int64))

    def revised(self, given: Given, places: np.ndarray) -> Self:
        """With distinct images as corrections of the examples at `places`, or for −1 as new ones.

        Some examples may have no weight afterwards, and some classes no example.
        """
        new, known = given.take(np.flatnonzero(places < 0)), places >= 0
        classes, labels = validation.merge_classes(self.classes, given.labels)
        columns = []
        for old, values in (
            (classes.searchsorted(self.classes)[self.labels], labels),
            (self.weights, given.weights),
        ):
            columns.append(np.concatenate([old, values[~known]]))
            columns[-1][places[known]] = values[known]
        names = np.concatenate([self.names, new.named(self.numbered)])
        named = known & given.names.astype(bool)
        names[places[named]] = given.names[named]
        rows, norms = self.rows.plus(new.rows), self.norms.plus(Signatures.of(new.rows).norms)
        numbered = self.numbered + int(new.numbers.max(initial=-1)) + 1
        return type(self)(rows, norms, classes, columns[0], columns[1], names, numbered)

    def picked(self, exemplars: Any) -> np.ndarray:
        """A mask of the examples, from their names, their indices or a mask."""
        given = list(exemplars) if isinstance(exemplars, Set | Iterator) else exemplars
        chosen, mask = np.array(np.ravel(given).tolist()), np.zeros(len(self), bool)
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

    def have_twins(self) -> bool:
        """Whether an image is here under two labels, as format 1 allowed."""
        rows = self.rows.values
        return bool((first_copies(rows, rows) != np.arange(len(self))).any())

    def as_given(self) -> Given:
        labels = self.classes[self.labels]
        return Given(self.rows.values, labels, self.weights, self.names, np.arange(len(self)))


def first_copies(rows: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each description, the first row of `among` that shows the same image; or −1."""
    probes = (np.array(table[:, _PROBE], order="C") for table in (rows, among))
    tables = (validation.as_kernel_input(table, np.int8) for table in (rows, among))
    places = _first_copies(*tables, *probes)
    while rows is among and (places != (earlier := places[places])).any():
        places = earlier  # A copy of a copy.
    return places


@kernel
def _first_copies(
    rows: np.ndarray, among: np.ndarray, probes: np.ndarray, their_probes: np.ndarray
) -> np.ndarray:
    """`first_copies` for int8 tables, given the same few columns of each."""
    places = np.full(len(rows), -1, np.int64)
    for row in range(len(rows)):
        for other in range(len(among)):
            if _nearly_equal(probes[row], their_probes[other]) and _nearly_equal(
                rows[row, :COLUMNS], among[other, :COLUMNS]
            ):
                places[row] = other
                break
    return places


@inlined
def _nearly_equal(first: np.ndarray, second: np.ndarray) -> bool | np.bool_:
    most, total = np.int32(0), np.int32(0)
    for index in range(len(first)):
        gap = np.int32(abs(np.int32(first[index]) - np.int32(second[index])))
        most, total = max(most, gap), np.int32(total + gap)
    return most <= 1 and total <= _MOST_ROUNDED
