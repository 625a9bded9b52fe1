"""Energy, C1, texture and edges."""

import functools

import fastgabor
from benchmarks import datasets
from benchmarks.rivals import peers
from benchmarks.rivals.contest import Contest, Race
from benchmarks.rivals.linear import FILTERERS, agree
from fastgabor.features.kinds import make_features


def _race(kind: str, side: int, count: int, rival: str) -> Race:
    images = datasets.photographs_of_shape(count, side, side)
    size = 32 if kind == "edges" else side
    filterer = FILTERERS[rival](
        make_features(kind).bank.kernels, "zero" if kind == "c1" else "mirror"
    )
    return Race(
        lambda: fastgabor.extract(images, kind=kind, size=size, n_jobs=1),
        lambda: [getattr(peers, kind)(filterer, image, size) for image in images],
        functools.partial(agree, tolerance=1e-3),
    )


_INPUTS = [
    *(
        (kind, *shape)
        for kind in ("energy", "c1", "texture")
        for shape in ((64, 40), (150, 10), (1024, 1))
    ),
    ("edges", 64, 200),
]

CONTESTS = [
    Contest(
        f"{kind}, {count} of {side}×{side}",
        rival,
        functools.partial(_race, kind, side, count, rival),
    )
    for kind, side, count in _INPUTS
    for rival in ("OpenCV", "cached scipy.fft")
] + [
    # Far the slower peer at every size; the smallest is its best.
    Contest(
        f"{kind}, 2 of 64×64", "scikit-image", functools.partial(_race, kind, 64, 2, "scikit-image")
    )
    for kind in ("energy", "c1", "texture")
]
