"""A binary max-heap of (key, item) pairs, held in two arrays."""

import numpy as np

from artmap_nb.runtime.compiler import inlined


@inlined
def sink(keys: np.ndarray, items: np.ndarray, place: int, size: int) -> None:
    """Move the pair at `place` down among the first `size`, until no larger one is below it."""
    key, item = keys[place], items[place]
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and _above(
            keys[child + 1], items[child + 1], keys[child], items[child]
        ):
            child += 1
        if _above(key, item, keys[child], items[child]):
            break
        keys[place], items[place] = keys[child], items[child]
        place = child
    keys[place], items[place] = key, item


@inlined
def _above(key: float, item: int, other_key: float, other: int) -> bool:
    return (key > other_key) | ((key == other_key) & (item > other))


@inlined
def pop(keys: np.ndarray, items: np.ndarray, last: int) -> None:
    """Move the largest pair to the heap's `last` place, and leave a heap before it."""
    keys[0], keys[last] = keys[last], keys[0]
    items[0], items[last] = items[last], items[0]
    sink(keys, items, 0, last)
