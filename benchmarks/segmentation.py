"""How right `segment` and `PixelClassifier` are on mosaics of textures.

    FASTGABOR_DATA=... python -m benchmarks.segmentation [--rivals]

The defaults were chosen on Outex's mosaics 0 to 14, and on mosaics with other seeds made from them.
None of those is scored here.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence

import numpy as np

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
    model = fastgabor.PixelClassifier().fit(image, scribbles)
    return model.predict_proba(mosaics.unfamiliar(image))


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


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rivals", action="store_true", help="score them too, in several minutes")
    rivals = parser.parse_args().rivals
    if not datasets.data_folder("outex"):
        parser.exit(1, "The mosaics need FASTGABOR_DATA.\n")
    learners = [scribbled] + [trainable_segmentation] * rivals
    score_mosaics([fastgabor.segment] + [matlab_recipe] * rivals, learners)


if __name__ == "__main__":
    main()
