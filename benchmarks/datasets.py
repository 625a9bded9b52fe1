"""Inputs for benchmarks: the public data sets, or else the photographs that libraries ship."""

import functools
import os
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image


def data_folder(name: str) -> Path | None:
    """A data set under FASTGABOR_DATA, if that variable is set."""
    return Path(os.environ["FASTGABOR_DATA"], name) if "FASTGABOR_DATA" in os.environ else None


@functools.cache
def scratch() -> Path:
    """A folder that lasts as long as the process."""
    folder = tempfile.TemporaryDirectory()
    _KEPT.append(folder)
    return Path(folder.name)


_KEPT: list[tempfile.TemporaryDirectory[str]] = []


@functools.cache
def shipped_photographs() -> list[np.ndarray]:
    from skimage import data
    from sklearn.datasets import load_sample_images

    return [*load_sample_images().images, data.astronaut(), data.chelsea(), data.coffee()]


@functools.cache
def jpeg_paths(count: int, seed: int = 0) -> list[Path]:
    """JPEGs of mixed shapes, about 300 pixels long: a seeded sample of Caltech-101, or crops."""
    rng = np.random.default_rng(seed)
    if folder := data_folder("caltech101"):
        paths = sorted(folder.glob("*/*.jpg"))
        return [paths[index] for index in np.resize(rng.permutation(len(paths)), count)]
    paths = [scratch() / f"{seed}-{index}.jpg" for index in range(count)]
    for index, path in enumerate(paths):
        source = shipped_photographs()[index % len(shipped_photographs())]
        height, width = rng.permutation([300, rng.integers(120, 301)])
        top, left = rng.integers(0, np.subtract(source.shape[:2], (height, width)), endpoint=True)
        Image.fromarray(source[top : top + height, left : left + width]).save(path)
    return paths


def photographs(count: int, seed: int = 0) -> list[np.ndarray]:
    """The same pictures, decoded."""
    return [np.asarray(Image.open(path)) for path in jpeg_paths(count, seed)]


def photographs_of_shape(count: int, height: int, width: int, mode: str = "L") -> np.ndarray:
    """A stack of pictures stretched to one shape."""
    opened = (Image.open(path).convert(mode) for path in jpeg_paths(count, seed=1))
    return np.stack([np.asarray(image.resize((width, height))) for image in opened])
