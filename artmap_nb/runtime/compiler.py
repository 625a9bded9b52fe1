"""The decorators that compile kernels and their parts.

Arithmetic is strict IEEE, so checks for NaN work and sums keep their order.
"""

import contextlib
import functools
import logging  # noqa: F401  The compiler takes its lock, so its hook must follow ours at a fork.
import os
import sys
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any, NoReturn, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

from artmap_nb.runtime import cache
from artmap_nb.runtime.fingerprint import fingerprint, whole_digest

try:
    import artmap_nb.runtime.numba_internals as internals
except (ImportError, AttributeError):  # This release of Numba lacks one of the private names.
    internals = None  # type: ignore[assignment]

Function = TypeVar("Function", bound=Callable[..., object])

# A re-entrant lock that a fork waits for. Hold it around work that would leave a child with a
# lock taken for good, such as FFTW's planning. Numba compiles under this same lock, so there is no
# order of two locks to get wrong. Never wait for another thread while holding it.
fork_guard = internals.compiler_lock if internals else threading.RLock()


def kernel(function: Function) -> Function:
    """Compile on first use, to run without the GIL, and keep the code on disk where possible."""
    return _compiled(function, part=False)


def routine(function: Function) -> Function:
    """A part of kernels, which is compiled once and stored with each of them.

    Only kernels and their parts may call it, and it cannot allocate arrays.
    """
    return _compiled(function, part=True)


def inlined(function: Function) -> Function:
    """A `routine` that is always merged into its callers."""
    return _compiled(function, part=True, inline=True)


def addressed(function: Callable[[int, int, int], None]) -> Callable[[], int]:
    """Compile a large part once, where a `routine` would be compiled again inside each kernel.

    The result gives the address at which kernels call it, as a C function of three integers.
    """

    @functools.cache
    def address() -> int:
        result = compiled.get_compile_result(numba.void(numba.intp, numba.intp, numba.intp))
        return int(numba.types.CompileResultWAP(result).__wrapper_address__())

    compiled: Any = _compiled(function, part=False, from_c=True)
    return address


def python_and_kernels(function: Function) -> Function:
    """A plain function that kernels may call too, as they call a `routine`."""
    if not internals:
        return cast(Function, register_jitable(error_model="numpy")(function))
    internals.let_kernels_call(cast(FunctionType, function))
    return function


def _compiled(
    decorated: Function, *, part: bool, inline: bool = False, from_c: bool = False
) -> Function:
    function = cast(FunctionType, decorated)
    if numba.config.DISABLE_JIT:
        return cast(Function, functools.wraps(function)(lambda *args, **keywords: _refuse()))
    if function.__closure__:  # The linker tells stored functions apart by their names.
        function.__qualname__ += f"_{fingerprint(function)}"
    if internals:
        return (
            internals.compiled_part(function, inline)
            if part
            else internals.compiled_kernel(function, from_c)
        )
    if not part:
        # Numba's cache notices changes only in the kernel's own file, but it goes by this name.
        function.__qualname__ += f"_{whole_digest()}"
    stored = not part and cache.writable_folder(function) is not None
    return numba.njit(function, cache=stored, nogil=True, error_model="numpy", forceinline=inline)


def _refuse() -> NoReturn:
    raise RuntimeError(
        "NUMBA_DISABLE_JIT is set, but fastgabor and artmap_nb use vector instructions that exist "
        "only in compiled code. Unset it, or set it to 0."
    )


class _Notice(event.Listener):
    """Tells a person at a terminal or in a notebook, once, why the first call is slow."""

    due = True

    def on_start(self, compiling: event.Event) -> None:
        module = compiling.data["dispatcher"].py_func.__module__ or ""
        if self.due and module.startswith(("fastgabor.", "artmap_nb.")):
            self.due = False
            with contextlib.suppress(AttributeError, OSError, ValueError):  # No usable stderr.
                if "ipykernel" in sys.modules or sys.stderr.isatty():
                    print(
                        "fastgabor: compiling for this processor, which takes some seconds. "
                        "Later runs reuse the code.",
                        file=sys.stderr,
                    )

    def on_end(self, compiling: event.Event) -> None:
        pass


notice = _Notice()
event.register("numba:compile", notice)

_FORK_LOCKS = (fork_guard, internals.llvm_lock) if internals else (fork_guard,)


def _take_locks() -> None:
    for lock in _FORK_LOCKS:
        lock.__enter__()


def _release_locks() -> None:
    for lock in reversed(_FORK_LOCKS):
        lock.__exit__(None, None, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_take_locks, after_in_parent=_release_locks, after_in_child=_release_locks
    )
