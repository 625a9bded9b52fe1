"""New processes: the function and the commands, timed from the start of Python."""

import compileall
import functools
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import artmap_nb
import benchmarks
import fastgabor
import tests
from benchmarks import datasets, mosaics
from benchmarks.rivals import peers
from benchmarks.rivals.contest import Contest, Race
from benchmarks.rivals.dense import maps_agree, matlab_bank, nearest_centres, segments_are_good
from benchmarks.rivals.linear import agree
from benchmarks.rivals.pipelines import hamilton_split
from fastgabor import GaborBank

_SCRIPTS = "from benchmarks.rivals.scripts import *; import sys; "


@functools.cache
def _write_bytecode() -> None:
    """As installing does, and as Python may have been told not to."""
    for package in (fastgabor, artmap_nb, benchmarks, tests):
        compileall.compile_dir(package.__path__[0], quiet=2)


def _python(*arguments: object) -> str:
    _write_bytecode()
    command = [sys.executable, *map(str, arguments)]
    alone = os.environ | {"OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
    return subprocess.run(command, check=True, capture_output=True, text=True, env=alone).stdout


def _written(output: Path, read: Callable[[Path], Any], *arguments: object) -> Any:
    """What a process writes to the file that is its last argument."""
    _python(*arguments, output)
    result = read(output)
    output.unlink()
    return result


def _against_importing_numba(kind: str, count: int) -> Race:
    code = f"import sys, fastgabor; print(fastgabor.extract(sys.argv[1], kind={kind!r}).size)"
    path = datasets.jpeg_paths(1)[0]
    return Race(
        lambda: _python("-c", code, path),
        lambda: _python("-c", "import numba"),
        lambda ours, _: np.testing.assert_equal(int(ours), count),
    )


def _list_of(paths: list[Any], name: str) -> Path:
    (path := datasets.scratch() / name).write_text("".join(f"{line}\n" for line in paths))
    return path


def _extract_command(count: int) -> Race:
    listed, output = _list_of(datasets.jpeg_paths(count), "paths.txt"), datasets.scratch() / "X.npy"
    script = "np.save(sys.argv[2], features(open(sys.argv[1]).read().splitlines()))"

    return Race(
        lambda: _written(output, _mapped, "-m", "fastgabor", "extract", listed, "-j1", "-o"),
        lambda: _written(output, _mapped, "-c", _SCRIPTS + script, listed),
        agree,
    )


def _train_and_predict_commands() -> Race:
    (train, labels, test), model = hamilton_split(), datasets.scratch() / "artmap.model"
    table = _list_of([f"{a},{b}" for a, b in zip(train, labels, strict=True)], "labels.csv")
    listed = _list_of(test, "test.txt")

    def ours() -> list[bool]:
        _python(
            "-m", "fastgabor", "train", table, "-r", "artmap", "-j1", "--overwrite", "-o", model
        )
        answers = _python("-m", "fastgabor", "predict", model, listed, "-j1", "--format", "csv")
        return [line.split(",")[-2] == "1" for line in answers.splitlines()[1:]]

    ours()
    vigilance = float(fastgabor.load(model).classifier_.artmap_.vigilance)
    arguments = list(map(str, train)), labels.tolist(), list(map(str, test)), vigilance

    def rival() -> list[bool]:
        answers = _python("-c", f"{_SCRIPTS}print(*hamilton{arguments}[0])")
        return [word == "True" for word in answers.split()]

    return Race(ours, rival, lambda a, b: np.testing.assert_array_less(0.7, np.equal(a, b).mean()))


def _dense_command(job: str, shape: tuple[int, int]) -> Race:
    """One file in and one out. The script is given its kernels ready made."""
    folder, bank = datasets.scratch(), GaborBank.energy()
    (image,), options = datasets.photographs_of_shape(1, *shape), []
    check: Callable[[Any, Any], None] = maps_agree
    if job == "maps":
        extra, flag, output, read = "1", "--smooth", folder / "maps.npy", _mapped
    elif job == "regions":
        extra, flag, output, read = (
            folder / "cells.png",
            "--labels",
            folder / "cells.csv",
            Path.read_text,
        )
        check = _tables_agree
        Image.fromarray(nearest_centres(shape, image.size // 1000).astype(np.uint16)).save(extra)
    else:
        image, truth = (np.asarray(Image.fromarray(a).resize(shape[::-1], 0)) for a in _mosaic())
        extra, flag, output, read = "5", "-n", folder / "labels.png", peers.read
        bank, check = matlab_bank(shape), functools.partial(segments_are_good, truth)
        options = ["--no-overlay"]
    Image.fromarray(image).save(source := folder / "image.png")
    np.savez(kernels := folder / "bank.npz", bank.parameters.wavelength, *bank.kernels)

    script = "from benchmarks.rivals.dense_peers import *; import sys; command(*sys.argv[1:])"
    ours = "-m", "fastgabor", job, source, flag, extra, *options, "-j1", "--overwrite", "-o"
    return Race(
        lambda: _written(output, read, *ours),
        lambda: _written(output, read, "-c", script, job, kernels, source, extra),
        check,
    )


def _mapped(path: Path) -> np.ndarray:
    return np.load(path, mmap_mode="r")


def _mosaic() -> tuple[np.ndarray, np.ndarray]:
    image, truth = mosaics.example(5)
    return image.astype(np.uint8), truth.astype(np.uint8)


def _tables_agree(ours: str, theirs: str) -> None:
    """Ours has a header, and the image's name in front."""
    own, other = (np.genfromtxt(text.splitlines(), delimiter=",") for text in (ours, theirs))
    maps_agree(own[1:, 1:].T, other.T)


CONTESTS = [
    *(
        Contest(f"command {job}, {h}×{w}", rival, functools.partial(_dense_command, job, (h, w)))
        for job, rival, shapes in (
            ("maps", "a script with OpenCV", ((300, 400), (1500, 2000))),
            ("regions", "a script with OpenCV", ((300, 400), (1500, 2000))),
            ("segment", "a script with MATLAB's recipe", ((300, 400), (750, 1000))),
        )
        for h, w in shapes
    ),
    Contest("command extract, 1 JPEG", "a script with OpenCV", lambda: _extract_command(1)),
    Contest("command extract, 1,000 JPEGs", "a script with OpenCV", lambda: _extract_command(1000)),
    Contest(
        "commands train and predict, 60 + 200 files",
        "a script with OpenCV, scikit-learn and artlib",
        _train_and_predict_commands,
    ),
    Contest(
        "new process, 1 JPEG", "import numba", lambda: _against_importing_numba("linear", 57600)
    ),
    Contest(
        "new process, energy of 1 JPEG",
        "import numba",
        lambda: _against_importing_numba("energy", 3200),
    ),
]
