"""New processes: from the start of Python to the features of one image."""

import subprocess
import sys

import numpy as np

from benchmarks import datasets
from benchmarks.rivals.contest import Contest, Race


def _python(*arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def _against_importing_numba(kind: str, count: int) -> Race:
    code = f"import sys, fastgabor; print(fastgabor.extract(sys.argv[1], kind={kind!r}).size)"
    path = datasets.jpeg_paths(1)[0]
    return Race(
        lambda: _python("-c", code, path),
        lambda: _python("-c", "import numba"),
        lambda ours, _: np.testing.assert_equal(int(ours), count),
    )


CONTESTS = [
    Contest(
        "new process, 1 JPEG", "import numba", lambda: _against_importing_numba("linear", 57600)
    ),
    Contest(
        "new process, energy of 1 JPEG",
        "import numba",
        lambda: _against_importing_numba("energy", 3200),
    ),
]
