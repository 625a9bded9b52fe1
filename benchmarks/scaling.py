"""What carries over to many cores: python -m benchmarks.scaling [KIND or INPUT ...].

Two threads race two processes that each do half, in turns. The share of one thread's time that
holds the GIL is sampled by py-spy. The default `n_jobs` races one thread on a few images.
"""

import functools
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import fastgabor
from benchmarks import datasets

KINDS = ("linear", "energy", "c1", "texture", "edges", "describe")
INPUTS = ("photographs", "JPEG files", "tiles", "list of tiles", "PNG tiles", "6 megapixels")

# One thread's work in each turn, or all the images if that is less. glibc recycles results of up to
# 32 MB, so with less work the processes' halves alone would be spared fresh pages.
_SECONDS = 0.4
_TURNS = 15
_SAMPLES = 500  # A second.


def features_of(kind: str, images: Any, n_jobs: int | None) -> np.ndarray:
    if kind == "describe":
        return fastgabor.Recognizer(n_jobs=n_jobs).describe(images)
    return fastgabor.extract(images, kind=kind, n_jobs=n_jobs)


@functools.cache
def _all_images(inputs: str) -> Any:
    if inputs == "photographs":
        return datasets.photographs(400)
    if inputs == "JPEG files":
        return list(map(str, datasets.jpeg_paths(400)))
    if inputs == "6 megapixels":
        return datasets.photographs_of_shape(1, 2000, 3000, "RGB")
    grids = datasets.photographs_of_shape(250, 192, 192).reshape(-1, 4, 48, 4, 48)
    tiles = grids.swapaxes(2, 3).reshape(-1, 48, 48)
    if inputs != "PNG tiles":
        return tiles if inputs == "tiles" else list(tiles)
    paths = [str(datasets.scratch() / f"tile-{index}.png") for index in range(len(tiles))]
    for path, tile in zip(paths, tiles, strict=True):
        Image.fromarray(tile).save(path, compress_level=1)
    return paths


def _timed(function: Callable[[], Any]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


@functools.cache
def _images(kind: str, inputs: str) -> Any:
    """As many as take about `_SECONDS`."""
    few = _all_images(inputs)[:16]
    seconds = min(_timed(lambda: features_of(kind, few, 1)) for _ in range(2)) / len(few)
    return _all_images(inputs)[: 2 * max(4, round(_SECONDS / seconds / 2))]


def threads_against_processes(kind: str, inputs: str) -> float:
    """The speed of two threads, as a share of that of two processes.

    One image has no halves, so each process does all of it and their time counts half.
    """
    images, context = _images(kind, inputs), multiprocessing.get_context("fork")
    halves = [images[0::2], images[1::2]] if len(images) > 1 else [images] * 2
    repeats = max(1, round(_SECONDS / 2 / _timed(lambda: features_of(kind, images, 1))))
    gate = context.Barrier(3)

    def work(some: Any, n_jobs: int) -> None:
        for _ in range(repeats):
            features_of(kind, some, n_jobs)

    def serve(half: Any) -> None:
        for _ in range(_TURNS + 1):
            gate.wait()
            work(half, 1)
            gate.wait()

    processes = [context.Process(target=serve, args=(half,)) for half in halves]
    for process in processes:
        process.start()
    shares = []
    for _ in range(_TURNS + 1):
        apart = _timed(lambda: (gate.wait(), gate.wait())) / (1 if len(images) > 1 else 2)
        shares.append(apart / _timed(lambda: work(images, 2)))
    for process in processes:
        process.join()
    return statistics.median(shares[1:])


def gil_share(kind: str, inputs: str, seconds: int = 2) -> float:
    """The share of one thread's time that holds the GIL."""
    images, report = _images(kind, inputs), datasets.scratch() / "samples.txt"
    if not (child := os.fork()):
        while True:
            features_of(kind, images, 1)
    try:
        time.sleep(3 * _SECONDS)
        spy = shutil.which("py-spy", path=Path(sys.executable).parent) or "py-spy"
        options = f"record --gil --nonblocking -f raw -r {_SAMPLES} -d {seconds} -p {child}"
        subprocess.run([spy, *options.split(), "-o", report], check=True, capture_output=True)
    finally:
        os.kill(child, 9)
        os.waitpid(child, 0)
    held = sum(int(line.split()[-1]) for line in report.read_text().splitlines())
    return held / (_SAMPLES * seconds)


def default_against_one_thread(kind: str, inputs: str) -> float:
    """The lowest speed of the default `n_jobs` on 1 to 64 images, as a share of one thread's."""
    images, shares = _images(kind, inputs), []
    for count in sorted({min(count, len(images)) for count in (1, 2, 4, 16, 64)}):
        calls = [functools.partial(features_of, kind, images[:count], jobs) for jobs in (1, None)]
        turns = min(100, max(3, round(_SECONDS / _timed(calls[0]))))
        shares.append(statistics.median(_timed(calls[0]) / _timed(calls[1]) for _ in range(turns)))
    return min(shares)


def main(words: list[str]) -> None:
    print("| Kind | Input | Threads against processes | GIL | Default against one thread |")
    print("| --- | --- | ---: | ---: | ---: |")
    for inputs in [name for name in INPUTS if name in words] or INPUTS:
        for kind in [name for name in KINDS if name in words] or KINDS:
            threads, gil = threads_against_processes(kind, inputs), gil_share(kind, inputs)
            default = default_against_one_thread(kind, inputs)
            print(f"| {kind} | {inputs} | {threads:.2f} | {gil:.1%} | {default:.2f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
