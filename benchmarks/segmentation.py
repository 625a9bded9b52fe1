"""How right `segment`, `PixelClassifier` and `orientation` are.

    FASTGABOR_DATA=... python -m benchmarks.segmentation [--rivals]

The defaults were chosen on Outex's mosaics 0 to 14, on mosaics with other seeds made from them, and
on the micrographs 0 and 10. None of those is scored here.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

import fastgabor
from benchmarks import datasets, mosaics
from benchmarks.mosaics import HELD_OUT, Mosaic
from benchmarks.rivals.dense import matlab_recipe
from benchmarks.rivals.dense_peers import trainable_segmentation

SEEDS = range(10)  # Odd ones have irregular regions, and even ones squares.


def sets() -> Iterator[tuple[str, list[Mosaic]]]:
    yield "Outex, 5 textures", list(map(mosaics.outex, HELD_OUT))
    yield "16 textures", [mosaics.sixteen(seed, HELD_OUT, bool(seed % 2)) for seed in SEEDS]
    equalised = [mosaics.sixteen(seed + 10, HELD_OUT, bool(seed % 2), True) for seed in SEEDS]
    yield "16 textures, histograms equalised", equalised
    yield (
        "3 materials in 3 places each",
        [mosaics.scattered(seed, HELD_OUT, bool(seed % 2)) for seed in SEEDS],
    )
    yield (
        "The same, of brick, grass and gravel",
        [mosaics.natural(seed, bool(seed % 2)) for seed in SEEDS],
    )


def scribbled(image: np.ndarray, scribbles: np.ndarray) -> np.ndarray:
    return fastgabor.PixelClassifier().fit(image, scribbles).predict_proba(image)


def summary(scores: Sequence[float]) -> str:
    return f"{100 * np.mean(scores):.1f} ({100 * min(scores):.1f})"


def score_mosaics(finders: list[Callable], learners: list[Callable]) -> None:
    print(
        "| Per cent of pixels: mean (worst) |",
        " | ".join(f.__name__ for f in finders + learners),
        "|",
    )
    for name, members in sets():
        cells = [
            summary(
                [
                    mosaics.agreement(find(image, int(truth.max())), truth)
                    for image, truth in members
                ]
            )
            for find in finders
        ]
        for learn in learners:
            found = (
                learn(image, mosaics.scribble(truth, seed))
                for seed, (image, truth) in enumerate(members)
            )
            pairs = zip(found, members, strict=True)
            cells.append(
                summary([(shares.argmax(2) + 1 == own.truth).mean() for shares, own in pairs])
            )
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


def score_membranes(learners: list[Callable]) -> None:
    for learn in learners:
        scores = [
            roc_auc_score(
                truth.ravel(), learn(image, mosaics.scribble(truth, seed, 20, 30))[..., 1].ravel()
            )
            for image, truth in map(mosaics.membranes, (20, 29))
            for seed in range(3)
        ]
        print(f"Membranes, {learn.__name__}: AUC {np.mean(scores):.3f} ({min(scores):.3f})")


def score_orientation() -> None:
    """Median errors over the middle of gratings of amplitude 1: their mean, and the worst."""
    rng, (y, x) = np.random.default_rng(0), np.indices((256, 256))
    for noise in (0, 0.5, 1):
        errors = []
        for wavelength in np.geomspace(3.5, 30, 12):
            angle = rng.uniform(0, np.pi)
            wave = np.cos(2 * np.pi * (x * np.cos(angle) + y * np.sin(angle)) / wavelength)
            field = fastgabor.orientation(wave + rng.normal(0, noise, wave.shape))
            turn = np.degrees(abs((field.angle - angle + np.pi / 2) % np.pi - np.pi / 2))
            stretch = 100 * abs(field.wavelength / wavelength - 1)
            errors.append([np.median(error[80:-80, 80:-80]) for error in (turn, stretch)])
        (turn, stretch), (most_turn, most_stretch) = np.mean(errors, 0), np.max(errors, 0)
        print(
            f"Noise {noise}: {turn:.2f}° ({most_turn:.2f}°), {stretch:.2f} % ({most_stretch:.2f} %)"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rivals", action="store_true", help="score them too, in several minutes")
    rivals = parser.parse_args().rivals
    score_orientation()
    if not datasets.data_folder("outex"):
        parser.exit(1, "The mosaics need FASTGABOR_DATA.\n")
    learners = [scribbled] + [trainable_segmentation] * rivals
    score_mosaics([fastgabor.segment] + [matlab_recipe] * rivals, learners)
    score_membranes(learners)


if __name__ == "__main__":
    main()
