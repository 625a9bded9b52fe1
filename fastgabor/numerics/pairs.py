"""Vectors of complex numbers, held as interleaved (real, imaginary) pairs."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numba.extending import intrinsic

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import LANES, Vector, emit_shuffle, fma, load


def _rearrangement(picks: Callable[[int], Iterable[int]]) -> Any:
    """An intrinsic that takes a vector's lanes `picks(lanes)`; those past its end are zeros."""

    def rearrange(typing: Any, vector: Any) -> Any:
        chosen = list(picks(vector.lanes))

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit_shuffle(builder, args[0], args[0].type(None), chosen)

        return Vector(vector.dtype, len(chosen))(vector), generate

    return intrinsic(rearrange)


real_parts = _rearrangement(lambda lanes: range(0, lanes, 2))
imaginary_parts = _rearrangement(lambda lanes: range(1, lanes, 2))
as_pairs = _rearrangement(lambda lanes: (pick for lane in range(lanes) for pick in (lane, lanes)))
_swapped = _rearrangement(lambda lanes: (lane ^ 1 for lane in range(lanes)))
_real_twice = _rearrangement(lambda lanes: (lane & ~1 for lane in range(lanes)))
_imaginary_twice = _rearrangement(lambda lanes: (lane | 1 for lane in range(lanes)))

_SIGNS = np.tile(np.array([-1, 1], np.float32), LANES // 2)


@kernel
def times_i(values: Any) -> Any:
    return _swapped(values) * load(_SIGNS, 0, LANES)


@kernel
def complex_product(a: Any, b: Any) -> Any:
    return fma(_real_twice(a), b, _imaginary_twice(a) * times_i(b))
