"""Finding flaws and objects over time, on one thread."""

import fastgabor
from benchmarks import datasets


class Speed:
    def setup(self) -> None:
        self.tiles = datasets.photographs_of_shape(20, 256, 256)
        (self.scene,) = datasets.photographs_of_shape(1, 480, 640)
        self.inspector = fastgabor.Inspector(aligned=False, n_jobs=1).fit(self.tiles)
        self.detector = fastgabor.Detector(n_jobs=1).fit(self.scene[:40, :100], self.tiles[:4])

    def time_learning_good_tiles(self) -> None:
        fastgabor.Inspector(aligned=False, n_jobs=1).fit(self.tiles)

    def time_flaw_map(self) -> None:
        self.inspector.flaw_map(self.tiles[0])

    def time_detect(self) -> None:
        self.detector.detect(self.scene)
