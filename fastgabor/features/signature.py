"""What `Recognizer` sees: two layers of filters, pooled in several ways.

Saved models hold these features. A change to their values needs a new class beside this one.
"""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np

from fastgabor.features.base import Axes, Features
from fastgabor.features.patterns import REGIONS, Patterns, gaussian_pooling, normalise_contrast
from fastgabor.features.pooling import pool_to_grid
from fastgabor.filters.bank import GaborBank
from fastgabor.images.grey import measure_levels
from fastgabor.images.prepare import intensities, standardised

_SIZE, _SCALES, _ANGLES = 160, 3, 6
_MAP, _EDGE_MAP, _GRID = 40, 80, 10  # Sides of the magnitudes, the signed edges and the layout.
_MARGIN = 7  # The closer view lacks one part in so many at each edge.
_FLAT = 1e-6  # A deviation below this share of the values is rounding error.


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
_TWO_SCALES = _rings(2, _ANGLES, 0, -1), _rings(2, _ANGLES, 1, 1), 2 * _ANGLES
_SOURCES = {
    "fine": Patterns(0.035, *_TWO_SCALES),
    "coarse": Patterns(0.06, *_TWO_SCALES),
    "edges": Patterns(
        0.03, _rings(1, 2 * _ANGLES, _ANGLES, -1), _rings(1, 2 * _ANGLES, 1, 1), 2 * _ANGLES
    ),
    "colour": Patterns(
        0.028,
        _COLOURS + _rings(1, _ANGLES, 0, -1, len(_COLOURS)),
        _COLOURS + _rings(1, _ANGLES, 1, 1, len(_COLOURS)),
        2 * _ANGLES,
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
def _bank(wavelengths: tuple[float, ...], width: float, phase: float | None) -> GaborBank:
    sigma = width * np.array(wavelengths)
    return GaborBank(
        wavelengths,
        orientations=_ANGLES,
        sigma=sigma,
        aspect_ratio=0.85,
        phase=phase,
        size=2 * np.ceil(2.9 * sigma) + 1,
        zero_mean=True,
        normalize="l2",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Signature(Features):
    """The features of `BLOCKS`, each from −1 to 1."""

    kind = "signature"
    bank: GaborBank = dataclasses.field(default_factory=lambda: _bank((3.5, 7, 14), 0.45, None))
    edge_bank: GaborBank = dataclasses.field(default_factory=lambda: _bank((6,), 0.4, math.pi / 2))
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

    def fill(self, pixels: np.ndarray, row: np.ndarray) -> None:
        # The mean of two views depends less on the subject's size and on its background.
        height, width = pixels.shape[:2]
        top, left, closer = height // _MARGIN, width // _MARGIN, np.empty_like(row)
        self._fill_view(pixels, row)
        if pixels.shape[2] == 4 and pixels.dtype not in (np.uint8, np.uint16):
            pixels = pixels / measure_levels(pixels).white  # A part may not show alpha's scale.
        self._fill_view(pixels[top : height - top, left : width - left], closer)
        row += closer
        row /= 2

    def _fill_view(self, pixels: np.ndarray, row: np.ndarray) -> None:
        energy = np.empty((len(self.bank), _MAP, _MAP), np.float32)
        edges = np.empty((len(self.edge_bank), _EDGE_MAP, _EDGE_MAP), np.float32)
        (picture,) = standardised(pixels, (self.size, self.size))
        pool_to_grid(picture, self.bank, "mirror", True, energy)
        pool_to_grid(picture, self.edge_bank, "mirror", False, edges)
        np.maximum(energy, 0, out=energy)  # Bicubic pooling undershoots beside a peak.
        stacks = (
            energy[: 2 * _ANGLES],
            energy[_ANGLES:],
            np.maximum(np.concatenate([edges, -edges]), 0),
            np.concatenate([_colours(pixels), _unit_power(energy[_ANGLES : 2 * _ANGLES], 1e-6)]),
        )
        start = 0
        for patterns, maps in zip(_SOURCES.values(), stacks, strict=True):
            stop = start + (REGIONS**2 + 2) * patterns.entries
            patterns.fill(maps, row[start:stop].reshape(-1, patterns.entries))
            start = stop
        pooling = gaussian_pooling(_MAP, _GRID, 0.4)
        grids = (pooling @ energy @ pooling.T).reshape(_SCALES, _ANGLES, -1)
        row[start:] = np.concatenate(list(map(normalise_contrast, grids)), axis=None)
        np.clip(row, -1, 1, out=row)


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


def _colours(pixels: np.ndarray) -> np.ndarray:
    """Grey about its mean, and the opponent channels about zero, so that a tint counts."""
    maps = np.stack([picture.upright() for picture in intensities(pixels, (_MAP, _MAP), True)])
    level = maps[0].mean(dtype=float)
    maps[0] -= level
    return _unit_power(maps, _FLAT * abs(level))


def _unit_power(maps: np.ndarray, least: float) -> np.ndarray:
    deviation = math.sqrt(np.square(maps, dtype=float).sum() / maps[0].size)
    return maps * np.float32(1 / deviation if deviation > least else 0)
