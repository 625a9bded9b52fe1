"""Applying a 2-D or 3-D bank to pixels that have been read, and reducing the responses to maps."""

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import pointer_to
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.fft.borders import BORDERS, Border
from fastgabor.filters.fft.engine import Engine
from fastgabor.filters.fft.filtering import Filtering
from fastgabor.filters.fft.responses import respond, row_of, steps_in
from fastgabor.filters.fft.tiling import Window
from fastgabor.filters.reading import LARGE_OFFSET
from fastgabor.filters.reductions import (
    SPARE,
    Reduction,
    Responses,
    Uses,
    blank_row,
    reduce_array,
    reduce_rows,
    uses_of,
)
from fastgabor.filters.volume.engine import Arranged, arranged, filter_volume
from fastgabor.images.grey import WEIGHTS
from fastgabor.images.planes import Planes
from fastgabor.images.raster import Box, Raster
from fastgabor.numerics.pointers import pointer_at
from fastgabor.numerics.table_cache import cached_table

_HUGE_OFFSET = 512  # From here on, float32 would cost the texture more than 1e-4.


def offset_ratio(bank: GaborBank, border: Border) -> float:
    """How large an offset must be to be taken off. Putting it back is slow, if that is needed."""
    return LARGE_OFFSET if _ignores_levels(bank, border) else _HUGE_OFFSET


def plane_addresses(maps: np.ndarray, leading: int) -> np.ndarray:
    """The address of each subarray that the first `leading` axes of a view select."""
    addresses = [maps.ctypes.data]
    for side, step in zip(maps.shape[:leading], maps.strides, strict=False):
        addresses = [first + place * step for first in addresses for place in range(side)]
    return np.array(addresses, np.int64)


class PreparedBlock:
    """Grey or bands in float32, to which banks can be applied until this thread reads more.

    `pixels` are (slice, row, column, channel), less their `levels`. The slices are filtered one by
    one, or together as a `volume`.
    """

    def __init__(
        self, raster: Raster, pixels: np.ndarray, levels: np.ndarray, volume: bool, threads: int
    ) -> None:
        planes, bands = raster.planes(pixels, threads), raster.bands or 1
        self.shape, self.threads = pixels.shape[0 if volume else 1 : -1], threads
        self.levels = levels if len(levels) == bands else levels[None, :3] @ WEIGHTS[0]
        self.values: Planes | list[Arranged] = planes
        if volume:
            self.values = [arranged(planes.stack()[band::bands], threads) for band in range(bands)]

    def apply(
        self,
        bank: GaborBank,
        border: Border,
        reductions: tuple[Reduction, ...],
        kept: Box,
        out: np.ndarray,
    ) -> None:
        """Fill `out`, (slice, band, map, *kept), with contiguous rows. A volume is one slice."""
        if not self.levels.any() or _ignores_levels(bank, border):
            self._apply(bank, border, reductions, kept, out)
            return
        # The levels count, so their exact response is added to each filter's in float64.
        uses, maps = uses_of(bank, reductions), np.moveaxis(out, 2, 0)
        maps.T[:] = uses.blanks
        responses = np.empty_like(out[:, :, :1], np.complex64, order="C")
        parts = responses if bank.is_complex else np.empty(responses.shape, np.float32)
        whole = (Reduction("complex" if bank.is_complex else "real"),)
        for index in range(len(bank)):
            self._apply(bank.subset([index]), border, whole, kept, parts)
            flat = _flat_response(bank.kernel(index), border, kept, self.shape)
            reduce_array(uses, index, parts[:, :, 0] + np.multiply.outer(self.levels, flat), maps)

    def _apply(
        self,
        bank: GaborBank,
        border: Border,
        reductions: tuple[Reduction, ...],
        kept: Box,
        out: np.ndarray,
    ) -> None:
        if isinstance(self.values, Planes):
            filter_planes(self.values, bank, border, reductions, kept, out, self.threads)
            return
        (uses, magnitude), code = _engine_uses(bank, reductions), BORDERS.index(border)
        for volume, maps in zip(self.values, out[0], strict=True):
            filter_volume(volume, bank, code, uses, magnitude, kept, maps, self.threads)


def filter_planes(
    planes: Planes,
    bank: GaborBank,
    border: Border,
    reductions: tuple[Reduction, ...],
    kept: Box,
    out: np.ndarray,
    threads: int,
) -> None:
    """Fill `out`, (..., map, row, column), at the `kept` pixels of each of the planes."""
    (uses, magnitude), (rows, columns) = _engine_uses(bank, reductions), kept
    filtering = Filtering(
        planes,
        bank,
        border,
        magnitude=magnitude,
        window=Window(rows[0], rows[-1] + 1, columns[0], columns[-1] + 1),
        together=any(pool for _, pool in reductions),
        row_step=rows.step,
        row_origin=rows.start,
        threads=threads,
    )
    grid = rows.start, rows.step, columns.start, columns.step
    targets = plane_addresses(out, out.ndim - 3), out.strides[-3] // 4, out.strides[-2] // 4
    paired = bank.is_complex and not magnitude
    filtering.run(_reduce_tiles, uses, paired, grid, targets, spare=SPARE)


@cached_table
def _engine_uses(bank: GaborBank, reductions: tuple[Reduction, ...]) -> tuple[Uses, bool]:
    """The uses, and whether they take magnitudes alone. An engine finds those sooner by itself."""
    if magnitude := all(output in ("magnitude", "power") for output, _ in reductions):
        reductions = tuple(
            Reduction(output.replace("magnitude", "real"), pool) for output, pool in reductions
        )
    return uses_of(bank, reductions), magnitude


@kernel
def _reduce_tiles(
    engine: Engine,
    first: int,
    last: int,
    spare: np.ndarray,
    uses: Uses,
    paired: bool,
    grid: tuple[int, int, int, int],
    targets: tuple[np.ndarray, int, int],
) -> None:
    """The FFT engine's reducer for `uses`. If `paired`, each filter has two maps in a strip.

    `grid` is the first kept row and the step to the next, and then the same for columns. `targets`
    are each plane's address in the result, and the steps from one map and one row to the next.
    """
    (top, down, left, along), (addresses, map_step, row_step) = grid, targets
    parts, room = 2 if paired else 1, pointer_to(spare, 0)
    for index in range(first, last):
        tile = engine.tiles[index]
        start, stop = -((left - tile.left) // along), -((left - tile.right) // along)
        skipped, count = left + start * along - tile.left, stop - start
        out = pointer_to(pointer_at(addresses[tile.plane], np.float32), start * uses.floats)
        for y in range(-((top - tile.top) // down), -((top - tile.bottom) // down)):
            blank_row(uses, count, pointer_to(out, y * row_step), map_step)
        for step in range(steps_in(tile)):
            strip = respond(engine, tile, step)
            target = pointer_to(out, (strip.top - top) // down * row_step), map_step, row_step
            for slot in range(strip.count if along > 1 else 0):
                for y in range(strip.rows):
                    row = row_of(strip, slot, y)
                    for x in range(count):
                        row[x] = row[skipped + x * along]
            for slot in range(0, strip.count if count else 0, parts):
                real, imaginary = row_of(strip, slot, 0), row_of(strip, slot + parts - 1, 0)
                responses = Responses(real, imaginary, strip.pitch, strip.rows, count, 1.0)
                reduce_rows(uses, strip.maps[slot] // parts, responses, target, room)


def _ignores_levels(bank: GaborBank, border: Border) -> bool:
    """Whether adding a constant to the image changes no response."""
    return border != "zero" and bool(bank.recipes) and all(own.zero_mean for own in bank.recipes)


def _flat_response(
    values: np.ndarray, border: Border, kept: Box, shape: tuple[int, ...]
) -> np.ndarray:
    """A kernel's response to an image of ones, in float64."""
    if border != "zero":
        return values.sum(keepdims=True)
    for span, side in zip(kept, shape, strict=True):  # Each turn moves an axis to the end.
        places = np.array(span)[:, None] + len(values) // 2 - np.arange(len(values))
        inside, which = np.unique((places >= 0) & (places < side), axis=0, return_inverse=True)
        values = np.einsum("k...,pk->...p", values, inside)[..., which.ravel()]
    return values
