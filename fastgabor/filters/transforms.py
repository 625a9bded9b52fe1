"""Two-dimensional Fourier transforms through pyFFTW, in this thread's working memory.

Spectra lie transposed, as (kx, ky). That lets every pass write along its rows, which FFTW does
fast without measuring. Measured plans would take 0.1 s a size, and vary from run to run, and
with them the last bits of every result.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastgabor.images.resize import Shape
from fastgabor.numerics.memory import scratch

_SKEW = 8  # Extra values in each row, so that a column does not fall in one cache set.
_LARGEST_KEPT = 1 << 19

_per_thread = threading.local()


class Transform(NamedTuple):
    """Fill `source`, call `run`, read `result`. Both hold (real, imaginary) float32 pairs.

    They are (count, rows, 2 × padded columns). Nothing is normalised, and `source` is spoilt.
    """

    source: np.ndarray
    result: np.ndarray
    passes: tuple[Any, Any]

    def run(self) -> np.ndarray:
        self.passes[0].execute()
        self.passes[1].execute()
        return self.result


def forward(shape: Shape) -> Transform:
    """From a tile of that shape to its spectrum, which no inverse transform overwrites."""
    return _planner(shape)("FFTW_FORWARD", 1, *shape, shape[1])


def inverse(shape: Shape, count: int, rows: int) -> Transform:
    """From `count` spectra to at least the first `rows` rows of their tiles."""
    return _planner(shape)("FFTW_BACKWARD", count, *shape[::-1], min(shape[0], rows + -rows % 4))


def _planner(shape: Shape) -> Callable[..., Transform]:
    if shape[0] * shape[1] > _LARGEST_KEPT:
        return _plan
    if not hasattr(_per_thread, "plan"):
        _per_thread.plan = functools.lru_cache(512)(_plan)
    return _per_thread.plan


def _plan(direction: str, count: int, height: int, width: int, kept: int) -> Transform:
    import pyfftw  # Slow to import, and the fused engine does without it.

    source = scratch("fft outer", count, height, 2 * (width + _SKEW))
    middle = scratch("fft middle", count, height, 2 * (width + _SKEW))
    purpose = "fft spectrum" if direction == "FFTW_FORWARD" else "fft outer"
    result = scratch(purpose, count, kept, 2 * (height + _SKEW))
    first, second, third = (array.view(np.complex64) for array in (source, middle, result))
    plan = functools.partial(
        pyfftw.FFTW, direction=direction, flags=("FFTW_ESTIMATE", "FFTW_DESTROY_INPUT"), threads=1
    )
    along = plan(first[..., :width], second[..., :width])
    across = plan(second[..., :kept].swapaxes(1, 2), third[..., :height])
    return Transform(source, result, (along, across))
