"""The FFT engine: responses of one tile to a few filters at a time, while they are in the cache."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel
from fastgabor.filters import transforms
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.spectra import spectra
from fastgabor.filters.tiling import Job
from fastgabor.numerics.block import padded
from fastgabor.numerics.memory import scratch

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
    _gather(image, job.rows.sources, job.columns.sources, forward.source)
    spectrum = forward.run()
    for pack, pack_spectra in zip(job.packs, all_spectra, strict=True):
        count = len(pack_spectra) if pack_spectra.size <= 2 * _CACHED_VALUES else 1
        inverse = transforms.inverse(tile, count, job.shape[0])
        for first in range(0, len(pack_spectra), count):
            _multiply(spectrum, pack_spectra, first, inverse.source)
            some = slice(first * share, (first + count) * share)
            yield Responses(inverse.run(), pack.filters[some], pack.gains[some], is_complex, job)


@kernel
def _gather(image: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for y in range(len(rows)):
        for x in range(len(columns)):
            inside = rows[y] >= 0 and columns[x] >= 0
            out[0, y, 2 * x] = image[rows[y], columns[x]] if inside else 0
            out[0, y, 2 * x + 1] = 0


@kernel
def _multiply(spectrum: np.ndarray, filters: np.ndarray, first: int, out: np.ndarray) -> None:
    for index in range(len(out)):
        for row in range(filters.shape[1]):
            a, b, product = spectrum[0, row], filters[first + index, row], out[index, row]
            for x in range(len(b) // 2):
                real = a[2 * x] * b[2 * x] - a[2 * x + 1] * b[2 * x + 1]
                imaginary = a[2 * x] * b[2 * x + 1] + a[2 * x + 1] * b[2 * x]
                product[2 * x], product[2 * x + 1] = real, imaginary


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
        gain = gains[index]
        for y in range(height):
            source, target = values[index // 2, y, index % 2 :], out[places[index], top + y, left:]
            for x in range(width):
                value = source[2 * x] * gain
                target[x] = abs(value) if magnitude else value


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
