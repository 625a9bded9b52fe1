"""Commands on one small image over time. Most of their time goes to starting."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import datasets

_LINES = {
    "extract": "-o features.npy",
    "maps": "-o maps.tif",
    "regions": "--labels labels.png -o regions.csv",
    "segment": "-n 4 -o segments.png",
    "orientation": "-o angles.csv",
    "enhance": "-o ridges.png",
}


class Start:
    params = tuple(_LINES)
    param_names = ("command",)
    number, repeat, rounds, warmup_time = 1, 5, 1, 0

    def setup(self, command: str) -> None:
        self.folder = tempfile.TemporaryDirectory()
        folder = Path(self.folder.name)
        Image.fromarray(datasets.photographs_of_shape(1, 300, 400)[0]).save(folder / "image.png")
        cells = np.arange(1, 121, dtype=np.uint8).reshape(12, 10)
        Image.fromarray(cells.repeat(25, 0).repeat(40, 1)).save(folder / "labels.png")

    def time_one_image(self, command: str) -> None:
        line = [sys.executable, "-m", "fastgabor", command, "image.png", *_LINES[command].split()]
        subprocess.run([*line, "-j1", "-q"], cwd=self.folder.name, check=True)
