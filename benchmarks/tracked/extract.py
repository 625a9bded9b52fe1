"""Features over time: images a second, scaling, peak memory and cold start."""

import timeit

import numpy as np

import fastgabor
from benchmarks import datasets, scaling

_ONE_IMAGE = "import numpy, fastgabor; fastgabor.extract(numpy.eye(300, dtype='u1'))"


def _per_second(images: list, **options: object) -> float:
    times = timeit.repeat(lambda: fastgabor.extract(images, **options), number=1, repeat=5)
    return len(images) / min(times)


class Throughput:
    params = (("arrays", "paths"), (1, 2))
    param_names = ("input", "threads")
    unit = "images/s"

    def track_linear(self, form: str, threads: int) -> float:
        inputs = datasets.photographs if form == "arrays" else datasets.jpeg_paths
        return _per_second(inputs(300), n_jobs=threads)


class Kinds:
    params = ("energy", "edges", "c1", "texture")
    param_names = ("kind",)
    unit = "images/s"

    def track_one_thread(self, kind: str) -> float:
        return _per_second(datasets.photographs(50), kind=kind, n_jobs=1)


class Scaling:
    """What carries over to many cores. `benchmarks.scaling` says how it is measured."""

    params = (list(scaling.KINDS), ["JPEG files", "tiles", "6 megapixels"])
    param_names = ("kind", "input")
    unit = "share"

    def track_threads_against_processes(self, kind: str, inputs: str) -> float:
        return scaling.threads_against_processes(kind, inputs)

    def track_gil(self, kind: str, inputs: str) -> float:
        return scaling.gil_share(kind, inputs)


class Memory:
    """Peaks of the whole process. `peakmem_1_image` is the floor under the others."""

    def setup(self) -> None:
        self.paths = datasets.jpeg_paths(1000)
        fastgabor.extract(self.paths[0])

    def peakmem_1_image(self) -> None:
        fastgabor.extract(self.paths[0])

    def peakmem_1000_images(self) -> None:  # 230 MB of output.
        fastgabor.extract(self.paths)

    def peakmem_24_megapixels(self) -> None:  # 72 MB of input.
        fastgabor.extract(np.tile(np.arange(240, dtype="u1").reshape(80, 3), (4000, 75, 1)))

    def peakmem_convolve_8192(self) -> None:  # 67 MB of input and 1,074 MB of output.
        image = np.tile(np.arange(256, dtype="u1"), (8192, 32))
        fastgabor.convolve(image, fastgabor.GaborBank(8), output="magnitude")


class ColdStart:
    number, repeat, rounds = 1, 3, 1

    def timeraw_import_numba(self) -> str:
        return "import numba"

    def timeraw_warm_cache(self) -> str:
        return _ONE_IMAGE

    def timeraw_first_compile(self) -> tuple[str, str]:
        setup = "import os, tempfile; cache = tempfile.TemporaryDirectory()"
        return _ONE_IMAGE, f"{setup}; os.environ['NUMBA_CACHE_DIR'] = cache.name"
