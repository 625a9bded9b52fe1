"""How alike two signatures are: a weighted sum of Gaussian kernels, one for each region."""

import functools
import itertools

import numpy as np
from scipy import sparse

from artmap_nb.runtime.cores import thread_count
from artmap_nb.runtime.threads import thread_map
from artmap_nb.runtime.vectors import aligned_empty, padded
from artmap_nb.validation import as_kernel_input
from fastgabor.features.patterns import REGIONS
from fastgabor.features.signature import BLOCKS, mirroring
from fastgabor.recognizers.kernel_ridge import products
from fastgabor.recognizers.kernel_ridge.products import Signatures

COLUMNS = BLOCKS[-1].columns.stop
EMBEDDING = 1024

_LEVELS = 127
_SHARPNESS = 0.8  # Two typical images have a similarity of exp(−_SHARPNESS).
# Subjects tend to be framed in the middle, so the corners show mostly background.
_ALONG_A_SIDE = np.array([0.25, 0.5, 0.25])
_REGION_SHARES = {1: [1.0], REGIONS**2: np.outer(_ALONG_A_SIDE, _ALONG_A_SIDE).ravel().tolist()}
_VIEWS = 8  # Queries compared at once. They stay in the L2 cache while the examples pass.
_LEAST_SHARE = 256  # Examples for one thread. Fewer take no longer than waking it.

_OWNERS = np.repeat(range(len(BLOCKS)), [block.regions for block in BLOCKS])  # Each region's block.
_SHARES = np.concatenate([_REGION_SHARES[block.regions] for block in BLOCKS])
_ENTRIES = np.array([block.entries for block in BLOCKS], np.int64)[_OWNERS]
_PADDED = np.array([padded(entries, products.STEP) for entries in _ENTRIES])
_STOPS = _ENTRIES.cumsum()
_STARTS, _PLACES = _STOPS - _ENTRIES, _PADDED.cumsum() - _PADDED
_ORIGIN = np.zeros((1, COLUMNS), np.int8)


def signatures_of(rows: np.ndarray) -> Signatures:
    """All of these int8 descriptions, with their norms."""
    rows, every = as_kernel_input(rows, np.int8), np.arange(len(rows), dtype=np.int64)
    norms = products.region_distances(rows, every, _ORIGIN, 0 * every, _STARTS, _STOPS)
    return Signatures(rows, norms, every)


def as_bytes(descriptions: np.ndarray) -> np.ndarray:
    """Signatures as int8: a quarter of the memory, and products that are summed exactly.

    Any further columns take two bytes each; see `extra_values`.
    """
    out = np.empty((len(descriptions), 2 * descriptions.shape[1] - COLUMNS), np.int8)
    for start in range(0, len(out), 16):
        part, more = np.hsplit(descriptions[start : start + 16], [COLUMNS])
        if not (abs(part).max() <= 1 and abs(more).max(initial=0) < 1e3):
            raise ValueError("expected rows from describe, whose values lie from −1 to 1")
        np.rint(part * _LEVELS, out=out[start : start + 16, :COLUMNS], casting="unsafe")
        extra_values(out)[start : start + 16] = more
    return out


def extra_values(rows: np.ndarray) -> np.ndarray:
    """The values that follow the signatures in rows from `as_bytes`, uncopied."""
    return rows[:, COLUMNS:].view("<f2")


def kernel_rates(examples: np.ndarray) -> np.ndarray:
    """For each block, the factor on squared distances that suits the examples' spread."""
    spreads = np.array(
        [2 * examples[:, block.columns].var(axis=0).sum() / block.regions for block in BLOCKS]
    )
    # Differences that rounding alone could make are not to be magnified.
    return _SHARPNESS / (spreads + [block.entries / 6 for block in BLOCKS])


def block_similarities(rows: np.ndarray, rates: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """(block, plain or mirrored, example, example) similarities."""
    examples, count = signatures_of(rows), len(rows)
    out = np.empty((len(BLOCKS), 2, count, count), np.float32)
    blocks = [_regions(rates, weights) for weights in np.eye(len(BLOCKS))]

    def fill(top: int) -> None:
        views = _views(rows[top : (stop := top + _VIEWS // 2)], True)
        for table, regions in zip(out, blocks, strict=True):
            sums = _sums(views, examples.take(slice(stop)), regions)
            table[:, top:stop, :stop] = sums.reshape(2, -1, sums.shape[1])
        out[:, :, :top, top:stop] = out[:, :, top:stop, :top].swapaxes(2, 3)

    thread_map(fill, range(0, count, _VIEWS // 2), n_jobs)
    return out


class Similarity:
    """The blocks' kernels in one. One image's mirror image counts `mirror` times as much."""

    def __init__(self, rates: np.ndarray, weights: np.ndarray, mirror: float) -> None:
        self.rates, self.weights, self.mirror = rates, weights, mirror
        self._regions = _regions(rates, weights)
        self._height = _VIEWS // 2 if mirror else _VIEWS

    def between(self, rows: np.ndarray, columns: Signatures, n_jobs: int | None) -> np.ndarray:
        """The float32 table for int8 rows against `columns`."""
        count = len(columns.chosen)
        out, tops = np.empty((len(rows), count), np.float32), range(0, len(rows), self._height)
        # Where the rows are too few to share out, the threads share the columns.
        parts = max(1, min(thread_count(n_jobs) // max(1, len(tops)), count // _LEAST_SHARE))
        width = -(-count // parts)

        def fill(corner: tuple[int, int]) -> None:
            down, along = (slice(at, at + n) for at, n in zip(corner, size, strict=True))
            out[down, along] = self._tile(rows[down], columns.take(along))

        size = self._height, width
        thread_map(fill, list(itertools.product(tops, range(0, count, width))), n_jobs)
        return out

    def among(self, examples: Signatures, n_jobs: int | None) -> np.ndarray:
        """The symmetric table of examples against themselves."""
        out = np.empty((count := len(examples.chosen), count), np.float32)

        def fill(top: int) -> None:
            rows = examples.rows[examples.chosen[top : (stop := top + self._height)]]
            out[top:stop, :stop] = self._tile(rows, examples.take(slice(stop)))
            out[:stop, top:stop] = out[top:stop, :stop].T

        thread_map(fill, range(0, count, self._height), n_jobs)
        return out

    def own(self, rows: np.ndarray) -> np.ndarray:
        """Each row's similarity to itself, which is greater the more symmetric its image is."""
        parts = (signatures_of(rows[top : top + _VIEWS]) for top in range(0, len(rows), _VIEWS))
        diagonals = [self._tile(part.rows, part).diagonal() for part in parts]
        return np.concatenate([np.empty(0, np.float32), *diagonals])

    def embedded(self, rows: np.ndarray) -> np.ndarray:
        """(rows, EMBEDDING) float32, whose squared distances are about the kernel's exponent."""
        order, signs = mirroring()
        # With these shares of an image and its mirror image, products count both as the kernel.
        turn = np.arcsin(self.mirror) / 2
        values = np.float32(np.cos(turn)) * rows[:, :COLUMNS]
        values += np.float32(np.sin(turn)) * (rows.take(order, axis=1) * signs)
        scales = np.sqrt((self.rates * self.weights)[_OWNERS] * _SHARES).repeat(_ENTRIES)
        values *= scales.astype(np.float32)
        return np.ascontiguousarray((_sketch() @ values.T).T)

    def _tile(self, rows: np.ndarray, columns: Signatures) -> np.ndarray:
        sums = _sums(_views(rows, bool(self.mirror)), columns, self._regions)
        if not self.mirror:
            return sums[: len(rows)]
        return sums[: len(rows)] + np.float32(self.mirror) * sums[len(rows) :]


@functools.cache
def _sketch() -> sparse.csr_array:
    """A count sketch: each column goes to one of a few sums, with a random sign."""
    random = np.random.RandomState(0)
    signs, sums = random.choice(np.array([-1, 1], np.float32), COLUMNS), random.permutation(COLUMNS)
    return sparse.csr_array((signs, (sums % EMBEDDING, range(COLUMNS))))


def _regions(rates: np.ndarray, weights: np.ndarray) -> products.Regions:
    kept = np.flatnonzero(weights[_OWNERS])
    factors = rates[_OWNERS], weights[_OWNERS] * _SHARES
    runs = _STARTS[kept], _STOPS[kept], _PLACES[kept]
    return products.Regions(kept, *runs, *(values[kept].astype(np.float32) for values in factors))


def _views(rows: np.ndarray, mirrored: bool) -> Signatures:
    """The rows and then their mirror images, as the kernel takes them."""
    rows = rows[:, :COLUMNS]
    if mirrored:
        order, signs = mirroring()
        rows = np.concatenate([rows, rows.take(order, axis=1) * signs])
    elif len(rows) % products.PAIR:
        rows = np.concatenate([rows, rows[-1:]])
    views = aligned_empty((len(rows), _PADDED.sum()), np.int16)
    views.fill(0)
    products.as_views((plain := signatures_of(rows)).rows, _STARTS, _STOPS, _PLACES, views)
    return plain._replace(rows=views)


def _sums(views: Signatures, examples: Signatures, regions: products.Regions) -> np.ndarray:
    out = np.empty((len(views.chosen), len(examples.chosen)), np.float32)
    products.gaussian_sums(views, examples, regions, out)
    return out
