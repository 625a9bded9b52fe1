"""Enhancing ridges and finding the axes of fibres, over time."""

import numpy as np

import fastgabor
from tests.dense.drawings import composite, ridges_with_minutiae


class Speed:
    params = (1, 2)
    param_names = ("threads",)

    def setup(self, threads: int) -> None:
        self.ridges = np.cos(ridges_with_minutiae(side=512)[0])
        self.volume = composite(20, side=96).image

    def time_enhance(self, threads: int) -> None:
        fastgabor.enhance(self.ridges, n_jobs=threads)

    def time_orientation_of_volume(self, threads: int) -> None:
        fastgabor.orientation(self.volume, volume=True, n_jobs=threads)
