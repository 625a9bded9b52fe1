"""The 57,600 features and `convolve`, on the inputs that the headline figures use."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import fastgabor
from benchmarks import datasets
from benchmarks.rivals import peers
from benchmarks.rivals.contest import Contest, Race
from fastgabor.numerics.memory import forget_tables

FILTERERS = {
    "OpenCV": peers.opencv,
    "cached scipy.fft": peers.cached_fft,
    "fftconvolve": peers.fftconvolve,
    "scikit-image": peers.scikit_image,
}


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
) -> Race:
    filterer = FILTERERS[rival]((bank or fastgabor.GaborBank.hamilton()).kernels)
    return Race(
        lambda: fastgabor.extract(images, bank=bank, n_jobs=1),
        lambda: [peers.pooled(filterer, read(image)) for image in images],
        agree,
    )


def _from_arrays(count: int, rival: str) -> Race:
    return linear_race(datasets.photographs(count), rival)


def _from_paths() -> Race:
    return linear_race(datasets.jpeg_paths(300), "OpenCV", read=peers.read)


def _convolve(side: int, rival: str) -> Race:
    image = datasets.photographs_of_shape(1, side, side)[0].astype(np.float32)
    image -= image.mean()
    filterer = FILTERERS[rival](fastgabor.GaborBank.hamilton().kernels)
    return Race(lambda: fastgabor.convolve(image, n_jobs=1), lambda: list(filterer(image)), agree)


def _against_itself(
    ours: Callable[[Any], Any], baseline: Callable[[Any], Any], inputs: Any
) -> Race:
    images = inputs(300)
    return Race(lambda: ours(images), lambda: baseline(images), np.testing.assert_array_equal)


def _on_new_shapes(images: Any) -> np.ndarray:
    forget_tables()
    fastgabor.extract([np.eye(2, 3), np.eye(3, 2)], n_jobs=1)  # The bank's own tables are not new.
    return _one_thread(images)


_one_thread = functools.partial(fastgabor.extract, n_jobs=1)
_two_threads = functools.partial(fastgabor.extract, n_jobs=2)

CONTESTS = [
    *(
        Contest(f"extract, {count} arrays", rival, functools.partial(_from_arrays, count, rival))
        for rival, count in zip(FILTERERS, (300, 300, 100, 5), strict=True)
    ),
    Contest("extract, 300 JPEG paths", "OpenCV", _from_paths),
    *(
        Contest(f"convolve, {side}×{side}", rival, functools.partial(_convolve, side, rival))
        for side in (150, 2048)
        for rival in ("OpenCV", "cached scipy.fft")
    ),
    *(
        Contest(
            f"extract on two threads, 300 {name}",
            "itself on one",
            functools.partial(_against_itself, _two_threads, _one_thread, inputs),
            seconds=10,  # A shared host seldom leaves both cores alone for long.
        )
        for name, inputs in (("arrays", datasets.photographs), ("JPEG paths", datasets.jpeg_paths))
    ),
    Contest(
        "extract, second pass over 300 arrays",
        "its first pass",
        lambda: _against_itself(_one_thread, _on_new_shapes, datasets.photographs),
    ),
]
