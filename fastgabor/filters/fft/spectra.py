"""The tables that a group's parts are applied with."""

from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.vectors import LANES, aligned_empty, padded
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.fft.borders import folded_taps
from fastgabor.filters.fft.cosines import kernel_spectra, spectrum_size, twiddle_factors
from fastgabor.filters.fft.groups import PARTS, filter_groups
from fastgabor.filters.gabor import Separable
from fastgabor.filters.parts import Part
from fastgabor.numerics.block import WIDTH
from fastgabor.numerics.table_cache import cached_table


class Extent(NamedTuple):
    """An image's border, and those of its sides that a kernel reaches past; 0 for the others."""

    border: int
    height: int
    width: int


@cached_table
def column_taps(
    bank: GaborBank, group: int, extent: Extent, length: int, radius: int
) -> np.ndarray:
    """The spectra of the parts' rows, as (PARTS parts at a time, vector, row, part, lane).

    They include the twiddles' scales, and the centre row is whole.
    """
    parts, bins = filter_groups(bank)[group].parts, spectrum_size(length)
    taps = np.zeros((padded(len(parts), PARTS), radius + 1, bins))
    for place, part in enumerate(parts):
        down, along = _along_spectra(part, extent, length)
        scales = twiddle_factors(length)[place % 2, part.odd_along, 0]
        taps[place, : down.shape[1]] = np.einsum("ty,tk->yk", down, along) * scales
    taps[:, 0] *= 2
    blocks = taps.reshape(-1, PARTS, radius + 1, bins // LANES, LANES).transpose(0, 3, 2, 1, 4)
    out = aligned_empty(blocks.shape)
    out[:] = blocks
    return out


@cached_table
def separable_spectra(
    bank: GaborBank, group: int, extent: Extent, length: int, depth: int
) -> np.ndarray:
    """Two-dimensional spectra as sums of outer products: (part, term, bins down then along).

    Making a spectrum from these costs less than fetching it, and they hardly grow with the kernel.
    """
    parts, first = filter_groups(bank)[group].parts, padded(spectrum_size(depth), WIDTH)
    terms = max(len(part.terms.down) for part in parts)
    out = aligned_empty((len(parts), terms, first + spectrum_size(length)))
    out.fill(0)
    for place, part in enumerate(parts):
        down, along = _along_spectra(part, extent, length)
        out[place, : len(down), : spectrum_size(depth)] = kernel_spectra(down, part.odd_down, depth)
        out[place, : len(down), first:] = along
    out[abs(out) < 1e-18] = 0  # Or products would be denormal, and slow.
    return out


def _along_spectra(part: Part, extent: Extent, length: int) -> Separable:
    """The part's terms, folded to the image, with spectra in place of their rows."""
    down, along = part.terms
    if extent.height:
        down = folded_taps(down, part.odd_down, extent.height, extent.border)
    if extent.width:
        along = folded_taps(along, part.odd_along, extent.width, extent.border)
    return Separable(down, kernel_spectra(along, part.odd_along, length))
