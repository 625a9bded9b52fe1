"""Features of inputs unlike the headline's: other shapes, formats, banks and numbers of images."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import fastgabor
from benchmarks import datasets
from benchmarks.rivals import peers
from benchmarks.rivals.contest import Contest, Race
from benchmarks.rivals.linear import FILTERERS, agree, linear_race
from fastgabor import GaborBank
from fastgabor.features.kinds import make_features

_FFT, _OPENCV = "cached scipy.fft", "OpenCV"
_BANKS = {
    4: lambda: GaborBank(8, phase=0, size=21),
    200: lambda: GaborBank(np.geomspace(3, 12, 10), orientations=10, phase=[0, np.pi / 2]),
}


def _shaped(count: int, height: int, width: int, mode: str) -> Race:
    return linear_race(datasets.photographs_of_shape(count, height, width, mode), _FFT)


def _twelve_megapixel_jpegs() -> list[Path]:
    paths = [datasets.scratch() / f"large-{index}.jpg" for index in range(2)]
    grain = np.random.default_rng(0).integers(-4, 5, (3000, 4000, 1), np.int16)
    for path, image in zip(paths, datasets.photographs_of_shape(2, 3000, 4000, "RGB"), strict=True):
        Image.fromarray((image + grain).clip(0, 255).astype("u1")).save(path, quality=90)
    return paths


def _sixteen_bit_tiffs() -> list[Path]:
    paths = [datasets.scratch() / f"deep-{index}.tif" for index in range(8)]
    for path, image in zip(paths, datasets.photographs_of_shape(8, 2048, 2048), strict=True):
        Image.fromarray(image * np.uint16(16)).save(path)
    return paths


def _files(make: Callable[[], list[Path]]) -> Race:
    return linear_race(make(), _FFT, read=peers.read)


def _bank(filters: int, rival: str) -> Race:
    return linear_race(datasets.photographs(2000 // (filters + 16)), rival, _BANKS[filters]())


def _bank_convolved(filters: int, rival: str) -> Race:
    image, bank = datasets.photographs_of_shape(1, 480, 640)[0] - np.float32(128), _BANKS[filters]()
    filterer = FILTERERS[rival](bank.kernels)
    return Race(
        lambda: fastgabor.convolve(image, bank, n_jobs=1), lambda: list(filterer(image)), agree
    )


def _tiny(kind: str, count: int) -> Race:
    """At their own size, where the rival can transform many images in one call."""
    images = np.resize(datasets.photographs_of_shape(200, 28, 28), (count, 28, 28))
    linear = kind == "linear"
    filterer = peers.cached_fft(make_features(kind).bank.kernels, "zero" if linear else "mirror")

    def rows(stack: np.ndarray) -> np.ndarray:
        stack = stack - stack.mean(axis=(1, 2), keepdims=True, dtype="f4")
        maps = filterer(stack / stack.std(axis=(1, 2), keepdims=True, ddof=1))
        if linear:
            return np.stack([peers.resize(map_, (7, 7)) for map_ in maps], axis=1)
        return np.transpose([(m.mean(axis=(1, 2)), m.std(axis=(1, 2))) for m in maps], (2, 0, 1))

    options: dict[str, Any] = {"size": 28, "grid": 7} if linear else {}
    return Race(
        lambda: fastgabor.extract(images, kind=kind, n_jobs=1, **options),
        lambda: np.concatenate([rows(stack) for stack in np.split(images, count // 20)]),
        agree,
    )


def _estimator(count: int) -> Race:
    images, transformer = datasets.photographs(count), fastgabor.GaborFeatures(n_jobs=1)
    return Race(lambda: transformer.transform(images), linear_race(images, _FFT).rival, agree)


_bind = functools.partial

CONTESTS = [
    Contest("extract, 1 array", _FFT, lambda: linear_race(datasets.photographs(1), _FFT)),
    Contest("extract, 50 of 28×28", _FFT, _bind(_shaped, 50, 28, 28, "L")),
    Contest("extract, 50 of 64×64", _FFT, _bind(_shaped, 50, 64, 64, "L")),
    Contest("extract, 20 portraits of 1200×800", _FFT, _bind(_shaped, 20, 1200, 800, "RGB")),
    Contest("extract, 10 panoramas of 600×4000", _FFT, _bind(_shaped, 10, 600, 4000, "RGB")),
    Contest("extract, 2 JPEGs of 12 megapixels", _FFT, _bind(_files, _twelve_megapixel_jpegs)),
    Contest("extract, 8 TIFFs of 16 bits, 2048×2048", _FFT, _bind(_files, _sixteen_bit_tiffs)),
    Contest("extract, 20,000 of 28×28 to a 7×7 grid", _FFT, _bind(_tiny, "linear", 20_000)),
    Contest("texture, 200 of 28×28", _FFT, _bind(_tiny, "texture", 200)),
    Contest("GaborFeatures, 1 array", _FFT, _bind(_estimator, 1)),
    Contest("GaborFeatures, 100 arrays", _FFT, _bind(_estimator, 100)),
    *(
        Contest(f"{work}, bank of {filters}", rival, _bind(race, filters, rival))
        for work, race in (("extract", _bank), ("convolve 480×640", _bank_convolved))
        for filters in _BANKS
        for rival in (_OPENCV, _FFT)
    ),
]
