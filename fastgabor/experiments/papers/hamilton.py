"""Hamilton (2013), Tables 2 and 3: one category of Caltech-101 against backgrounds."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from PIL import Image
from sklearn.svm import SVC

from artmap_nb import FuzzyARTMAP
from fastgabor.experiments.classifiers import linear_svm
from fastgabor.experiments.comparison import Comparison
from fastgabor.experiments.methods import Method, as_method, standard_method
from fastgabor.experiments.papers.datasets import BACKGROUND, CALTECH, CATEGORIES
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
from fastgabor.experiments.splits import Split, draw_splits
from fastgabor.experiments.summary import mean_and_deviation, pictured_mistakes
from fastgabor.experiments.trials import fit_progress
from fastgabor.io.words import counted
from fastgabor.pictures.charts import draw_dots
from fastgabor.recognizers.papers.artmap import ArtmapRecognizer

DATA = CALTECH
POSITIVES, NEGATIVES, TESTED, RUNS = 10, 50, 100, 10
VOTERS, SVM = "ARTMAP, voters (the default)", "linear SVM"

# Means and deviations in per cent, in the order of CATEGORIES.
_PAPER_ARTMAP = ((88.9, 3.45), (85.9, 3.41), (90.9, 2.76))
_PAPER_SVM = ((48.0, 5.01), (49.8, 4.64), (48.6, 3.66))


def reproduce(setup: Setup) -> Document:
    """Run the experiment, and report our figures beside the paper's."""
    results, runs = _run(setup), setup.runs
    passages: list[Passage] = [
        paragraph(
            f"Each of {counted(runs, 'run')} (seed {setup.seed}) trains on {POSITIVES} images of a "
            f"category and {NEGATIVES} backgrounds, and tests on {TESTED} others of each, so "
            "chance is 50 %. Figures are the mean accuracy in per cent ± its deviation over runs."
        ),
        heading("Table 2: Fuzzy ARTMAP"),
        _table(results, _PAPER_ARTMAP, list(_artmaps())),
        paragraph(
            "The paper gives no setting of ARTMAP. Ours finds its vigilance by cross-validation on "
            "the training images. The untuned network has vigilance 0, Weber's choice rule and "
            "each component scaled on its own."
        ),
        heading("Table 3: support vector machine"),
        _table(results, _PAPER_SVM, list(_svms())),
        paragraph(
            "The paper calls its SVM linear and finds it at chance. The last row has LIBSVM's "
            "defaults instead, an RBF kernel with gamma 1/50, on the unscaled components."
        ),
        heading("Beyond the paper"),
        _table(results, None, [NOT_IN_PAPER]),
    ]
    pictures: list[Passage] = [
        heading("Every run"),
        figure(partial(_chart, results), "Dots are runs, bars their means, diamonds the paper's."),
    ]
    for category, result in results.items():
        pictures += [heading(f"Mistakes: {category}"), pictured_mistakes(result, VOTERS, 12)]
    return Document("Hamilton (2013) on Caltech-101", [*passages, page_only(*pictures)])


def _run(setup: Setup) -> dict[str, Comparison]:
    """Every variant on the same splits, for each category."""
    methods = _artmaps() | _svms() | {NOT_IN_PAPER: standard_method("best")}
    needs = dict.fromkeys(CATEGORIES.values(), POSITIVES + TESTED)
    cache = setup.read(DATA, needs | {BACKGROUND: NEGATIVES + TESTED}, methods.values())
    results = {}
    with fit_progress(len(CATEGORIES) * setup.runs * len(methods), setup.progress) as bar:
        for category in CATEGORIES:
            splits = category_splits(cache.labels, category, setup.runs, setup.seed)
            results[category] = setup.compare(cache, methods, splits, bar)
    return results


def category_splits(
    labels: np.ndarray,
    category: str,
    runs: int,
    seed: int,
    positives: int = POSITIVES,
    negatives: int = NEGATIVES,
) -> list[Split]:
    """Hamilton's splits. Each category draws backgrounds of its own."""
    sizes = {CATEGORIES[category]: (positives, TESTED), BACKGROUND: (negatives, TESTED)}
    return draw_splits(labels, sizes, runs, [seed, list(CATEGORIES).index(category)])


def _artmaps() -> dict[str, Method]:
    untuned = FuzzyARTMAP(
        vigilance=0, alpha=0.001, epsilon=1e-10, choice="weber", prediction="winner", n_voters=1
    )
    return {
        VOTERS: as_method(ArtmapRecognizer()),
        "ARTMAP, one network": as_method(ArtmapRecognizer(n_voters=1)),
        "ARTMAP, all 57,600 features": as_method(ArtmapRecognizer(n_components=None)),
        "ARTMAP, one network, untuned": as_method(ArtmapRecognizer(classifier=untuned)),
    }


def _svms() -> dict[str, Method]:
    return {
        SVM: as_method(ArtmapRecognizer(classifier=linear_svm())),
        "RBF SVM, unscaled": as_method(ArtmapRecognizer(classifier=SVC(gamma="auto"))),
    }


def _table(
    results: Mapping[str, Comparison],
    paper: tuple[tuple[float, float], ...] | None,
    methods: list[str],
) -> Passage:
    rows = []
    if paper:
        overall = np.mean([mean for mean, _ in paper])
        rows.append(["paper", *(f"{mean} ± {spread}" for mean, spread in paper), f"{overall:.1f}"])
    for name in methods:
        shares = [result.accuracy(name) for result in results.values()]
        rows.append([name, *map(mean_and_deviation, shares), f"{100 * np.mean(shares):.1f}"])
    return table(["", *results, "mean"], rows)


def _chart(results: Mapping[str, Comparison]) -> Image.Image:
    panels = {
        category: {name: result.accuracy(name) for name in result.predictions}
        for category, result in results.items()
    }
    pairs = zip(results, _PAPER_ARTMAP, _PAPER_SVM, strict=True)
    return draw_dots(panels, {name: {VOTERS: one[0], SVM: two[0]} for name, one, two in pairs})
