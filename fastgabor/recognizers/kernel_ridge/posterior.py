"""The ridge regression read as a Gaussian process: its answers, its doubt, and one more example."""

import dataclasses
from collections.abc import Iterable
from typing import Self

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import LANES, fma, load, splat, total
from fastgabor.recognizers.kernel_ridge import ridge
from fastgabor.recognizers.kernel_ridge.growing_array import GrowingArray


@dataclasses.dataclass(frozen=True)
class Posterior:
    """What is known of the centres, the examples that queries are compared with.

    With A = kernel + `ridge.OFFSET` + noise, an update is exact where every example is a centre.
    Otherwise the other examples shape the coefficients, but do not lessen the doubt. A centre that
    has near copies has the precision and error of being left out with them; updates to those are
    approximate.
    """

    whitening: GrowingArray  # float32: the rows of a triangular W, where WᵀW = A⁻¹, end to end.
    precisions: np.ndarray  # (centre,): the diagonal of A⁻¹.
    coefficients: np.ndarray  # (centre, class)
    errors: np.ndarray  # (centre, class): the error on a centre left out, times its precision.

    @classmethod
    def of(
        cls,
        exact: ridge.Solution,
        targets: np.ndarray,
        copies: Iterable[np.ndarray],
        of_all: ridge.Solution | None = None,
    ) -> Self:
        """From the centres' `exact` solution, targets and near copies.

        If there are further examples, `of_all` is the solution that they take part in.
        """
        whitening, solution = np.asarray(exact.whitening), of_all or exact
        precisions = np.einsum("ij,ij->j", whitening, whitening).astype(float)
        errors = (targets - solution.left_out).astype(float)
        for group in copies:
            columns = whitening[group.min() :, group].astype(float)
            covariances = np.linalg.inv(columns.T @ columns)[0]
            precisions[group[0]] = 1 / covariances[0]
            errors[group[0]] = covariances @ exact.coefficients[group]
        rows = enumerate(whitening.astype(np.float32, copy=False), 1)
        packed = GrowingArray.with_room([row[:length] for length, row in rows])
        coefficients = np.array(solution.coefficients, float, order="C")
        return cls(packed, precisions, coefficients, errors * precisions[:, None])

    def has_copies(self, centre: int) -> bool:
        """Whether others are left out with this centre."""
        return bool(self._column(centre)[centre] > 1.01 * self.precisions[centre])

    def left_out(self, labels: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What `answer` would give for each centre, had it not been learnt."""
        means = self.errors / -self.precisions[:, None]
        means[np.arange(len(labels)), labels] += 1
        return means, np.maximum(1 / self.precisions - noise, 0)

    def answer(self, similarities: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (query, class) means and the queries' variances, from their rows of the kernel."""
        rows = similarities + np.float32(ridge.OFFSET)
        explained = np.square(_times_lower(self.whitening.values, rows), dtype=float).sum(axis=1)
        return weighted_sums(rows, self.coefficients), np.maximum(own + ridge.OFFSET - explained, 0)

    def widened(self, places: np.ndarray, classes: int) -> Self:
        """With its columns at `places` among more classes."""
        if classes == len(places):
            return self
        tables = np.zeros((2, len(self.precisions), classes))
        tables[0][:, places], tables[1][:, places] = self.coefficients, self.errors
        return dataclasses.replace(self, coefficients=tables[0], errors=tables[1])

    def extended(self, similarities: np.ndarray, label: int, noise: float) -> Self:
        """With a further centre, given its similarities to the others and last to itself."""
        row = similarities[None, :-1] + np.float32(ridge.OFFSET)
        whitened = _times_lower(self.whitening.values, row)[0]
        variance = float(similarities[-1]) + ridge.OFFSET - np.square(whitened, dtype=float).sum()
        deviation = np.sqrt(max(variance, 0) + noise)
        last = np.append(-_times_upper(self.whitening.values, whitened), 1) / deviation
        surprise = -weighted_sums(row, self.coefficients)[0]
        surprise[label] += 1
        coefficients = np.outer(last, surprise / deviation)
        errors = coefficients.copy()
        coefficients[:-1] += self.coefficients
        errors[:-1] += self.errors
        precisions = np.append(self.precisions, 0) + last**2
        whitening = self.whitening.plus(last.astype(np.float32))
        return type(self)(whitening, precisions, coefficients, errors)

    def relabelled(self, centre: int, old: int, new: int) -> Self:
        """With a centre moved from one class to another."""
        column, change = self._column(centre), np.zeros_like(self.errors)
        change[:, old], change[:, new] = -column, column
        return dataclasses.replace(
            self, coefficients=self.coefficients + change, errors=self.errors + change
        )

    def _column(self, centre: int) -> np.ndarray:
        """Of A⁻¹."""
        unit = np.eye(1, len(self.precisions), centre, np.float32)
        return _times_upper(self.whitening.values, _times_lower(self.whitening.values, unit)[0])


def weighted_sums(rows: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """`rows @ coefficients` in float64. Unlike BLAS's, the sums do not depend on the batch."""
    return np.einsum("ij,jk->ik", np.ascontiguousarray(rows, float), coefficients)


def _times_lower(packed: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`rows @ W.T`, for float32 (queries, n) rows and the packed (n, n) W."""
    _fill_times_lower(packed, rows, out := np.empty_like(rows))
    return out


@kernel
def _fill_times_lower(packed: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    start, count = 0, rows.shape[1]
    for length in range(1, count + 1):
        whole = length // (2 * LANES) * (2 * LANES)
        for row in range(len(rows)):
            even = odd = splat(np.float32(0), LANES)
            for column in range(0, whole, 2 * LANES):
                here, there = start + column, row * count + column
                even = fma(load(packed, here, LANES), load(rows, there, LANES), even)
                odd = fma(load(packed, here + LANES, LANES), load(rows, there + LANES, LANES), odd)
            result = total(even + odd)
            for column in range(whole, length):
                result += packed[start + column] * rows[row, column]
            out[row, length - 1] = result
        start += length


@kernel
def _times_upper(packed: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """`vector @ W` in float64, for a float32 (n,) vector and the packed (n, n) W."""
    out, start = np.zeros(len(vector)), 0
    for length in range(1, len(vector) + 1):
        row, weight = packed[start : start + length], np.float64(vector[length - 1])
        for column in range(length):
            out[column] += weight * row[column]
        start += length
    return out
