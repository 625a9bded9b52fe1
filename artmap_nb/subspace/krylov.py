"""The leading principal directions of a table that is too large to copy or to decompose."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from artmap_nb.runtime.threads import runs, thread_map
from artmap_nb.validation import not_finite

_PASSES = 4
_SPARE_AXES = 14
_SAMPLED_COLUMNS = 4096
_BLOCK_VALUES, _BLOCK_COLUMNS = 1 << 19, 256
_SHARES = 16  # Sums are split this way whatever the threads, so that they round alike.


class CentredTable:
    """A table less its mean, of which only a block of columns for each thread ever exists."""

    def __init__(self, table: np.ndarray, mean: np.ndarray, n_jobs: int | None) -> None:
        self.table, self.mean, self.n_jobs = table, mean, n_jobs
        self.blocks = runs(table.shape[1], max(_BLOCK_COLUMNS, _BLOCK_VALUES // len(table)))

    def block(self, columns: slice) -> np.ndarray:
        """Some centred columns, in the dtype of the mean."""
        return np.subtract(self.table[:, columns], self.mean[columns], dtype=self.mean.dtype)

    def summed(self, term: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The sum of `term(block)` over all blocks."""

        def share(first: int) -> np.ndarray:
            return np.asarray(sum(term(self.block(at)) for at in self.blocks[first::_SHARES]))

        shares = thread_map(share, range(min(_SHARES, len(self.blocks))), self.n_jobs)
        total = sum(shares, np.zeros(shares[0].shape))
        if not np.isfinite(total).all():
            raise not_finite(self.table)
        return total

    def mixed(self, weights: np.ndarray) -> np.ndarray:
        """`weights @ centred`."""
        out = np.empty((len(weights), len(self.mean)), self.mean.dtype)
        weights = weights.astype(out.dtype)
        thread_map(
            lambda at: np.matmul(weights, self.block(at), out=out[:, at]), self.blocks, self.n_jobs
        )
        return out


def iteration_pays(rows: int, count: int) -> bool:
    """Whether `krylov` searches a space that is well below the number of rows."""
    return rows > 2 * _PASSES * (count + 2 * _SPARE_AXES)


def krylov(centred: CentredTable, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues of the rows' products with each other, by block Krylov iteration.

    Also their eigenvectors, (rows, count), each times its value. See Musco and Musco (2015).
    """
    (rows, columns), generator = centred.table.shape, np.random.default_rng(seed)
    fresh, passes = generator.standard_normal((rows, count + _SPARE_AXES)), _PASSES
    if columns >= 4 * (few := max(_SAMPLED_COLUMNS, 8 * count)):
        # Some of the columns give nearly the same vectors, and that start saves half the passes.
        picks = np.sort(generator.choice(columns, few, replace=False))
        sample = CentredTable(centred.table.take(picks, 1), centred.mean[picks], centred.n_jobs)
        fresh, passes = krylov(sample, fresh.shape[1], seed)[1], _PASSES // 2
    basis = images = fresh[:, :0]

    def times_products(vectors: np.ndarray) -> np.ndarray:
        return centred.summed(lambda block: block @ (vectors.T @ block).T)

    for _ in range(passes):
        for _ in range(2):  # Once is not enough where the table's rank is used up.
            fresh = np.linalg.qr(fresh - basis @ (basis.T @ fresh)).Q
        basis = np.hstack([basis, fresh])
        fresh = times_products(fresh.astype(centred.mean.dtype))
        images = np.hstack([images, fresh])
    squares, vectors = leading(basis.T @ images, count)
    return squares, images @ vectors  # One more step, already paid for.


def leading(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues of a symmetric matrix, falling, and their vectors as columns."""
    if 4 * count > len(matrix):  # Finding them all is then the faster.
        values, vectors = np.linalg.eigh(matrix)
    else:
        values, vectors = linalg.eigh(
            matrix, subset_by_index=(len(matrix) - count, len(matrix) - 1)
        )
    return values[::-1][:count], vectors[:, ::-1][:, :count]
