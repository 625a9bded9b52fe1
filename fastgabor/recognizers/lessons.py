"""From batches of descriptions to one table to learn from, with the labels kept in step."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from artmap_nb import validation
from fastgabor.features.base import Features
from fastgabor.features.streaming import Batch
from fastgabor.images.sources import Images, as_items, check_not_flattened, count_of

Items = Sequence[Any] | Iterator[Any]
Read = Callable[[Any, Features], Iterable[Batch]]  # Describes items, and may skip bad ones.


class Lesson(NamedTuple):
    """The images that could be read."""

    rows: np.ndarray
    labels: np.ndarray | None
    names: list[str]


def labelled_items(
    images: Images, y: ArrayLike | None, required: bool
) -> tuple[Items, np.ndarray | None]:
    """The images, undecoded, once every mistake that shows without decoding is ruled out."""
    check_not_flattened(images, y)
    items = as_items(images)
    labels = validation.check_labels(y) if required or y is not None else None
    if (count := count_of(items)) is not None:
        _check_count(count, labels)
    return items, labels


def gather(
    batches: Iterable[Batch],
    labels: np.ndarray | None,
    reduce: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> Lesson:
    """Join the batches, keeping only what `reduce` makes of each."""
    rows = np.empty((0, 0), np.float32)
    names: list[str] = []
    indices: list[int] = []
    seen = 0
    for batch in batches:
        seen += len(batch.names) + len(batch.failures)
        if labels is not None and seen > len(labels):
            raise ValueError(f"there are more images than the {len(labels)} labels")
        if batch.names:
            part, start = reduce(batch.features), len(names)
            if labels is not None and len(part) == len(labels):
                rows = part
            else:
                if not start and labels is not None:
                    rows = np.empty((len(labels), part.shape[1]), np.float32)
                elif start + len(part) > len(rows):  # In place: the table never exists twice.
                    rows.resize((start + len(part), part.shape[1]), refcheck=False)
                rows[start : start + len(part)] = part
            names += batch.names
            indices += batch.indices.tolist()
    _check_count(seen, labels)
    if not names:
        raise ValueError("there are no images to learn from")
    return Lesson(rows[: len(names)], None if labels is None else labels[indices], names)


def _check_count(images: int, labels: np.ndarray | None) -> None:
    if labels is not None and images != len(labels):
        raise ValueError(f"there are {images} images, but {len(labels)} labels")
