"""The decorators that compile kernels and their parts.

Arithmetic is strict IEEE, so NaN checks survive and sums keep their order.
"""

import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

import numba
from numba import types
from numba.core.registry import CPUDispatcher

from artmap_nb.runtime import threads  # noqa: F401  It makes a fork wait for the compiler.
from artmap_nb.runtime.cache import KernelCache
from artmap_nb.runtime.fingerprint import fingerprint
from artmap_nb.runtime.parts import PartCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

# Python's wrappers would take as long to compile as a small function, and counting references to
# its arrays longer than running it.
_PART = {"_nrt": False, "no_cpython_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first use, to run without the GIL, and keep the code on disk where possible."""
    dispatcher = _compiled(_Dispatcher, function, nogil=True, _nrt=True)
    if not numba.config.DISABLE_JIT:
        dispatcher._cache = KernelCache(dispatcher.py_func, dispatcher.targetoptions)
    return cast(Function, dispatcher)


def routine(function: Function) -> Function:
    """A part of kernels, compiled once and stored with each. It cannot allocate.

    Only kernels and their parts may call it.
    """
    return cast(Function, _compiled(_PartDispatcher, function, **_PART))


def inlined(function: Function) -> Function:
    """A `routine` that is merged into its callers."""
    return cast(Function, _compiled(_PartDispatcher, function, forceinline=True, **_PART))


def _compiled(kind: type, function: Any, **options: bool) -> Any:
    if numba.config.DISABLE_JIT:
        return functools.wraps(function)(lambda *args, **keywords: _refuse())
    if function.__closure__:  # The linker tells stored functions apart by their names.
        function.__qualname__ += f"_{fingerprint(function)}"
    fixed = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return kind(function, targetoptions=fixed | options)


class _Dispatcher(CPUDispatcher):
    """Compiles one version for all constant arguments, where Numba's compiles one for each."""

    def _compilation_chain_init_hook(self) -> None:
        """Numba would search every installed package for extensions, even to load stored code."""

    def add_overload(self, result: Any) -> None:
        """Give the parts their environments, as loading stored code does; `print` needs one."""
        for environment in result._find_referenced_environments():
            result.library.codegen.set_env(environment.env_name, environment)
        super().add_overload(result)

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        keywords = {name: _variable(kind) for name, kind in dict(keywords).items()}
        return super().get_call_template(tuple(map(_variable, args)), keywords)


class _PartDispatcher(_Dispatcher):
    def __init__(self, function: Any, **options: Any) -> None:
        super().__init__(function, pipeline_class=PartCompiler, **options)

    def add_overload(self, result: Any) -> None:
        """Known to kernels, but not entered in the table of what Python may call."""
        self.overloads[tuple(result.signature.args)] = result


def _variable(kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple) and not isinstance(kind, types.Literal):
        members = [_variable(member) for member in kind.types]
        if members != list(kind.types):
            return types.BaseTuple.from_types(members, getattr(kind, "instance_class", None))
    if isinstance(kind, types.IntegerLiteral | types.BooleanLiteral):
        return kind.literal_type
    return kind


def _refuse() -> NoReturn:
    raise RuntimeError(
        "NUMBA_DISABLE_JIT is set, but fastgabor and artmap_nb use vector instructions that exist "
        "only in compiled code. Unset it, or set it to 0."
    )
