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
    # Numba's cache watches only the kernel's own file. It names its files after the function,
    # so a changed callee elsewhere must change that name.
    function.__qualname__ += f"_{_imports_checksum(function.__module__):08x}"
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # No cache folder is writable.
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


@functools.cache
def _imports_checksum(module: str) -> int:
    """Checksum of each module whose kernels or intrinsics `module` imports."""
    values = vars(sys.modules[module]).values()
    callees = {value.__module__ for value in values if type(value).__module__.startswith("numba.")}
    callees = {name for name in callees - {module} if not name.startswith("numba.")}
    checksum = sum(map(_imports_checksum, callees))
    for name in sorted(callees | {vectors.__name__}):
        checksum = zlib.crc32(Path(str(sys.modules[name].__file__)).read_bytes(), checksum)
    return checksum
