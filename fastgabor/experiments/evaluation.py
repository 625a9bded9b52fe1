"""`evaluate`: the recognisers, the baselines and a user's own estimators on one labelled set."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from artmap_nb import validation
from artmap_nb.runtime.threads import check_n_jobs
from fastgabor.experiments import splits as splitting
from fastgabor.experiments.comparison import Comparison, compare, fit_progress
from fastgabor.experiments.described import Stream, describe, streamer
from fastgabor.experiments.methods import Method, as_method, standard_methods
from fastgabor.features.filler import OnError, check_on_error
from fastgabor.images.items import is_path
from fastgabor.images.labelled import read_labelled
from fastgabor.images.sources import Images, as_items, check_not_flattened


def evaluate(
    images: Images,
    labels: ArrayLike | None = None,
    *,
    methods: Iterable[str] | None = None,
    add: Mapping[str, Any] | None = None,
    splits: int | Iterable[Any] = 10,
    train_size: float = 0.8,
    random_state: int = 0,
    on_error: OnError = "raise",
    n_jobs: int | None = None,
    progress: bool = False,
) -> Comparison:
    """Compare methods on the same repeated splits. Features are extracted once for all splits.

    Parameters
    ----------
    images, labels
        Whatever `extract` takes, and a label for each image. Without labels: a folder with one
        subfolder for each class, or a CSV file of paths and labels.
    methods
        Some of the recognisers "best", "artmap" and "expert" and the baselines "correlation",
        "pca" and "svm". By default, all.
    add
        Further scikit-learn classifiers, by name. A recogniser, or a pipeline that holds
        `GaborFeatures`, sees its own features, and any other sees those of `extract(images)`.
        A pair such as `("energy", SVC())` names another kind, or "pixels" or "images".
    splits
        How many random splits; or a scikit-learn splitter, or pairs of training and test indices.
    train_size
        The share of each class that a random split trains on, or a number of its images.
    random_state
        Seeds the splits, and estimators that have no seed.
    on_error
        "skip" leaves bad images out, and lists them in the result's `failures`.
    n_jobs, progress
        As in `extract`.

    Returns
    -------
    Comparison
        It prints as a summary, and has `accuracy`, `p_value`, `confusion`, `mistakes` and
        `save_report`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.linear_model import RidgeClassifier
    >>> images, labels = load_digits().images[:100], load_digits().target[:100]
    >>> mine = {"ridge": ("edges", RidgeClassifier())}
    >>> result = evaluate(images, labels, methods=["correlation"], add=mine, splits=3)
    >>> result.accuracy("ridge").shape, result.confusion("correlation").shape
    ((3,), (10, 10))
    """
    check_on_error(on_error)
    chosen = standard_methods(methods)
    for name, entry in (add or {}).items():
        if str(name) in chosen:
            raise ValueError(f"there is already a method called {name!r}")
        chosen[str(name)] = as_method(entry)
    if labels is None:
        if not is_path(images):
            raise ValueError(
                "labels are needed, unless images is a folder of classes or a CSV file"
            )
        images, labels = read_labelled(images)
    check_not_flattened(images, labels)
    items, stream = list(as_items(images)), streamer(n_jobs, progress, on_error)
    return evaluate_items(
        items, labels, chosen, stream, splits, train_size, random_state, n_jobs, progress
    )


def evaluate_items(
    items: list[Any],
    y: ArrayLike,
    methods: Mapping[str, Method],
    stream: Stream,
    splits: Any,
    train_size: float,
    seed: int,
    n_jobs: int | None,
    progress: bool,
) -> Comparison:
    """`evaluate`, for a caller that reads images its own way. Mistakes show before any is read."""
    check_n_jobs(n_jobs)
    splitting.check_seed(seed)
    labels = validation.check_labels(y)
    if len(items) != len(labels):
        raise ValueError(f"there are {len(items)} images, but {len(labels)} labels")
    if not methods:
        raise ValueError("there are no methods to compare")
    if hasattr(splits, "split"):
        splits = splits.split(np.zeros(len(labels)), labels)
    given = (
        None if isinstance(splits, numbers.Number) else splitting.given_splits(splits, len(items))
    )

    def plan(kept: np.ndarray) -> list[splitting.Split]:
        if len(classes := np.unique(labels[kept])) < 2:
            found = f"only {str(classes[0])!r}" if len(classes) else "none"
            raise ValueError(f"a comparison needs images of two classes or more, and found {found}")
        if given is None:
            return splitting.stratified_splits(labels[kept], train_size, splits, seed)
        return splitting.without_skipped(given, kept)

    plan(np.arange(len(items)))
    described = describe(items, labels, methods.values(), stream)
    chosen = plan(described.kept)
    with fit_progress(len(chosen) * len(methods), progress) as bar:
        comparison = compare(described, methods, chosen, seed=seed, n_jobs=n_jobs, bar=bar)
    comparison.copies = described.copies()
    return comparison
