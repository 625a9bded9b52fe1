"""What the FFT engine's kernels are handed."""

from typing import Any, NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import inlined
from fastgabor.filters.fft.groups import GROUP
from fastgabor.filters.fft.tiling import STAGE, Window
from fastgabor.images.planes import PLANE
from fastgabor.numerics.pointers import address_of, integer_record, pointer_at, record_at

RESPONSE, ABSOLUTE, MODULUS = range(3)  # The last is for complex filters.

_PLANE_BYTES, _GROUP_BYTES = PLANE.itemsize, GROUP.itemsize
_ADDRESSES = (
    *("fill_strip", "convolve_by_fft", "execute"),  # Functions.
    *("rows_forward", "rows_inverse", "columns_forward", "columns_inverse"),
    *("row_twiddles", "column_twiddles"),
    "spectra",  # For each group, its table's address and its folded radius down the columns.
)
_FIELDS = (
    "plane",
    *Window._fields,
    "lead_down",
    "lead_along",
    "row_step",
    "skipped_rows",
    *(STAGE.names or ()),
    *_ADDRESSES,
)
# One window of one plane, and the groups of filters that are applied to it. Its lines start
# `lead_down` above the window and `lead_along` to its left. Only every `row_step`-th row is made,
# after the first `skipped_rows`.
TILE = integer_record(*_FIELDS)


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


# The addresses of a thread's memory, of the planes' values and layout, and of the groups; and at
# the end, how many bytes into that memory each field of `Work` starts.
JOB = integer_record("memory values layout groups border output", *Work._fields)


class Engine(NamedTuple):
    tiles: np.ndarray  # Of TILE.
    job: np.ndarray  # The integers of one JOB.


@inlined
def job_of(engine: Engine) -> np.record:
    return record_at(address_of(engine.job), JOB)


@inlined
def plane_of(job: np.record, tile: np.record) -> np.record:
    """The record of PLANE that a tile belongs to."""
    return record_at(job.layout + tile.plane * _PLANE_BYTES, PLANE)


@inlined
def group_of(job: np.record, tile: np.record, number: int) -> np.record:
    """The record of GROUP for one of a tile's groups of filters."""
    return record_at(job.groups + (tile.first_group + number) * _GROUP_BYTES, GROUP)


@inlined
def work_of(job: np.record) -> Work:
    """Pointers to the fields of the job's working memory, which lie one after another."""
    return Work(
        pointer_at(job.memory + job.spectrum, np.float32),
        pointer_at(job.memory + job.sums, np.float32),
        pointer_at(job.memory + job.columns, np.float32),
        pointer_at(job.memory + job.source, np.float32),
        pointer_at(job.memory + job.result, np.float32),
        pointer_at(job.memory + job.strip, np.float32),
        pointer_at(job.memory + job.indices, np.int32),
    )
