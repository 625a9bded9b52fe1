"""The one decorator that compiles every kernel."""

import contextlib
import functools
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from artmap_nb.runtime import vectors

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, without the GIL, and keep the machine code on disk where possible.

    Arithmetic is strict IEEE, so NaN checks survive and sums keep their order.
    """
    # Numba's cache misses changes in other files, and fails on an old index that names a class
    # which is gone. It names its files after the function, so any change must change that name.
    function.__qualname__ += f"_{_checksum(function.__module__):08x}"
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # No cache folder is writable.
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


@functools.cache
def _checksum(module: str) -> int:
    """Of `module`, and of each module whose kernels, intrinsics or named tuples it imports."""
    sources = {
        value.__module__
        for value in vars(sys.modules[module]).values()
        if type(value).__module__.startswith("numba.") or hasattr(value, "_field_defaults")
    }
    sources = {name for name in sources | {vectors.__name__} if not name.startswith("numba.")}
    text = Path(str(sys.modules[module].__file__)).read_bytes()
    return zlib.crc32(text, sum(map(_checksum, sources - {module})))
