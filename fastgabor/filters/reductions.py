"""What becomes of the filters' responses: which value is taken, and how it is pooled into maps.

Python lists the uses of each filter in a table. Both the FFT engine and the 3-D engine hand their
responses to `reduce_rows`, which follows that table.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import inlined, routine
from artmap_nb.runtime.vectors import LANES, fma, load, pointer_to, prefetch, store
from fastgabor.filters.bank import GaborBank
from fastgabor.numerics.lanes import absolute, angle_of, constant, interleaved, larger, square_root
from fastgabor.numerics.pointers import Pointer, address_of
from fastgabor.numerics.table_cache import cached_table

OUTPUTS = ("real", "imag", "abs_imag", "magnitude", "power", "phase", "complex")
REAL, IMAG, ABS_IMAG, MAGNITUDE, POWER, PHASE, COMPLEX = range(len(OUTPUTS))
WRITE, ADD, LARGEST, SMALLEST = range(4)
SPARE = 2 * LANES  # The working memory that `reduce_rows` needs.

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


class Responses(NamedTuple):
    """Some rows of one filter's responses, which are padded to a multiple of LANES."""

    real: Pointer
    imaginary: Pointer  # The same as `real`, if the responses are real.
    pitch: int
    rows: int
    columns: int
    gain: float  # What they must still be multiplied by.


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
    """`reduce_rows` in NumPy, for all responses of the filter `index`. The maps come first."""
    outputs: Any = np.real, np.imag, lambda z: abs(z.imag), abs, lambda z: abs(z) ** 2, np.angle
    for output, action, number, weight in uses.table[uses.starts[index] : uses.starts[index + 1]]:
        values = weight * (responses if output == COMPLEX else outputs[output](responses))
        pool = (None, np.add, np.maximum, np.minimum)[action]
        maps[number] = pool(maps[number], values) if pool else values


@routine
def blank_row(uses: Uses, count: int, out: Pointer, map_step: int) -> None:
    """Make `count` values of each pooled map ready for `reduce_rows`."""
    for number in range(len(uses.blanks)):
        blank, row = uses.blanks[number], pointer_to(out, number * map_step)
        for x in range(0 if math.isnan(blank) else count):
            row[x] = blank


@routine
def reduce_rows(
    uses: Uses, index: int, responses: Responses, out: tuple[Pointer, int, int], spare: Pointer
) -> None:
    """Take some rows of the filter `index`'s responses into its maps.

    `out` is the rows' place in the first map, and the steps to the next map and the next row.
    """
    real, imaginary, pitch, rows, count, gain = responses
    # Rows that are narrower than a vector go through `spare`. The `&` changes no value, but shows
    # the compiler that the copies are short.
    few = count * uses.floats & (SPARE - 1) if count < LANES else 0
    for at in range(uses.starts[index], uses.starts[index + 1]):
        use = uses.table[at]
        factor = constant(use.weight * (gain * gain if use.output == POWER else gain))
        for y in range(rows):
            row = pointer_to(out[0], use.map * out[1] + y * out[2])
            for x in range(few):
                spare[x] = row[x]
            parts = pointer_to(real, y * pitch), pointer_to(imaginary, y * pitch)
            _reduce_row(use, factor, parts, max(count, LANES), spare if few else row, rows * out[2])
            for x in range(few):
                row[x] = spare[x]


@inlined
def _reduce_row(
    use: np.void, factor: Any, parts: tuple[Pointer, Pointer], count: int, out: Pointer, ahead: int
) -> None:
    """The last vector overlaps the one before it. The row that lies `ahead` is needed soon."""
    (real, imaginary), output, action, last = parts, use["output"], use["action"], count - LANES
    if output == REAL and action == WRITE:  # Most work is of this kind, and needs no choices.
        for x in range(0, last, LANES):
            prefetch(out, x + ahead)
            store(out, x, load(real, x, LANES) * factor)
        store(out, last, load(real, last, LANES) * factor)
        return
    is_complex, zero = address_of(real) != address_of(imaginary), constant(0)
    ending = zero if action == WRITE else load(out, last, LANES)  # Before any of it is changed.
    for start in range(0, count, LANES):
        x = min(start, last)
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
        if action != WRITE:
            held = load(out, x, LANES) if x < last else ending
            if action == ADD:
                value += held
            elif action == LARGEST:
                value = larger(value, held)
            else:
                value = zero - larger(zero - value, zero - held)
        store(out, x, value)
