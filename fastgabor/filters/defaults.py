"""The banks that dense features use if they are given none."""

import functools

import numpy as np

from fastgabor.filters.bank import GaborBank, require_bank


def bank_for(bank: GaborBank | None, volume: bool) -> GaborBank:
    """The user's bank or the default of dense features. It is not yet checked against pixels."""
    if bank is None:
        return _default_volume_bank() if volume else GaborBank.energy()
    if require_bank(bank).ndim == 2 and volume:
        raise ValueError(
            "volume=True needs 3-D filters, from GaborBank.volume; to filter slice by slice with "
            "this 2-D bank, leave it out and pass slice_axis where the function takes one"
        )
    return bank


@functools.cache
def _default_volume_bank() -> GaborBank:
    wavelengths = 3 * 1.7 ** np.arange(3)
    return GaborBank.volume(wavelengths, sigma=0.45 * wavelengths, zero_mean=True, normalize="l2")
