"""Accuracy and time of `Recognizer` beside its rivals, as a Markdown table.

    FASTGABOR_DATA=DIR python -m benchmarks.accuracy [--methods ...] [--tasks ...] [--cache DIR]

DIR holds `caltech101`, `catdog`, `cifar10` and `neu`. The methods are those of `fastgabor
evaluate`, networks included, and "scattering". All get the same splits and one thread.
"""

import argparse
import time
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage
from skimage import data
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits

import fastgabor
from benchmarks.datasets import data_folder, jpeg_paths
from benchmarks.scattering import Scattering
from fastgabor.experiments.classifiers import GaussianRidge
from fastgabor.experiments.comparison import Comparison
from fastgabor.experiments.feature_cache import FeatureCache, cache_features, streamer
from fastgabor.experiments.methods import Method, standard_method
from fastgabor.experiments.papers import draper, hamilton
from fastgabor.experiments.papers.datasets import BACKGROUND, CATEGORIES
from fastgabor.experiments.split_plan import SplitPlan
from fastgabor.experiments.splits import Split, stratified_splits
from fastgabor.experiments.summary import mean_and_deviation
from fastgabor.experiments.trials import compare
from fastgabor.pictures.charts import draw_costs
from fastgabor.recognizers.kernel_ridge.sampling import spread_over_classes

METHODS = ("best", "hog", "lbp", "scattering", "timm/resnet18.a1_in1k", "facebook/dinov2-small")
SHOTS, CALTECH_RUNS, SMALL_RUNS, TIMED_IMAGES = (1, 5, 15), 3, 20, 32
NEVER_DEVELOPED_ON = {BACKGROUND, "Faces", *CATEGORIES.values()}
PLOTTED = ("Steel, 5", "Cats and dogs, 5", "CIFAR-10, 100", "Caltech-101, 15")

Item = Path | np.ndarray


class Task(NamedTuple):
    images: list[Item]
    labels: np.ndarray
    splits: dict[str, list[Split]]
    held_out: tuple[str, ...] = ()  # Classes that get a figure of their own.


def labelled(
    name: str, classes: Container[str] | None = None, most: int | None = None
) -> tuple[list[Item], np.ndarray]:
    """The images of all or some classes, and at most so many of each."""
    if (folder := data_folder(name)) is None:
        raise SystemExit(f"Set FASTGABOR_DATA to the folder that holds {name}.")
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


def curve(title: str, labels: np.ndarray, splits: list[Split], plan: SplitPlan) -> dict[str, Any]:
    """The splits of `fastgabor evaluate --shots`, by the number of training images a class."""
    whole = len(splits[0].train) // len(set(labels))
    sizes = plan.curve_splits(splits, labels) | {whole: splits}
    return {f"{title}, {size}": each for size, each in sizes.items()}


def random_curve(title: str, labels: np.ndarray, trained: int, runs: int) -> dict[str, Any]:
    plan = SplitPlan(runs, trained, SHOTS)
    return curve(title, labels, plan.random_splits(labels, None), plan)


def neu_task() -> Task:
    paths, labels = labelled("neu")
    return Task(paths, labels, random_curve("Steel", labels, 50, 10))


def draper_task() -> Task:
    paths, labels = labelled("catdog")
    return Task(paths, labels, random_curve("Cats and dogs", labels, draper.TRAINED, draper.RUNS))


def cifar_task() -> Task:
    (learnt, known), (tested, truth) = labelled("cifar10/train"), labelled("cifar10/test")
    labels, plan = np.concatenate([known, truth]), SplitPlan(shots=SHOTS)
    splits = plan.fixed_splits(labels, np.arange(len(labels)) < len(learnt), "test")
    return Task(learnt + tested, labels, curve("CIFAR-10", labels, splits, plan))


def caltech_task() -> Task:
    paths, labels = labelled("caltech101", most=25)
    classes = np.unique(labels)
    held_out = set(classes) - (set(classes[1::2]) - NEVER_DEVELOPED_ON)
    splits = random_curve("Caltech-101", labels, 15, CALTECH_RUNS)
    return Task(paths, labels, splits, tuple(held_out))


def caltech30_task() -> Task:
    paths, labels = labelled("caltech101", most=50)
    return Task(paths, labels, {"Caltech-101, 30": stratified_splits(labels, 30, CALTECH_RUNS, 0)})


def digits_task() -> Task:
    digits = load_digits()
    images, labels = (15 * digits.images[-400:]).astype(np.uint8), digits.target[-400:]
    splits = {f"Digits, {n}": stratified_splits(labels, n, SMALL_RUNS, 0) for n in (1, 10)}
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
    splits = {f"Textures, {n}": stratified_splits(labels, n, SMALL_RUNS, 0) for n in (1, 5)}
    return Task(crops, labels, splits)


TASKS = {
    "neu": neu_task,
    "draper": draper_task,
    "cifar": cifar_task,
    "caltech": caltech_task,
    "caltech30": caltech30_task,
    "hamilton": hamilton_task,
    "digits": digits_task,
    "textures": textures_task,
}


def make_method(name: str) -> Method:
    if name == "scattering":
        return Method(Scattering(), GaussianRidge(Scattering.parts))
    return standard_method(name)


def describe(images: list[Item], method: Method) -> FeatureCache:
    return cache_features(images, np.zeros(len(images)), [method], streamer(1, progress=False))


def features(task: Task, method: Method, folder: Path | None) -> FeatureCache:
    """The method's rows for a task. Those of files are kept in `folder`, if there is one."""
    if folder is None or not isinstance(task.images[0], Path):
        (table,) = describe(task.images, method).tables.values()
    else:
        files = [folder / f"{Path(path).relative_to(data_folder(''))}.npy" for path in task.images]
        if missing := [index for index, file in enumerate(files) if not file.exists()]:
            (rows,) = describe([task.images[index] for index in missing], method).tables.values()
            for index, row in zip(missing, rows, strict=True):
                files[index].parent.mkdir(parents=True, exist_ok=True)
                np.save(files[index], row)
        table = np.array([np.load(file) for file in files])
    every = np.arange(len(table))
    names = list(map(str, every))
    return FeatureCache(task.images, names, task.labels, every, [], {method.view: table}, {})


def accuracies(task: Task, method: Method, folder: Path | None) -> Iterator[tuple[str, np.ndarray]]:
    """For each split, the mean of the classes' accuracies."""
    cache = features(task, method, folder)
    for title, splits in task.splits.items():
        result = compare(cache, {"": method}, splits, n_jobs=1)
        yield title, result.accuracy("", balanced=True)
    if task.held_out:
        yield f"{title}, held out", of_classes(result, task.held_out)


def of_classes(result: Comparison, classes: tuple[str, ...]) -> np.ndarray:
    shares = []
    for (_, test), answers in zip(result.splits, result.predictions[""], strict=True):
        truth = result.labels[test]
        shares.append(np.mean([np.mean(answers[truth == c] == c) for c in classes]))
    return np.array(shares)


def times(method: Method, folder: Path | None) -> dict[str, float]:
    """CPU seconds on Caltech's JPEGs, with 15 of each class learnt."""
    paths, rounds = jpeg_paths(TIMED_IMAGES), []
    for _ in range(2):  # The first warms up.
        started = time.process_time()
        describe(paths, method)
        rounds.append((time.process_time() - started) / len(paths))
    task = caltech_task()
    first = task.splits["Caltech-101, 15"][:1]
    seconds = compare(features(task, method, folder), {"": method}, first, n_jobs=1).seconds[""]
    return {"read and describe": min(rounds), "answer": seconds.answer, "train": seconds.train}


def plot(
    shares: dict[str, dict[str, Any]], seconds: dict[str, dict[str, float]], path: str
) -> None:
    """Both dicts are by method, and then by the row's title."""
    costs = {name: each["read and describe"] + each["answer"] for name, each in seconds.items()}
    panels = {
        f"{title} a class": {name: (costs[name], shares[name][title]) for name in shares}
        for title in PLOTTED
    }
    draw_costs(panels).quantize(128).save(path, optimize=True)


def training(count: int) -> str:
    """`Recognizer.fit` on so many of Caltech's JPEGs, as evenly from its classes as they allow."""
    import resource  # Windows has none.

    paths, labels = labelled("caltech101")
    chosen, model = spread_over_classes(labels, count), fastgabor.Recognizer(n_jobs=1)
    model.fit(paths[:2], [0, 1])
    started = time.perf_counter()
    model.fit([paths[index] for index in chosen], labels[chosen])
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts KiB.
    return f"{len(chosen):,} JPEGs: {seconds:.0f} s, {peak / 1e9:.1f} GB at the peak"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--methods", nargs="+", default=METHODS)
    add("--tasks", nargs="+", choices=[*TASKS, "time"], default=[*TASKS, "time"])
    add("--cache", type=Path, metavar="DIR", help="keep features here; empty it when they change")
    add("--plot", metavar="FILE.png", help="needs the tasks neu, draper, cifar, caltech and time")
    add("--train", type=int, metavar="N", help="only time training on N images")
    arguments = parser.parse_args()
    if arguments.train:
        print(training(arguments.train))
        return
    methods = {name: make_method(name) for name in arguments.methods}
    shares: dict[str, dict[str, Any]] = {name: {} for name in methods}
    seconds = {}
    print("| |", " | ".join(methods), "|\n" + "| --- " * (1 + len(methods)) + "|")
    for task in arguments.tasks:
        columns = []
        for name, method in methods.items():
            folder = arguments.cache and arguments.cache / name
            with threadpool_limits(1):
                if task == "time":
                    seconds[name] = times(method, folder)
                    columns.append(
                        {f"ms to {k}": f"{1e3 * s:.2f}" for k, s in seconds[name].items()}
                    )
                else:
                    shares[name] |= (rows := dict(accuracies(TASKS[task](), method, folder)))
                    columns.append({title: mean_and_deviation(row) for title, row in rows.items()})
        for title in columns[0]:
            print("|", " | ".join([title, *(column[title] for column in columns)]), "|", flush=True)
    if arguments.plot:
        plot(shares, seconds, arguments.plot)


if __name__ == "__main__":
    main()
