"""Batch jobs, from JPEG paths to a file on the disk."""

import functools
import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import fastgabor
from benchmarks import datasets
from benchmarks.rivals import scripts
from benchmarks.rivals.contest import Contest, Race
from benchmarks.rivals.linear import agree

_NUMBERS = itertools.count()


def _new_output() -> Path:
    return datasets.scratch() / f"job-{next(_NUMBERS)}.npy"


def _taken(output: Path) -> np.ndarray:
    """The rows, from a file that is gone once they are."""
    rows = np.load(output, mmap_mode="r")
    output.unlink()
    return rows


def _job(paths: Sequence[Path], **options: Any) -> np.ndarray:
    return _taken(fastgabor.extract_to(paths, _new_output(), n_jobs=1, **options).path)


def _saved(rows: np.ndarray) -> np.ndarray:
    with (output := _new_output()).open("wb") as file:
        np.save(file, rows)
        os.fsync(file.fileno())
    return _taken(output)


def _plain() -> Race:
    paths = datasets.jpeg_paths(64)
    return Race(lambda: _job(paths), lambda: _saved(scripts.features(paths)), agree)


def _reduced() -> Race:
    from sklearn.decomposition import PCA

    paths = datasets.jpeg_paths(64)
    pca = PCA(50, random_state=0).fit(fastgabor.extract(datasets.jpeg_paths(60, seed=2)))
    return Race(
        lambda: _job(paths, pca=pca),
        lambda: _saved(pca.transform(scripts.features(paths))),
        functools.partial(agree, tolerance=1e-3),
    )


CONTESTS = [
    Contest("batch job to .npy", "OpenCV and np.save", _plain),
    Contest("batch job with PCA", "OpenCV, scikit-learn and np.save", _reduced),
]
