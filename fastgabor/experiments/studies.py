"""Hamilton's open questions (his section 5.2): examples, negatives and pooling."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

from artmap_nb.subspace.fitting import serial_libraries
from fastgabor.experiments.baselines import CommonScale, linear_svm
from fastgabor.experiments.comparison import compare, fit_progress
from fastgabor.experiments.datasets import BACKGROUND, CALTECH, CATEGORIES
from fastgabor.experiments.hamilton import NEGATIVES, POSITIVES, TESTED, category_splits
from fastgabor.experiments.methods import Method, standard_methods
from fastgabor.experiments.protocol import NOT_IN_PAPER, Setup
from fastgabor.experiments.report import Block, Figure, Heading, Paragraph, Report, Table
from fastgabor.experiments.summary import counted
from fastgabor.features.kinds import make_features
from fastgabor.filters.bank import GaborBank
from fastgabor.pictures.charts import draw_curves, draw_dots
from fastgabor.recognizers import RECOGNIZERS
from fastgabor.recognizers.pca import WidePCA
from fastgabor.recognizers.tuned import TunedARTMAP

DATA = CALTECH
RUNS = 5
EXAMPLES = (1, 2, 5, 10, 20, 40, 70)  # Positives, each with five negatives.
BACKGROUNDS = (2, 10, 50, 150, 350)  # Negatives, beside ten positives.
POOL = 250  # Images of each category that the runs draw from.
UNPOOLED = "unpooled"

Size = tuple[int, int]  # Positive and negative training images.
Scores = dict[tuple[str, Size], dict[str, np.ndarray]]  # Each method's (categories, runs) shares.

_BY_EXAMPLES = [(count, count * NEGATIVES // POSITIVES) for count in EXAMPLES]
_BY_NEGATIVES = [(POSITIVES, count) for count in BACKGROUNDS]
_HAMILTONS = (POSITIVES, NEGATIVES)
_KINDS = {UNPOOLED: "linear", "mean-pooled": "energy", "max-pooled": "c1"}
_BANDS = "Bands are one standard error over the runs."


def reproduce(setup: Setup) -> Report:
    """Run the three studies, and report them as tables and plots."""
    scores, runs = run(setup), setup.runs or RUNS
    shares = [f"{100 * negatives / (POSITIVES + negatives):.0f}" for negatives in BACKGROUNDS]
    ticks = [f"{count}\n{share} %" for count, share in zip(BACKGROUNDS, shares, strict=True)]
    titles = [f"{count} ({share} %)" for count, share in zip(BACKGROUNDS, shares, strict=True)]
    by_examples = _joined(scores, [(UNPOOLED, size) for size in _BY_EXAMPLES])
    by_negatives = _joined(scores, [(UNPOOLED, size) for size in _BY_NEGATIVES])
    by_pooling = _joined(scores, [(pooling, _HAMILTONS) for pooling in _KINDS])
    dots = {
        pooling: {name: scores[pooling, _HAMILTONS][name].ravel() for name in by_pooling}
        for pooling in _KINDS
    }
    examples = list(map(str, EXAMPLES))
    blocks: list[Block] = [
        Paragraph(
            f"Figures are the mean accuracy in per cent over {', '.join(CATEGORIES)}, with "
            f"{counted(runs, 'run')} of each (seed {setup.seed}). Every column has the same "
            f"balanced test sets of {2 * TESTED} images. ARTMAP, the SVM and the network get the "
            "same 50 principal components."
        ),
        Heading("1. The number of training examples"),
        Paragraph(f"Each positive comes with {NEGATIVES // POSITIVES} negatives."),
        _table("positives", examples, by_examples),
        _curves(by_examples, examples, "positive examples", EXAMPLES),
        Heading("2. The share of negatives"),
        Paragraph(f"There are always {POSITIVES} positives."),
        _table("negatives", titles, by_negatives),
        _curves(by_negatives, ticks, "negatives, and their share", BACKGROUNDS),
        Heading("3. Pooled against unpooled features"),
        Paragraph(
            f"{POSITIVES} positives and {NEGATIVES} negatives, and Hamilton's 64 filters "
            "throughout: his linear features, then the kinds energy and c1."
        ),
        _table("features", list(_KINDS), by_pooling),
        Figure(partial(draw_dots, dots), "Dots are the runs of all categories, bars their means."),
    ]
    return Report("Hamilton's open questions on Caltech-101", blocks)


def run(setup: Setup) -> Scores:
    """Accuracies for each kind of pooling and training size that the studies need."""
    runs = setup.runs or RUNS
    methods = {
        pooling: _classifiers(make_features(kind, bank=GaborBank.hamilton()))
        for pooling, kind in _KINDS.items()
    }
    reduced = [next(iter(group.values())).view for group in methods.values()]
    if "best" in RECOGNIZERS:
        methods[UNPOOLED][NOT_IN_PAPER] = standard_methods()["best"]
    sizes = _BY_EXAMPLES + _BY_NEGATIVES
    needs = dict.fromkeys(CATEGORIES.values(), max(EXAMPLES) + TESTED)
    described = setup.read(
        DATA,
        needs | {BACKGROUND: max(negatives for _, negatives in sizes) + TESTED},
        [method for group in methods.values() for method in group.values()],
        most=dict.fromkeys(needs, POOL),
    )
    for place, view in enumerate(described.views):
        if view in reduced:
            described.tables[place] = narrowed(described.tables[place])

    points = [(UNPOOLED, size) for size in sizes] + [(pooling, _HAMILTONS) for pooling in _KINDS]
    scores: Scores = {point: {} for point in points}
    fits = len(CATEGORIES) * runs * sum(len(methods[pooling]) for pooling, _ in scores)
    with fit_progress(fits, setup.progress) as bar, serial_libraries():
        for (pooling, size), shares in scores.items():
            splits = [
                split
                for category in CATEGORIES
                for split in category_splits(described.labels, category, runs, setup.seed, *size)
            ]
            result = compare(
                described, methods[pooling], splits, seed=setup.seed, n_jobs=setup.n_jobs, bar=bar
            )
            for name in methods[pooling]:
                shares[name] = result.accuracy(name).reshape(len(CATEGORIES), runs)
    return scores


def narrowed(table: np.ndarray) -> np.ndarray:
    """The rows, moved and turned into no more columns than there are rows. `table` is overwritten.

    Every distance stays, so a PCA of any training set gives the same scores but for their signs,
    at a small part of the cost. Nothing of the test images leaks into it.
    """
    table -= table.mean(axis=0)
    squares, vectors = linalg.eigh((table @ table.T).astype(np.float64), driver="evd")
    return (vectors * np.sqrt(np.maximum(squares, 0))).astype(np.float32)


def _classifiers(view: Any) -> dict[str, Method]:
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


def _table(title: str, columns: list[str], shares: Mapping[str, np.ndarray]) -> Table:
    means = {name: 100 * values.mean(axis=(0, 2)) for name, values in shares.items()}
    return Table([title, *columns], [[name, *map("{:.1f}".format, means[name])] for name in means])


def _curves(
    shares: Mapping[str, np.ndarray], ticks: list[str], label: str, counts: tuple[int, ...]
) -> Figure:
    panels = {
        category: {name: values[place] for name, values in shares.items()}
        for place, category in enumerate(CATEGORIES)
    }
    return Figure(partial(draw_curves, panels, ticks, label, np.log(counts).tolist()), _BANDS)
