"""Where each region lies in a row of bytes, which is a signature or its compressed code."""

from typing import Self

import numpy as np

from artmap_nb.runtime.vectors import aligned_empty, padded
from artmap_nb.validation import as_kernel_input
from fastgabor.features.signature import BLOCKS, mirroring
from fastgabor.recognizers.kernel_ridge import products
from fastgabor.recognizers.kernel_ridge.products import Signatures

COLUMNS = BLOCKS[-1].columns.stop


class Layout:
    """Regions one after another. A row's mirror image is `row[order] * signs`."""

    OWNERS = np.repeat(range(len(BLOCKS)), [block.regions for block in BLOCKS])  # Their blocks.

    def __init__(self, entries: list[int], order: np.ndarray, signs: np.ndarray) -> None:
        """`entries` is the length of a region in each block."""
        self.lengths = np.array(entries, np.int64)[self.OWNERS]
        self.stops, self.order, self.signs = self.lengths.cumsum(), order, signs
        self.starts = self.stops - self.lengths
        self.mirrored_regions = self.stops.searchsorted(order[self.starts], "right")
        widths = np.array([padded(length, products.STEP) for length in self.lengths])
        self.places, self._width = widths.cumsum() - widths, int(widths.sum())

    @classmethod
    def of_codes(cls, signs: list[np.ndarray]) -> Self:
        """For codes whose entries get these signs in a mirror, in each block."""
        lengths = np.array([len(signs[owner]) for owner in cls.OWNERS])
        columns = np.split(np.arange(lengths.sum()), lengths.cumsum())
        order = np.concatenate([columns[region] for region in SIGNATURE.mirrored_regions])
        every = np.concatenate([signs[owner] for owner in cls.OWNERS]).astype(np.int8)
        return cls(list(map(len, signs)), order, every)

    def squared_lengths(self, rows: np.ndarray, origin: np.ndarray | None = None) -> np.ndarray:
        """(rows, regions) int32 squared distances from the origin, which by default is zero."""
        origin = np.zeros(self.stops[-1], np.int8) if origin is None else origin
        rows, every = as_kernel_input(rows, np.int8), np.arange(len(rows), dtype=np.int64)
        origins = as_kernel_input(origin[None], np.int8)
        return products.region_distances(rows, every, origins, 0 * every, self.starts, self.stops)

    def views(self, queries: Signatures, mirrored: bool) -> Signatures:
        """The queries and then their mirror images, as `gaussian_sums` takes them."""
        rows, norms = queries.rows[queries.chosen, : self.stops[-1]], queries.norms[queries.chosen]
        if mirrored:
            rows = np.concatenate([rows, rows.take(self.order, axis=1) * self.signs])
            norms = np.concatenate([norms, norms.take(self.mirrored_regions, axis=1)])
        elif len(rows) % products.PAIR:
            rows, norms = np.concatenate([rows, rows[-1:]]), np.concatenate([norms, norms[-1:]])
        views = aligned_empty((len(rows), self._width), np.int16)
        views.fill(0)
        products.as_views(np.ascontiguousarray(rows), self.starts, self.stops, self.places, views)
        return Signatures(views, norms, np.arange(len(rows), dtype=np.int64))


SIGNATURE = Layout([block.entries for block in BLOCKS], *mirroring())
