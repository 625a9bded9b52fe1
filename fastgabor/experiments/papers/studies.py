"""Hamilton's open questions (his section 5.2): examples, negatives and pooling."""

import itertools
from collections.abc import Mapping
from functools import partial

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

from artmap_nb.runtime.libraries import serial_libraries
from artmap_nb.runtime.threads import thread_map
from fastgabor.experiments.classifiers import CommonScale, linear_svm
from fastgabor.experiments.methods import Method, View, standard_method
from fastgabor.experiments.papers.datasets import BACKGROUND, CALTECH, CATEGORIES
from fastgabor.experiments.papers.hamilton import NEGATIVES, POSITIVES, TESTED, category_splits
from fastgabor.experiments.papers.protocol import NOT_IN_PAPER, Setup
from fastgabor.experiments.report import Document, Passage, figure, heading, paragraph, table
from fastgabor.experiments.trials import fit_progress
from fastgabor.features.kinds import make_features
from fastgabor.filters.bank import GaborBank
from fastgabor.io.words import counted
from fastgabor.pictures.charts import draw_curves, draw_dots
from fastgabor.recognizers.papers.pca import WidePCA
from fastgabor.recognizers.papers.tuned_artmap import TunedARTMAP

DATA = CALTECH
RUNS = 5
EXAMPLES = (1, 2, 5, 10, 20, 50)  # Positives, each with five negatives.
BACKGROUNDS = (2, 5, 10, 25, 50, 100, 250)  # Negatives, beside ten positives.
POOL = 250  # Images of each category that the runs draw from.
UNPOOLED = "unpooled"

Size = tuple[int, int]  # Positive and negative training images.
Scores = dict[tuple[str, Size], dict[str, np.ndarray]]  # Each method's (categories, runs) shares.

_HAMILTONS = (POSITIVES, NEGATIVES)
_KINDS = {UNPOOLED: "linear", "mean-pooled": "energy", "max-pooled": "c1"}
_BANDS = "Bands are one standard error over the runs."


def reproduce(setup: Setup) -> Document:
    """Run the three studies, and report them as tables and plots."""
    scores, runs = _run(setup), setup.runs
    by_examples, by_negatives = (_joined(scores, points) for points in _series())
    negatives = list(map(str, BACKGROUNDS))
    shares = ", ".join(f"{100 * count / (POSITIVES + count):.0f}" for count in BACKGROUNDS)
    by_pooling = _joined(scores, [(pooling, _HAMILTONS) for pooling in _KINDS])
    dots = {
        pooling: {name: scores[pooling, _HAMILTONS][name].ravel() for name in by_pooling}
        for pooling in _KINDS
    }
    examples = list(map(str, EXAMPLES))
    passages: list[Passage] = [
        paragraph(
            f"Figures are the mean accuracy in per cent over {', '.join(CATEGORIES)}, with "
            f"{counted(runs, 'run')} of each (seed {setup.seed}). Every column has the same "
            f"balanced test sets of {2 * TESTED} images. ARTMAP, the SVM and the network get the "
            "same 50 principal components."
        ),
        heading("1. The number of training examples"),
        paragraph(f"Each positive comes with {NEGATIVES // POSITIVES} negatives."),
        _table("positives", examples, by_examples),
        _curves(by_examples, examples, "positive examples", EXAMPLES),
        heading("2. The share of negatives"),
        paragraph(f"Beside {POSITIVES} positives, the negatives make up {shares} % of the images."),
        _table("negatives", negatives, by_negatives),
        _curves(by_negatives, negatives, "negative examples", BACKGROUNDS),
        heading("3. Pooled against unpooled features"),
        paragraph(
            f"{POSITIVES} positives and {NEGATIVES} negatives, and Hamilton's 64 filters "
            "throughout: his linear features, then the kinds energy and c1."
        ),
        _table("features", list(_KINDS), by_pooling),
        figure(partial(draw_dots, dots), "Dots are the runs of all categories, bars their means."),
    ]
    return Document("Hamilton's open questions on Caltech-101", passages)


def _run(setup: Setup) -> Scores:
    """Accuracies for each kind of pooling and training size that the studies need."""
    runs = setup.runs
    views = {name: make_features(kind, bank=GaborBank.hamilton()) for name, kind in _KINDS.items()}
    methods = {pooling: _classifiers(view) for pooling, view in views.items()}
    methods[UNPOOLED][NOT_IN_PAPER] = standard_method("best")
    points = [*itertools.chain(*_series()), *((pooling, _HAMILTONS) for pooling in _KINDS)]
    positives, negatives = np.max([size for _, size in points], axis=0) + TESTED
    needs = dict.fromkeys(CATEGORIES.values(), positives) | {BACKGROUND: negatives}
    every = [method for group in methods.values() for method in group.values()]
    cache = setup.read(DATA, needs, every, most=dict.fromkeys(CATEGORIES.values(), POOL))

    with serial_libraries():
        tables = thread_map(narrowed, [cache.tables[view] for view in views.values()], setup.n_jobs)
    cache.tables |= zip(views.values(), tables, strict=True)
    scores: Scores = {point: {} for point in points}
    fits = len(CATEGORIES) * runs * sum(len(methods[pooling]) for pooling, _ in scores)
    with fit_progress(fits, setup.progress) as bar:
        for (pooling, size), shares in scores.items():
            splits = [
                split
                for category in CATEGORIES
                for split in category_splits(cache.labels, category, runs, setup.seed, *size)
            ]
            result = setup.compare(cache, methods[pooling], splits, bar)
            for name in methods[pooling]:
                shares[name] = result.accuracy(name).reshape(len(CATEGORIES), runs)
    return scores


def narrowed(rows: np.ndarray) -> np.ndarray:
    """The rows, moved and turned into no more columns than there are rows. `rows` is overwritten.

    Every distance stays, so a PCA of any training set gives the same scores but for their signs,
    at a small part of the cost. Nothing of the test images leaks into it.
    """
    rows -= rows.mean(axis=0)
    squares, vectors = np.linalg.eigh((rows @ rows.T).astype(np.float64))
    return (vectors * np.sqrt(np.maximum(squares, 0))).astype(np.float32)


def _series() -> tuple[list[tuple[str, Size]], list[tuple[str, Size]]]:
    """The points of the first study, and of the second."""
    return (
        [(UNPOOLED, (count, count * NEGATIVES // POSITIVES)) for count in EXAMPLES],
        [(UNPOOLED, (POSITIVES, count)) for count in BACKGROUNDS],
    )


def _classifiers(view: View) -> dict[str, Method]:
    network = make_pipeline(CommonScale(), MLPClassifier(32, solver="lbfgs"))
    classifiers = {"ARTMAP": TunedARTMAP(), "linear SVM": linear_svm(), "back-propagation": network}
    return {
        name: Method(view, make_pipeline(WidePCA(50), classifier))
        for name, classifier in classifiers.items()
    }


def _joined(scores: Scores, points: list[tuple[str, Size]]) -> dict[str, np.ndarray]:
    """(categories, points, runs) shares of each method that ran at all the points."""
    return {
        name: np.stack([scores[point][name] for point in points], axis=1)
        for name in scores[points[-1]]
    }


def _table(title: str, columns: list[str], shares: Mapping[str, np.ndarray]) -> Passage:
    means = {name: 100 * values.mean(axis=(0, 2)) for name, values in shares.items()}
    return table([title, *columns], [[name, *map("{:.1f}".format, means[name])] for name in means])


def _curves(
    shares: Mapping[str, np.ndarray], ticks: list[str], label: str, counts: tuple[int, ...]
) -> Passage:
    panels = {
        category: {name: values[place] for name, values in shares.items()}
        for place, category in enumerate(CATEGORIES)
    }
    return figure(partial(draw_curves, panels, ticks, label, np.log(counts).tolist()), _BANDS)
