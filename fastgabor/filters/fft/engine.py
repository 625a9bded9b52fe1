"""What the FFT engine's kernels are handed."""

from typing import Any, NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import inlined
from artmap_nb.runtime.vectors import pointer_to
from fastgabor.images.planes import Planes
from fastgabor.numerics.pointers import address_of, pointer_at

RESPONSE, ABSOLUTE, MODULUS = range(3)  # The last is for complex filters.


class Work(NamedTuple):
    """One thread's working memory: aligned, and float32 but for `indices`.

    Python holds the number of values in each field, and kernels a pointer to them.
    """

    spectrum: Any  # (vector, row, lane): the spectra of a tile's rows.
    sums: Any  # (part, row, bin): the same, where the FFT has convolved its columns.
    columns: Any  # (BINS, row): columns of those, where the FFT convolves them.
    source: Any  # Lines that go into a transform; for a strip, (pair of parts, STRIP, line).
    result: Any  # Lines that come out of one.
    strip: Any  # (map, STRIP, column): what a reducer is handed.
    indices: Any  # int32: where a tile's columns and rows come from.


class Engine(NamedTuple):
    planes: Planes
    groups: np.ndarray  # Of GROUP.
    tiles: np.ndarray  # Of TILE.
    border: int
    output: int
    sizes: Work  # Multiples of BINS.
    memory: np.ndarray  # Their sum.


@inlined
def work_of(engine: Engine) -> Work:
    """The fields of `engine.memory`. What is read before the start of one lies in the last."""
    sizes, spectrum = engine.sizes, pointer_to(engine.memory, 0)
    sums = pointer_to(spectrum, sizes.spectrum)
    columns = pointer_to(sums, sizes.sums)
    source = pointer_to(columns, sizes.columns)
    result = pointer_to(source, sizes.source)
    strip = pointer_to(result, sizes.result)
    indices = pointer_at(address_of(pointer_to(strip, sizes.strip)), np.int32)
    return Work(spectrum, sums, columns, source, result, strip, indices)
