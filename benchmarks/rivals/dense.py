"""Feature maps, region tables and segmentation; and `convolve` where it gains least."""

import functools
from collections.abc import Iterable

import numpy as np

import fastgabor
from benchmarks import datasets, mosaics
from benchmarks.rivals.contest import Contest, Race
from benchmarks.rivals.dense_peers import Bank, trainable_segmentation
from benchmarks.rivals.linear import FILTERERS, convolve_race
from fastgabor import GaborBank

_RIVALS = ("OpenCV", "cached torch.fft")  # They filter; OpenCV smooths, and NumPy sums regions.


def matlab_bank(shape: tuple[int, ...]) -> GaborBank:
    """The filters of MATLAB's "Texture Segmentation Using Gabor Filters"."""
    shortest = 4 / 2**0.5
    return GaborBank(shortest * 2.0 ** np.arange(int(np.log2(np.hypot(*shape) / shortest)) - 1))


def matlab_recipe(image: np.ndarray, count: int) -> np.ndarray:
    return _peer(matlab_bank(image.shape)).segments(image, count)


def nearest_centres(shape: tuple[int, ...], count: int) -> np.ndarray:
    """A label image of so many random cells."""
    from scipy.spatial import KDTree

    centres = KDTree(np.random.default_rng(0).uniform(0, shape, (count, 2)))
    return centres.query(np.indices(shape).transpose(1, 2, 0))[1].astype(np.int32) + 1


def maps_agree(ours: Iterable[np.ndarray], theirs: np.ndarray) -> None:
    """Each map or column, to 1e-3 of its largest value."""
    assert all(abs(a - b).max() < 1e-3 * b.max() for a, b in zip(ours, theirs, strict=True))


def segments_are_good(truth: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> None:
    assert mosaics.agreement(ours, truth) > min(0.9, mosaics.agreement(theirs, truth))


@functools.lru_cache(1)
def _peer(bank: GaborBank, rival: str = "OpenCV") -> Bank:
    return Bank(bank.kernels, bank.parameters.wavelength, FILTERERS[rival])


def _maps(side: int, wavelengths: tuple[int, ...], smooth: float, rival: str) -> Race:
    (image,) = datasets.photographs_of_shape(1, side, side)
    bank = GaborBank(wavelengths, zero_mean=True)
    return Race(
        lambda: fastgabor.feature_maps(image, bank, smooth=smooth, n_jobs=1),
        lambda: _peer(bank, rival).maps(image, smooth),
        maps_agree,
    )


def _tiny_convolution(side: int, size: int, rival: str) -> Race:
    (image,) = datasets.photographs_of_shape(1, side, side)
    return convolve_race(image, GaborBank(4, orientations=8, phase=0, size=size), rival)


def _orientation(height: int, width: int, rival: str) -> Race:
    y, x = np.indices((height, width), np.float32)
    rings = np.cos(2 * np.pi * np.hypot(y - height / 3, x - width / 3) / 9)
    image = rings + np.random.default_rng(0).normal(0, 0.5, rings.shape).astype(np.float32)
    bank = GaborBank([4, 6, 9, 13.5], orientations=8, zero_mean=True, normalize="area")

    def check(ours: np.ndarray, theirs: np.ndarray) -> None:
        assert np.mean(abs(np.sin(ours - theirs)) < np.sin(np.pi / 16 + 0.01)) > 0.98

    return Race(
        lambda: fastgabor.orientation(image, bank, n_jobs=1).angle,
        lambda: _peer(bank, rival).angles(image, 8),
        check,
    )


def _regions(side: int, count: int, rival: str) -> Race:
    (image,), bank = datasets.photographs_of_shape(1, side, side), GaborBank.energy()
    labels = nearest_centres(image.shape, count)
    ours = functools.partial(fastgabor.region_features, image, labels, bank, n_jobs=1)
    if rival != "our convolve":
        theirs = functools.partial(_peer(bank, rival).regions, image, labels)
        return Race(ours, theirs, lambda table, rows: maps_agree(table.values(), rows.T))

    def check(table: dict[str, np.ndarray], maps: np.ndarray) -> None:
        sums = np.bincount(labels.ravel(), maps[0].ravel())[table["label"]]
        np.testing.assert_allclose(list(table.values())[2], sums / table["area"], atol=1e-2)

    return Race(
        ours,
        lambda: fastgabor.convolve(image, bank, border="mirror", output="magnitude", n_jobs=1),
        check,
    )


def _segment(count: int) -> Race:
    image, truth = mosaics.example(count)
    return Race(
        lambda: fastgabor.segment(image, count, n_jobs=1),
        lambda: matlab_recipe(image, count),
        functools.partial(segments_are_good, truth),
    )


def _scribbles(count: int) -> Race:
    image, truth = mosaics.example(count)
    scribbles = mosaics.scribble(truth, 0)

    def check(ours: np.ndarray, theirs: np.ndarray) -> None:
        assert (ours == truth).mean() > (theirs == truth).mean()

    return Race(
        lambda: fastgabor.PixelClassifier(n_jobs=1).fit(image, scribbles).predict(image),
        lambda: trainable_segmentation(image, scribbles).argmax(axis=2) + 1,
        check,
    )


def _membranes() -> Race:
    """Thin things, which take the model of single pixels. Without the data sets, made-up ones."""
    image, truth = mosaics.membranes(20) if datasets.data_folder("isbi2012") else mosaics.walls()
    scribbles = mosaics.scribble(truth, 0, 20, 30)

    def check(ours: np.ndarray, theirs: np.ndarray) -> None:
        dice = [
            2 * np.sum((own == 2) & (truth == 2)) / np.sum([own == 2, truth == 2])
            for own in (ours, theirs)
        ]
        assert dice[0] > dice[1] - 0.02

    return Race(
        lambda: fastgabor.PixelClassifier(n_jobs=1).fit(image, scribbles).predict(image),
        lambda: trainable_segmentation(image, scribbles).argmax(axis=2) + 1,
        check,
    )


CONTESTS = [
    Contest("PixelClassifier, membranes, 512×512", "scikit-image", _membranes),
    *(
        Contest(
            f"convolve, {side}×{side}, eight kernels of {size}×{size}",
            rival,
            functools.partial(_tiny_convolution, side, size, rival),
        )
        for side, size in ((64, 9), (512, 5))
        for rival in _RIVALS
    ),
    *(
        Contest(
            f"feature_maps, {4 * len(wavelengths)} smoothed over {smooth} λ, {side}×{side}",
            rival,
            functools.partial(_maps, side, wavelengths, smooth, rival),
        )
        for side, wavelengths, smooth in (
            (64, (5,), 1),
            (512, (4, 8, 16), 0.5),
            (512, (4, 8, 16, 32), 1.5),
            (4096, (4, 8, 16), 1),
        )
        for rival in _RIVALS
    ),
    *(
        Contest(
            f"{work}, {count:,} regions of {side}×{side}",
            rival,
            functools.partial(_regions, side, count, rival),
        )
        for work, rival in (
            *(("region_features", rival) for rival in _RIVALS),
            ("region_features' overhead", "our convolve"),
        )
        for side in (512, 2048)
        for count in (10, 10_000)
    ),
    *(
        Contest(f"orientation, {h}×{w}", rival, functools.partial(_orientation, h, w, rival))
        for h, w in ((200, 300), (1500, 2000))
        for rival in _RIVALS
    ),
    *(
        Contest(f"{work}, {count} textures, 512×512", rival, functools.partial(race, count))
        for work, rival, race in (
            ("segment", "MATLAB's recipe", _segment),
            ("PixelClassifier", "scikit-image", _scribbles),
        )
        for count in (5, 16)
    ),
]
