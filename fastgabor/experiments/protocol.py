"""What a published experiment is given to work with."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fastgabor.experiments.comparison import Comparison, compare
from fastgabor.experiments.datasets import DataSet
from fastgabor.experiments.described import Described, Stream, describe
from fastgabor.experiments.methods import Method
from fastgabor.experiments.splits import Split

NOT_IN_PAPER = "Recognizer (ours, not the paper's)"


@dataclasses.dataclass(frozen=True)
class Setup:
    """The data's folder, the way to read it, and a user's options. `runs` None is the paper's."""

    folder: str
    stream: Stream
    seed: int = 0
    runs: int | None = None
    n_jobs: int | None = None
    progress: bool = False

    def read(
        self,
        data: DataSet,
        needs: Mapping[str, int],
        methods: Iterable[Method],
        most: Mapping[str, int] | None = None,
    ) -> Described:
        """Describe the images of the classes in `needs`, or a seeded sample of `most` of each."""
        paths, labels = data.find(self.folder, needs)
        generator, used = np.random.default_rng(self.seed), np.ones(len(paths), bool)
        for label, count in (most or {}).items():
            used[generator.permutation(np.flatnonzero(labels == label))[count:]] = False
        paths = [path for path, use in zip(paths, used, strict=True) if use]
        described = describe(paths, labels[used], methods, self.stream)
        data.check(self.folder, described.labels, needs)
        return described

    def compare(
        self, described: Described, methods: Mapping[str, Method], splits: list[Split], bar: Any
    ) -> Comparison:
        """The papers' training sets are small and their tables hold no times."""
        return compare(
            described,
            methods,
            splits,
            seed=self.seed,
            n_jobs=self.n_jobs,
            side_by_side=True,
            bar=bar,
        )
