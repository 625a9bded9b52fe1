"""How alike two signatures are: a weighted sum of Gaussian kernels, one for each region."""

import dataclasses
import functools
import itertools

import numpy as np
from scipy import sparse

from artmap_nb.runtime.cores import thread_count
from artmap_nb.runtime.threads import runs, thread_map
from artmap_nb.validation import as_kernel_input
from fastgabor.features.patterns import REGIONS
from fastgabor.features.signature import BLOCKS
from fastgabor.recognizers.kernel_ridge import products
from fastgabor.recognizers.kernel_ridge.compression import STEP, Compression
from fastgabor.recognizers.kernel_ridge.layout import COLUMNS, OWNERS, SIGNATURE
from fastgabor.recognizers.kernel_ridge.products import CodedRows

EMBEDDING = 1024

_LEVELS = 127
_SHARPNESS = 0.8  # Two typical images have a similarity of exp(−_SHARPNESS).
# Subjects tend to be framed in the middle, so the corners show mostly background.
_ALONG_A_SIDE = np.array([0.25, 0.5, 0.25])
_REGION_SHARES = {1: [1.0], REGIONS**2: np.outer(_ALONG_A_SIDE, _ALONG_A_SIDE).ravel().tolist()}
_SHARES = np.concatenate([_REGION_SHARES[block.regions] for block in BLOCKS])
_FEWEST_IN_BULK, _MOST_IN_BULK = 16, 256  # Compressed queries that `sums_for_many` takes.
_VIEWS = 8  # Queries compared at once. They stay in the L2 cache while the examples pass.
_LEAST_SHARE = 256  # Examples for one thread. Fewer take no longer than waking it.
_MIRROR_POWER = 0.75
_JITTER = 2e-3  # On the diagonal of a compressed kernel, it lets float32 factorise it.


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
    blocks = [Similarity(rates, weights, 1.0) for weights in np.eye(len(BLOCKS))]
    examples, count = blocks[0].coded(rows), len(rows)
    out = np.empty((len(BLOCKS), 2, count, count), np.float32)

    def fill(top: int) -> None:
        views = SIGNATURE.views(examples.take(slice(top, stop := top + _VIEWS // 2)), True)
        for table, block in zip(out, blocks, strict=True):
            sums = products.sums_for_few(*views, examples.take(slice(stop)), block.regions)
            table[:, top:stop, :stop] = sums.reshape(2, -1, sums.shape[1])
        out[:, :, :top, top:stop] = out[:, :, top:stop, :top].swapaxes(2, 3)

    thread_map(fill, range(0, count, _VIEWS // 2), n_jobs)
    return out


@dataclasses.dataclass(eq=False)
class Similarity:
    """The blocks' kernels in one. One image's mirror image counts `mirror` times as much.

    It compares what `coded` makes of descriptions: themselves, or their compressed codes.
    """

    rates: np.ndarray
    weights: np.ndarray
    mirror: float
    compression: Compression | None = None
    detail: float = 1.0  # The share of each compressed code that is compared.

    def __post_init__(self) -> None:
        layout = self._layout = self.compression.layout if self.compression else SIGNATURE
        rates = self.rates * self.compression.steps**2 if self.compression else self.rates
        columns = range(len(OWNERS)), *layout.runs.T, rates[OWNERS], self.weights[OWNERS] * _SHARES
        regions = np.array(list(zip(*columns, strict=True)), products.REGION)
        self.regions = regions[regions["share"] > 0]
        if self.compression:
            # Mirror images count less, so the first part of each code is enough for them.
            share = self.detail * self.mirror**_MIRROR_POWER
            self._mirror_regions = _shortened(self.regions, share)
            self.regions = _shortened(self.regions, self.detail)
        self._height = _MOST_IN_BULK if self.compression else _VIEWS // (2 if self.mirror else 1)

    def compressed(self, sample: np.ndarray, work: float) -> "Similarity":
        """The same on codes that suit these descriptions, with about `work` products a pair."""
        size = work / (1 + self.mirror**_MIRROR_POWER)
        compression = Compression.fitted(sample, self.rates * self.weights, int(size))
        return dataclasses.replace(self, compression=compression)

    def coded(self, rows: np.ndarray, n_jobs: int | None = 1) -> CodedRows:
        """int8 descriptions in the form that the other methods take."""
        if self.compression:
            return self.compression.codes(rows, n_jobs)
        rows = as_kernel_input(rows, np.int8)
        return CodedRows.whole(rows, SIGNATURE.squared_lengths(rows))

    def between(self, rows: CodedRows, columns: CodedRows, n_jobs: int | None) -> np.ndarray:
        """The float32 table of `rows` against `columns`."""
        out = np.empty((len(rows.chosen), count := len(columns.chosen)), np.float32)
        bands = runs(len(out), self._height)
        # Where the rows are too few to share out, the threads share the columns.
        parts = max(1, min(thread_count(n_jobs) // max(1, len(bands)), count // _LEAST_SHARE))

        def fill(tile: tuple[slice, slice]) -> None:
            out[tile] = self._tile(rows.take(tile[0]), columns.take(tile[1]))

        thread_map(fill, list(itertools.product(bands, runs(count, -(-count // parts)))), n_jobs)
        return out

    def among(self, examples: CodedRows, n_jobs: int | None) -> np.ndarray:
        """The symmetric table of examples against themselves."""
        out = np.empty((count := len(examples.chosen), count), np.float32)

        def fill(band: slice) -> None:
            out[band, : band.stop] = self._tile(
                examples.take(band), examples.take(slice(band.stop))
            )
            out[: band.stop, band] = out[band, : band.stop].T

        thread_map(fill, runs(count, self._height), n_jobs)
        return out

    def own(self, rows: CodedRows) -> np.ndarray:
        """Each row's similarity to itself, which is greater the more symmetric its image is."""
        parts = map(rows.take, runs(len(rows.chosen), _VIEWS))
        diagonals = [self._tile(part, part).diagonal() for part in parts]
        return np.concatenate([np.empty(0, np.float32), *diagonals])

    def lost_variance(self, rows: CodedRows) -> np.ndarray | float:
        """What compression takes from `own`. The regression counts it as each image's own noise."""
        if not self.compression:
            return 0.0
        remainders = rows.norms[rows.chosen] - self._layout.squared_lengths(rows.rows)[rows.chosen]
        lost = -np.expm1(-2 * self.regions["rate"] * remainders[:, self.regions["number"]])
        return (lost * self.regions["share"]).sum(axis=1) + _JITTER

    def embedded(self, rows: np.ndarray) -> np.ndarray:
        """(rows, EMBEDDING) float32, whose squared distances are about the kernel's exponent."""
        # With these shares of an image and its mirror image, products count both as the kernel.
        turn = np.arcsin(self.mirror) / 2
        values = np.float32(np.cos(turn)) * rows[:, :COLUMNS]
        values += np.float32(np.sin(turn)) * (rows.take(SIGNATURE.order, axis=1) * SIGNATURE.signs)
        scales = np.sqrt((self.rates * self.weights)[OWNERS] * _SHARES)
        values *= scales.repeat(SIGNATURE.lengths).astype(np.float32)
        return np.ascontiguousarray((_sketch() @ values.T).T)

    def _tile(self, rows: CodedRows, columns: CodedRows) -> np.ndarray:
        count, (views, norms) = len(rows.chosen), self._layout.views(rows, bool(self.mirror))
        many = self.compression and count >= _FEWEST_IN_BULK
        sums = products.sums_for_many if many else products.sums_for_few
        if not self.mirror:
            return sums(views, norms, columns, self.regions)
        if self.compression:
            plain = sums(views[:count], norms[:count], columns, self.regions)
            mirrored = sums(views[count:], norms[count:], columns, self._mirror_regions)
        else:  # In one pass over the examples, which is all that a single query waits for.
            plain, mirrored = np.vsplit(sums(views, norms, columns, self.regions), 2)
        return plain + np.float32(self.mirror) * mirrored


def _shortened(regions: np.ndarray, share: float) -> np.ndarray:
    """The first part of each region of a code, in whole steps."""
    shorter, lengths = regions.copy(), regions["stop"] - regions["start"]
    shorter["stop"] = regions["start"] + STEP * np.ceil(share * lengths / STEP)
    return shorter


@functools.cache
def _sketch() -> sparse.csr_array:
    """A count sketch: each column goes to one of a few sums, with a random sign."""
    random = np.random.RandomState(0)
    signs, sums = random.choice(np.array([-1, 1], np.float32), COLUMNS), random.permutation(COLUMNS)
    return sparse.csr_array((signs, (sums % EMBEDDING, range(COLUMNS))))
