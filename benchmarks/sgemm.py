"""The share of one core's sgemm rate that `extract` reaches: python -m benchmarks.sgemm."""

import statistics
import timeit

import numpy as np
from threadpoolctl import threadpool_limits

import fastgabor
from benchmarks import datasets
from fastgabor.filters.fused.operators import BLOCK, operators_for
from fastgabor.filters.fused.terms import separable_terms

SIDE = 1024


def multiply_adds(side: int, grid: int) -> int:
    """Those that the terms take on a square image; padding and the other steps are left out."""
    bank = fastgabor.GaborBank.hamilton()
    spans, total = operators_for(bank, False, side, grid).spans, 0
    for _, terms, depth, _, _, along in separable_terms(bank, False).groups:
        band = np.minimum(spans[:, BLOCK:] + along, side) - np.maximum(spans[:, :BLOCK] - along, 0)
        total += terms * grid * (depth * side + 2 * band.sum())
    return total


def main() -> None:
    images = datasets.photographs_of_shape(200, 150, 150)
    rows = fastgabor.extract(images)
    matrix = np.random.default_rng(0).random((SIDE, SIDE), np.float32)
    product = np.empty_like(matrix)
    work = multiply_adds(150, 30)
    ours, theirs = [], []
    with threadpool_limits(1):
        for _ in range(50):
            seconds = timeit.timeit(lambda: fastgabor.extract(images, out=rows, n_jobs=1), number=1)
            ours.append(len(images) * work / seconds)
            seconds = timeit.timeit(lambda: np.matmul(matrix, matrix, out=product), number=1)
            theirs.append(SIDE**3 / seconds)
    our_rate, their_rate = statistics.median(ours), statistics.median(theirs)
    print(f"{work / 1e6:.1f} M multiply-adds an image, at {our_rate / 1e9:.0f} G a second")
    print(f"sgemm: {their_rate / 1e9:.0f} G a second; the share is {our_rate / their_rate:.0%}")


if __name__ == "__main__":
    main()
