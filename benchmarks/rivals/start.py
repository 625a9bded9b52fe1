"""New processes: the function and the commands, timed from the start of Python."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

import fastgabor
from benchmarks import datasets
from benchmarks.rivals.contest import Contest, Race
from benchmarks.rivals.linear import agree
from benchmarks.rivals.pipelines import hamilton_split

_SCRIPTS = "from benchmarks.rivals.scripts import *; import sys; "


def _python(*arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    alone = os.environ | {"OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
    return subprocess.run(command, check=True, capture_output=True, text=True, env=alone).stdout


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

    def written(*arguments: object) -> np.ndarray:
        _python(*arguments, output)
        rows = np.load(output, mmap_mode="r")
        output.unlink()
        return rows

    return Race(
        lambda: written("-m", "fastgabor", "extract", listed, "-j1", "-o"),
        lambda: written("-c", _SCRIPTS + script, listed),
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


CONTESTS = [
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
