"""A bank as the FFT engine wants it: packs of complex kernels of one size, and their spectra."""

import itertools
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.vectors import aligned_empty
from fastgabor.filters import transforms
from fastgabor.filters.bank import GaborBank
from fastgabor.images.resize import Shape
from fastgabor.numerics.memory import table

_PACK = 4  # Transforms.


class Pack(NamedTuple):
    """Filters that go through the FFT together. Two real filters share one complex transform."""

    number: int
    radii: Shape
    filters: np.ndarray
    gains: np.ndarray  # Kernels are transformed at unit norm, or the weaker of a pair would drown.


@table
def packs(bank: GaborBank) -> list[Pack]:
    """The bank's filters, from the smallest to the largest."""
    result: list[Pack] = []
    size = _PACK if bank.is_complex else 2 * _PACK
    shapes = [kernel.shape for kernel in bank.kernels]
    by_size = sorted(range(len(bank)), key=lambda index: max(shapes[index]))
    for _, alike in itertools.groupby(by_size, lambda index: max(shapes[index])):
        run = list(alike)
        for filters in (run[start : start + size] for start in range(0, len(run), size)):
            down, along = np.max([shapes[index] for index in filters], axis=0) // 2
            gains = np.array([np.linalg.norm(bank.kernels[index]) for index in filters], "f4")
            result.append(Pack(len(result), (int(down), int(along)), np.array(filters), gains))
    return result


def transform_count(bank: GaborBank, pack: Pack) -> int:
    """How many transforms the pack takes."""
    return len(pack.filters) if bank.is_complex else -(-len(pack.filters) // 2)


@table
def spectra(bank: GaborBank, number: int, tile: Shape) -> np.ndarray:
    """A pack's spectra as (transform, kx, 2 × ky), scaled so that the inverse needs no scaling."""
    pack = packs(bank)[number]
    out = aligned_empty((transform_count(bank, pack), tile[1], 2 * tile[0]))
    transform = transforms.forward(tile)
    share = 1 if bank.is_complex else 2
    for index, spectrum in enumerate(out):
        transform.source.fill(0)
        for place in range(index * share, min((index + 1) * share, len(pack.filters))):
            kernel = bank.kernels[pack.filters[place]]
            scale = 1j ** (place % share) / (float(pack.gains[place]) or 1) / (tile[0] * tile[1])
            rows, columns = (
                (np.arange(side) - side // 2) % length
                for side, length in zip(kernel.shape, tile, strict=True)
            )
            # Added, because a kernel wider than the tile wraps onto itself.
            values = (kernel * scale).astype(np.complex64)
            np.add.at(transform.source[0].view(np.complex64), (rows[:, None], columns), values)
        spectrum[:] = transform.run()[0, :, : 2 * tile[0]]
    return out
