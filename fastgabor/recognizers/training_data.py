"""From batches of descriptions to one table to learn from, with the labels kept in step."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from fastgabor.extraction.results import Batch
from fastgabor.features.base import Features
from fastgabor.io.inputs import Images
from fastgabor.io.labels import check_label_count

Read = Callable[[Images, Features], Iterable[Batch]]  # Describes inputs, and may skip bad images.


class TrainingData(NamedTuple):
    """The images that could be read."""

    rows: np.ndarray
    labels: np.ndarray | None
    names: list[str]
    indices: list[int]  # Their places in the input.
    seen: int  # How many images there were, the skipped ones included.


def gather(
    batches: Iterable[Batch],
    labels: np.ndarray | None,
    reduce: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> TrainingData:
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
                if not start:
                    length = len(part if labels is None else labels)
                    rows = np.empty((length, part.shape[1]), part.dtype)
                elif start + len(part) > len(rows):  # In place: the table never exists twice.
                    rows.resize((start + len(part), part.shape[1]), refcheck=False)
                rows[start : start + len(part)] = part
            names += batch.names
            indices += batch.indices.tolist()
    if labels is not None:
        check_label_count(seen, labels)
    if not names:
        raise ValueError("there are no images to learn from")
    kept = None if labels is None else labels[indices]
    return TrainingData(rows[: len(names)], kept, names, indices, seen)
