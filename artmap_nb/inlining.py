"""The decorator for the parts of kernels that run once or more for each sample."""

from typing import Any, cast

import numba

from artmap_nb.runtime.compiler import Function

# An integer. Callers wrap constants in np.int64, or Numba compiles a version for each value.
Index = Any


def inlined(function: Function) -> Function:
    """Merge into the calling kernel. Only kernels may call it, and it cannot allocate.

    It counts no references to its arrays, which would take longer than searching a small network.
    """
    decorate = numba.njit(
        _nrt=False,
        forceinline=True,
        error_model="numpy",
        no_cpython_wrapper=True,  # The wrappers would take as long to compile as the function.
        no_cfunc_wrapper=True,
    )
    return cast(Function, decorate(function))
