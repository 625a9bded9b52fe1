"""Shorter codes for signatures, so that thousands of examples can be compared with each other.

Each region is projected on the principal axes of its block. Its squared length is kept whole, so
only the products of two images' remainders are lost, and those are mostly noise.
"""

from typing import Self

import numpy as np
from scipy import linalg, sparse

from artmap_nb.runtime.threads import runs, thread_map
from fastgabor.features.signature import BLOCKS, Block, mirroring
from fastgabor.recognizers.kernel_ridge.layout import COLUMNS, OWNERS, SIGNATURE, RegionLayout
from fastgabor.recognizers.kernel_ridge.products import CodedRows

STEP = 32  # A code's length is a multiple of this, which suits the widest vectors.
_LONGEST = 512
# Axes are whole numbers of this length. Their products with bytes are then exact in float32, so
# a code does not depend on the order in which BLAS adds, nor on the batch.
_AXIS_LENGTH = 1024
_ROWS = 128  # Coded at once.


class Compression:
    """A region's code is `(region - mean) @ axes / step`, with its block's axes and step.

    Every axis is even or odd under mirroring, so the code of a mirror image is a signed permutation
    of the image's own code.
    """

    def __init__(self, mean: np.ndarray, axes: list[np.ndarray], steps: np.ndarray) -> None:
        self.mean, self.axes, self.steps = mean, axes, steps
        signs = [
            np.where((own * (_mirror(block) @ own)).sum(axis=0) < 0, -1, 1)
            for block, own in zip(BLOCKS, axes, strict=True)
        ]
        self.layout = RegionLayout.of_codes(signs)

    @classmethod
    def fitted(cls, sample: np.ndarray, importances: np.ndarray, size: int) -> Self:
        """Codes of about `size` bytes. `importances` say what an error in each block costs."""
        order, signs = mirroring()
        mean = sample[:, :COLUMNS].mean(axis=0)
        mean = np.rint((mean + mean[order] * signs) / 2).astype(np.int8)
        found = [_principal_axes(_centred(sample, mean, block), block) for block in BLOCKS]
        # Each further run of axes goes to the block whose kernel it changes most, for its cost.
        offers = [
            (importance * variances[start : start + STEP].sum() / block.regions**2, index)
            for index, (block, importance, (variances, _)) in enumerate(
                zip(BLOCKS, importances, found, strict=True)
            )
            for start in range(STEP, min(_LONGEST, block.entries - STEP), STEP)
        ]
        lengths, regions = np.full(len(BLOCKS), STEP), [block.regions for block in BLOCKS]
        for _, index in sorted(offers, reverse=True):
            lengths[index] += STEP * (lengths @ regions < size)
        axes = [
            np.rint(_AXIS_LENGTH * own[:, :n]) for n, (_, own) in zip(lengths, found, strict=True)
        ]
        # The first axes have the largest codes.
        peaks = [
            abs(_centred(sample, mean, b) @ a[:, :8]).max()
            for b, a in zip(BLOCKS, axes, strict=True)
        ]
        return cls(mean, axes, np.maximum(np.array(peaks, float) / _AXIS_LENGTH / 127, 1))

    def codes(self, rows: np.ndarray, n_jobs: int | None) -> CodedRows:
        """The codes of int8 descriptions, with the squared lengths of their whole regions."""
        codes = np.empty((len(rows), len(self.layout.order)), np.int8)

        def fill(some: slice) -> None:
            parts = (
                _centred(rows[some], self.mean, block) @ axes / np.float32(_AXIS_LENGTH * step)
                for block, axes, step in zip(BLOCKS, self.axes, self.steps, strict=True)
            )
            joined = np.hstack([part.reshape(len(rows[some]), -1) for part in parts])
            codes[some] = np.rint(joined).clip(-127, 127)

        thread_map(fill, runs(len(rows), _ROWS), n_jobs)
        whole = SIGNATURE.squared_lengths(rows, self.mean) / self.steps[OWNERS] ** 2
        norms = np.maximum(self.layout.squared_lengths(codes), whole.astype(np.int32))
        return CodedRows.whole(codes, norms)


def _centred(rows: np.ndarray, mean: np.ndarray, block: Block) -> np.ndarray:
    """One block's regions less their means, as float32 (rows × regions, entries)."""
    values = np.subtract(rows[:, block.columns], mean[block.columns], dtype=np.float32)
    return values.reshape(-1, block.entries)


def _mirror(block: Block) -> sparse.csr_array:
    """The matrix that mirrors the entries of one of a block's regions."""
    order, signs = (part[block.start : block.start + block.entries] for part in mirroring())
    places = np.arange(block.entries), (order - block.start) % block.entries
    return sparse.csr_array((signs.astype(np.float32), places))


def _principal_axes(regions: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Falling variances, and their axes as columns. Even and odd axes are found apart."""
    products, mirror, variances, axes = regions.T @ regions, _mirror(block), [], []
    for sign in (1, -1):
        # Each entry with its mirror partner gives one vector of the even or the odd half.
        pairs = (sparse.eye_array(block.entries, dtype=np.float32) + sign * mirror).tocsr()
        lengths = np.sqrt(pairs.power(2).sum(axis=1))
        kept = np.flatnonzero((lengths > 0) & (mirror.indices >= np.arange(block.entries)))
        half = sparse.diags_array(1 / lengths[kept]) @ pairs[kept]
        values, vectors = linalg.eigh(half @ (half @ products).T, driver="evd")
        variances.append(values)
        axes.append(half.T @ vectors)
    order = np.argsort(-np.concatenate(variances), kind="stable")
    return np.concatenate(variances)[order], np.hstack(axes)[:, order]
