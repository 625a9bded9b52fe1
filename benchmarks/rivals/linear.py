"""The 57,600 features and `convolve`, on the inputs that the headline figures use."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

import fastgabor
from artmap_nb.runtime.cores import thread_count
from benchmarks import datasets
from benchmarks.rivals import peers
from benchmarks.rivals.contest import Contest, Race
from fastgabor.numerics.table_cache import forget_tables

FILTERERS = {
    "OpenCV": peers.opencv,
    "cached scipy.fft": peers.cached_fft,
    "cached torch.fft": peers.torch_fft,
    "torch conv2d": peers.torch_conv2d,
    "fftconvolve": peers.fftconvolve,
    "scikit-image": peers.scikit_image,
}
STRONG = list(FILTERERS)[:4]
CORES = thread_count(-1)


def agree(ours: np.ndarray, theirs: Any, tolerance: float = 1e-4) -> None:
    """Equal, relative to the largest value of each row."""
    for our_row, their_row in zip(ours, theirs, strict=True):
        error = abs(our_row.ravel() - their_row.ravel()).max()
        assert error <= tolerance * abs(their_row).max(), error


def linear_race(
    images: Sequence[Any],
    rival: str,
    bank: fastgabor.GaborBank | None = None,
    read: Any = np.asarray,
    threads: int = 1,
) -> Race:
    filterer = FILTERERS[rival]((bank or fastgabor.GaborBank.hamilton()).kernels)
    return Race(
        lambda: fastgabor.extract(images, bank=bank, n_jobs=threads),
        lambda: peers.each(lambda image: peers.pooled(filterer, read(image)), images, threads),
        agree,
    )


def on_threads(threads: int) -> str:
    return f", {threads} threads" if threads > 1 else ""


def convolve_race(
    image: np.ndarray, bank: fastgabor.GaborBank, rival: str, border: Any = "zero", threads: int = 1
) -> Race:
    """Responses, or for a complex bank magnitudes. The rival's threads each take some filters."""
    image, output = image - image.mean(dtype="f4"), "magnitude" if bank.is_complex else "response"
    shares = np.array_split(
        np.arange(len(bank)), min(len(bank), 1 if threads == 1 else 4 * threads)
    )
    filterers = [FILTERERS[rival](bank.subset(share).kernels, border) for share in shares]

    def theirs() -> list[np.ndarray]:
        found = peers.each(lambda filterer: list(filterer(image)), filterers, threads)
        return [map_ for maps in found for map_ in maps]

    return Race(
        lambda: fastgabor.convolve(image, bank, border=border, output=output, n_jobs=threads),
        theirs,
        agree,
    )


def _from_arrays(count: int, rival: str, threads: int) -> Race:
    return linear_race(datasets.photographs(count), rival, threads=threads)


def _from_paths(rival: str, threads: int) -> Race:
    return linear_race(datasets.jpeg_paths(100), rival, read=peers.read, threads=threads)


def _convolve(side: int, rival: str, threads: int) -> Race:
    image = datasets.photographs_of_shape(1, side, side)[0]
    return convolve_race(image, fastgabor.GaborBank.hamilton(), rival, threads=threads)


def _second_pass() -> Race:
    images = datasets.photographs(300)

    def on_new_shapes() -> np.ndarray:
        forget_tables()
        fastgabor.extract([np.eye(2, 3), np.eye(3, 2)], n_jobs=1)  # The bank's own are not new.
        return fastgabor.extract(images, n_jobs=1)

    return Race(
        lambda: fastgabor.extract(images, n_jobs=1), on_new_shapes, np.testing.assert_array_equal
    )


_bind = functools.partial

CONTESTS = [
    *(
        Contest(work + on_threads(threads), rival, _bind(race, rival, threads))
        for work, race, rivals in (
            ("extract, 100 arrays", _bind(_from_arrays, 100), STRONG),
            ("extract, 100 JPEG paths", _from_paths, STRONG[:3]),
            ("convolve, 150×150", _bind(_convolve, 150), STRONG),
            ("convolve, 2048×2048", _bind(_convolve, 2048), STRONG[:3]),
        )
        for rival in rivals
        for threads in sorted({1, CORES})
    ),
    Contest("extract, 100 arrays", "fftconvolve", _bind(_from_arrays, 100, "fftconvolve", 1)),
    Contest("extract, 2 arrays", "scikit-image", _bind(_from_arrays, 2, "scikit-image", 1)),
    Contest("extract, second pass over 300 arrays", "its first pass", _second_pass),
]
