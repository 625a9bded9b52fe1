"""Gabor responses to the logarithm of an image, averaged over square cells.

`Inspector` and `Detector` both describe images so. In the logarithm, a change of exposure is a
constant, to which the filters do not respond.
"""

import numpy as np

from artmap_nb.runtime.compiler import inlined, kernel
from artmap_nb.runtime.vectors import LANES, load, padded, pointer_to, store
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.fft.engine import Engine
from fastgabor.filters.fft.filtering import Filtering
from fastgabor.filters.fft.responses import respond, row_of, steps_in
from fastgabor.images.pixel_table import pixels_of
from fastgabor.images.planes import Planes
from fastgabor.images.prepare import Contrast, prepare
from fastgabor.images.raster import Raster
from fastgabor.images.resize import Shape
from fastgabor.numerics.lanes import constant, larger, square_root
from fastgabor.numerics.pointers import Pointer

CELL = 4  # In pixels.

_DARK = 1 / 8  # Below this share of the mean, values are mostly noise, and stay linear.
_SIGNED = 20  # Times the mean negative part. It makes data that straddle zero linear.
_NARROW = 1e-3  # float32 would lose a range of values that is this share of their level.


def log_planes(raster: Raster, color: bool) -> np.ndarray:
    """(plane, H, W): the logarithm of the grey, and with `color` how colours or bands differ."""
    if len(raster.shape) != 2:
        raise raster.error("is a volume; give its slices as images")
    pixels = raster.read(raster.whole)
    level = 0.0
    if pixels.itemsize >= 4 and (raster.bands or pixels.shape[2] != 4):
        low, high = float(pixels.min()), float(pixels.max())
        if high - low < _NARROW * abs(low):
            pixels, level = pixels - low, abs(low)
    color = color and pixels.shape[2] > 1
    planes = raster.planes(pixels[None], 1, color and not raster.bands).stack()
    logs = np.empty(planes.shape, np.float32)
    if level:  # The logarithm is straight over so narrow a range.
        np.divide(planes, level, out=logs)
    elif raster.bands:
        for plane, out in zip(planes, logs, strict=True):
            _take_logarithm(plane, out)
    else:
        knee = _take_logarithm(planes[0], logs[0])
        if color:
            np.divide(planes[1:], abs(planes[0]) + knee, out=logs[1:])
    if raster.bands > 1:
        grey = logs.mean(axis=0, keepdims=True)
        return np.concatenate([grey, logs[1:] - grey]) if color else grey
    return logs


def _take_logarithm(plane: np.ndarray, out: np.ndarray) -> float:
    """`out = sign(plane) · log(1 + |plane| / knee)`. Returns the knee."""
    size = float(np.abs(plane, out=out).sum()) / out.size
    negative = (size - float(plane.sum()) / out.size) / 2 if plane.min() < 0 else 0.0
    knee = _DARK * size + _SIGNED * negative or 1.0
    out *= 1 / knee
    np.log(np.add(out, 1, out=out), out=out)
    if negative:
        np.copysign(out, plane, out=out)
    return knee


def resized(planes: np.ndarray, shape: Shape, threads: int = 1) -> Planes:
    """(plane, H, W) at another shape. The result is valid until this thread resizes again."""
    pixels = pixels_of(planes[..., None])
    return prepare(pixels, shape, contrast=Contrast.UNCHANGED, threads=threads)


def cell_means(
    plane: Planes, bank: GaborBank, cell: int, signed: bool, threads: int = 1
) -> np.ndarray:
    """(map, row, column): each filter's mean magnitude over cells with a side of 2 or 4 pixels.

    If `signed`, two more maps hold the largest real part among the filters and the largest negated
    one, which tell bright lines and spots from dark ones; the side may then be 1 too. The plane's
    sides are whole cells.
    """
    if cell not in ((1, 2, 4) if signed else (2, 4)):  # Columns are added in pairs.
        raise ValueError(f"a cell's side must be 2 or 4, or 1 if it is signed, not {cell}")
    height, width = plane.stack().shape[1:]
    sums = np.zeros((len(bank) + 2 * signed, height // cell, width), np.float32)
    # The kernels are small, so tiles are whole strips high, and no two threads add to one value.
    step = 1 if signed else 2  # Magnitudes are smooth enough for every other row to do.
    filtering = Filtering(
        plane, bank, "mirror", magnitude=not signed, together=True, row_step=step, threads=threads
    )
    tallest = int((filtering.tiles["bottom"] - filtering.tiles["top"]).max())
    filtering.run(_sum_rows, sums, cell, signed, spare=2 * signed * tallest * padded(width))
    while sums.shape[2] > width // cell:  # Adding pairs of columns is much quicker than `sum`.
        sums = sums[..., ::2] + sums[..., 1::2]
    return np.multiply(sums, step / cell**2, out=sums)


@kernel
def _sum_rows(
    engine: Engine,
    first: int,
    last: int,
    spare: np.ndarray,
    sums: np.ndarray,
    cell: int,
    signed: bool,
) -> None:
    """The reducer: add each `cell` rows of responses to one row of `sums`."""
    (maps, height, pitch), parts = sums.shape, 2 if signed else 1
    for index in range(first, last):
        tile = engine.tiles[index]
        width, rows = tile.right - tile.left, tile.bottom - tile.top
        wide = padded(width)
        for place in range(2 * rows * wide if signed else 0):
            spare[place] = -np.inf  # (largest and largest negated, row, column)
        for number in range(steps_in(tile)):
            strip = respond(engine, tile, number)
            for slot in range(0, strip.count, parts):
                for y in range(strip.rows):
                    row, imaginary = row_of(strip, slot, y), row_of(strip, slot + parts - 1, y)
                    bright = pointer_to(spare, (strip.top + y - tile.top) * wide)
                    dark = pointer_to(bright, rows * wide)
                    for x in range(0, width if signed else 0, LANES):
                        a, b = load(row, x, LANES), load(imaginary, x, LANES)
                        store(bright, x, larger(load(bright, x, LANES), a))
                        store(dark, x, larger(load(dark, x, LANES), constant(0) - a))
                        store(row, x, square_root(a * a + b * b))
                    line = (strip.top + y * tile.row_step) // cell
                    line += strip.maps[slot] // parts * height
                    _add(row, width, pointer_to(sums, line * pitch + tile.left))
        for y in range(2 * rows if signed else 0):
            line = (maps - 2 + y // rows) * height + (tile.top + y % rows) // cell
            _add(pointer_to(spare, y * wide), width, pointer_to(sums, line * pitch + tile.left))


@inlined
def _add(row: Pointer, width: int, out: Pointer) -> None:
    for x in range(0, width - LANES + 1, LANES):
        store(out, x, load(out, x, LANES) + load(row, x, LANES))
    for x in range(width - width % LANES, width):
        out[x] += row[x]
