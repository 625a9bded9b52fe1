"""Comparing recognisers and baselines on a user's labelled images."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from artmap_nb.runtime.cores import check_n_jobs
from fastgabor.experiments import copies, saved_models
from fastgabor.experiments.comparison import Comparison
from fastgabor.experiments.feature_cache import Stream, cache_features, streamer
from fastgabor.experiments.labelled_images import LabelledImages, labelled_images
from fastgabor.experiments.methods import Entry, Method, chosen_methods, reading_options
from fastgabor.experiments.split_plan import Curves, SplitPlan
from fastgabor.experiments.trials import compare, fit_progress
from fastgabor.extraction.results import OnError, check_on_error
from fastgabor.io.inputs import Images
from fastgabor.io.words import counted, listed


def evaluate(
    images: Images,
    labels: ArrayLike | None = None,
    *,
    methods: Iterable[str] | None = None,
    add: Mapping[str, Entry] | None = None,
    model: saved_models.SavedModels = None,
    test: Any = None,
    part: str | None = None,
    groups: ArrayLike | None = None,
    splits: Any = None,
    train_size: float | None = None,
    shots: Iterable[int] | None = None,
    random_state: int = 0,
    channel_axis: int | None = None,
    alpha: bool = False,
    on_error: OnError = "raise",
    n_jobs: int | None = None,
    progress: bool = False,
) -> Comparison:
    """Compare recognisers and baselines on the same splits of some labelled images.

    A set that comes with a split is learnt from its train part and scored on its test part. Any
    other gets 10 random splits, which keep each image with its copies, even if those were saved
    again, scaled or mirrored. Features are extracted once for all splits.

    Parameters
    ----------
    images, labels
        Whatever `extract` takes, and a label for each image. Without labels: a folder with one
        subfolder for each class, perhaps inside `train`, `val` and `test`; or a CSV file of paths
        and labels, perhaps with a `split` and a `group` column.
    methods : list of str
        Some of the recognisers "best", "artmap" and "expert" and the baselines "hog", "lbp",
        "correlation", "pca" and "svm"; by default all of these. A name such as
        "facebook/dinov2-small" is a pretrained network on the Hugging Face hub, and needs PyTorch.
    add : dict
        Further scikit-learn classifiers, by name. A recogniser, or a pipeline that holds
        `GaborFeatures`, sees its own features, and any other sees those of `extract(images)`.
        A pair such as `("energy", SVC())` names another kind, "hog", "lbp", a network, "pixels"
        or "images".
    model : path or recogniser, or a list or dict of them
        Trained already, and scored as it is: on the test part, or else on all the images.
        `methods` is then empty by default, and needs a fixed split. An image that the model turns
        away counts as right only if the model never learnt its class.
    test : path or (images, labels)
        The test part, given apart from `images`.
    part : {"test", "val"}
        The part to score. By default "test" or, if there is none, "val".
    groups : array
        A value for each image, such as its patient or video. Random splits keep each group
        on one side, and a fixed split that cuts one is refused. Groups do not bind the folds that
        choose a method's settings within its training images.
    splits : int, splitter or pairs of indices
        How many random splits, or draws from a train part. Or a scikit-learn splitter, or pairs
        of training and test indices, which go before the set's own split.
    train_size : float or int
        The share of each class to train on, or a number of its images. By default 0.8, or the
        whole train part.
    shots : list of int
        Also train on so many images of each class, for the result's learning `curves`.
    random_state : int
        Seeds the splits, and estimators that have no seed.
    on_error : {"raise", "skip"}
        "skip" leaves bad images out, and lists them in the result's `failures`.
    channel_axis, alpha, n_jobs, progress
        As in `extract`.

    Returns
    -------
    `Comparison`
        It prints as a summary, and has `accuracy`, `p_value`, `confusion`, `mistakes`, `records`,
        `save_report` and `save_results`.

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
    check_n_jobs(n_jobs)
    plan = SplitPlan(splits, train_size, shots, part, random_state)
    if plan.own_splits and test is not None:
        raise ValueError("test and your own splits each say what to test; give one of them")
    chosen = chosen_methods(methods, add, saved_models.as_methods(model))
    reading = reading_options(chosen, channel_axis, alpha)
    data = labelled_images(images, labels, groups, test, reading)
    stream = streamer(n_jobs, progress, on_error)
    return evaluate_set(data, chosen, plan, stream, reading, n_jobs=n_jobs, progress=progress)


def evaluate_set(
    data: LabelledImages,
    methods: Mapping[str, Method],
    plan: SplitPlan,
    stream: Stream,
    reading: Mapping[str, Any],
    *,
    n_jobs: int | None,
    progress: bool,
) -> Comparison:
    """`evaluate`, for a caller that reads images its own way."""
    learners = {name: method for name, method in methods.items() if not method.trained}
    saved = {name: method.estimator for name, method in methods.items() if method.trained}
    part = plan.scored_part(data.parts, training=bool(learners), saved=bool(saved))
    used, notes = np.arange(len(data.items)), list[str]()
    if data.parts is not None and part in ("test", "val"):
        used, notes = _used_images(data.parts, part, training=bool(learners))
    elif data.parts is not None and not plan.own_splits:
        notes.append("All the images are of the train part.")
    data, everything = data.take(used), np.arange(len(used))

    # Splitting once before the images are read shows most mistakes without a long wait.
    splits, _ = plan.split(data, part, bool(learners), everything, everything)
    for name, model in saved.items():
        notes += saved_models.unknown_classes(name, model, data.labels[splits[0].test])
    cache = cache_features(
        data.items, data.labels, methods.values(), stream, reading, copies.THUMBNAILS
    )
    originals = copies.originals(cache)
    splits, curves = plan.split(data, part, bool(learners), cache.kept, originals)

    fits = len(splits) * len(methods) + sum(map(len, curves.values())) * len(learners)
    with fit_progress(fits, progress) as bar:
        result = compare(cache, methods, splits, plan.seed, n_jobs, bar)
        for shots, drawn in curves.items():
            result.curves[shots] = compare(cache, learners, drawn, plan.seed, n_jobs, bar)

    if data.groups is not None and learners:
        count = len(set(data.groups[cache.kept]))
        notes.append(f"Each of {counted(count, 'group')} stayed on one side.")
    count = len(originals) - len(set(originals.tolist()))
    if count and part is None and not plan.own_splits:
        notes.append(
            f"Copies or near copies of other images: {count:,}. Each stayed with its original."
        )
    for name, model in saved.items():
        rows = cache.rows(model.features_, splits[0].test)
        notes += saved_models.learnt_already(name, model, rows, part)
    notes += _short_of_shots(curves, cache.labels)
    result.copies, result.notes = copies.leaked_copies(splits, originals), notes
    failures = [failure._replace(row=int(used[failure.row])) for failure in cache.failures]
    for each in (result, *result.curves.values()):
        each.part, each.failures = part, failures
    return result


def _used_images(parts: np.ndarray, scored: str, training: bool) -> tuple[np.ndarray, list[str]]:
    """The places of the images that are learnt or scored, and a note on each other part."""
    wanted = np.isin(parts, [scored, "train"] if training else [scored])
    others = zip(*np.unique(parts[~wanted], return_counts=True), strict=True)
    notes = [f"The {name} part ({counted(size, 'image')}) was not used." for name, size in others]
    return np.flatnonzero(wanted), notes


def _short_of_shots(curves: Curves, labels: np.ndarray) -> Iterator[str]:
    for shots, splits in curves.items():
        classes, counts = np.unique(labels[splits[0].train], return_counts=True)
        if len(short := classes[counts < shots]):
            yield f"Classes with under {shots} training images gave all they had {listed(short)}."
            return
