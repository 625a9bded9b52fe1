"""A digest of everything that decides a kernel's machine code."""

import enum
import functools
import hashlib
import importlib.util
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.extending import is_jitted

from artmap_nb.runtime.processor import LANES

_PLAIN = (int, float, complex, str, bytes, range, slice, np.generic, np.dtype, enum.Enum)


Overloads = Callable[[FunctionType], list[object]]


def fingerprint(function: FunctionType, *more: object, overloads: Overloads = lambda _: []) -> str:
    """A digest of `function`'s code, of all that it names, however indirectly, and of `more`.

    It is the same in every process, and comments, docstrings and line numbers play no part.
    Other libraries' functions count by name alone. `overloads` gives what stands for a function in
    compiled code.
    """
    walk = _Walk({"artmap_nb", "fastgabor", _package(function)}, overloads)
    text = "\0".join(walk.describe((function, *more)))
    return hashlib.sha256(text.encode()).hexdigest()[:24]


@functools.cache
def whole_digest() -> str:
    """A coarser digest, of every source file of both packages and of the width of vectors."""
    digest, root = hashlib.sha256(str(LANES).encode()), Path(__file__).parents[2]
    for file in sorted([*root.glob("artmap_nb/**/*.py"), *root.glob("fastgabor/**/*.py")]):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:24]


class _Walk:
    """Turns values into words, entering each function of the given packages once."""

    def __init__(self, packages: set[str], overloads: Overloads) -> None:
        self.packages, self.overloads = packages, overloads
        self.entered: set[FunctionType] = set()

    def describe(self, value: Any) -> Iterator[str]:
        if isinstance(value, _PLAIN):
            yield repr(value)
        elif isinstance(value, tuple | list):
            yield f"{len(value)} of {getattr(value, '_fields', '')}"
            for item in value:
                yield from self.describe(item)
        elif isinstance(value, dict):
            yield from self.describe(list(value.items()))
        elif isinstance(value, set | frozenset):
            yield from sorted(map(repr, value))
        elif isinstance(value, np.ndarray):
            yield f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
        elif isinstance(value, types.Type):
            yield from self._numba_type(value)
        elif isinstance(value, CodeType):
            yield from self._code(value, None)
        elif isinstance(value, ModuleType):
            yield value.__name__
        elif is_jitted(value):
            yield from self.describe((value.py_func, value.targetoptions))
        elif isinstance(value, functools.partial):
            yield from self.describe((value.func, value.args, value.keywords))
        else:
            yield f"{_package(value)}.{getattr(value, '__qualname__', type(value).__name__)}"
            if isinstance(value, type):
                yield from self._class(value)
            elif isinstance(value, FunctionType):
                yield from self._function(value)
            elif hasattr(value, "__wrapped__"):  # An intrinsic.
                yield from self.describe(value.__wrapped__)

    def _numba_type(self, kind: Any) -> Iterator[str]:
        # A tuple's name gives its members' types, but not the names of its fields.
        if isinstance(kind, types.BaseTuple):
            yield from self.describe((getattr(kind, "instance_class", None), kind.types))
        elif isinstance(kind, types.Dispatcher):
            yield from self.describe(kind.dispatcher)
        else:
            yield str(kind)

    def _class(self, kind: type) -> Iterator[str]:
        if issubclass(kind, tuple):
            yield from self.describe(
                [getattr(kind, name, ()) for name in ("__module__", "_fields", "_field_defaults")]
            )
        elif _package(kind) in self.packages:
            # What Numba does with a class, such as its operators, is registered beside it.
            yield source_digest(kind.__module__)

    def _function(self, function: FunctionType) -> Iterator[str]:
        if function in self.entered or _package(function) not in self.packages:
            return
        self.entered.add(function)
        yield from self._code(function.__code__, function.__doc__)
        yield from self.describe((function.__defaults__, function.__kwdefaults__))
        for cell in function.__closure__ or ():
            try:
                yield from self.describe(cell.cell_contents)
            except ValueError:  # Not yet assigned.
                continue
        yield from self._named(function.__globals__, sorted(_names(function.__code__)), set())
        yield from self.describe(self.overloads(function))

    def _named(self, space: dict[str, Any], names: list[str], seen: set[str]) -> Iterator[str]:
        """The values of `names` in `space`, and in the modules that they name in turn."""
        for name in names:
            if name in space:
                value = space[name]
                yield from self.describe(value)
                module = value.__name__ if isinstance(value, ModuleType) else ""
                if module.partition(".")[0] in self.packages and module not in seen:
                    yield from self._named(vars(value), names, seen | {module})

    def _code(self, code: CodeType, docstring: str | None) -> Iterator[str]:
        yield f"{code.co_code.hex()} {code.co_names} {code.co_varnames} {code.co_argcount}"
        yield from self.describe([None if c is docstring else c for c in code.co_consts])


def _package(value: object) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]


def _names(code: CodeType) -> set[str]:
    """The globals and attributes that `code` and the functions defined in it mention."""
    inner = [_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*inner)


@functools.cache
def source_digest(module: str) -> str:
    """A digest of a module's file."""
    spec: Any = importlib.util.find_spec(module)
    return hashlib.sha256(spec.loader.get_data(spec.origin)).hexdigest()
