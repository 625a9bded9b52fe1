"""What `Recognizer` sees: two layers of filters, pooled in several ways.

Saved models hold these features. A change to their values needs a new class beside this one.
"""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel, routine
from artmap_nb.runtime.threads import runs, thread_map
from artmap_nb.runtime.vectors import (
    LANES,
    converted,
    load,
    padded,
    pointer_to,
    splat,
    store,
    total,
)
from fastgabor.features.base import Axes, Features
from fastgabor.features.normalising import divide_by_contrast
from fastgabor.features.patterns import (
    REGIONS,
    SLOTS,
    Patterns,
    PatternTables,
    gaussian_pooling,
    second_moments,
    working_memory,
)
from fastgabor.features.pooling import pool_to_grid
from fastgabor.features.roots import balance_roots
from fastgabor.filters.bank import GaborBank
from fastgabor.images.contrast import FLAT
from fastgabor.images.pixel_table import Pixels
from fastgabor.images.prepare import Contrast, prepare
from fastgabor.images.resize import Shape
from fastgabor.io.errors import Errors
from fastgabor.numerics.lanes import constant
from fastgabor.numerics.pointers import Pointer
from fastgabor.numerics.scratch import Scratch

_SIZE, _SCALES, _ANGLES = 160, 3, 6
_MAP, _EDGE_MAP, _GRID = 40, 80, 10  # Sides of the magnitudes, the signed edges and the layout.
_MARGIN = 7  # The closer view lacks one part in so many at each edge.
_AT_ONCE = 8  # Images. Their matrices fill whole vectors, and their maps stay in the cache.

_energy, _edges, _views, _memory = (Scratch() for _ in range(4))


class Block(NamedTuple):
    """A run of features: `regions` vectors, each of `entries` values."""

    name: str
    start: int
    regions: int
    entries: int

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.regions * self.entries)


def _rings(count: int, length: int, first: int, step: int, start: int = 0) -> tuple[int, ...]:
    """A permutation of `count` rings of orientations, each read from `first` in steps."""
    ring = (first + step * np.arange(length)) % length
    return tuple(np.add.outer(start + length * np.arange(count), ring).ravel().tolist())


_COLOURS = (0, 1, 2)
_TWO_SCALES = _rings(2, _ANGLES, 0, -1), _rings(2, _ANGLES, 1, 1)
_SOURCES = {
    "fine": Patterns(0.035, *_TWO_SCALES),
    "coarse": Patterns(0.06, *_TWO_SCALES),
    "edges": Patterns(0.03, _rings(1, 2 * _ANGLES, _ANGLES, -1), _rings(1, 2 * _ANGLES, 1, 1)),
    "colour": Patterns(
        0.028,
        _COLOURS + _rings(1, _ANGLES, 0, -1, len(_COLOURS)),
        _COLOURS + _rings(1, _ANGLES, 1, 1, len(_COLOURS)),
        gains=(1.6, 1.6, 1.8),
    ),
}


def _layout() -> list[Block]:
    shapes = [
        (f"{name} {pooling}", regions, patterns.entries)
        for name, patterns in _SOURCES.items()
        for pooling, regions in (("regions", REGIONS**2), ("whole", 1), ("turned", 1))
    ]
    blocks: list[Block] = []
    for shape in [*shapes, ("energy grid", 1, _SCALES * _ANGLES * _GRID**2)]:
        blocks.append(Block(shape[0], blocks[-1].columns.stop if blocks else 0, *shape[1:]))
    return blocks


BLOCKS = _layout()


@functools.cache
def signature_bank(
    wavelengths: tuple[float, ...],
    width: float = 0.45,
    phase: float | None = None,
    normalize: Any = "l2",
) -> GaborBank:
    """Six orientations of short, zero-mean filters, whose σ is `width` wavelengths."""
    sigma = width * np.array(wavelengths)
    return GaborBank(
        wavelengths,
        orientations=_ANGLES,
        sigma=sigma,
        aspect_ratio=0.85,
        phase=phase,
        size=2 * np.ceil(2.9 * sigma) + 1,
        zero_mean=True,
        normalize=normalize,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Signature(Features):
    """The features of `BLOCKS`, each from −1 to 1."""

    kind = "signature"
    bank: GaborBank = dataclasses.field(default_factory=lambda: signature_bank((3.5, 7, 14)))
    edge_bank: GaborBank = dataclasses.field(
        default_factory=lambda: signature_bank((6,), 0.4, math.pi / 2)
    )
    size: int = _SIZE

    def check(self) -> None:
        edges = isinstance(self.edge_bank, GaborBank) and not self.edge_bank.is_complex
        fits = edges and (len(self.bank), len(self.edge_bank)) == (_SCALES * _ANGLES, _ANGLES)
        if not fits or self.size != _SIZE or self.color:
            raise ValueError("a signature's size and numbers of filters are fixed")

    def blocks(self) -> list[Axes]:
        return [
            {"block": [name], "region": range(regions), "entry": range(entries)}
            for name, _, regions, entries in BLOCKS
        ]

    def input_shape(self, shape: Shape) -> Shape:
        side = -(-self.size * _MARGIN // (_MARGIN - 2))  # Enough for the closer view.
        return side, side

    def cost(self, shape: Shape) -> float:
        return 4e-3 + 2e-9 * math.prod(shape)

    def fill_run(self, pixels: Pixels, rows: np.ndarray, threads: int) -> Errors:
        errors: Errors = {}
        for some in runs(len(rows), _AT_ONCE):
            found = self._fill_few(pixels._replace(table=pixels.table[some]), rows[some], threads)
            errors |= {some.start + index: error for index, error in found.items()}
        return errors

    def _fill_few(self, pixels: Pixels, rows: np.ndarray, threads: int) -> Errors:
        # The mean of two views depends less on the subject's size and on its background.
        count, views = len(rows), _views.shaped(2, *rows.shape)

        def describe(view: int) -> Errors:
            options: dict[str, Any] = {"margin": view * _MARGIN, "threads": max(1, threads // 2)}
            energy = _energy.shaped(count, len(self.bank), _MAP, _MAP)
            edges = _edges.shaped(count, len(self.edge_bank), _EDGE_MAP, _EDGE_MAP)
            planes = prepare(pixels, (self.size, self.size), **options)
            pool_to_grid(planes, self.bank, "mirror", True, energy, 1)
            pool_to_grid(planes, self.edge_bank, "mirror", False, edges, 1)
            planes = prepare(
                pixels, (_MAP, _MAP), color=True, contrast=Contrast.RELATIVE, **options
            )
            memory = _memory(SLOTS * _EDGE_MAP**2 + working_memory(_EDGE_MAP))
            energy.clip(0, None, out=energy)  # Bicubic pooling undershoots beside a peak.
            inputs = energy, edges, planes.values, planes.layout, memory, views[view]
            for source, tables in enumerate(_tables()):
                _describe(source, tables, BLOCKS[3 * source].start, *inputs)
            _describe_layout(energy, views[view])
            return planes.errors()

        def root(matrices: tuple[np.ndarray, np.ndarray, int]) -> None:
            balance_roots(views.reshape(-1), *matrices)

        errors = thread_map(describe, range(2), threads)[0]
        thread_map(root, _matrices(2 * count, threads), threads)
        views.clip(-1, 1, out=views).mean(axis=0, out=rows)
        return errors


@functools.cache
def _tables() -> tuple[PatternTables, ...]:
    sides = {"edges": _EDGE_MAP}
    return tuple(patterns.tables(sides.get(name, _MAP)) for name, patterns in _SOURCES.items())


@functools.lru_cache(64)
def _matrices(rows: int, threads: int) -> list[tuple[np.ndarray, np.ndarray, int]]:
    """The starts, gains and side of the second moments in so many rows, in shares for threads."""
    found: dict[int, list[tuple[int, float]]] = {}
    for index, block in enumerate(BLOCKS[:-1]):
        patterns = list(_SOURCES.values())[index // 3]
        for row, region in np.ndindex(rows, block.regions):
            start = row * BLOCKS[-1].columns.stop + block.start + region * block.entries
            found.setdefault(patterns.side, []).append((start, patterns.gains[index % 3]))
    shares = []
    for side, matrices in found.items():
        (starts, gains), length = map(np.array, zip(*matrices, strict=True)), len(matrices)
        each = length if threads == 1 else padded(-(-length // (2 * threads)), SLOTS)
        shares += [(starts[at], gains[at], side) for at in runs(length, each)]
    return shares


@kernel
def _describe(
    source: int,
    tables: PatternTables,
    start: int,
    energy: np.ndarray,
    edges: np.ndarray,
    colours: np.ndarray,
    layout: np.ndarray,
    memory: np.ndarray,
    rows: np.ndarray,
) -> None:
    """The second moments of one of `_SOURCES`, into `rows`, (image, feature), from `start` on.

    `energy` and `edges` are (image, filter, row, column). `colours` are planes with a `layout`.
    """
    maps, rest = pointer_to(memory, 0), pointer_to(memory, SLOTS * _EDGE_MAP**2)
    size = tables.side * tables.side
    for image in range(len(rows)):
        # All but the fine source start at the second scale.
        values = pointer_to(energy, (image * _SCALES + (source > 0)) * _ANGLES * size)
        first, count, gain = 0, tables.maps, 1.0
        if source == 2:
            values, first, count, gain = (
                pointer_to(edges, image * _ANGLES * size),
                _ANGLES,
                _ANGLES,
                -1.0,
            )
            _rectify(values, count * size, 1.0, maps)
        elif source == 3:
            _colours(colours, layout, image, maps)
            first, count, gain = len(_COLOURS), _ANGLES, _unit_power(values, _ANGLES * size, 1e-6)
        _rectify(values, count * size, gain, pointer_to(maps, first * size))
        for at in range(tables.maps * size, SLOTS * size, LANES):
            store(maps, at, constant(0.0))
        second_moments(maps, tables, rest, pointer_to(rows, image * rows.shape[1] + start))


def _describe_layout(energy: np.ndarray, rows: np.ndarray) -> None:
    """The last block of `rows`: `energy` on a coarser grid, with each scale normalised."""
    pooling = gaussian_pooling(_MAP, _GRID, 0.4)
    grids = (pooling @ energy @ pooling.T).reshape(len(rows), 1, _SCALES * _ANGLES, -1)
    divide_by_contrast(grids, runs(_SCALES * _ANGLES, _ANGLES), 1e-6)
    rows[:, BLOCKS[-1].columns] = grids.reshape(len(rows), -1)


@routine
def _rectify(values: Pointer, count: int, gain: float, out: Pointer) -> None:
    """`out = max(gain * values, 0)`, for a `count` that is a multiple of LANES."""
    for at in range(0, count, LANES):
        store(out, at, max(constant(gain) * load(values, at, LANES), constant(0)))


@routine
def _colours(values: np.ndarray, layout: np.ndarray, image: int, out: Pointer) -> None:
    """`out`, (3, _MAP, _MAP): grey about its mean, the others about 0 so that a tint counts."""
    for channel in range(3):
        plane = layout[3 * image + channel]
        for y in range(_MAP):
            row = pointer_to(values, plane.start + y * plane.pitch)
            store(out, (channel * _MAP + y) * _MAP, load(row, 0, _MAP))
    sums = splat(0.0, LANES)
    for at in range(0, _MAP**2, LANES):
        sums += converted(load(out, at, LANES), 0.0)
    level = total(sums) / _MAP**2
    for at in range(_MAP**2):
        out[at] -= level
    gain = np.float32(_unit_power(out, 3 * _MAP**2, FLAT * abs(level)))
    for at in range(3 * _MAP**2):
        out[at] *= gain


@routine
def _unit_power(maps: Pointer, count: int, least: float) -> float:
    """The gain that gives `count` values of maps a power of 1 a pixel; 0 if they are too faint."""
    squares = splat(0.0, LANES)
    for at in range(0, count, LANES):
        values = converted(load(maps, at, LANES), 0.0)
        squares += values * values
    deviation = math.sqrt(total(squares) / _MAP**2)
    return 1 / deviation if deviation > least else 0.0


@functools.cache
def mirroring() -> tuple[np.ndarray, np.ndarray]:
    """The signature of an image's left-right mirror image is `signature[order] * signs`."""
    regions = np.arange(REGIONS**2).reshape(REGIONS, REGIONS)[:, ::-1]
    regions = np.append(regions, [REGIONS**2, REGIONS**2 + 1])
    orders, signs, start = [], [], 0
    for patterns in _SOURCES.values():
        order, sign = patterns.mirrored()
        orders.append(start + np.add.outer(patterns.entries * regions, order))
        signs.append(np.tile(sign, len(regions)))
        start += orders[-1].size
    grids = np.arange(start, BLOCKS[-1].columns.stop).reshape(-1, _GRID, _GRID)
    orders.append(grids[list(_rings(_SCALES, _ANGLES, 0, -1)), :, ::-1])
    signs.append(np.ones(grids.size))
    return np.concatenate(orders, axis=None), np.concatenate(signs).astype(np.int8)
