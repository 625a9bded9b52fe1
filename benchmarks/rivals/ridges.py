"""Enhancing ridges, and the axes of fibres in a volume."""

import functools

import numpy as np

import fastgabor
from benchmarks.orientation import fingerprints, print_area, structure_tensor
from benchmarks.rivals.contest import Contest, Race
from tests.dense.drawings import composite, degrees_apart, ridges_with_minutiae


def _enhance() -> Race:
    from fingerprint_enhancer import enhance_fingerprint

    image = next(iter(fingerprints()), np.cos(ridges_with_minutiae(side=560)[0])[:, :296])

    def check(ours: np.ndarray, dark: np.ndarray) -> None:
        assert np.mean(((ours < 0) == dark)[print_area(image)]) > 0.8

    return Race(
        lambda: fastgabor.enhance(image, n_jobs=1), lambda: enhance_fingerprint(image), check
    )


def _axes(side: int) -> Race:
    drawn = composite(side // 5, side=side)

    def check(*both: np.ndarray) -> None:
        assert all(np.nanmedian(degrees_apart(axis, drawn.truth)) < 3 for axis in both)

    def tensor_axes() -> np.ndarray:
        vectors = np.linalg.eigh(structure_tensor(drawn.image, 1.3, 2.5))[1]
        return np.moveaxis(vectors[..., 0], -1, 0)

    return Race(
        lambda: fastgabor.orientation(drawn.image, volume=True, n_jobs=1).axis, tensor_axes, check
    )


CONTESTS = [
    Contest("enhance, 560×296", "fingerprint-enhancer", _enhance),
    *(
        Contest(f"orientation, {side}³", "SciPy's structure tensor", functools.partial(_axes, side))
        for side in (64, 128)
    ),
]
