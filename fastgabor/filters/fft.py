"""The FFT engine: responses of one tile to a few filters at a time, while they are in the cache.

Rows are always convolved through the FFT. Columns are too if the kernel is tall; otherwise the
rows' spectra are convolved directly.
"""

from collections.abc import Iterator

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import LANES, load, prefetch, store
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.columns import convolve_columns
from fastgabor.filters.packs import PARTS
from fastgabor.filters.responses import Responses
from fastgabor.filters.spectra import row_spectra, tile_spectra
from fastgabor.filters.tiling import Job
from fastgabor.filters.transforms import transform
from fastgabor.numerics.block import padded
from fastgabor.numerics.memory import scratch
from fastgabor.numerics.pairs import as_pairs, complex_product


def respond(image: np.ndarray, bank: GaborBank, job: Job) -> Iterator[Responses]:
    """Convolve the job's tile of a plane with each of its packs in turn, from the top down."""
    return (_by_rows if job.strip else _by_tile)(image, bank, job)


def _by_rows(image: np.ndarray, bank: GaborBank, job: Job) -> Iterator[Responses]:
    (rows, columns, packs, strip), is_complex = job, bank.is_complex
    spectrum, width = _forward(image, job), len(columns.sources)
    margin = (len(rows.sources) - padded(rows.stop - rows.start, strip)) // 2
    sums = scratch("column sums", strip, PARTS, LANES)
    for pack in packs:
        taps, inverse = (
            row_spectra(bank, pack.number, width),
            transform(False, len(pack.kernels), strip, width),
        )
        for top in range(rows.start, rows.stop, strip):
            first = margin + top - rows.start
            convolve_columns(
                spectrum, first, taps, pack.evens, pack.picks, pack.weights, sums, inverse.source
            )
            shape = min(strip, rows.stop - top), columns.stop - columns.start
            yield Responses(
                inverse.run(), pack.gains, pack.filters, is_complex, (top, columns.start), shape
            )


def _by_tile(image: np.ndarray, bank: GaborBank, job: Job) -> Iterator[Responses]:
    (rows, columns, packs, _), share = job, 1 if bank.is_complex else 2
    tile, corner = (len(rows.sources), len(columns.sources)), (rows.start, columns.start)
    shape = rows.stop - rows.start, columns.stop - columns.start
    # First, because making them uses the forward transform.
    all_spectra = [tile_spectra(bank, pack.number, tile) for pack in packs]
    spectrum, inverse = _forward(image, job), transform(False, 1, *tile[::-1], padded(shape[0], 4))
    for pack, spectra in zip(packs, all_spectra, strict=True):
        for index, factor in enumerate(spectra):
            _multiply(spectrum, factor, inverse.source)
            filters = pack.filters[index * share : (index + 1) * share]
            yield Responses(inverse.run(), pack.gains[index:], filters, share == 1, corner, shape)


def _forward(image: np.ndarray, job: Job) -> np.ndarray:
    rows, columns = job.rows.sources, job.columns.sources
    forward = transform(True, 1, len(rows), len(columns), 0 if job.strip else len(columns))
    _gather(image, rows, columns, job.columns.run, forward.source)
    return forward.run()


@kernel
def _gather(
    image: np.ndarray, rows: np.ndarray, columns: np.ndarray, run: int, out: np.ndarray
) -> None:
    """Fill a tile. Its first `run` columns are neighbours in the image."""
    run -= run % LANES
    for y in range(len(rows)):
        if rows[y] < 0:
            for x in range(out.shape[2]):
                out[0, y, x] = 0
            continue
        for x in range(0, run, LANES):
            values = load(image, rows[y] * image.shape[1] + columns[0] + x, LANES)
            store(out, y * out.shape[2] + 2 * x, as_pairs(values))
        source, target, rest = image[rows[y]], out[0, y, 2 * run :], columns[run:]
        for x in range(len(rest)):
            target[2 * x] = source[np.uint64(rest[x])] if rest[x] >= 0 else 0
            target[2 * x + 1] = 0


@kernel
def _multiply(spectrum: np.ndarray, factor: np.ndarray, out: np.ndarray) -> None:
    (height, width), pitch = factor.shape, out.shape[2]
    for y in range(height):
        for x in range(0, width, LANES):
            prefetch(factor, y * width + x + 512)
            a, b = load(spectrum, y * pitch + x, LANES), load(factor, y * width + x, LANES)
            store(out, y * pitch + x, complex_product(a, b))
