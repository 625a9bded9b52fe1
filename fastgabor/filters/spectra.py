"""The spectra of a pack, scaled so that the inverse transforms need no scaling."""

import numpy as np

from artmap_nb.runtime.vectors import LANES, aligned_empty
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.packs import PARTS, packs
from fastgabor.filters.transforms import transform
from fastgabor.images.resize import Shape
from fastgabor.numerics.memory import table


@table
def tile_spectra(bank: GaborBank, number: int, tile: Shape) -> np.ndarray:
    """Each kernel's two-dimensional spectrum, as (kernel, kx, 2 × ky)."""
    kernels = packs(bank)[number].kernels
    out = aligned_empty((len(kernels), tile[1], 2 * tile[0]))
    forward = transform(True, 1, *tile, tile[1])
    places = np.ix_(*map(_wrapped, kernels.shape[1:], tile))
    for kernel, spectrum in zip(kernels, out, strict=True):
        forward.source.fill(0)
        np.add.at(forward.source[0].view(np.complex64), places, kernel / (tile[0] * tile[1]))
        spectrum[:] = forward.run()[0, :, : 2 * tile[0]]
    return out


@table
def row_spectra(bank: GaborBank, number: int, width: int) -> np.ndarray:
    """The real spectra of the parts' rows, as (vector of kx, row, part, lane), each value twice."""
    parts = packs(bank)[number].parts
    rows = np.zeros((*parts.shape[:2], width), complex)
    np.add.at(rows.T, _wrapped(parts.shape[2], width), parts.T / width)
    rows[:, 0] /= 2  # The centre row is folded onto itself.
    spectra = np.fft.fft(rows).real.reshape(PARTS, -1, 2 * width // LANES, LANES // 2)
    out = aligned_empty((spectra.shape[2], spectra.shape[1], PARTS, LANES))
    out[..., 0::2] = out[..., 1::2] = spectra.transpose(2, 1, 0, 3)
    return out


def _wrapped(side: int, length: int) -> np.ndarray:
    """Where a kernel's taps lie, with its centre at 0. If it is the wider, places repeat."""
    return (np.arange(side) - side // 2) % length
