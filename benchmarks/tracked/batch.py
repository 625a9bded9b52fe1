"""Batch jobs over time: speed and peak memory."""

import tempfile
from pathlib import Path

import fastgabor
from benchmarks import datasets


class Job:
    params = ("npy", "zarr")
    param_names = ("format",)

    def setup(self, suffix: str) -> None:
        self.paths = datasets.jpeg_paths(1000)
        self._write(self.paths[:2], suffix)

    def time_1000_images(self, suffix: str) -> None:
        self._write(self.paths, suffix)

    def peakmem_4000_images(self, suffix: str) -> None:
        self._write(self.paths * 4, suffix)

    def _write(self, paths: list[Path], suffix: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            fastgabor.extract_to(paths, f"{folder}/features.{suffix}")


class Stream:
    def setup(self) -> None:
        self.paths = datasets.jpeg_paths(1000)
        fastgabor.extract(self.paths[:2])

    def time_1000_images(self) -> None:
        for _ in fastgabor.stream(self.paths):
            pass
