"""Batches of rows, and what happens to the images that give none."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from fastgabor.extraction.kind import Kind

OnError = Literal["raise", "skip"]

BATCH_BYTES = 32 << 20
_BATCH_ROWS = 256


class Failure(NamedTuple):
    """An image that gave no features.

    Attributes
    ----------
    row : int
        Its place in the input.
    name : str
        Its path, or "image 7" if it has none.
    cause : str
        What is wrong with it.
    """

    row: int
    name: str
    cause: str

    def __str__(self) -> str:
        return f"{self.name}: {self.cause}"


@dataclasses.dataclass(frozen=True)
class Batch:
    """What `stream` yields: the features of consecutive images.

    It unpacks as `names, features`; a skipped image is in neither.

    Attributes
    ----------
    names : list of str
        Each image's path, or "image 7" if it has none.
    features : ndarray
        A float32 row for each name.
    indices : ndarray
        Each row's place in the input, for picking its label.
    failures : list of `Failure`
        The images that were skipped.
    """

    names: list[str]
    features: np.ndarray
    indices: np.ndarray
    failures: list[Failure]

    def __iter__(self) -> Iterator[Any]:
        return iter((self.names, self.features))


def check_on_error(on_error: OnError) -> None:
    if on_error not in ("raise", "skip"):
        raise ValueError(f"on_error must be 'raise' or 'skip', not {on_error!r}")


def batch_rows(features: Kind) -> int:
    """The default length of a batch of these features: a power of two."""
    return 1 << (min(_BATCH_ROWS, max(1, BATCH_BYTES // (4 * features.count))).bit_length() - 1)
