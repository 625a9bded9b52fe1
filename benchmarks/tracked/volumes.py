"""3-D filters over time: throughput on one thread and two, and memory for a stored volume."""

import time

import numpy as np

import fastgabor
from benchmarks import datasets


class Speed:
    params = ((4, 8, 16), (1, 2))
    param_names = ("wavelength", "threads")

    def setup(self, wavelength: int, threads: int) -> None:
        self.volume = np.random.default_rng(0).standard_normal((128, 128, 128), np.float32)
        self.bank = fastgabor.GaborBank.volume(wavelength)
        fastgabor.feature_maps(self.volume, self.bank, smooth=1, n_jobs=threads)

    def track_throughput(self, wavelength: int, threads: int) -> float:
        start = time.perf_counter()
        maps = fastgabor.feature_maps(self.volume, self.bank, n_jobs=threads)
        return maps.size / (time.perf_counter() - start) / 1e6

    track_throughput.unit = "million magnitudes a second"  # type: ignore[attr-defined]

    def time_pooled_and_smoothed(self, wavelength: int, threads: int) -> None:
        fastgabor.feature_maps(self.volume, self.bank, pool="max", smooth=1, n_jobs=threads)


class Scribbles:
    def setup(self) -> None:
        self.volume = np.random.default_rng(0).standard_normal((48, 96, 96), np.float32)
        self.volume[..., 48:] += np.cos(np.arange(48))
        self.strokes = np.zeros(self.volume.shape, np.uint8)
        self.strokes[24, 20:70, 20], self.strokes[24, 20:70, 70] = 1, 2

    def time_fit_and_predict(self) -> None:
        model = fastgabor.PixelClassifier(volume=True, n_jobs=1)
        model.fit(self.volume, self.strokes).predict(self.volume)


class Memory:
    def setup(self) -> None:
        import zarr

        shape, chunks, folder = (512, 512, 512), (64, 64, 64), datasets.scratch()
        self.volume = zarr.create_array(
            folder / "volume", shape=shape, dtype="u1", chunks=chunks, overwrite=True
        )
        slab = np.random.default_rng(0).integers(0, 256, (64, 512, 512), np.uint8)
        for top in range(0, 512, 64):
            self.volume[top : top + 64] = slab
        self.out = zarr.create_array(
            folder / "maps", shape=(3, *shape), dtype="f4", chunks=(1, *chunks), overwrite=True
        )

    def peakmem_zarr_of_512(self) -> None:
        fastgabor.feature_maps(self.volume, volume=True, pool="max", out=self.out)
