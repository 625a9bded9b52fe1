"""The plan for the orientation fields of any box of an image.

Long waves are filtered in a shrunk image, and the wide windows are fitted on a coarse grid. The
results are then enlarged step by step, and each step adds the detail of its own scales.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.threads import thread_map
from artmap_nb.runtime.vectors import padded
from fastgabor.dense.maps.plan import Spacing, check_smooth, slice_axes
from fastgabor.dense.maps.scales import require_wavelengths
from fastgabor.dense.orientations import detail, peaks
from fastgabor.dense.orientations.harmonics import (
    NOISE_WINDOW,
    averaged,
    by_rows,
    noise_variance,
    series_of,
    weighted_means,
)
from fastgabor.dense.orientations.tuning import BLUR, TERMS, design, ridge_bank
from fastgabor.filters.bank import GaborBank, require_bank, spacing_of
from fastgabor.filters.blocks import Operation, grown, widened, within
from fastgabor.filters.fft.borders import Border, check_border
from fastgabor.filters.reading import margin_for, read_block
from fastgabor.images.raster import Box, Raster, slices_of
from fastgabor.io.errors import ImageError

_WIDEST = 1.1  # The window that adapts, in wavelengths.
_SHORTEST_LAP = 256  # A wrapped image is continued for so many pixels at least, if that is needed.


class Waves(NamedTuple):
    """What has been found around a box."""

    maps: np.ndarray  # Those of `peaks`, at the nodes of the grid. The rows are padded.
    near: list[tuple[np.ndarray, tuple[int, int]]]  # Each scale's series, and the core's corner.
    core: Box  # The pixels from the first node to the last.
    place: Box  # Of the box in the core.
    gain: float  # It gives amplitudes the image's units.
    inside: np.ndarray | None  # The box's valid pixels.


class FieldPlan(Operation):
    """`orientation` of an image, or of a volume's slices, as a `blocks.Operation`."""

    names: tuple[str, ...] = ("angle", "wavelength", "strength", "coherence")
    count, spare_bytes = 4, 100

    def __init__(
        self,
        raster: Raster,
        bank: GaborBank | None = None,
        spacing: Spacing = None,
        smooth: float | None = None,
        border: Border = "mirror",
        slice_axis: int | None = None,
    ) -> None:
        require_one_band(raster)
        check_border(border)
        chosen, rank = ridge_bank() if bank is None else require_bank(bank), len(raster.shape)
        require_wavelengths(chosen, "orientation")
        self.adapts, self.border, self.wraps = smooth is None, border, border == "wrap"
        check_smooth(smooth := _WIDEST if smooth is None else smooth, chosen)
        self.axes = [0, 1]
        if rank == 3:
            across, *more = slice_axes(raster.coarsest_axis if slice_axis is None else slice_axis)
            if more:
                raise ValueError("slice_axis must be one axis; volume=True filters along all three")
            self.axes = [axis for axis in range(3) if axis != across]
        down, along = np.take(raster.spacing(spacing), self.axes).tolist()
        if spacing is None and not raster.is_medical:
            down, along = spacing_of(chosen)
        self.unit = max(down, along) if bank is None else 1.0
        self.spacing = down / self.unit, along / self.unit
        self.scales, self.tuning, self.grid = design(chosen, self.spacing, float(smooth))

        halo, reach = np.zeros((2, rank), int)
        halo[self.axes] = np.max([scale.halo * scale.step for scale in self.scales], axis=0)
        halo[self.axes] = np.maximum(halo[self.axes], 5 * NOISE_WINDOW) + 7 * self.grid
        reach[self.axes] = np.ceil(3 * self.scales[-1].sigmas * self.scales[-1].step)
        if self.wraps:  # A very wide window averages the whole image, and needs it only once more.
            halo = np.minimum(halo, reach + np.maximum(raster.shape, _SHORTEST_LAP))
        self.halo, self.reach = tuple(halo.tolist()), tuple(reach.tolist())
        self.margin, self.stride = margin_for(self.reach), (1,) * rank

    def fill(self, raster: Raster, box: Box, out: np.ndarray, threads: int) -> None:
        for part, target in self._slices(box, out):
            waves = self.waves(raster, part, threads)
            maps = self._enlarged(waves, threads)
            by_rows(detail.finish, maps.shape, threads, maps, self.unit, waves.gain)
            target[:] = maps[:4, *slices_of(waves.place)]
            if waves.inside is not None:
                target[:, ~waves.inside] = np.nan

    def waves(self, raster: Raster, box: Box, threads: int) -> Waves:
        """Filter a box of one slice, and fit the wide windows on the grid."""
        pixels, valid, wanted = self._read(raster, box, threads)
        # Cubes of powers must fit float32. A power of two changes no digits.
        gain = 2.0 ** (math.frexp(max(float(pixels.max()), -float(pixels.min())))[1] - 15)
        pixels = pixels * np.float32(1 / gain)
        shares = None if valid is None else valid.astype(np.float32)
        core = tuple(
            range(span.start - span.start % self.grid, min(padded(span.stop, self.grid) + 1, side))
            for span, side in zip(wanted, pixels.shape, strict=True)
        )
        nodes, levels = _shrunk(core, self.grid), {1: (pixels, shares)}
        for step in {scale.step for scale in self.scales} - {1}:
            inside = None if shares is None else _blurred(shares, step, threads)
            levels[step] = _blurred(pixels, step, threads), inside
        wide = np.empty((len(self.scales), TERMS, *map(len, nodes)), np.float32)

        def measure(number: int) -> tuple[np.ndarray, tuple[int, int]] | None:
            scale = self.scales[number]
            (image, inside), own = levels[scale.step], _shrunk(core, scale.step)
            area = grown(own, scale.halo.tolist(), image.shape)
            inside = None if inside is None else inside[slices_of(area)]
            series = series_of(image[slices_of(area)], inside, scale, self.border, threads)
            kept = tuple(span[:: self.grid // scale.step] for span in within(own, area))
            wide[number] = weighted_means(series, scale.window, kept, threads)
            return (series, (kept[0].start, kept[1].start)) if self.adapts else None

        near = list(filter(None, thread_map(measure, range(len(wide)), threads)))
        noise = noise_variance(pixels, shares, tuple(span[:: self.grid] for span in core), threads)
        maps = _new_maps(detail.MAPS if self.adapts else peaks.NOISE + 1, nodes)
        maps[:], spare = 0, peaks.TURNS + 2 + len(wide)
        work = len(nodes[0]), 16 * len(nodes[1])  # A node costs as much as so many pixels.
        by_rows(peaks.fit_waves, work, threads, wide, noise, self.tuning, maps, spare=spare)
        if self.adapts:  # `detail` needs the noise's variance, to judge each scale by.
            maps[peaks.NOISE, :, : len(nodes[1])] = noise
        inside = None if valid is None else valid[slices_of(wanted)]
        return Waves(maps, near, core, within(wanted, core), gain, inside)

    def _enlarged(self, waves: Waves, threads: int) -> np.ndarray:
        """The maps at every pixel of the core, with the detail of every scale."""
        maps, step, tuning = waves.maps, self.grid, self.tuning
        while True:
            width = len(_shrunk(waves.core, step)[1])
            for number, near in enumerate(waves.near):
                if self.scales[number].step == step:
                    options = width, tuning.noise_gains[number], tuning.preferences[number]
                    by_rows(detail.add_scale, maps.shape, threads, *near, *options, maps)
            if step == 1:
                return maps
            step //= 2
            smaller, maps = maps, _new_maps(len(maps), _shrunk(waves.core, step))
            spare = 2 * maps.shape[2]
            by_rows(detail.enlarge, maps.shape, threads, smaller, width, maps, spare=spare)

    def _slices(self, box: Box, out: np.ndarray) -> Iterator[tuple[Box, np.ndarray]]:
        if len(box) == 2:
            yield box, out
            return
        across = 3 - sum(self.axes)
        for at, target in enumerate(np.moveaxis(out, across + 1, 0)):
            yield (*box[:across], box[across][at : at + 1], *box[across + 1 :]), target

    def _read(
        self, raster: Raster, box: Box, threads: int
    ) -> tuple[np.ndarray, np.ndarray | None, Box]:
        """Grey pixels around a box, from a corner on the grid; the valid ones; the box's place."""
        read = list(widened(box, self.halo) if self.wraps else grown(box, self.halo, raster.shape))
        for axis in self.axes:
            read[axis] = range(padded(read[axis].start, self.grid), read[axis].stop)
        spacing = np.ones(len(box))
        spacing[self.axes] = self.spacing
        block = read_block(raster, tuple(read), self.reach, spacing.tolist(), self.wraps)
        shape, place = [len(read[axis]) for axis in self.axes], within(box, tuple(read))
        pixels = raster.planes(block.pixels.reshape(1, *shape, -1), threads).stack()[0]
        inside = None if block.valid is None else block.valid.reshape(shape)
        return pixels, inside, tuple(place[axis] for axis in self.axes)


def require_one_band(raster: Raster) -> None:
    if raster.bands > 1:
        raise ImageError(f"the image has {raster.bands} bands; pass the one that shows the ridges")


def _shrunk(box: Box, step: int) -> Box:
    return tuple(range(span.start // step, -(-span.stop // step)) for span in box)


def _new_maps(count: int, box: Box) -> np.ndarray:
    return np.empty((count, len(box[0]), padded(len(box[1]))), np.float32)


def _blurred(values: np.ndarray, step: int, threads: int) -> np.ndarray:
    kept = tuple(range(0, side, step) for side in values.shape)
    return averaged(values[None], np.full(2, BLUR * step), kept, threads)[0]
