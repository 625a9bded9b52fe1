"""Draper, Baek and Boody (2002), Table 1: telling cats from dogs."""

import math
from functools import partial
from typing import Self

import numpy as np
from PIL import Image
from sklearn.base import BaseEstimator, ClassifierMixin

from artmap_nb import NearestSubspaceMatcher
from fastgabor.experiments.classifiers import nearest_neighbour, pca_neighbour
from fastgabor.experiments.comparison import Comparison
from fastgabor.experiments.confusion import confusion_matrix
from fastgabor.experiments.methods import Method, as_method, standard_method
from fastgabor.experiments.papers.datasets import CATS_AND_DOGS
from fastgabor.experiments.papers.protocol import NOT_IN_PAPER, Setup
from fastgabor.experiments.report import (
    Document,
    Passage,
    figure,
    heading,
    page_only,
    paragraph,
    table,
)
from fastgabor.experiments.splits import stratified_splits
from fastgabor.experiments.summary import chance, mean_and_deviation, pictured_mistakes
from fastgabor.experiments.trials import fit_progress
from fastgabor.features.edges import Edges
from fastgabor.io.words import counted
from fastgabor.pictures.charts import draw_dots
from fastgabor.pictures.matches import draw_matches
from fastgabor.recognizers.papers.expert import ExpertRecognizer

DATA = CATS_AND_DOGS
TRAINED, RUNS = 80, 25  # Of each species.
FULL = "EOR"

_FEWEST = 50
_LEVELS = 3
_PAPER = {  # Per cent correct, and McNemar's P(H0) against the full system.
    FULL: (89.9, ""),
    "PCA": (88.3, "0.044"),
    "Corr": (88.6, "0.083"),
    "Edge Corr": (89.2, "0.098"),
    "Cluster (full res)": (85.1, "<0.001"),
    "Cluster (multiscale)": (73.7, "<0.001"),
}
_SUBSPACES = {"EOR, ICA": "ica", "EOR, factor analysis": "factor"}


def reproduce(setup: Setup) -> Document:
    """Run the experiment, and report our figures beside the paper's."""
    result = _run(setup)
    runs, (trained, tested) = len(result.splits), map(len, result.splits[0])
    header = ["", "paper %", "ours %", "paper's p", "McNemar's p", "corrected p"]
    rows = [
        [name, str(share), *_cells(result, name, paper_p)]
        for name, (share, paper_p) in _PAPER.items()
    ]

    def further(names: list[str]) -> Passage:
        titles = [title for title in header if "paper" not in title]
        return table(titles, [[name, *_cells(result, name)] for name in names])

    passages: list[Passage] = [
        paragraph(
            f"Each of {counted(runs, 'run')} (seed {setup.seed}) trains on {trained} images, half "
            f"of them cats, and tests on the other {tested}: {runs * tested:,} trials. The paper "
            "has 160 and 40, and 1,000 trials. "
            "EOR is the full system. ± is the deviation over the runs."
        ),
        heading("Table 1"),
        table(header, rows),
        paragraph(
            "Each p is against EOR. McNemar's test (exact, two-sided) is over all trials, as in "
            "the paper; but trials repeat the same images, so its p is too small. The corrected "
            "resampled t-test allows for that."
        ),
        heading("Other local subspaces"),
        further(list(_SUBSPACES)),
        heading("Beyond the paper"),
        further([NOT_IN_PAPER]),
    ]
    shares = {"cats and dogs": {name: result.accuracy(name) for name in result.predictions}}
    marks = {"cats and dogs": {name: share for name, (share, _) in _PAPER.items()}}
    pictures: list[Passage] = [
        heading("Every run"),
        figure(
            partial(draw_dots, shares, marks),
            "Dots are runs, bars their means, diamonds the paper's.",
        ),
        heading("Queries and what EOR remembers"),
        figure(partial(_retrievals, result), "Test images of the first run, and their matches."),
        heading("Mistakes"),
        confusion_matrix(result, FULL),
        pictured_mistakes(result, FULL, 18),
    ]
    return Document(
        "Draper, Baek and Boody (2002) on cats and dogs", [*passages, page_only(*pictures)]
    )


def _run(setup: Setup) -> Comparison:
    """Every method on the same splits."""
    methods, runs = _methods(), setup.runs
    cache = setup.read(DATA, dict.fromkeys(("cat", "dog"), _FEWEST), methods.values())
    fewest = np.unique(cache.labels, return_counts=True)[1].min()
    trained = min(TRAINED, math.ceil(0.8 * fewest))  # The paper's share, for a partial copy.
    splits = stratified_splits(cache.labels, trained, runs, setup.seed)
    with fit_progress(runs * len(methods), setup.progress) as bar:
        return setup.compare(cache, methods, splits, bar)


class ClusterMajority(ClassifierMixin, BaseEstimator):
    """The commonest label in the nearest k-means cluster."""

    def __init__(self, n_clusters: int, random_state: int | None = 0) -> None:
        self.n_clusters = n_clusters
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        # The full system's own clusters, so that only the step after them differs.
        self.matcher_ = NearestSubspaceMatcher(n_components=1, **self.get_params())
        clusters = self.matcher_.fit(X[:, :1], routing=X).exemplar_clusters_
        self.classes_, labels = np.unique(y, return_inverse=True)
        counts = np.zeros((clusters.max() + 1, len(self.classes_)), int)
        np.add.at(counts, (clusters, labels), 1)
        self.majorities_ = self.classes_[counts.argmax(axis=1)]
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.majorities_[self.matcher_.match(X[:, :1], routing=X).clusters]


def _methods() -> dict[str, Method]:
    """The baselines are the full system's own parts, with its settings."""
    full = ExpertRecognizer()
    views, clusters = full.make_features(), ClusterMajority(full.n_clusters)
    edges = partial(Edges, bank=views.bank, size=views.size)
    baselines = [
        as_method(("pixels", pca_neighbour(full.n_components))),
        as_method(("pixels", nearest_neighbour())),
        Method(edges(levels=views.levels), nearest_neighbour()),
        Method(edges(levels=1), clusters),
        Method(edges(levels=_LEVELS), clusters),
    ]
    methods = dict(zip(_PAPER, [as_method(full), *baselines], strict=True))
    for name, subspace in _SUBSPACES.items():
        methods[name] = as_method(ExpertRecognizer().set_params(subspace=subspace))
    methods[NOT_IN_PAPER] = standard_method("best")
    return methods


def _cells(result: Comparison, name: str, *paper_p: str) -> list[str]:
    tests = (result.mcnemar, result.p_value)
    ours = ["" if name == FULL else chance(test(FULL, name)) for test in tests]
    return [mean_and_deviation(result.accuracy(name)), *paper_p, *ours]


def _retrievals(result: Comparison) -> Image.Image:
    train, test = result.splits[0]
    model = ExpertRecognizer().fit([result.images[index] for index in train], result.labels[train])
    return draw_matches(model, [result.images[index] for index in (*test[:2], *test[-2:])], 3)
