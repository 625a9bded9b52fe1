"""Dense features over time: speed on one thread and two, and memory for a stored image."""

import numpy as np

import fastgabor
from benchmarks import datasets, mosaics


class Speed:
    params = (1, 2)
    param_names = ("threads",)

    def setup(self, threads: int) -> None:
        (self.large,) = datasets.photographs_of_shape(1, 2048, 2048)
        self.labels = np.arange(128 * 128).reshape(128, 128).repeat(16, 0).repeat(16, 1)
        self.image, truth = mosaics.example(5)
        self.scribbles = mosaics.scribble(truth, 0)

    def time_feature_maps(self, threads: int) -> None:
        fastgabor.feature_maps(self.large, smooth=1, n_jobs=threads)

    def time_region_features(self, threads: int) -> None:
        fastgabor.region_features(self.large, self.labels, n_jobs=threads)

    def time_orientation(self, threads: int) -> None:
        fastgabor.orientation(self.image, n_jobs=threads)

    def time_segment(self, threads: int) -> None:
        fastgabor.segment(self.image, 5, n_jobs=threads)

    def time_scribbles(self, threads: int) -> None:
        fastgabor.PixelClassifier(n_jobs=threads).fit(self.image, self.scribbles).predict(
            self.image
        )


class Maps:
    """Signed responses and masks should cost little more than plain magnitudes."""

    params = ("magnitude", "real", "masked")
    param_names = ("case",)

    def setup(self, case: str) -> None:
        (self.image,) = datasets.photographs_of_shape(1, 1024, 1024)
        disc = np.hypot(*(np.indices(self.image.shape) - 512)) < 480
        self.options = {"mask": disc} if case == "masked" else {"output": case}

    def time_pooled(self, case: str) -> None:
        fastgabor.feature_maps(self.image, pool="min", n_jobs=1, **self.options)


class Memory:
    def setup(self) -> None:
        import zarr

        side, folder = 20_000, datasets.scratch()
        self.image = zarr.create_array(
            folder / "in", shape=(side, side), dtype="u1", chunks=(1000, 1000), overwrite=True
        )
        band = np.tile(datasets.photographs_of_shape(1, 1000, 1000)[0], side // 1000)
        for top in range(0, side, 1000):
            self.image[top : top + 1000] = band
        shape = 4, side // 4, side // 4
        self.out = zarr.create_array(folder / "out", shape=shape, dtype="f4", overwrite=True)

    def peakmem_zarr_of_20000(self) -> None:
        fastgabor.feature_maps(self.image, pool="mean", smooth=1, stride=4, out=self.out)
