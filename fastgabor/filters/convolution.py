"""`convolve`: full-size responses."""

import dataclasses
import math
import os
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from artmap_nb.runtime.cores import thread_count
from artmap_nb.runtime.threads import thread_map
from fastgabor.filters import blocks, checks
from fastgabor.filters.applying import PreparedBlock, filter_planes, offset_ratio
from fastgabor.filters.bank import GaborBank, check_bank, spacing_of
from fastgabor.filters.defaults import bank_for
from fastgabor.filters.fft.borders import Border, check_border
from fastgabor.filters.reading import margin_for, offsets_of, open_volume, read_block
from fastgabor.filters.reductions import Reduction
from fastgabor.images.bands import band_names_of
from fastgabor.images.formats import medical
from fastgabor.images.pixel_table import Decoded, pixels_of
from fastgabor.images.prepare import Contrast, prepare
from fastgabor.images.raster import Box, Raster, open_raster, raster_of, slices_of, wants_bands
from fastgabor.images.reader import ImageReader, open_images
from fastgabor.io.arrays import Layout, as_array, is_array, is_dask_array, is_tensor
from fastgabor.io.errors import Errors, ImageError, named, naming
from fastgabor.io.inputs import Images, Inputs
from fastgabor.io.items import content_of, name_of

Output = Literal["response", "magnitude", "phase"]

_RUN_PIXELS = 1 << 18  # Smaller images are read and filtered several at a time.
_MISSING = "holds NaN, infinity or no-data pixels; fill them first, or pass a mask"


def convolve(
    images: Images,
    bank: GaborBank | None = None,
    *,
    volume: bool = False,
    spacing: Literal["file"] | float | Sequence[float] | None = None,
    mask: Any = None,
    border: Border = "zero",
    output: Output = "response",
    channel_axis: int | None = None,
    color: Literal[False, "bands"] = False,
    out: Any = None,
    n_jobs: int | None = None,
) -> Any:
    """Convolve images with every filter of a bank, at their own size and in their own units.

    Beyond the result, an image in memory needs one float32 copy of itself and a few MB a thread;
    about 50 MB at a wavelength of 100, and up to 200 MB at 400. A memmap, Zarr or HDF5 array is
    read by blocks, whatever its size.

    Parameters
    ----------
    images
        One image or several of one shape, in any form that `extract` takes. Colour becomes grey.
    bank
        Hamilton's by default. With a 3-D bank, `images` is one volume.
    volume, spacing
        As for `feature_maps`.
    mask
        An array in the shape of one image or volume, as for `feature_maps`. Without a mask, missing
        pixels are refused.
    border
        What lies outside `abcd`: "zero" `00|abcd`, "mirror" `ba|abcd`, "mirror101" `cb|abcd`,
        "edge" `aa|abcd` or "wrap" `cd|abcd`.
    output
        The "response", which is complex for a complex bank; its "magnitude"; or its "phase".
    channel_axis
        The axis of an array's channels. They are bands unless there are 1 or 3.
    color
        "bands" filters each channel by itself, and gives the responses band after band.
    out
        An array, memmap, Zarr array or HDF5 data set to fill, of the result's shape and dtype.
    n_jobs
        Threads; by default, this process's share of the cores.

    Returns
    -------
    float32 or complex64 array
        (filters, H, W) for one image and (n, filters, H, W) for several; (filters, D, H, W) for a
        volume. A Dask array gives a lazy one, unless there is an `out`.

    Examples
    --------
    >>> maps = convolve(np.eye(40), GaborBank(8), border="mirror", output="magnitude")
    >>> maps.shape, int(maps[:, 20, 20].argmax())  # The line answers to the filter at 135°.
    ((4, 40, 40), 3)
    """
    is_default = bank is None
    bank = GaborBank.hamilton() if is_default and not volume else bank_for(bank, volume)
    check_border(border)
    if output not in ("response", "magnitude", "phase"):
        raise ValueError(f"output must be 'response', 'magnitude' or 'phase', not {output!r}")
    if output == "phase" and not bank.is_complex:
        raise ValueError("output='phase' needs a complex bank: make it without `phase`")
    threads, layout = thread_count(n_jobs), Layout(channel_axis, wants_bands(color))
    raster, steps = None, spacing
    if bank.ndim == 3 or mask is not None or isinstance(spacing, str) or _is_medical(images):
        raster = _one_raster(images, bank, mask, channel_axis, color)
        steps = raster.spacing(spacing) if spacing is not None or raster.is_medical else None
    if steps is not None:  # Otherwise the bank keeps the spacing that it was sampled for.
        sides = np.array(checks.for_each_axis("spacing", steps, bank.ndim))
        bank = bank.sampled((sides / sides.max() if is_default else sides).tolist())
    check_bank(bank, bank.ndim)
    if raster is not None:
        responses = _Responses(bank, border, output, raster.bands, masked=mask is not None)
        return blocks.run(responses, raster, out, n_jobs)
    if not _is_stored(images, out):
        reader, inputs = open_images(images, channel_axis=channel_axis, bands=layout.bands)
        return _convolve_items(reader, inputs.listed(), (bank, border, output), out, threads)

    stacked = layout.is_stack(images.shape)
    raster = open_raster(images, channel_axis, color, volume=stacked)
    if is_dask_array(images) and out is None:
        responses = _Responses(bank, border, output, raster.bands, stacked)
        return blocks.run(responses, raster, None, n_jobs).swapaxes(0, int(stacked))
    responses = _Responses(bank, border, output, raster.bands)
    leading, shape = raster.shape[:-2], raster.shape[-2:]
    out = blocks.checked_out(out, (*leading, responses.count, *shape), responses.dtype)
    for index in np.ndindex(leading):
        image = dataclasses.replace(raster, shape=shape, index=index, name=f"image {sum(index)}")
        blocks.fill_by_blocks(responses, image, out, threads, index)
    return out


class _Responses(blocks.Operation):
    """`convolve` as a `blocks.Operation` on one image or volume, or on a stack of images."""

    def __init__(
        self,
        bank: GaborBank,
        border: Border,
        output: Output,
        bands: int,
        stacked: bool = False,
        masked: bool = False,
    ) -> None:
        self.bank, self.border, self.masked = bank, border, masked
        whole = "complex" if bank.is_complex else "real"
        self.reductions = (Reduction(whole if output == "response" else output),)
        self.count = len(bank) * (bands or 1)
        self.dtype = np.complex64 if self.reductions[0].output == "complex" else np.float32
        self.halo = (0,) * stacked + tuple((bank.shapes.max(axis=0) // 2).tolist())
        self.margin = margin_for([reach * masked for reach in self.halo])
        self.stride = (1,) * len(self.halo)
        self.wraps = border == "wrap"
        self.spare_bytes = 12 * (bands or 1) + 8 * masked
        self.writes_in_place, self.proportional = not stacked, output != "phase"

    def fill(self, raster: Raster, box: Box, out: np.ndarray, threads: int) -> None:
        read, rank = blocks.grown(box, self.halo, raster.shape, self.wraps), self.bank.ndim
        if len(box) > rank and len(box[0]) > 1:  # Each image of a stack has an offset of its own.
            for place in range(len(box[0])):
                self.fill(raster, (box[0][place : place + 1], *box[1:]), out[:, place], threads)
            return
        ratio, kept = offset_ratio(self.bank, self.border), blocks.within(box, read)
        block = read_block(raster, read, self.halo, spacing_of(self.bank), self.wraps, ratio=ratio)
        if block.valid is not None and not self.masked:
            raise raster.error(_MISSING)
        slices = block.pixels.reshape(-1, *block.pixels.shape[-3:])
        prepared = PreparedBlock(raster, slices, block.levels, rank == 3, threads)
        maps = out.reshape(1, raster.bands or 1, -1, *map(len, box[-rank:]))
        prepared.apply(self.bank, self.border, self.reductions, kept[-rank:], maps)
        if block.valid is not None:
            valid = np.moveaxis(block.valid[slices_of(kept)], -1, 0)[:, None]
            np.copyto(maps[0], np.nan, where=~valid)

    def fill_at_once(self, images: Decoded, bands: bool, out: np.ndarray, threads: int) -> bool:
        """Fill `out`, ([image,] map, H, W), unless an image has a large offset or a fault."""
        if offsets_of(images, bands, offset_ratio(self.bank, self.border)).any():
            return False
        planes = prepare(pixels_of(images, bands), contrast=Contrast.UNCHANGED, threads=threads)
        if planes.errors():
            return False
        maps = out.reshape(len(planes.layout), -1, *out.shape[-2:])
        whole = tuple(map(range, out.shape[-2:]))
        filter_planes(planes, self.bank, self.border, self.reductions, whole, maps, threads)
        return True


def _one_raster(
    image: Images, bank: GaborBank, mask: Any, channel_axis: int | None, color: object
) -> Raster:
    raster = (open_volume if bank.ndim == 3 else open_raster)(image, channel_axis, color)
    if len(raster.shape) > bank.ndim:
        raise raster.error(
            "is a volume; pass a bank from GaborBank.volume, or none and volume=True. To filter "
            "its slices with a 2-D bank, use feature_maps"
        )
    if mask is None:
        return raster
    mask = mask if is_array(mask) and not is_tensor(mask) else as_array(mask)
    if tuple(mask.shape) != raster.shape:
        raise ImageError(f"the image is {raster.shape}, but the mask is {tuple(mask.shape)}")
    return dataclasses.replace(raster, mask=Raster(mask, raster.shape))


def _is_medical(image: Images) -> bool:
    if isinstance(image, str | os.PathLike):
        return os.fspath(image).lower().endswith(medical.ENDINGS)
    return medical.is_simple_itk_image(image)


def _is_stored(images: Any, out: Any) -> bool:
    """Whether the images are a large array on disk, or a lazy one, and so are read by boxes."""
    if not is_array(images) or is_tensor(images) or type(images) is np.ndarray:
        return False
    if is_dask_array(images) and out is None:
        return True
    return len(images.shape) > 1 and math.prod(sorted(images.shape[-3:])[-2:]) > _RUN_PIXELS


def _convolve_items(
    reader: ImageReader,
    inputs: Inputs,
    options: tuple[GaborBank, Border, Output],
    out: Any,
    threads: int,
) -> Any:
    """`convolve` for images that are read whole. Small ones are filtered a run at a time."""
    if not len(inputs):
        raise ImageError("there are no images, so the result has no shape")
    with naming(name_of(inputs.images[0], 0)):
        first = reader.read(inputs.images[0])
        if reader.bands and len(inputs) > 1:
            names = band_names_of(content_of(inputs.images[0]))
            reader = dataclasses.replace(reader, band_names=names)
    responses = _Responses(*options, first.shape[2] * reader.bands)
    shape, compared = (responses.count, *first.shape[:2]), slice(2 + reader.bands)
    leading = () if inputs.single else (len(inputs),)
    out = blocks.checked_out(out, (*leading, *shape), responses.dtype)

    def fill(start: int, images: Decoded, threads: int) -> Errors:
        span = slice(None) if inputs.single else slice(start, start + len(images))
        if blocks.is_contiguous(out):
            if responses.fill_at_once(images, reader.bands, out[span], threads):
                return {}
        elif len(images) > 1:  # They are small, so their results fit in memory.
            results = np.empty((len(images), *shape), out.dtype)
            if responses.fill_at_once(images, reader.bands, results, threads):
                out[span] = results
                return {}
        for place, image in enumerate(images):
            index = () if inputs.single else (start + place,)
            try:
                blocks.fill_by_blocks(
                    responses, raster_of(image, reader.bands), out, threads, index
                )
            except ImageError as error:
                return {place: error}
        return {}

    def fill_run(start: int) -> None:
        stop = min(start + length, len(inputs))
        while start < stop:
            some = inputs.images[start:stop]
            images, errors = ([first], {}) if stop == 1 else reader.read_some(some)
            distinct = images[:1] if isinstance(images, np.ndarray) else images  # By shape.
            for place, pixels in enumerate(distinct):
                if place not in errors and pixels.shape[compared] != first.shape[compared]:
                    shapes = pixels.shape[compared], first.shape[compared]
                    errors[place] = ImageError("is {}, but the first image is {}".format(*shapes))
            if errors := errors or fill(start, images, 1 if across_runs else threads):
                place = start + min(errors)
                raise named(errors[min(errors)], name_of(inputs.images[place], place))
            start += len(images)

    # Runs that share a chunk of a Zarr array would overwrite each other.
    across_runs = blocks.is_contiguous(out) and len(inputs) >= 4 * threads
    length = min(_RUN_PIXELS // math.prod(shape[1:]), blocks.BLOCK_BYTES // (8 * math.prod(shape)))
    length = max(1, min(length, len(inputs) // (4 * threads)) if across_runs else length)
    worthwhile = across_runs and len(inputs) * math.prod(shape) > 2 * _RUN_PIXELS
    thread_map(fill_run, range(0, len(inputs), length), threads if worthwhile else 1)
    return out
