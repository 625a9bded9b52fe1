"""Working memory that is reused from image to image, within fixed limits."""

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import numpy as np

from artmap_nb.runtime.vectors import aligned_empty

Builder = TypeVar("Builder", bound=Callable[..., Any])

_TABLE_BYTES = 192 << 20
_SLAB = 2 << 20  # In values; large enough that NumPy asks for huge pages.
_LARGEST_KEPT_SCRATCH = 4 << 20  # In values. Larger work dwarfs the cost of fresh pages.


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.buffers: dict[str, np.ndarray] = {}
        self.views: dict[Hashable, np.ndarray] = {}
        self.slab = np.empty(0, np.float32)


_scratch = _Scratch()
_tables: dict[Hashable, Any] = {}
_table_bytes: dict[Hashable, int] = {}


def scratch(purpose: str, *shape: int) -> np.ndarray:
    """This thread's float32 array for `purpose`, holding leftovers; valid until asked for again."""
    if (view := _scratch.views.get((purpose, shape))) is not None:
        return view
    size = math.prod(shape)
    if size > _LARGEST_KEPT_SCRATCH:
        return aligned_empty(shape)
    outgrown = len(_scratch.buffers.get(purpose, ())) < size
    if outgrown or len(_scratch.views) > 4096:
        _scratch.views.clear()
    if outgrown:
        buffer = _scratch.buffers[purpose] = aligned_empty(size * 3 // 2)
        buffer.fill(0)  # Stray bit patterns in padding can be denormal, and so slow.
    view = _scratch.views[purpose, shape] = _scratch.buffers[purpose][:size].reshape(shape)
    return view


def table(build: Builder) -> Builder:
    """Memoise a builder of arrays. All tables share one budget; the oldest make room."""

    @functools.wraps(build)
    def cached(*args: Hashable) -> Any:
        key = (build, *args)
        if (value := _tables.get(key)) is None:
            value = build(*args)
            _make_room(size := _bytes_in(value))
            _tables[key], _table_bytes[key] = value, size
        return value

    return cast(Builder, cached)


def table_space(size: int) -> np.ndarray:
    """float32 values for a table, cut from a slab. Small pages cost more than the filling."""
    if size > _SLAB // 8:
        return np.empty(size, np.float32)
    if len(_scratch.slab) < size:
        _scratch.slab = np.empty(_SLAB, np.float32)
    space, _scratch.slab = _scratch.slab[:size], _scratch.slab[size:]
    return space


def forget_tables() -> None:
    """Drop every table, as if no shape had been seen."""
    _make_room(_TABLE_BYTES)


def _make_room(size: int) -> None:
    # No lock, which a fork could leave held: each step is atomic, and a race only costs a rebuild.
    excess = sum(_table_bytes.values()) + size - _TABLE_BYTES
    for key in list(_table_bytes) if excess > 0 else ():
        _tables.pop(key, None)
        with contextlib.suppress(KeyError):
            excess -= _table_bytes.pop(key)
        if excess <= 0:
            break


def _bytes_in(value: Any) -> int:
    if isinstance(value, tuple | list):
        return sum(map(_bytes_in, value))
    return getattr(value, "nbytes", 0) + 4096  # The surcharge bounds the number of tiny tables.


def check_out(out: Any, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """A user's `out` array, if results fit it exactly."""
    if not isinstance(out, np.ndarray) or out.shape != shape or out.dtype != dtype:
        found = f"{out.dtype} {out.shape}" if isinstance(out, np.ndarray) else type(out).__name__
        raise ValueError(f"out must be a {np.dtype(dtype)} array of shape {shape}, not {found}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    return out
