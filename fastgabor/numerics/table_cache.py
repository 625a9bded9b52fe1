"""Tables that are built once for each shape of image and then reused, within one budget."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import numpy as np

Builder = TypeVar("Builder", bound=Callable[..., Any])

_TABLE_BYTES = 192 << 20
_SLAB = 2 << 20  # In values; large enough that NumPy asks for huge pages.


class _Tables:
    """No lock, which a fork could leave held: each step is atomic, and a race costs a rebuild."""

    def __init__(self) -> None:
        self.entries: dict[Hashable, tuple[Any, int]] = {}
        self.bytes = 0
        self.slab = threading.local()

    def add(self, key: Hashable, value: Any) -> None:
        self.bytes += (size := _bytes_in(value))
        if self.bytes > _TABLE_BYTES:
            self.shrink(_TABLE_BYTES * 7 // 8 - size)
            self.bytes += size
        self.entries[key] = value, size

    def shrink(self, room: int) -> None:
        entries = self.entries.copy()
        held = sum(size for _, size in entries.values())
        for key, (_, size) in entries.items():
            if held > room:
                self.entries.pop(key, None)
                held -= size
        self.bytes = held


_tables = _Tables()


def cached_table(build: Builder) -> Builder:
    """Memoise a builder of arrays. All tables share one budget; the oldest make room."""

    @functools.wraps(build)
    def cached(*args: Hashable) -> Any:
        if (entry := _tables.entries.get((build, args))) is not None:
            return entry[0]
        _tables.add((build, args), value := build(*args))
        return value

    return cast(Builder, cached)


def table_space(size: int) -> np.ndarray:
    """Room for a float32 table, cut from a large array, whose pages are quicker to obtain."""
    if size > _SLAB // 8:
        return np.empty(size, np.float32)
    if len(rest := getattr(_tables.slab, "rest", ())) < max(size, 1):
        rest = np.empty(_SLAB, np.float32)
    _tables.slab.rest = rest[size:]
    return np.asarray(rest[:size])


def forget_tables() -> None:
    """Drop every table, as if no shape had been seen."""
    _tables.shrink(0)


def _bytes_in(value: Any) -> int:
    if isinstance(value, tuple | list):
        return sum(map(_bytes_in, value))
    return getattr(value, "nbytes", 0) + 4096  # The extra page limits the number of tiny tables.
