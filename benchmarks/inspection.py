"""How well `Inspector` finds real flaws, and whether its rate of false alarms holds.

    python -m benchmarks.inspection [accuracy] [changes] [few] [alarms] [networks] [speed]

FASTGABOR_DATA names the folder that holds `flaws`. The last two need what `flaw_networks.py` says.
"""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage
from sklearn.metrics import roc_auc_score

import fastgabor
from benchmarks import flaws
from benchmarks.datasets import data_folder, photographs_of_shape

_NEAR = 8  # Pixels from a flaw, within which a peak is on it.
_SAMPLED = 7  # Every so many pixels count for their AUC.


class Surface(NamedTuple):
    name: str
    train: list[np.ndarray]
    good: list[np.ndarray]
    flawed: list[np.ndarray]
    masks: list[np.ndarray]


def _read(folder: Path) -> list[np.ndarray]:
    return [np.asarray(Image.open(path).convert("L")) for path in sorted(folder.iterdir())]


def surfaces() -> Iterator[Surface]:
    if (root := data_folder("flaws")) is None:
        raise SystemExit("Set FASTGABOR_DATA to the folder that holds flaws.")
    for folder in sorted(root.iterdir()):
        parts = "train/good", "test/good", "test/flawed", "ground_truth/flawed"
        *images, masks = (_read(folder / part) for part in parts)
        yield Surface(folder.name, *images, [mask > 0 for mask in masks])


def figures(surface: Surface, scores: Sequence[float], maps: Sequence[np.ndarray]) -> str:
    """The AUCs of images and of pixels, and the share of maps that peak on their flaw."""
    good = len(surface.good)
    truths = [*(np.zeros(image.shape, bool) for image in surface.good), *surface.masks]
    pixels = (np.concatenate([own.ravel()[::_SAMPLED] for own in part]) for part in (truths, maps))
    on_flaw = [
        ndimage.distance_transform_edt(~mask).flat[own.argmax()] <= _NEAR
        for mask, own in zip(surface.masks, maps[good:], strict=True)
    ]
    images = roc_auc_score(np.arange(len(scores)) >= good, scores)
    return f"{images:.3f}; {roc_auc_score(*pixels):.3f}; {np.mean(on_flaw):.2f}"


def _row(surface: Surface, note: str) -> None:
    model = fastgabor.Inspector(n_jobs=1).fit(surface.train)
    started = time.process_time()
    maps = [model.flaw_map(image) for image in surface.good + surface.flawed]
    each = (time.process_time() - started) / len(maps)
    scores = [float(own.max()) for own in maps]
    alarms, caught = np.split(np.array(scores) > model.threshold_, [len(surface.good)])
    print(
        f"{surface.name}, {note}: {figures(surface, scores, maps)}; {caught.mean():.0%} caught, "
        f"{alarms.mean():.1%} false alarms; aligned {model.aligned_}; {each * 1e3:.1f} ms",
        flush=True,
    )


def accuracy() -> None:
    for surface in surfaces():
        _row(surface, f"{len(surface.train)} learnt")
        # The defaults were chosen on the test images with even numbers, and on drawn flaws.
        _row(Surface(*surface[:2], *(part[1::2] for part in surface[2:])), "odd test images")
        _row(surface._replace(train=surface.train[::10]), "every tenth learnt")


def networks() -> None:
    import torch

    from benchmarks.flaw_networks import PaDiM, PatchCore, layers_of

    torch.set_num_threads(1)
    for surface in surfaces():
        known, tested = list(map(layers_of, surface.train)), surface.good + surface.flawed
        for rival in (PatchCore(known), PaDiM(known)):
            started = time.process_time()
            answers = [rival.judge(layers_of(image), image.shape) for image in tested]
            each = (time.process_time() - started) / len(tested)
            result = figures(surface, *zip(*answers, strict=True))
            print(f"{surface.name}, {type(rival).__name__}: {result}; {each * 1e3:.0f} ms")


def speed() -> None:
    """CPU time for a map of 256×256 on one thread, with a coreset as large as 100 images give."""
    import torch

    from benchmarks.flaw_networks import PatchCore, layers_of

    torch.set_num_threads(1)
    images = photographs_of_shape(20, 256, 256)
    model = fastgabor.Inspector(aligned=False, n_jobs=1).fit(images)
    rival = PatchCore([layers_of(images[0])])
    rival.memory = rival.memory.repeat(100, 1)
    sides, seconds = (model.flaw_map, lambda own: rival.judge(layers_of(own), own.shape)), []
    for side in sides * 3:
        started = time.process_time()
        list(map(side, images))
        seconds.append((time.process_time() - started) / len(images))
    ours, theirs = 1e3 * np.reshape(seconds, (-1, 2)).min(axis=0)
    print(f"{ours:.2f} ms, PatchCore {theirs:.1f}: {theirs / ours:.1f}×")


def changes() -> None:
    """Test images under an exposure that the good ones never had."""
    rng = np.random.default_rng(0)

    def exposed(images: list[np.ndarray]) -> list[np.ndarray]:
        gains, gammas = rng.uniform([0.4, 0.8], [1.1, 1.25], (len(images), 2)).T
        pairs = zip(images, gains, gammas, strict=True)
        return [
            (255 * a * (own / 255) ** b).round().clip(0, 255).astype("u1") for own, a, b in pairs
        ]

    for own in surfaces():
        _row(own._replace(good=exposed(own.good), flawed=exposed(own.flawed)), "other exposures")


def few() -> None:
    """The verdicts of ten models, each of which learns another tenth of the good images."""
    for own in surfaces():
        models = [fastgabor.Inspector().fit(own.train[first::10]) for first in range(10)]
        caught, rejected = (
            np.mean([model.predict(images) < 0 for model in models], axis=1)
            for images in (own.flawed, own.good)
        )
        print(
            f"{own.name}, 10 learnt: {caught.mean():.0%} caught ({caught.min():.0%} to "
            f"{caught.max():.0%}), {rejected.mean():.1%} false alarms",
            flush=True,
        )


def alarms(models: int = 12, tested: int = 25) -> None:
    """The share of new good images that are rejected at 0.05, over many models of random draws."""
    pools = {own.name: own.train + own.good for own in surfaces()}
    pools |= {name: flaws.inspection(name, 2, 120, 0).train for name in ("ground tiles", "coins")}
    rng = np.random.default_rng(0)
    for count in (5, 10, 30):
        rates = {}
        for name, pool in pools.items():
            rejected = []
            for _ in range(models):
                drawn = [pool[place] for place in rng.permutation(len(pool))[: count + tested]]
                rejected.append(fastgabor.Inspector().fit(drawn[:count]).predict(drawn[count:]) < 0)
            rates[name] = np.mean(rejected)
        each = ", ".join(f"{name} {rate:.1%}" for name, rate in rates.items())
        print(f"{count} learnt: {np.mean(list(rates.values())):.1%} ({each})", flush=True)


TABLES: dict[str, Callable[[], None]] = {
    table.__name__: table for table in (accuracy, networks, speed, changes, few, alarms)
}

if __name__ == "__main__":
    for name in sys.argv[1:] or ["accuracy"]:
        TABLES[name]()
