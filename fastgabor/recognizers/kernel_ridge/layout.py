"""Where each region lies in a row of bytes, which is a signature or its compressed code."""

from typing import Self

import numpy as np

from artmap_nb.validation import as_kernel_input
from fastgabor.features.signature import BLOCKS, mirroring
from fastgabor.recognizers.kernel_ridge.products import CodedRows, region_distances

COLUMNS = BLOCKS[-1].columns.stop
OWNERS = np.repeat(range(len(BLOCKS)), [block.regions for block in BLOCKS])  # Each region's block.


class RegionLayout:
    """Regions one after another. A row's mirror image is `row[order] * signs`."""

    def __init__(self, entries: list[int], order: np.ndarray, signs: np.ndarray) -> None:
        """`entries` is the length of a region in each block."""
        self.lengths, self.order, self.signs = np.array(entries, np.int64)[OWNERS], order, signs
        stops = self.lengths.cumsum()
        self.runs = np.stack([stops - self.lengths, stops], axis=1)
        self.mirrored_regions = stops.searchsorted(order[self.runs[:, 0]], "right")

    @classmethod
    def of_codes(cls, signs: list[np.ndarray]) -> Self:
        """For codes whose entries get these signs in a mirror, in each block."""
        lengths = np.array([len(signs[owner]) for owner in OWNERS])
        columns = np.split(np.arange(lengths.sum()), lengths.cumsum())
        order = np.concatenate([columns[region] for region in SIGNATURE.mirrored_regions])
        every = np.concatenate([signs[owner] for owner in OWNERS]).astype(np.int8)
        return cls(list(map(len, signs)), order, every)

    def squared_lengths(self, rows: np.ndarray, origin: np.ndarray | None = None) -> np.ndarray:
        """(rows, regions) int32 squared distances from the origin, which by default is zero."""
        origin = np.zeros(len(self.order), np.int8) if origin is None else origin
        rows, origins = as_kernel_input(rows, np.int8), as_kernel_input(origin[None], np.int8)
        every = np.arange(len(rows), dtype=np.int64)
        return region_distances(rows, every, origins, 0 * every, self.runs)

    def views(self, queries: CodedRows, mirrored: bool) -> tuple[np.ndarray, np.ndarray]:
        """The rows and the norms of the queries, and then perhaps of their mirror images."""
        rows, norms = queries.rows[queries.chosen, : len(self.order)], queries.norms[queries.chosen]
        if mirrored:
            rows = np.concatenate([rows, rows.take(self.order, axis=1) * self.signs])
            norms = np.concatenate([norms, norms.take(self.mirrored_regions, axis=1)])
        return rows, norms


SIGNATURE = RegionLayout([block.entries for block in BLOCKS], *mirroring())
