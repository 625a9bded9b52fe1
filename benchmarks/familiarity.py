"""What `Recognizer` knows that it does not know, and how fast it answers and learns.

    FASTGABOR_DATA=DIR python -m benchmarks.familiarity [TABLE ...] [--network NAME]

The tables are rates, unseen, flaws, time and growth. DIR holds `caltech101`, `flaws`, `neu` and
`outex`. With `--network timm/resnet18.a1_in1k`, the drawn flaws are also sought
by the distance to the nearest good images in that network's features.
"""

import argparse
import functools
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from benchmarks import flaws
from benchmarks.datasets import data_folder
from fastgabor import Recognizer
from fastgabor.experiments.pretrained import PretrainedNetwork

SHOTS, TESTED, THRESHOLD = 15, 20, 0.05
MODELS = {20: 100, 30: 100, 100: 40}  # For each number of examples.
SERVED, REQUESTS = 2000, 40
CROP = 40  # Small enough for 22 that do not overlap in each of a mosaic's textures.

Row = list[str]
Task = tuple[np.ndarray, np.ndarray]  # Descriptions and labels.


def folder(name: str) -> Path:
    if (found := data_folder(name)) is None:
        raise SystemExit("Set FASTGABOR_DATA to the folder that holds the public data sets.")
    return found


def sample(name: str, most: int) -> tuple[list[Path], np.ndarray]:
    rng = np.random.default_rng(0)
    classes = (sorted(members.glob("*.*")) for members in sorted(folder(name).iterdir()))
    paths = [files[at] for files in classes for at in rng.permutation(len(files))[:most]]
    return paths, np.array([path.parent.name for path in paths])


@functools.cache
def folder_task(name: str, most: int) -> Task:
    paths, labels = sample(name, most)
    return Recognizer().describe(paths), labels


def mosaic_tasks(runs: int) -> Iterator[Task]:
    """Crops of the five textures of each of Outex's mosaics."""
    truth, corners = np.asarray(Image.open(folder("outex") / "gt.png")), []
    for region in np.unique(truth):
        free = ndimage.minimum_filter(truth == region, CROP, mode="constant")
        while free.any():
            y, x = np.unravel_index(free.argmax(), free.shape)
            free[max(0, y - CROP + 1) : y + CROP, max(0, x - CROP + 1) : x + CROP] = False
            corners.append((region, y - CROP // 2, x - CROP // 2))
    for path in sorted(folder("outex").glob("0*.png"))[:runs]:
        mosaic = np.asarray(Image.open(path))
        crops = [mosaic[y : y + CROP, x : x + CROP] for _, y, x in corners]
        yield Recognizer().describe(crops), np.array(corners)[:, 0]


def auc(usual: np.ndarray, odd: np.ndarray) -> float:
    return float(roc_auc_score([1] * len(usual) + [0] * len(odd), np.concatenate([usual, odd])))


def unseen_figures(task: Task, seed: int, foreign: np.ndarray) -> list[float]:
    (rows, labels), rng = task, np.random.default_rng(seed)
    classes = rng.permutation(np.unique(labels))
    members = [rng.permutation(np.flatnonzero(labels == label)) for label in classes]
    known, others = members[: (half := -(-len(classes) // 2))], members[half:]
    train, test = (np.concatenate([at[part] for at in known]) for part in np.s_[:SHOTS, SHOTS:])
    model = Recognizer().fit_features(rows[train], labels[train])
    usual = model.assess_features(rows[test])
    odd = model.assess_features(rows[np.concatenate([at[SHOTS:] for at in others])])
    sure = usual.probabilities.max(axis=1)
    return [
        auc(usual.familiarity, odd.familiarity),
        100 * np.mean(usual.familiarity >= THRESHOLD),
        100 * np.mean(usual.labels == labels[test]),
        100 * sure.mean(),
        100 * np.mean(odd.probabilities.max(axis=1) < 0.9),
        100 * np.mean(model.predict_proba_features(foreign).max(axis=1) < 0.9),
    ]


def unseen(_: argparse.Namespace) -> Iterator[Row]:
    """Half the classes are known. Foreign images are noise and, for textures, also faces."""
    rng, describe = np.random.default_rng(0), Recognizer().describe
    shapes = [(side, side, channels) for side in (32, 64, 128, 200, 300) for channels in (1, 3)]
    noise = describe([rng.integers(0, 256, shape, np.uint8) for shape in shapes * 4])
    faces = describe(sorted((folder("caltech101") / "Faces_easy").iterdir())[::11])
    yield [
        "",
        "AUC",
        "Known kept",
        "Known right",
        "Their mean score",
        "Unseen < 0.9",
        "Foreign < 0.9",
    ]
    for name, tasks, foreign in (
        ("Outex's textures", mosaic_tasks(20), np.vstack([noise, faces])),
        ("Steel (NEU)", [folder_task("neu", 75)] * 20, np.vstack([noise, faces])),
        ("Caltech-101", [folder_task("caltech101", SHOTS + TESTED)] * 6, noise),
    ):
        runs = np.array([unseen_figures(task, seed, foreign) for seed, task in enumerate(tasks)])
        mean = runs.mean(axis=0)
        yield [
            name,
            f"{mean[0]:.3f} ± {runs[:, 0].std(ddof=1):.3f}",
            *map("{:.1f} %".format, mean[1:]),
        ]


def turned_away(task: Task, classes: int, count: int, seed: int) -> float:
    """The share of 40 new images that a model of `count` random examples turns away."""
    (rows, labels), rng = task, np.random.default_rng(seed)
    chosen = rng.permutation(np.unique(labels))[:classes]
    members = np.array(
        [rng.permutation(np.flatnonzero(labels == c))[: (count + 40) // classes] for c in chosen]
    )
    train, new = (part.ravel() for part in np.hsplit(members, [count // classes]))
    model = Recognizer().fit_features(rows[train], labels[train] if classes > 1 else None)
    return float(np.mean(model.familiarity_features(rows[new]) < THRESHOLD))


def rates(_: argparse.Namespace) -> Iterator[Row]:
    """Good images that are turned away, over many models, and the standard error of the mean."""
    noise = ndimage.gaussian_filter(
        np.random.default_rng(0).normal(size=(400, 64, 64)), (0, 1.5, 1.5)
    )
    sets = {"smoothed noise": noise} | {
        name: sorted(folder("flaws").glob(f"{name}/*/good/*"))
        for name in ("commutators", "fabric1", "fabric2")
    }
    good = {name: Recognizer().describe(images, flaws=True) for name, images in sets.items()}
    tasks = {f"One class: {name}": ((rows, np.zeros(len(rows))), 1) for name, rows in good.items()}
    wholes = np.vstack(list(good.values()))[:, : Recognizer().make_features().count]
    tasks["Two of those four"] = (wholes, np.repeat(list(good), list(map(len, good.values())))), 2
    tasks["Five classes of steel"] = folder_task("neu", 75), 5
    tasks["Ten of Caltech-101"] = folder_task("caltech101", SHOTS + TESTED), 10
    yield ["Examples", *map(str, MODELS)]
    for name, (task, classes) in tasks.items():
        shares = (
            100 * np.array([turned_away(task, classes, count, seed) for seed in range(models)])
            for count, models in MODELS.items()
        )
        yield [name, *(f"{s.mean():.1f} ± {s.std(ddof=1) / len(s) ** 0.5:.1f}" for s in shares)]


def network_familiarity(name: str) -> Callable[[list[Any], list[Any]], np.ndarray]:
    """Less the mean distance to the three nearest good images, in features of unit length."""
    network = PretrainedNetwork(name)

    def embed(images: list[Any]) -> np.ndarray:
        # Stretched, as ours are, and with room for the crop that the network's makers prescribe.
        squares = (Image.fromarray(image).resize((224, 224)) for image in images)
        padded = (np.pad(square, 6, "edge") for square in squares)
        return network.describe([Image.fromarray(image).convert("RGB") for image in padded])

    return lambda good, new: -np.sort(cdist(embed(new), embed(good), "cosine"))[:, :3].mean(axis=1)


def flawed(arguments: argparse.Namespace) -> Iterator[Row]:
    """Good images are learnt without labels."""
    network = arguments.network and network_familiarity(arguments.network)
    yield ["", "AUC", "Good kept", "Whole images only", *[arguments.network] * bool(network)]
    for surface, count in [("ground tiles", 200), *((name, 40) for name in flaws.SURFACES)]:
        train, good, bad = flaws.inspection(surface, 1, count)
        known, new = (Recognizer().describe(images, flaws=True) for images in (train, good + bad))
        whole = Recognizer().make_features().count
        scores = [
            Recognizer().fit_features(known[:, :width]).familiarity_features(new[:, :width])
            for width in (None, whole)
        ]
        scores += [network(train, good + bad)] if network else []
        ours, *others = (f"{auc(*np.split(values, 2)):.2f}" for values in scores)
        kept = 100 * np.mean(scores[0][: len(good)] >= THRESHOLD)
        yield [f"{surface}, {count}", ours, f"{kept:.0f} %", *others]


def times(_: argparse.Namespace) -> Iterator[Row]:
    """Medians over JPEG files that the model has not seen, with the calls taking turns."""
    paths, labels = sample("caltech101", 21)
    order = np.random.default_rng(0).permutation(len(paths))
    train, new = order[:SERVED], order[SERVED:]
    rows = Recognizer().describe([paths[at] for at in train])
    yield ["Threads", "Fit", "`describe`", "`predict`", "`partial_fit` and `predict`"]
    for n_jobs in (1, 2):
        model, started = Recognizer(n_jobs=n_jobs), time.perf_counter()
        model.fit_features(rows, labels[train])
        fitting, laps = time.perf_counter() - started, []
        for at, other in new[: 2 * REQUESTS].reshape(-1, 2):
            marks = [time.perf_counter()]
            model.describe(paths[at])
            marks.append(time.perf_counter())
            model.predict(paths[at])
            marks.append(time.perf_counter())
            model.partial_fit([paths[at]], labels[[at]]).predict(paths[other])
            laps.append(np.diff([*marks, time.perf_counter()]))
        alone, *calls = 1e3 * np.median(laps, axis=0)
        ratios = (f"{call:.1f} ms, {call / alone:.1f}×" for call in calls)
        yield [str(n_jobs), f"{fitting:.1f} s", f"{alone:.1f} ms", *ratios]


def growth(_: argparse.Namespace) -> Iterator[Row]:
    """CPU time and memory on one thread. After Caltech's images come the same upside down."""
    paths, labels = sample("caltech101", 1000)
    turned = (Image.open(path).transpose(Image.Transpose.FLIP_TOP_BOTTOM) for path in paths)
    order = np.random.default_rng(0).permutation(len(paths))
    rows = np.vstack([Recognizer().describe(images)[order] for images in (paths, turned)])
    labels = np.tile(labels[order], 2)
    model = Recognizer(n_jobs=1).fit_features(rows[:200], labels[:200])
    model.partial_fit_features(rows[-1:], labels[-1:])
    yield ["Examples", "Fit", "Its peak memory", "One more"]
    for count in (1000, 2000, 4000, 7000, 10_000):
        tracemalloc.start()
        started = time.process_time()
        model.fit_features(rows[:count], labels[:count])
        fitted, peak = time.process_time(), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        model.partial_fit_features(rows[-1:], labels[-1:])
        more = time.process_time() - fitted
        yield [
            f"{count:,}",
            f"{fitted - started:.1f} s",
            f"{peak / 1e6:.0f} MB",
            f"{1e3 * more:.0f} ms",
        ]


TABLES = {"rates": rates, "unseen": unseen, "flaws": flawed, "time": times, "growth": growth}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", choices=[[], *TABLES], metavar="TABLE")
    parser.add_argument("--network", metavar="NAME", help="a model on the Hugging Face hub")
    arguments = parser.parse_args()
    for name in arguments.tables or TABLES:
        for number, row in enumerate(TABLES[name](arguments)):
            print("|", " | ".join(row), "|", flush=True)
            if not number:
                print("| --- |" + " ---: |" * (len(row) - 1))
        print()


if __name__ == "__main__":
    main()
