"""Reading a box of an image for filtering: holes are filled, and a large offset is taken off."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from artmap_nb.runtime.threads import runs
from fastgabor.filters.blocks import grown, widened, within
from fastgabor.filters.holes import mirror_sources
from fastgabor.images.raster import Box, Raster, cut, missing_in, open_raster, slices_of
from fastgabor.images.views import is_missing
from fastgabor.io.arrays import COLOURS, is_array
from fastgabor.io.errors import ImageError

LARGE_OFFSET = 8  # A level that is so many times the values' spread is worth taking off.

_SAMPLES = 33
_PIECE = 1 << 21  # Pixels whose holes are filled at once.


class FilledBlock(NamedTuple):
    """Pixels that are ready for `Raster.planes`."""

    pixels: np.ndarray  # Finite everywhere, with the channels last.
    valid: np.ndarray | None  # (*shape, 1 or bands); None if every pixel is valid.
    levels: np.ndarray  # What has been subtracted from each channel, in float64.

    @property
    def inside(self) -> np.ndarray | None:
        """The pixels that are valid in every band; None if all are."""
        return None if self.valid is None else np.asarray(self.valid.all(axis=-1))


def open_volume(image: Any, channel_axis: int | None, color: Any) -> Raster:
    """`open_raster` for 3-D filters, which refuses what looks like a 2-D image."""
    shape = tuple(image.shape) if is_array(image) else ()
    coloured = len(shape) == 3 and (channel_axis is not None or shape[2] in COLOURS)
    if len(shape) != 2 and not coloured:
        raster = open_raster(image, channel_axis, color, volume=True)
        if shape or raster.shape[0] > 1:
            return raster
        shape = raster.shape[1:]
    may_be_thin = coloured and channel_axis is None
    advice = ". If it is a thin volume, pass volume[..., None]" if may_be_thin else ""
    raise ImageError(
        f"3-D filters need a volume of (D, H, W), but this is a 2-D image of shape {shape}; "
        f"use a 2-D bank, without volume=True{advice}"
    )


def margin_for(reach: Sequence[int]) -> tuple[int, ...]:
    """How far beyond its box `read_block` may look, for filters of this `reach`."""
    return tuple(2 * radius for radius in reach)


def read_block(
    raster: Raster,
    box: Box,
    reach: Sequence[int],
    spacing: Sequence[float] | None = None,
    wraps: bool = False,
    levels: np.ndarray | None = None,
    ratio: float = LARGE_OFFSET,
) -> FilledBlock:
    """Read a box for filters that `reach` so many pixels along each axis.

    No result depends on the values of masked or missing pixels. Each band has holes of its own.
    `levels` are subtracted if they are given, and otherwise those that `offsets_of` finds.
    """
    pixels, valid = raster.read(box), None
    if (missing := missing_in(pixels, raster.bands)) is not None:
        valid, pixels = ~missing, np.array(pixels, order="C")
        del missing
        _fill_holes(raster, box, pixels, valid, reach, spacing or [1.0] * len(box), wraps)
    if levels is None:
        levels = offsets_of(pixels[None], raster.bands, ratio)[0]
    return FilledBlock(shifted(pixels, levels), valid, levels)


def offsets_of(images: Sequence[np.ndarray] | np.ndarray, bands: int, ratio: float) -> np.ndarray:
    """(image, channel): a typical value where it is `ratio` times the spread of the rest, else 0.

    The filters work in float32, which would lose the texture on such an offset. The images have one
    shape, with the channels last.
    """
    shape, stacked = images[0].shape, isinstance(images, np.ndarray)
    has_alpha = shape[-1] == 4 and not bands
    if has_alpha or all(image.itemsize == 1 for image in (images[:1] if stacked else images)):
        return np.zeros((len(images), shape[-1]))
    places = _sample_places(shape[:-1])
    samples = images[:, *places] if stacked else [image[places] for image in images]  # type: ignore[call-overload, arg-type]
    quartiles = np.sort(np.array(samples, float), axis=1)[:, _SAMPLES // 4 :: _SAMPLES // 4]
    with np.errstate(all="ignore"):  # Missing and huge values are refused later, by name.
        levels, spreads = quartiles[:, 1], quartiles[:, 2] - quartiles[:, 0]
        for image, channel in zip(*np.nonzero((spreads == 0) & (levels != 0)), strict=True):
            values = images[image][..., channel]  # It is mostly flat, so the sample says little.
            spreads[image, channel] = float(values.max()) - float(values.min())
        return np.where((abs(levels) / ratio > spreads) & (abs(levels) < 1e15), levels, 0)


def shifted(pixels: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """`pixels - levels`, in float32 if that holds both exactly."""
    if not levels.any():
        return pixels
    narrow = levels.astype(np.float32)
    return pixels - (narrow if (narrow == levels).all() else levels)


def _fill_holes(
    raster: Raster,
    box: Box,
    pixels: np.ndarray,
    valid: np.ndarray,
    reach: Sequence[int],
    spacing: Sequence[float],
    wraps: bool,
) -> None:
    """Fill the holes of `pixels` in place, a piece at a time to bound the memory."""
    margins = np.minimum(margin_for(reach), raster.shape).tolist()
    sides = [max(2 * margin, round(_PIECE ** (1 / len(box)))) for margin in margins]
    channels = pixels.shape[-1]
    # What no valid pixel can reach affects no result. Any valid value will do there.
    firsts = valid.reshape(-1, valid.shape[-1]).argmax(axis=0)
    usual = pixels.reshape(-1, channels)[firsts, np.arange(channels)]
    usual[is_missing(usual)] = 0
    for piece in cut(box, sides):
        if valid[place := slices_of(within(piece, box))].all():
            continue
        wider = widened(piece, margins) if wraps else grown(piece, margins, raster.shape)
        around = pixels if piece == wider == box else raster.read(wider)
        missing, rows = missing_in(around, raster.bands), around.reshape(-1, channels)
        assert missing is not None
        for number, band in enumerate(runs(channels, channels // missing.shape[-1])):
            sources = mirror_sources(~missing[..., number], within(piece, wider), reach, spacing)
            values = rows[:, band].take(sources, axis=0)
            values[sources < 0] = usual[band]
            pixels[(*place, band)] = values


@functools.lru_cache(64)
def _sample_places(shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """Pixels all over an image, on no grid that a periodic texture could match."""
    steps = np.arange(1, _SAMPLES + 1)
    return tuple((steps * root**0.5 % 1 * side).astype(int) for root, side in zip((2, 3, 5), shape))  # noqa: B905
