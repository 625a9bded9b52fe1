"""What `orientation` and `enhance` share: the wavelengths to look for, and the channel to use."""

import dataclasses

import numpy as np

from fastgabor.cli.arguments import Arguments
from fastgabor.dense.orientations.tuning import ridge_bank
from fastgabor.dense.orientations.volumes import fibre_bank
from fastgabor.filters.bank import GaborBank
from fastgabor.images.formats.described import LazyPixels
from fastgabor.images.raster import Raster


def chosen_bank(arguments: Arguments) -> GaborBank | None:
    make = fibre_bank if arguments.volume else ridge_bank
    with arguments.as_misuse():
        return make(tuple(arguments.wavelength)) if arguments.wavelength else None


def chosen_band(raster: Raster, band: str | None) -> Raster:
    """The image, or the one channel of it that --band names."""
    if band is None and raster.bands < 2:
        return raster
    plain = dataclasses.replace(raster, mask=None)
    pixel = plain.read((range(1),) * len(raster.shape))
    numbers = [str(number) for number in range(pixel.size)]
    colours = ("red", "green", "blue") if pixel.size > 2 and not raster.bands else ()
    words = raster.band_names or colours
    names = words if band in words else numbers
    if band not in names:
        choices = ", ".join(words or numbers)
        raise raster.error(f"choose the channel that shows the ridges with --band: {choices}")

    def read(key: tuple[slice, ...]) -> np.ndarray:
        box = tuple(span[part] for span, part in zip(raster.whole, key, strict=True))
        return plain.read(box).take([names.index(str(band))], axis=-1)

    values = LazyPixels((*raster.shape, 1), pixel.dtype, (*raster.shape, 1), read)
    return dataclasses.replace(
        raster, values=values, channel_axis=-1, index=(), bands=0, band_names=()
    )
