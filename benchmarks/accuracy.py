"""Accuracy and time of `Recognizer` beside HOG and kymatio's scattering, as a Markdown table.

    FASTGABOR_DATA=DIR python -m benchmarks.accuracy [--methods ...] [--tasks ...] [--train N]

DIR holds `caltech101` and `catdog`. All methods get the same splits and one thread.
"""

import argparse
import functools
import time
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy import linalg, ndimage
from skimage import data
from skimage.feature import hog
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits

import fastgabor
from benchmarks.datasets import data_folder, jpeg_paths
from fastgabor.experiments import draper, hamilton
from fastgabor.experiments.datasets import BACKGROUND, CATEGORIES
from fastgabor.experiments.splits import Split, draw_splits, stratified_splits

SIDE = 128  # The peers' settings are the best of those tried on the development classes.
CALTECH_IMAGES, CALTECH_RUNS, SMALL_RUNS = 50, 3, 20
NEVER_DEVELOPED_ON = {BACKGROUND, "Faces", *CATEGORIES.values()}

Item = Path | np.ndarray


class Task(NamedTuple):
    images: list[Item]
    labels: np.ndarray
    splits: dict[str, list[Split]]
    held_out: tuple[str, ...] = ()  # Classes that get a figure of their own.


def grey(item: Item) -> np.ndarray:
    with Image.open(item) if isinstance(item, Path) else Image.fromarray(item) as image:
        return np.asarray(image.convert("L").resize((SIDE, SIDE)), np.float32) / 255


def describe_hog(items: list[Item]) -> np.ndarray:
    return np.array([hog(grey(item), 9, (16, 16), (2, 2)) for item in items])


@functools.cache
def scattering() -> Any:
    # `kymatio.numpy` also imports the 3-D transform, which needs a function that SciPy dropped.
    from kymatio.scattering2d.frontend.numpy_frontend import ScatteringNumPy2D

    return ScatteringNumPy2D(J=4, shape=(SIDE, SIDE))


def describe_scattering(items: list[Item]) -> np.ndarray:
    """Logarithms of both orders' coefficients, less their mean at each place."""
    rows = []
    for start in range(0, len(items), 8):
        images = np.stack([grey(item) for item in items[start : start + 8]])
        logs = np.log(abs(scattering()(images)) + 1e-4)
        rows.append((logs - logs[:, 1:].mean(axis=1, keepdims=True)).reshape(len(logs), -1))
    return np.concatenate(rows)


def kernel_ridge(X: np.ndarray, y: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """A Gaussian kernel on standardised rows of unit length, corrected for class sizes as ours."""
    mean, deviation = X.mean(axis=0), X.std(axis=0)
    deviation += deviation.mean() / 2  # Or a feature that hardly varies would drown the others.
    X, queries = ((rows - mean) / deviation for rows in (X, queries))
    X, queries = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (X, queries))
    classes, counts = np.unique(y, return_counts=True)
    kernel = np.exp(X @ X.T - 1) + 1 + 0.01 * np.eye(len(X))
    coefficients = linalg.solve(kernel, (y[:, None] == classes) / counts**0.55, assume_a="pos")
    return classes[((np.exp(queries @ X.T - 1) + 1) @ coefficients).argmax(axis=1)]


def recognize(X: np.ndarray, y: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return fastgabor.Recognizer(n_jobs=1).fit_features(X, y).predict_features(queries)


METHODS: dict[str, tuple[Callable[..., np.ndarray], Callable[..., np.ndarray]]] = {
    "Recognizer": (fastgabor.Recognizer(n_jobs=1).describe, recognize),
    "HOG": (describe_hog, kernel_ridge),
    "scattering": (describe_scattering, kernel_ridge),
}


def labelled(
    name: str, classes: Container[str] | None = None, most: int | None = None
) -> tuple[list[Item], np.ndarray]:
    """The images of all or some classes, and at most so many of each."""
    if (folder := data_folder(name)) is None:
        raise SystemExit("Set FASTGABOR_DATA to the folder that holds caltech101 and catdog.")
    paths, generator = [], np.random.default_rng(0)
    for members in sorted(folder.iterdir()):
        if classes is None or members.name in classes:
            files = sorted(members.glob("*.*"))
            # Not the first ones: neighbouring files often show the same person or object.
            paths += [files[place] for place in sorted(generator.permutation(len(files))[:most])]
    return paths, np.array([path.parent.name for path in paths])


def hamilton_task() -> Task:
    paths, labels = labelled("caltech101", NEVER_DEVELOPED_ON - {"Faces"})
    splits = {name: hamilton.category_splits(labels, name, hamilton.RUNS, 0) for name in CATEGORIES}
    return Task(paths, labels, splits)


def draper_task() -> Task:
    paths, labels = labelled("catdog")
    splits = stratified_splits(labels, draper.TRAINED, draper.RUNS, 0)
    return Task(paths, labels, {"cats and dogs": splits})


def caltech_task() -> Task:
    paths, labels = labelled("caltech101", most=CALTECH_IMAGES)
    classes, counts = np.unique(labels, return_counts=True)
    splits = {}
    for trained in (1, 5, 15, 30):
        sizes = {name: (trained, count - 30) for name, count in zip(classes, counts, strict=True)}
        splits[f"Caltech-101, {trained} a class"] = draw_splits(labels, sizes, CALTECH_RUNS, 0)
    developed_on = set(classes[1::2]) - NEVER_DEVELOPED_ON
    return Task(paths, labels, splits, tuple(set(classes) - developed_on))


def digits_task() -> Task:
    digits = load_digits()
    images, labels = (15 * digits.images[-400:]).astype(np.uint8), digits.target[-400:]
    splits = {f"digits, {n} a class": stratified_splits(labels, n, SMALL_RUNS, 0) for n in (1, 10)}
    return Task(list(images), labels, splits)


def textures_task() -> Task:
    """Crops of 64×64 that do not overlap, each turned by a random angle."""
    generator, crops, names = np.random.default_rng(0), [], ("brick", "grass", "gravel")
    for name in names:
        tiles = getattr(data, name)()[:460, :460].reshape(5, 92, 5, 92).swapaxes(1, 2)
        for tile in tiles.reshape(-1, 92, 92):
            turned = ndimage.rotate(tile, generator.uniform(0, 360), reshape=False)
            crops.append(turned[14:-14, 14:-14])
    labels = np.repeat(names, len(crops) // len(names))
    splits = {f"textures, {n} a class": stratified_splits(labels, n, SMALL_RUNS, 0) for n in (1, 5)}
    return Task(crops, labels, splits)


TASKS = {
    "hamilton": hamilton_task,
    "draper": draper_task,
    "caltech": caltech_task,
    "digits": digits_task,
    "textures": textures_task,
}


def accuracies(task: Task, method: str) -> Iterator[tuple[str, str]]:
    """The mean of the classes' accuracies in per cent, ± its deviation over the splits."""
    describe, classify = METHODS[method]
    rows = describe(task.images)
    for name, splits in task.splits.items():
        runs = defaultdict(list)
        for train, test in splits:
            truth = task.labels[test]
            right = classify(rows[train], task.labels[train], rows[test]) == truth
            for title, classes in ((name, set(truth)), (f"{name}: held out", task.held_out)):
                if classes:
                    runs[title].append(100 * np.mean([right[truth == c].mean() for c in classes]))
        for title, figures in runs.items():
            yield title, f"{np.mean(figures):.1f} ± {np.std(figures, ddof=1):.1f}"


def times(method: str) -> Iterator[tuple[str, str]]:
    (describe, classify), paths = METHODS[method], jpeg_paths(160)
    labels = np.arange(60) % 2
    rows = describe(paths[:60])
    classify(rows, labels, rows[:1])
    started = time.perf_counter()
    rows = describe(paths)
    described = time.perf_counter()
    classify(rows[:60], labels, rows[60:])
    learnt = time.perf_counter()
    yield "ms to read and describe a JPEG", f"{1000 * (described - started) / len(paths):.1f}"
    yield "ms to learn 60 descriptions and answer 100", f"{1000 * (learnt - described):.0f}"


def training(count: int) -> str:
    """`Recognizer.fit` on 30 JPEGs of each of Caltech's classes, repeated to make up `count`."""
    import resource  # Windows has none.

    paths, labels = labelled("caltech101", most=30)
    chosen, model = np.arange(count) % len(paths), fastgabor.Recognizer(n_jobs=1)
    model.fit(paths[:2], [0, 1])
    started = time.perf_counter()
    model.fit([paths[index] for index in chosen], labels[chosen])
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts KiB.
    return f"{count:,} JPEGs: {seconds:.0f} s, {peak / 1e9:.1f} GB at the peak"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--tasks", nargs="+", choices=[*TASKS, "time"], default=[*TASKS, "time"])
    parser.add_argument("--train", type=int, metavar="N", help="only time training on N images")
    arguments = parser.parse_args()
    if arguments.train:
        print(training(arguments.train))
        return
    print(
        "| |", " | ".join(arguments.methods), "|\n" + "| --- " * (1 + len(arguments.methods)) + "|"
    )
    for name in arguments.tasks:
        measure = times if name == "time" else functools.partial(accuracies, TASKS[name]())
        with threadpool_limits(1):
            columns = [dict(measure(method)) for method in arguments.methods]
        for title in columns[0]:
            print("|", " | ".join([title, *(column[title] for column in columns)]), "|", flush=True)


if __name__ == "__main__":
    main()
