"""Running a local operation over an image of any size: by blocks, or lazily through Dask.

Each block is read with a halo as wide as the operation reaches, so there are no seams.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from artmap_nb.runtime.cores import thread_count
from fastgabor.images.raster import FAINTEST, Box, Raster, cut, extremes_of, slices_of
from fastgabor.io.arrays import as_array, check_out, is_dask_array
from fastgabor.io.errors import ImageError

BLOCK_BYTES = 192 << 20  # Of working memory for one block.

_SLOW_BYTES = 450 << 20  # To stay below this, blocks may become so short that they are slow.
_SHORTEST_SIDE = 64  # Of a block, along an axis with a halo.


class Operation(Protocol):
    """Makes `count` values at every `stride`-th pixel from the pixels within `halo` of it."""

    count: int
    halo: tuple[int, ...]
    margin: tuple[int, ...]  # How much farther it reads where pixels are missing.
    stride: tuple[int, ...]
    spare_bytes: int  # The working memory that it needs for each pixel read.
    dtype: type[np.generic] = np.float32
    wraps: bool = False  # Whether the halo continues at the image's opposite edge.
    proportional: bool = False  # Whether doubling the pixels' values doubles the results.
    needs_extremes: bool = False  # Whether each block asks for the whole image's `extremes`.
    writes_in_place: bool = False  # Whether it needs little beside `out`, however large the box.

    def fill(self, raster: Raster, box: Box, out: np.ndarray, threads: int) -> None:
        """Write a box that starts at a multiple of the stride to `out`, (count, *shape)."""


def result_shape(operation: Operation, shape: Sequence[int]) -> tuple[int, ...]:
    steps = zip(shape, operation.stride, strict=True)
    return operation.count, *(-(-side // step) for side, step in steps)


def grown(box: Box, halo: Sequence[int], shape: Sequence[int], wraps: bool = False) -> Box:
    """A box with its halo, which ends at the image's edges unless it `wraps`.

    A halo that would wrap right around gives the whole axis, which the filters wrap by themselves.
    """
    spans = zip(widened(box, halo), shape, strict=True)
    if wraps:
        return tuple(span if len(span) < side else range(side) for span, side in spans)
    return tuple(range(max(span.start, 0), min(span.stop, side)) for span, side in spans)


def widened(box: Box, halo: Sequence[int]) -> Box:
    """A box with all of its halo, even where that reaches past the image."""
    return tuple(range(a.start - n, a.stop + n) for a, n in zip(box, halo, strict=True))


def within(box: Box, outer: Box) -> Box:
    """The coordinates of `box`, counted from the corner of the `outer` box."""
    pairs = zip(box, outer, strict=True)
    return tuple(range(span.start - base.start, span.stop - base.start) for span, base in pairs)


def checked_out(out: Any, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
    """Check the user's `out`, which may be any array that can be sliced, or make a new one."""
    if out is None:
        return np.empty(shape, dtype)
    if isinstance(out, np.ndarray) or not all(hasattr(out, name) for name in ("shape", "dtype")):
        return check_out(out, shape, dtype)
    if tuple(out.shape) != shape or out.dtype != dtype or hasattr(out, "dask"):
        raise ValueError(
            f"out must be a NumPy, Zarr or HDF5 array of {np.dtype(dtype)} and shape {shape}, "
            f"not a {type(out).__name__} of {out.dtype} and shape {out.shape}"
        )
    return out


def is_contiguous(out: object) -> bool:
    """Whether it is a contiguous NumPy array, which kernels can write to directly."""
    return isinstance(out, np.ndarray) and out.flags.c_contiguous


def block_sides(
    operation: Operation, shape: Sequence[int], budget: int, chunks: Sequence[int] | None = None
) -> list[int]:
    """The sides of blocks that take about `budget` bytes, and cover whole `chunks` if they can."""
    result_bytes = operation.count * np.dtype(operation.dtype).itemsize

    def size(sides: Sequence[int]) -> float:
        axes = zip(sides, operation.halo, shape, strict=True)
        read = math.prod(min(side + 2 * reach, whole) for side, reach, whole in axes)
        results = math.prod(result_shape(operation, sides)[1:])
        return results * result_bytes + read * operation.spare_bytes

    units = list(operation.stride)
    if chunks:
        aligned = np.minimum(np.multiply(chunks, units), shape).tolist()
        units = aligned if size(aligned) < 2 * budget else units
    sides = list(shape)
    while (needed := size(sides)) > budget:
        # Short blocks are mostly halo and so are slow, which is worth it only to save much memory.
        choices, halos = [], 2 if needed < _SLOW_BYTES else 1
        for axis, (side, unit, reach) in enumerate(zip(sides, units, operation.halo, strict=True)):
            parts = -(-shape[axis] // side)
            shorter = -(-shape[axis] // ((parts + 1 + parts // 8) * unit)) * unit
            shorter = min(shorter, (side - 1) // unit * unit)
            if shorter >= (max(halos * reach, _SHORTEST_SIDE) if reach else 1):
                choices.append((not reach, side, -axis, shorter))  # Without a halo, a cut is free.
        if not choices:
            break
        *_, axis, shorter = max(choices)
        sides[-axis] = shorter
    return sides


def blocks_for(operation: Operation, raster: Raster, out: Any) -> list[Box]:
    """Cut an image into the boxes in which `out` is filled. The first box is the largest."""
    if is_contiguous(out) and raster.in_memory and operation.writes_in_place:
        return [raster.whole]
    chunks = getattr(out, "shards", None) or getattr(out, "chunks", None)
    chunks = chunks and chunks[-len(raster.shape) :]
    return cut(raster.whole, block_sides(operation, raster.shape, BLOCK_BYTES, chunks))


def fill_by_blocks(
    operation: Operation,
    raster: Raster,
    out: Any,
    threads: int,
    index: tuple[int, ...] = (),
    advance: Callable[[], None] = lambda: None,
) -> None:
    """Fill `out[index]` for a whole image, and call `advance` after each block."""
    boxes = blocks_for(operation, raster, out)
    if is_contiguous(out) and len(boxes) == 1:
        operation.fill(raster, raster.whole, np.asarray(out)[index], threads)
        advance()
        return
    buffer = np.empty(result_shape(operation, list(map(len, boxes[0]))), operation.dtype).ravel()
    for box in boxes:
        shape = result_shape(operation, list(map(len, box)))
        block = buffer[: math.prod(shape)].reshape(shape)
        operation.fill(raster, box, block, threads)
        corner = (span.start // step for span, step in zip(box, operation.stride, strict=True))
        place = [range(at, at + side) for at, side in zip(corner, shape[1:], strict=True)]
        out[(*index, slice(None), *slices_of(place))] = block
        advance()


def run(operation: Operation, raster: Raster, out: Any, n_jobs: int | None) -> Any:
    """Fill the user's `out` or a new array; but with no `out`, a Dask array gives a lazy result."""
    threads = thread_count(n_jobs)
    if is_dask_array(raster.values) and out is None:
        return lazily(operation, raster, threads if n_jobs else 1)
    out = checked_out(out, result_shape(operation, raster.shape), operation.dtype)
    fill_by_blocks(operation, raster, out, threads)
    return out


def lazily(operation: Operation, raster: Raster, threads: int) -> Any:
    """The lazy result for a Dask array."""
    import dask.array as da

    values, rank, axis = raster.values, len(raster.shape), raster.channel_axis
    values = values[..., None] if axis is None else da.moveaxis(values, axis, -1)
    if raster.mask is not None:
        inside = raster.mask.values
        inside = inside if is_dask_array(inside) else da.from_array(inside, values.chunks[:-1])
        inside = inside.rechunk(values.chunks[:-1]).reshape(*raster.shape, 1)
        values = da.where(inside != 0, values, np.float32(np.nan))
    largest = block_sides(
        operation, raster.shape, BLOCK_BYTES, [max(c) for c in values.chunks[:-1]]
    )
    reaches = list(operation.halo)
    if values.dtype.kind == "f" or isinstance(da.utils.meta_from_array(values), np.ma.MaskedArray):
        reaches = np.add(reaches, operation.margin).tolist()
    chunks = list(map(_chunks_for, values.chunks, largest, reaches, operation.stride))
    for axis, side in enumerate(raster.shape):
        if operation.wraps and max(chunks[axis]) + 2 * reaches[axis] >= side:
            chunks[axis] = (side,)
    depths = [reach * (len(own) > 1) for own, reach in zip(chunks, reaches, strict=True)]
    edge = "periodic" if operation.wraps else "none"
    parts = da.overlap.overlap(
        values.rechunk((*chunks, -1)), (*depths, 0), edge, allow_rechunk=False
    )
    extremes = None
    if operation.needs_extremes:
        whole, count = values.rechunk({rank: -1}), 2 * (raster.bands or 1)
        extremes = whole.map_blocks(
            lambda pixels: extremes_of(as_array(pixels), raster.bands).reshape(*[1] * rank, -1),
            chunks=(*[1] * rank, count),
            meta=np.empty((0,) * (rank + 1)),
        )
        extremes = extremes.max(tuple(range(rank))).to_delayed()[0]
    outline = Raster(None, raster.shape, -1, raster.bands)
    task = _LazyBlock(operation, outline, chunks, depths, threads)
    sizes = [
        tuple(-(-side // step) for side in own)
        for own, step in zip(chunks, operation.stride, strict=True)
    ]
    empty = np.empty((0,) * (rank + 1), operation.dtype)
    result = da.map_blocks(task, parts, extremes, chunks=(*sizes, (operation.count,)), meta=empty)
    return da.moveaxis(result, -1, 0)


def _chunks_for(given: tuple[int, ...], largest: int, reach: int, step: int) -> tuple[int, ...]:
    """Chunks that are multiples of the stride and cover the halo. Suitable ones are kept."""
    whole = sum(given)
    on_stride = not any(side % step for side in given[:-1])
    if on_stride and min(given) >= max(reach, 1) and max(given) <= largest:
        return given
    side = -(-max(min(max(given), largest), 2 * reach) // step) * step
    ends = [*range(0, max(1, whole - max(reach - 1, 0)), side), whole]
    return tuple(np.diff(ends).tolist())


@dataclasses.dataclass
class _LazyBlock:
    """Computes one block of a lazy result, with the features on its last axis."""

    operation: Operation
    raster: Raster  # Without its values.
    chunks: list[tuple[int, ...]]
    depths: list[int]
    threads: int

    def __call__(
        self, values: np.ndarray, extremes: np.ndarray | None, block_id: tuple[int, ...] = ()
    ) -> np.ndarray:
        places = zip(self.chunks, block_id, strict=False)
        box = tuple(range(sum(own[:at]), sum(own[: at + 1])) for own, at in places)
        held = grown(box, self.depths, self.raster.shape, self.operation.wraps)
        origin = tuple(span.start for span in held)
        raster = dataclasses.replace(self.raster, values=values, origin=origin)
        if extremes is not None:
            vars(raster)["extremes"] = extremes.reshape(2, -1)
        out = np.empty(result_shape(self.operation, list(map(len, box))), self.operation.dtype)
        try:
            self.operation.fill(raster, box, out, self.threads)
        except ImageError:
            if extremes is not None or not (faint := raster.peaks < FAINTEST).any():
                raise
            # This block is too faint for float32, though the whole image may not be. Scale it up.
            scales = np.where(faint & (raster.peaks > 0), raster.peaks, 1)
            scaled = as_array(values).astype(float)
            scaled[..., : raster.bands or 3] /= scales
            self.operation.fill(dataclasses.replace(raster, values=scaled), box, out, self.threads)
            if self.operation.proportional:
                out.reshape(len(scales), -1)[:] *= scales[:, None]
        return np.moveaxis(out, 0, -1)
