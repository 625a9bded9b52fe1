"""How alike two signatures are: a weighted sum of Gaussian kernels, one for each region."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.threads import thread_map
from fastgabor.features.patterns import REGIONS
from fastgabor.features.signature import BLOCKS, Block, mirroring

TILE = 512  # Images along each side of a piece of work.

_LEVELS = 127
_SHARPNESS = 0.8  # Two typical images have a similarity of exp(−_SHARPNESS).
# Subjects tend to be framed in the middle, so the corners show mostly background.
_ALONG_A_SIDE = np.array([0.25, 0.5, 0.25])
_REGION_SHARES = {1: [1.0], REGIONS**2: np.outer(_ALONG_A_SIDE, _ALONG_A_SIDE).ravel().tolist()}


def as_bytes(signatures: np.ndarray) -> np.ndarray:
    """Signatures as int8: a quarter of the memory, and products that float32 sums exactly."""
    out = np.empty(signatures.shape, np.int8)
    for start in range(0, len(out), 16):
        if not abs(part := signatures[start : start + 16]).max() <= 1:
            raise ValueError("expected rows from describe, whose values lie from −1 to 1")
        np.rint(part * _LEVELS, out=out[start : start + 16], casting="unsafe")
    return out


def kernel_rates(examples: np.ndarray) -> np.ndarray:
    """For each block, the factor on squared distances that suits the examples' spread."""
    spreads = np.array(
        [2 * examples[:, block.columns].var(axis=0).sum() / block.regions for block in BLOCKS]
    )
    # Differences that rounding alone could make are not to be magnified.
    return _SHARPNESS / (spreads + [block.entries / 6 for block in BLOCKS])


def block_similarities(examples: np.ndarray, rates: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """(block, plain or mirrored, example, example) similarities."""
    views = _with_mirror_images(examples)
    out = np.zeros((len(BLOCKS), len(views), len(examples)), np.float32)

    def fill(index: int) -> None:
        for part in _region_kernels(views, examples, BLOCKS[index], rates[index], 1.0):
            out[index] += part

    thread_map(fill, range(len(BLOCKS)), n_jobs)
    return out.reshape(len(BLOCKS), 2, len(examples), len(examples))


class Similarity(NamedTuple):
    """The blocks' kernels in one. The second image's mirror image counts `mirror` times as much."""

    rates: np.ndarray
    weights: np.ndarray
    mirror: float

    def between(self, rows: np.ndarray, columns: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """The float32 table for two sets of int8 signatures."""
        out, same = np.empty((len(rows), len(columns)), np.float32), rows is columns
        tops, lefts = range(0, len(rows), TILE), range(0, len(columns), TILE)

        def fill(corner: tuple[int, int]) -> None:
            down, along = (slice(start, start + TILE) for start in corner)
            out[down, along] = self._tile(rows[down], columns[along])
            if same and down != along:
                out[along, down] = out[down, along].T

        corners = itertools.product(tops, lefts)
        thread_map(fill, [(top, left) for top, left in corners if top <= left or not same], n_jobs)
        return out

    def _tile(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        views = _with_mirror_images(rows) if self.mirror else rows
        total = np.zeros((len(views), len(columns)), np.float32)
        for block, rate, weight in zip(BLOCKS, self.rates, self.weights, strict=True):
            for part in _region_kernels(views, columns, block, rate, weight):
                total += part
        if not self.mirror:
            return total
        return total[: len(rows)] + np.float32(self.mirror) * total[len(rows) :]


def _with_mirror_images(signatures: np.ndarray) -> np.ndarray:
    order, signs = mirroring()
    return np.concatenate([signatures, signatures.take(order, axis=1) * signs])


def _region_kernels(
    rows: np.ndarray, columns: np.ndarray, block: Block, rate: float, weight: float
) -> Iterator[np.ndarray]:
    """Each region's share of `weight` times the block's kernel."""
    starts = range(block.start, block.columns.stop, block.entries)
    for start, share in zip(starts, _REGION_SHARES[block.regions], strict=True):
        a, b = (side[:, start : start + block.entries].astype("f4") for side in (rows, columns))
        table = a @ b.T
        table -= np.einsum("ij,ij->i", a, a)[:, None] / 2
        table -= np.einsum("ij,ij->i", b, b) / 2
        table *= np.float32(2 * rate)
        np.maximum(table, -50, out=table)  # Denormal results would be slow.
        np.exp(table, out=table)
        table *= np.float32(weight * share)
        yield table
