"""What a published experiment is given to work with."""

import dataclasses
from collections.abc import Iterable, Mapping

import numpy as np
from tqdm.auto import tqdm

from fastgabor.experiments.comparison import Comparison
from fastgabor.experiments.feature_cache import FeatureCache, Stream, cache_features
from fastgabor.experiments.methods import Method
from fastgabor.experiments.papers.datasets import DataSet
from fastgabor.experiments.splits import Split
from fastgabor.experiments.trials import compare

NOT_IN_PAPER = "Recognizer (ours, not the paper's)"


@dataclasses.dataclass(frozen=True)
class Setup:
    """The data's folder, how to read it, and a user's options."""

    folder: str
    stream: Stream
    runs: int
    seed: int
    n_jobs: int | None
    progress: bool

    def read(
        self,
        data: DataSet,
        needs: Mapping[str, int],
        methods: Iterable[Method],
        most: Mapping[str, int] | None = None,
    ) -> FeatureCache:
        """Describe the images of the classes in `needs`, or a seeded sample of `most` of each."""
        paths, labels = data.find(self.folder, needs)
        generator, used = np.random.default_rng(self.seed), np.ones(len(paths), bool)
        for label, count in (most or {}).items():
            used[generator.permutation(np.flatnonzero(labels == label))[count:]] = False
        paths = [path for path, use in zip(paths, used, strict=True) if use]
        cache = cache_features(paths, labels[used], methods, self.stream)
        data.check(self.folder, cache.labels, needs)
        return cache

    def compare(
        self, cache: FeatureCache, methods: Mapping[str, Method], splits: list[Split], bar: tqdm
    ) -> Comparison:
        """Train side by side, since the papers' training sets are small and no time is reported."""
        return compare(cache, methods, splits, self.seed, self.n_jobs, bar, side_by_side=True)
