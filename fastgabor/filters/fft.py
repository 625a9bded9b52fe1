"""The FFT engine: responses of one tile to a few filters at a time, while they are in the cache."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import LANES, load, prefetch, splat, store
from fastgabor.filters import transforms
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.spectra import spectra
from fastgabor.filters.tiling import Job
from fastgabor.numerics.block import WIDTH, padded
from fastgabor.numerics.memory import scratch
from fastgabor.numerics.pairs import as_pairs, complex_fma, imaginary_parts, real_parts

_CACHED_VALUES = 40_000  # Small tiles are transformed several at a time, up to this many values.


class Responses(NamedTuple):
    """Some filters' responses over a job's part of the image. Valid until the next are made."""

    values: np.ndarray  # (transform, row, 2 × column), as pairs.
    filters: np.ndarray
    gains: np.ndarray
    is_complex: bool
    job: Job

    def write(self, out: np.ndarray, magnitude: bool) -> None:
        """Put them in their place in (filter, H, W); complex values go there as pairs."""
        self._write(out, self.filters, self.job.rows.start, self.job.columns.start, magnitude)

    def maps(self, magnitude: bool) -> np.ndarray:
        """The real responses or the magnitudes, as a stack of scratch planes."""
        height, width = self.job.shape
        out = scratch("maps", len(self.filters), height, padded(width))
        self._write(out, _IN_ORDER[: len(self.filters)], 0, 0, magnitude)
        return out

    def _write(
        self, out: np.ndarray, places: np.ndarray, top: int, left: int, magnitude: bool
    ) -> None:
        height, width = self.job.shape
        if not self.is_complex:
            _write_real(self.values, self.gains, height, width, magnitude, out, places, top, left)
        else:
            _write_complex(
                self.values, self.gains, height, width, magnitude, out, places, top, left
            )


_IN_ORDER = np.arange(64)


def respond(image: np.ndarray, bank: GaborBank, job: Job) -> Iterator[Responses]:
    """Convolve the job's tile of a C-contiguous float32 image, which may have padding."""
    tile, is_complex = job.tile, bank.is_complex
    share = 1 if is_complex else 2
    # First, because making them uses the forward transform.
    all_spectra = [spectra(bank, pack.number, tile) for pack in job.packs]
    forward = transforms.forward(tile)
    _gather(image, job.rows.sources, job.columns.sources, job.columns.run, forward.source)
    spectrum = forward.run()
    for pack, pack_spectra in zip(job.packs, all_spectra, strict=True):
        count = len(pack_spectra) if pack_spectra.size <= 2 * _CACHED_VALUES else 1
        inverse = transforms.inverse(tile, count, job.shape[0])
        for first in range(0, len(pack_spectra), count):
            _multiply(spectrum, pack_spectra, first, inverse.source)
            some = slice(first * share, (first + count) * share)
            yield Responses(inverse.run(), pack.filters[some], pack.gains[some], is_complex, job)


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
def _multiply(spectrum: np.ndarray, filters: np.ndarray, first: int, out: np.ndarray) -> None:
    _, height, width = filters.shape
    pitch, zero = out.shape[2], splat(np.float32(0), LANES)
    for index in range(len(out)):
        for y in range(height):
            row = ((first + index) * height + y) * width
            for x in range(0, width, LANES):
                prefetch(filters, row + x + 512)
                a, b = load(spectrum, y * pitch + x, LANES), load(filters, row + x, LANES)
                store(out, (index * height + y) * pitch + x, complex_fma(a, b, zero))


@kernel
def _write_real(
    values: np.ndarray,
    gains: np.ndarray,
    height: int,
    width: int,
    magnitude: bool,
    out: np.ndarray,
    places: np.ndarray,
    top: int,
    left: int,
) -> None:
    for index in range(len(gains)):
        gain, zero = splat(gains[index], LANES), splat(np.float32(0), LANES)
        for y in range(height):
            if width < LANES:
                for x in range(width):
                    value = values[index // 2, y, 2 * x + index % 2] * gains[index]
                    out[places[index], top + y, left + x] = abs(value) if magnitude else value
                continue
            source = (index // 2 * values.shape[1] + y) * values.shape[2]
            target = (places[index] * out.shape[1] + top + y) * out.shape[2] + left
            for start in range(0, width, LANES):
                x = min(start, width - LANES)
                prefetch(out, target + x + 6 * out.shape[2])  # Rows of a tile lie far apart.
                pairs = load(values, source + 2 * x, WIDTH)
                part = gain * (imaginary_parts(pairs) if index % 2 else real_parts(pairs))
                store(out, target + x, max(part, zero - part) if magnitude else part)


@kernel
def _write_complex(
    values: np.ndarray,
    gains: np.ndarray,
    height: int,
    width: int,
    magnitude: bool,
    out: np.ndarray,
    places: np.ndarray,
    top: int,
    left: int,
) -> None:
    for index in range(len(gains)):
        gain = gains[index]
        for y in range(height):
            source = values[index, y]
            target = out[places[index], top + y, left if magnitude else 2 * left :]
            if magnitude:
                for x in range(width):
                    real, imaginary = source[2 * x], source[2 * x + 1]
                    target[x] = math.sqrt(real * real + imaginary * imaginary) * gain
            else:
                for x in range(2 * width):
                    target[x] = source[x] * gain
