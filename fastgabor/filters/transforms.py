"""Fourier transforms through pyFFTW, in this thread's working memory.

Two-dimensional spectra lie transposed, as (kx, ky). That lets every pass write along its rows,
which FFTW does fast without measuring. Measured plans would take 0.1 s a size and vary from run
to run, and with them the last bits of every result.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastgabor.numerics.memory import scratch

_SKEW = 8  # Extra values in each row, so that a column does not fall in one cache set.
_LARGEST_KEPT = 1 << 19

_per_thread = threading.local()


class Transform(NamedTuple):
    """Fill `source`, then call `run`. Nothing is normalised, and `source` is spoilt.

    Arrays are (count, rows, 2 × padded columns) and hold (real, imaginary) float32 pairs.
    """

    source: np.ndarray
    result: np.ndarray
    passes: list[Callable[[], None]]

    def run(self) -> np.ndarray:
        for execute in self.passes:
            execute()
        return self.result


def transform(forward: bool, count: int, height: int, width: int, kept: int = 0) -> Transform:
    """Along the rows; and if `kept`, down that many columns too, which become the result's rows.

    No inverse transform overwrites the result of a forward one.
    """
    if count * height * width > _LARGEST_KEPT:
        return _plan(forward, count, height, width, kept)
    if not hasattr(_per_thread, "plan"):
        _per_thread.plan = functools.lru_cache(1024)(_plan)
    return _per_thread.plan(forward, count, height, width, kept)


def _plan(forward: bool, count: int, height: int, width: int, kept: int) -> Transform:
    import pyfftw  # Slow to import, and the fused engine does without it.

    def fft(source: np.ndarray, target: np.ndarray) -> Any:
        direction = "FFTW_FORWARD" if forward else "FFTW_BACKWARD"
        flags = "FFTW_ESTIMATE", "FFTW_DESTROY_INPUT"
        return pyfftw.FFTW(source, target, direction=direction, flags=flags, threads=1).execute

    def buffer(purpose: str, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
        pairs = scratch(purpose, count, rows, 2 * (columns + _SKEW))
        return pairs, pairs.view(np.complex64)[..., :columns]

    source, first = buffer("fft source", height, width)
    middle, second = buffer("spectrum" if forward and not kept else "fft middle", height, width)
    if not kept:
        return Transform(source, middle, [fft(first, second)])
    result, third = buffer("spectrum" if forward else "fft source", kept, height)
    return Transform(
        source, result, [fft(first, second), fft(second[..., :kept].swapaxes(1, 2), third)]
    )
