"""What becomes of the filters' responses: which value is taken, and how it is pooled into maps.

Python lists the uses of each filter in a table. Both the FFT engine and the 3-D engine hand their
responses to `reduce_row`, which follows that table.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import routine
from artmap_nb.runtime.vectors import LANES, fma, load, pointer_to, prefetch, store
from fastgabor.filters.bank import GaborBank
from fastgabor.numerics.lanes import absolute, angle_of, constant, interleaved, larger, square_root
from fastgabor.numerics.pointers import Pointer, address_of
from fastgabor.numerics.table_cache import cached_table

OUTPUTS = ("real", "imag", "abs_imag", "magnitude", "power", "phase", "complex")
REAL, IMAG, ABS_IMAG, MAGNITUDE, POWER, PHASE, COMPLEX = range(len(OUTPUTS))
WRITE, ADD, LARGEST, SMALLEST = range(4)
SPARE = 2 * LANES  # The working memory that `reduce_row` needs.

_USE = np.dtype([("output", "i8"), ("action", "i8"), ("map", "i8"), ("weight", "f8")])
_ACTIONS = {None: WRITE, "max": LARGEST, "min": SMALLEST}
_BLANKS = {WRITE: math.nan, ADD: 0.0, LARGEST: -math.inf, SMALLEST: math.inf}


class Reduction(NamedTuple):
    """One of OUTPUTS, for each filter or pooled over a scale's filters of each phase.

    `pool` is None, "mean", "max", "min", or the weights (map, filter) of several sums.
    """

    output: str
    pool: str | tuple[tuple[float, ...], ...] | None = None


class Uses(NamedTuple):
    """The maps that some reductions make of a bank."""

    table: np.ndarray  # Of _USE, filter after filter.
    starts: np.ndarray  # Where each filter's uses start in the table, and then its length.
    blanks: np.ndarray  # What each map must hold before pooling starts; NaN if it is not pooled.
    floats: int  # In each value of a map: 2 for complex maps, which go with no others.


def scale_runs(bank: GaborBank) -> list[list[int]]:
    """The runs of filters that have one wavelength and envelope. Bare kernels are one run."""
    rows = np.nan_to_num(bank.parameters[["wavelength", "sigma", "aspect_ratio"]].tolist()).tolist()
    return [list(run) for _, run in itertools.groupby(range(len(bank)), rows.__getitem__)]


@cached_table
def uses_of(bank: GaborBank, reductions: tuple[Reduction, ...]) -> Uses:
    """The maps come by scale, and then by reduction."""
    uses: list[list[tuple[int, int, int, float]]] = [[] for _ in range(len(bank))]
    blanks: list[float] = []
    phases = np.nan_to_num(bank.parameters.phase).tolist()  # Bare kernels have none.
    for scale, (output, pool) in itertools.product(scale_runs(bank), reductions):
        action = _ACTIONS.get(pool, ADD)  # type: ignore[arg-type]
        if pool is None:
            rows = [{index: 1.0} for index in scale]
        elif isinstance(pool, str):
            distinct = dict.fromkeys(phases[index] for index in scale)
            alike = [[index for index in scale if phases[index] == phase] for phase in distinct]
            rows = [dict.fromkeys(own, 1 / len(own) if pool == "mean" else 1.0) for own in alike]
        else:
            rows = [dict(zip(scale, weights, strict=True)) for weights in pool]
        for row in rows:
            for index, weight in row.items():
                uses[index].append((OUTPUTS.index(output), action, len(blanks), weight))
            blanks.append(_BLANKS[action])
    table = np.array([use for own in uses for use in own], _USE)
    floats = 2 if reductions[0].output == "complex" else 1
    return Uses(table, np.cumsum([0, *map(len, uses)]), np.array(blanks, np.float32), floats)


def reduce_array(uses: Uses, index: int, responses: np.ndarray, maps: np.ndarray) -> None:
    """`reduce_row` in NumPy, for all responses of the filter `index`. `maps` has the maps first."""
    outputs: Any = np.real, np.imag, lambda z: abs(z.imag), abs, lambda z: abs(z) ** 2, np.angle
    for output, action, number, weight in uses.table[uses.starts[index] : uses.starts[index + 1]]:
        values = weight * (responses if output == COMPLEX else outputs[output](responses))
        pool = (None, np.add, np.maximum, np.minimum)[action]
        maps[number] = pool(maps[number], values) if pool else values


@routine
def blank_row(uses: Uses, count: int, out: Pointer, map_step: int) -> None:
    """Make `count` values of each pooled map ready for `reduce_row`."""
    for number in range(len(uses.blanks)):
        blank, row = uses.blanks[number], pointer_to(out, number * map_step)
        for x in range(0 if math.isnan(blank) else count):
            row[x] = blank


@routine
def reduce_row(
    uses: Uses,
    index: int,
    response: tuple[Pointer, Pointer, float],
    columns: tuple[int, int, int],
    out: tuple[Pointer, int, int],
    spare: Pointer,
) -> None:
    """Take a row of the filter `index`'s responses into its maps.

    The `response` is a real row, an imaginary row and a factor for both; a real response gives its
    one row twice. The rows are padded to a multiple of LANES, and may be overwritten. The kept
    `columns` are (first, step, count). `out` is the row's place in the first map, the step from
    one map to the next, and the step to a row that will be needed soon.
    """
    (real, imaginary, gain), (first, step, count) = response, columns
    for x in range(count if step > 1 else 0):
        real[x], imaginary[x] = real[first + x * step], imaginary[first + x * step]
    whole = count - count % LANES
    # The mask changes nothing, but tells LLVM that the copies below are too short to vectorise.
    rest = (count - whole) * uses.floats & (SPARE - 1)
    for at in range(uses.starts[index], uses.starts[index + 1]):
        use = uses.table[at]
        weight = use.weight * (gain * gain if use.output == POWER else gain)
        target = pointer_to(out[0], use.map * out[1])
        _reduce_vectors(use, weight, real, imaginary, whole, (target, out[2]))
        if rest:  # The maps' rows are not padded, so their ends go through `spare`.
            end = pointer_to(target, whole * uses.floats)
            for x in range(0 if use.action == WRITE else rest):
                spare[x] = end[x]
            ends = pointer_to(real, whole), pointer_to(imaginary, whole)
            _reduce_vectors(use, weight, ends[0], ends[1], LANES, (spare, 0))
            for x in range(rest):
                end[x] = spare[x]


@routine
def _reduce_vectors(
    use: np.void,
    weight: float,
    real: Pointer,
    imaginary: Pointer,
    count: int,
    target: tuple[Pointer, int],
) -> None:
    out, ahead = target
    output, action, factor, zero = use["output"], use["action"], constant(weight), constant(0)
    is_complex = address_of(real) != address_of(imaginary)
    for x in range(0, count, LANES):
        a, b = load(real, x, LANES), load(imaginary, x, LANES) if is_complex else zero
        if output == COMPLEX:
            prefetch(out, 2 * x + ahead)
            store(out, 2 * x, interleaved(a * factor, b * factor))
            continue
        prefetch(out, x + ahead)
        if output == REAL:
            value = a * factor
        elif output <= ABS_IMAG:
            value = (b if output == IMAG else absolute(b)) * factor
        elif output <= POWER:
            value = fma(a, a, b * b)
            value = (value if output == POWER else square_root(value)) * factor
        else:
            value = angle_of(a, b)
        if action == ADD:
            value += load(out, x, LANES)
        elif action == LARGEST:
            value = larger(value, load(out, x, LANES))
        elif action == SMALLEST:
            value = zero - larger(zero - value, zero - load(out, x, LANES))
        store(out, x, value)
