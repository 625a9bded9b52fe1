"""pyFFTW's plans, as addresses that kernels call without the GIL.

Plans use FFTW_ESTIMATE. Measured ones would take 0.1 s a size and vary from run to run, and with
them the last bits of every result.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import fork_guard, inlined, python_and_kernels
from artmap_nb.runtime.vectors import aligned_empty, padded
from fastgabor.numerics.pointers import Pointer, address_of, call_at

BATCH = 4  # Lines in each call.

_GET_FFTW_EXE = 3  # Its place among the C methods that pyfftw.pxd declares.


class Transform(NamedTuple):
    """Unnormalised transforms of BATCH lines. Any thread may run it, on any aligned lines."""

    function: int
    plan: int
    owner: Any  # The `pyfftw.FFTW`.


class _Execution(ctypes.Structure):
    """`fftw_exe` of pyfftw.pxd."""

    _fields_ = [(name, ctypes.c_void_p) for name in ("function", "plan", "source", "result")]


_transforms: dict[tuple[int, bool], Transform] = {}


@python_and_kernels
def line_pitch(length: int) -> int:
    """float32 values from one line to the next. The spare ones keep lines in other cache sets."""
    return 2 * padded(length, 16) + 16


@inlined
def execute(function: int, plan: int, source: Pointer, result: Pointer) -> None:
    """Run a `Transform` on BATCH lines of interleaved complex values. `source` is spoilt."""
    call_at(function, plan, address_of(source), address_of(result))


def transform(length: int, forward: bool) -> Transform:
    """Plans are never freed: they are small, and FFTW cannot free one while it makes another."""
    import pyfftw  # It is slow to import, and Hamilton's features do not need it.

    with fork_guard:
        if (length, forward) not in _transforms:
            _transforms[length, forward] = _planned(pyfftw.FFTW, length, forward)
        return _transforms[length, forward]


def _planned(planner: type, length: int, forward: bool) -> Transform:
    lines = aligned_empty((2, BATCH, line_pitch(length))).view(np.complex64)[..., :length]
    direction = "FFTW_FORWARD" if forward else "FFTW_BACKWARD"
    flags = "FFTW_ESTIMATE", "FFTW_DESTROY_INPUT"
    owner = planner(*lines, direction=direction, flags=flags, threads=1)
    execution = _execution_reader(planner)(owner)
    return Transform(execution.function, execution.plan, owner)


@functools.cache
def _execution_reader(planner: Any) -> Callable[[object], _Execution]:
    """`FFTW.get_fftw_exe`, from the table of methods that Cython publishes."""
    signature = ctypes.PYFUNCTYPE(
        ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p
    )
    methods = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(planner.__pyx_vtable__, None)
    return ctypes.PYFUNCTYPE(_Execution, ctypes.py_object)(methods[_GET_FFTW_EXE])
