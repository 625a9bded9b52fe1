"""Running a reducer over every tile of a run of planes, on one thread or several."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from artmap_nb.runtime.threads import thread_map
from artmap_nb.runtime.vectors import LANES
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.fft.borders import BORDERS, Border
from fastgabor.filters.fft.engine import ABSOLUTE, MODULUS, RESPONSE, Engine, Work
from fastgabor.filters.fft.groups import group_table
from fastgabor.filters.fft.plans import joined, one_group_each, plan_for
from fastgabor.filters.fft.tiling import Window
from fastgabor.filters.fft.transforms import BATCH
from fastgabor.images.planes import Planes, distinct_shapes
from fastgabor.numerics.scratch import Scratch

# Nanoseconds of work in one call: enough to be worth a thread, and little enough for Ctrl-C.
_SHORTEST_CALL, _LONGEST_CALL = 1_200_000, 100_000_000

_memory, _spare = Scratch(), Scratch()


class Filtering:
    """A bank's responses to upright planes, or their magnitudes, planned but not yet made.

    `window` limits them to one rectangle of each plane. With `together`, each tile has all the
    filters. Only the rows that are a multiple of `row_step` from `row_origin` are made. `tiles`
    holds records of TILE, plane by plane.
    """

    def __init__(
        self,
        planes: Planes,
        bank: GaborBank,
        border: Border,
        *,
        magnitude: bool,
        window: Window | None = None,
        together: bool = False,
        row_step: int = 1,
        row_origin: int = 0,
        threads: int = 1,
    ) -> None:
        code, (shapes, which) = BORDERS.index(border), distinct_shapes(planes.layout)
        modulus = magnitude and bank.is_complex
        output = MODULUS if modulus else ABSOLUTE if magnitude else RESPONSE
        self.shapes, self.shape_of_plane = shapes.tolist(), which
        self._plans = [  # They keep alive what the tiles point to.
            plan_for(bank, (height, width), window or Window(0, height, 0, width), code, together)
            for height, width, _ in self.shapes
        ]
        self._planes, self.groups = planes, group_table(bank, modulus)
        self._job = np.array([0, 0, 0, 0, code, output, *[0] * len(Work._fields)], np.int64)
        summaries = np.array([plan.summary for plan in self._plans])
        arrays = planes.values, planes.layout, self.groups
        tiles, cost, self._size = joined(summaries, which, arrays, self._job)
        if row_step > 1:
            heights = tiles["bottom"] - tiles["top"]
            tiles["skipped_rows"] = np.minimum((row_origin - tiles["top"]) % row_step, heights)
            tiles["row_step"] = np.minimum(row_step, heights)
            # Rows are made BATCH at a time, so some that are not wanted are read past the end.
            self._size += BATCH * LANES * int(tiles["row_step"].max())
        self._threads = max(1, min(threads, cost // _SHORTEST_CALL))
        longest = cost / (2 * self._threads) if self._threads > 1 else 5 * _LONGEST_CALL
        if cost > longest and not together and tiles["cost"].max() > longest:
            tiles = one_group_each(tiles)
        self._call = _LONGEST_CALL
        if self._threads > 1:
            self._call = min(max(cost // (16 * self._threads), _SHORTEST_CALL), _LONGEST_CALL)
        self._short = cost <= self._call
        self.tiles = tiles

    def run(self, reducer: Callable[..., None], *arguments: Any, spare: int = 0) -> None:
        """Call the kernel `reducer(engine, first, last, spare, *arguments)` for runs of tiles.

        Runs come in any order and on any thread, each with `spare` values of working memory.
        """

        def call(span: tuple[int, int]) -> None:
            memory, job = _memory(self._size), self._job.copy()
            job[0] = memory.ctypes.data
            reducer(Engine(self.tiles, job), *span, _spare(spare), *arguments)

        if self._short:
            call((0, len(self.tiles)))
            return
        costs = self.tiles["cost"]
        starts = np.unique((costs.cumsum() - costs) // self._call, return_index=True)[1].tolist()
        spans = list(itertools.pairwise([*starts, len(costs)]))
        thread_map(call, spans[::-1], self._threads)  # The widest kernels first.
