"""Vectors of complex numbers, held as interleaved (real, imaginary) pairs."""

from collections.abc import Callable, Iterable
from typing import Any

from numba.extending import intrinsic

from artmap_nb.runtime.vectors import Vector, _call, _shuffle


def _rearrangement(picks: Callable[[int], Iterable[int]]) -> Any:
    """An intrinsic that takes a vector's lanes `picks(lanes)`; those past its end are zeros."""

    def rearrange(typing: Any, vector: Any) -> Any:
        chosen = list(picks(vector.lanes))

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _shuffle(builder, args[0], args[0].type(None), chosen)

        return Vector(vector.dtype, len(chosen))(vector), generate

    return intrinsic(rearrange)


real_parts = _rearrangement(lambda lanes: range(0, lanes, 2))
imaginary_parts = _rearrangement(lambda lanes: range(1, lanes, 2))
as_pairs = _rearrangement(lambda lanes: (pick for lane in range(lanes) for pick in (lane, lanes)))


@intrinsic
def complex_fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, c = args
        lanes = range(a.type.count)
        real = _shuffle(builder, a, a, (lane & ~1 for lane in lanes))
        imaginary = _shuffle(builder, a, a, (lane | 1 for lane in lanes))
        swapped = _shuffle(builder, b, b, (lane ^ 1 for lane in lanes))
        times_i = builder.fmul(swapped, a.type([(-1.0, 1.0)[lane % 2] for lane in lanes]))
        total = _call(builder, "fmuladd", a.type, [real, b, c])
        return _call(builder, "fmuladd", a.type, [imaginary, times_i, total])

    return a(a, b, c), generate
