"""Cutting a convolution into tiles of the few sizes at which the FFT is fast (overlap-save)."""

import itertools
from typing import Literal, NamedTuple

import numpy as np

from fastgabor.filters.bank import GaborBank
from fastgabor.filters.spectra import Pack, packs, transform_count
from fastgabor.images.resize import Shape
from fastgabor.numerics.memory import table

Border = Literal["zero", "mirror", "mirror101", "edge", "wrap"]

_PAD_MODES = {
    "zero": "constant",
    "mirror": "symmetric",
    "mirror101": "reflect",
    "edge": "edge",
    "wrap": "wrap",
}
_SIDES = np.array(
    [16, 32, 48, 64, 80, 96, 128, 144, 160, 192, 240, 256, 320, 384, 512, 768, 1024, 2048, 4096]
)
# Relative time for each value of a tile. FFTW has straight-line code for the powers of two up to
# 128, small tiles pay for their calls, and large ones leave the cache.
_PASS = np.where(np.isin(_SIDES, (16, 32, 64, 128)), 0.9, 1.1 + np.log2(_SIDES / 128).clip(0) / 8)
_AREA = np.outer(_SIDES, _SIDES)
_COST = _AREA * (0.7 + _PASS[:, None] + _PASS) * (1 + np.log2(_AREA / 50_000).clip(0) / 6) + 2000
_SPECTRA_VALUES = 6 << 20  # The most that one job holds, unless a single pack needs more.


class Stretch(NamedTuple):
    """A tile along one axis."""

    start: int
    stop: int
    sources: np.ndarray  # The image's index for each place in the tile; -1 for a zero.
    run: int  # How many of those, from the first, count up by one.


class Job(NamedTuple):
    """One tile of the image, and the packs that are applied to it."""

    rows: Stretch
    columns: Stretch
    packs: list[Pack]

    @property
    def tile(self) -> Shape:
        return len(self.rows.sources), len(self.columns.sources)

    @property
    def shape(self) -> Shape:
        """The part of the image that the job answers for."""
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start


def check_border(border: object) -> None:
    if border not in _PAD_MODES:
        raise ValueError(f"border must be one of {', '.join(_PAD_MODES)}; not {border!r}")


@table
def plan_jobs(shape: Shape, bank: GaborBank, border: Border) -> list[Job]:
    """Jobs that between them give every filter's response at every pixel, once."""
    jobs = []
    for tile, alike in itertools.groupby(packs(bank), lambda pack: _best_tile(shape, pack, border)):
        run = list(alike)
        radii = np.max([pack.radii for pack in run], axis=0)
        rows, columns = (_stretches(shape[i], int(radii[i]), tile[i], border) for i in (0, 1))
        most = max(1, _SPECTRA_VALUES // (tile[0] * tile[1] * transform_count(bank, run[0])))
        for start in range(0, len(run), most):
            some = run[start : start + most]
            jobs += [Job(*place, some) for place in itertools.product(rows, columns)]
    return jobs


def fft_cost(shape: Shape, bank: GaborBank, border: Border) -> float:
    """Time for one image, in units of one value through one pass of a fast transform."""
    costs = (
        _costs(shape, pack, border).min() * transform_count(bank, pack) for pack in packs(bank)
    )
    return float(sum(costs))


def _best_tile(shape: Shape, pack: Pack, border: Border) -> Shape:
    down, along = divmod(int(_costs(shape, pack, border).argmin()), len(_SIDES))
    return int(_SIDES[down]), int(_SIDES[along])


def _costs(shape: Shape, pack: Pack, border: Border) -> np.ndarray:
    down, along = (_tile_counts(shape[i], pack.radii[i], _SIDES, border) for i in (0, 1))
    return _COST * down[:, None] * along


def _tile_counts(length: int, radius: int, side: np.ndarray, border: Border) -> np.ndarray:
    # A single tile can use one run of zeros for both ends, and wraps by itself.
    whole = side >= length + radius if border == "zero" else (side == length) & (border == "wrap")
    useful = side - 2 * radius
    return np.where(whole, 1, np.where(useful > 0, np.ceil(length / useful.clip(1)), np.inf))


def _stretches(length: int, radius: int, side: int, border: Border) -> list[Stretch]:
    count = int(_tile_counts(length, radius, np.array(side), border))
    useful = length if count == 1 else side - 2 * radius
    margin = radius + side
    sources = np.pad(np.arange(1, length + 1), margin, _PAD_MODES[border]) - 1  # type: ignore[call-overload]
    # The answers come first in the tile; what lies before them wraps round to its end.
    places, run = np.arange(side), max(useful, side - radius)
    places[run:] -= side
    return [
        Stretch(
            start,
            min(start + useful, length),
            sources[margin + start + places],
            min(run, length - start),
        )
        for start in range(0, length, useful)
    ]
