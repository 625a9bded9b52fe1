"""Fuzzy ARTMAP and the matcher over time, on the tasks of the table of rivals."""

import functools
from typing import ClassVar

import numpy as np

from artmap_nb import FuzzyARTMAP, NearestSubspaceMatcher
from benchmarks.rivals import artmap, matcher

_TASKS = {
    "letter": artmap.letters,
    "Gabor features": artmap.gabor_features,
    **{name: functools.partial(artmap.blobs, *shape) for name, shape in artmap.SHAPES.items()},
}


class AsArtlib:
    params: ClassVar = list(_TASKS)
    param_names = ("task",)

    def setup(self, name: str) -> None:
        self.task = _TASKS[name]()
        self.model = artmap.our_model(self.task).fit(self.task.X, self.task.y)
        self.model.predict(self.task.queries)

    def time_fit(self, name: str) -> None:
        self.model.fit(self.task.X, self.task.y)

    def time_predict(self, name: str) -> None:
        self.model.predict(self.task.queries)


class OneRow:
    def setup(self) -> None:
        task = artmap.letters()
        self.model = artmap.our_model(task).fit(task.X, task.y)
        self.row, self.label = task.X[:1], task.y[:1]
        self.model.partial_fit(self.row, self.label).predict(self.row)

    def time_partial_fit(self) -> None:
        self.model.partial_fit(self.row, self.label)

    def time_predict(self) -> None:
        self.model.predict(self.row)


class Defaults:
    def setup(self) -> None:
        self.task = artmap.letters()
        self.model = FuzzyARTMAP(n_jobs=1).fit(self.task.X, self.task.y)
        self.model.predict(self.task.queries)
        self.tiny = np.random.default_rng(0).normal(size=(60, 50)), np.arange(60) % 2

    def time_fit(self) -> None:
        self.model.fit(self.task.X, self.task.y)

    def time_predict(self) -> None:
        self.model.predict(self.task.queries)

    def time_tiny_fit(self) -> None:
        FuzzyARTMAP().fit(*self.tiny)


class MillionRows:
    params = ("circle", "clusters")
    param_names = ("task",)

    def setup(self, name: str) -> None:
        if name == "circle":
            self.X = np.random.default_rng(0).random((10**6, 2))
            self.y = np.square(self.X - 0.5).sum(axis=1) < 0.5 / np.pi
        else:
            self.X, self.y = artmap.blobs(10**6, 16, 1000, 0)[:2]
        self.model = FuzzyARTMAP(n_jobs=1).fit(self.X[:99], self.y[:99])

    def time_fit(self, name: str) -> None:
        self.model.fit(self.X, self.y)

    def peakmem_fit(self, name: str) -> None:
        self.model.fit(self.X, self.y)


class Matcher:
    def setup(self) -> None:
        self.X, self.queries = np.split(matcher.exemplars(11_000), [10_000])
        self.model = NearestSubspaceMatcher(n_jobs=1).fit(self.X)
        self.model.predict(self.queries)

    def time_fit(self) -> None:
        self.model.fit(self.X)

    def time_1000_queries(self) -> None:
        self.model.predict(self.queries)

    def time_one_query(self) -> None:
        self.model.predict(self.queries[:1])
