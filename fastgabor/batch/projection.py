"""A fitted PCA, applied so that a row's bytes depend on nothing but the row.

BLAS sums in an order that changes with the number of rows and threads.
"""

import hashlib
from typing import Any

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.threads import thread_map
from fastgabor.numerics.block import WIDTH, multiply_block, padded

# Other decompositions have `components_` too, but transform in other ways.
_PCAS = {"PCA", "IncrementalPCA", "WidePCA"}
_DEPTH = 256  # Features summed in float32 before the sum moves to float64.
_ROWS_PER_TASK = 36


class Projection:
    """`pca.transform`, for float32 rows of `length` features."""

    def __init__(self, pca: Any, length: int) -> None:
        if not _PCAS & {parent.__name__ for parent in type(pca).__mro__}:
            raise TypeError(
                "pca must be a fitted PCA or IncrementalPCA, or a recogniser that holds one; "
                f"not {type(pca).__name__}"
            )
        if not hasattr(pca, "components_"):
            raise ValueError("pca is not fitted")
        axes = np.asarray(pca.components_)
        if axes.shape[1] != length:
            raise ValueError(
                f"pca was fitted on {axes.shape[1]:,} features, but these settings give {length:,}"
            )
        if getattr(pca, "whiten", False):
            spread = np.sqrt(pca.explained_variance_)
            axes = axes / spread.clip(np.finfo(spread.dtype).eps)[:, None]
        self.count = len(axes)
        self.mean = np.array(pca.mean_, np.float32)
        self.panels = np.zeros((padded(self.count) // WIDTH, length, WIDTH), np.float32)
        digest = hashlib.sha256(self.mean.data)
        for panel, start in zip(self.panels, range(0, self.count, WIDTH), strict=True):
            part = np.ascontiguousarray(axes[start : start + WIDTH], np.float32)
            panel[:, : len(part)] = part.T
            digest.update(part.data)
        self.digest = digest.hexdigest()

    def __call__(self, rows: np.ndarray, n_jobs: int | None) -> np.ndarray:
        sums = np.zeros((len(rows), len(self.panels) * WIDTH))

        def project(start: int) -> None:
            part = slice(start, start + _ROWS_PER_TASK)
            _project(rows[part], self.mean, self.panels, sums[part])

        thread_map(project, range(0, len(rows), _ROWS_PER_TASK), n_jobs)
        return sums[:, : self.count].astype(np.float32)


@kernel
def _project(rows: np.ndarray, mean: np.ndarray, panels: np.ndarray, sums: np.ndarray) -> None:
    length = len(mean)
    centred, products = np.empty((_DEPTH, 6), np.float32), np.empty((6, WIDTH), np.float32)
    for start in range(0, length, _DEPTH):
        depth = min(_DEPTH, length - start)
        centre = mean[start : start + depth]
        for first in range(0, len(rows), 6):
            count = min(6, len(rows) - first)
            for row in range(count):
                values = rows[first + row, start : start + depth]
                for k in range(depth):
                    centred[k, row] = values[k] - centre[k]
            for panel in range(len(panels)):
                axes = (panels, (panel * length + start) * WIDTH, WIDTH)
                out = (products, 0, WIDTH)
                multiply_block(count, WIDTH, depth, (centred, 0, 6), axes, out, False)
                for row in range(count):
                    totals = sums[first + row, panel * WIDTH :]
                    for column in range(WIDTH):
                        totals[column] += products[row, column]
