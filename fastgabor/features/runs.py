"""Cutting images, and their masks, into runs that fit in memory."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from fastgabor.images.sources import held

_HELD_BYTES = 64 << 20


def runs(
    items: Iterable[Any], masks: Iterable[Any] | None, length: int
) -> Iterator[list[tuple[Any, ...]]]:
    """Runs of (image,) or (image, mask) that are few and small enough to hold in memory."""
    steady = [_steady(items, False), *([] if masks is None else [_steady(masks, True)])]
    run: list[tuple[Any, ...]] = []
    size = 0
    try:
        for index, image in enumerate(steady[0]):
            entry = (image, *itertools.islice(steady[-1], len(steady) - 1))
            if len(entry) < len(steady):
                raise ValueError(f"there are only {index} masks, but more images")
            run.append(entry)
            size += sum(getattr(getattr(part, "content", 0), "nbytes", 0) for part in entry)
            if len(run) == length or size >= _HELD_BYTES:
                yield run
                run, size = [], 0
        if not isinstance(masks, itertools.repeat) and list(itertools.islice(steady[-1], 1)):
            raise ValueError("there are more masks than images")
    except Exception:
        yield from filter(None, [run])
        raise
    yield from filter(None, [run])


def _steady(items: Iterable[Any], raw: bool) -> Iterator[Any]:
    return iter(items) if isinstance(items, Sequence | np.ndarray) else held(items, raw)
