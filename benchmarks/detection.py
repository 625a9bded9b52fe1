"""How well and how quickly `Detector` finds UIUC's cars, beside HOG with a linear SVM.

    FASTGABOR_DATA=DIR python -m benchmarks.detection [accuracy] [changes] [hog] [speed]

DIR holds `uiuc_cars`. `hog` and `speed` need OpenCV 4, since OpenCV 5 has no `HOGDescriptor`.
"""

import csv
import functools
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import fastgabor
from benchmarks.datasets import data_folder, photographs_of_shape

Search = Callable[[np.ndarray], np.ndarray]  # Gives rows of (top, left, bottom, right, score).

DRAWS = {1: 12, 5: 8, 550: 1}  # How often so many examples are drawn.

_SIDES = ("top", "left", "bottom", "right")
_SCALES = 2 ** (np.arange(-1, 7) / 6)  # Those of a `Detector` by default.


class Scene(NamedTuple):
    image: np.ndarray
    cars: np.ndarray  # (car, side)


@functools.cache
def uiuc() -> tuple[np.ndarray, np.ndarray, list[Scene]]:
    """The cars, the backgrounds and the scenes."""
    if (root := data_folder("uiuc_cars")) is None:
        raise SystemExit("Set FASTGABOR_DATA to the folder that holds uiuc_cars.")
    boxes: dict[str, list[list[int]]] = {}
    for row in csv.DictReader((root / "boxes.csv").read_text().splitlines()):
        boxes.setdefault(row["path"], []).append([int(row[side]) for side in _SIDES])
    cars, backgrounds = (
        np.array([Image.open(path).convert("L") for path in sorted((root / part).iterdir())])
        for part in ("cars", "backgrounds")
    )
    images = (np.asarray(Image.open(root / path).convert("L")) for path in boxes)
    return cars, backgrounds, list(map(Scene, images, map(np.array, boxes.values())))


def judged(search: Search, scenes: list[Scene]) -> tuple[np.ndarray, np.ndarray]:
    """All scenes' scores, best first, and whether each box is the first on a car.

    Its centre must lie in the ellipse whose half axes are a quarter of the car's height and width.
    """
    rows = []
    for image, cars in scenes:
        free, sizes = np.ones(len(cars), bool), cars[:, 2:] - cars[:, :2]
        for box in search(image)[:10]:
            offsets = (box[:2] + box[2:4] - cars[:, :2] - cars[:, 2:]) / 2
            hits = np.flatnonzero(free & (((4 * offsets / sizes) ** 2).sum(axis=1) <= 1))
            free[hits[:1]] = False
            rows.append((box[4], len(hits) > 0))
    scores, right = np.array(sorted(rows, reverse=True)).T
    return scores, right.astype(bool)


def _draws(count: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(count)
    return (uiuc()[0][rng.permutation(550)[:count]] for _ in range(DRAWS[count]))


def _row(note: str, count: int, scenes: list[Scene], scales: Any, draws: int = 99) -> None:
    cars, results = sum(len(scene.cars) for scene in scenes), []
    for examples in list(_draws(count))[:draws]:
        model = fastgabor.Detector(scales, n_jobs=1).fit(examples, uiuc()[1])
        scores, right = judged(functools.partial(_boxes_of, model), scenes)
        reported = right[scores > model.threshold_]
        results.append((right[:cars].mean(), reported.sum() / cars, (~reported).sum()))
    equal, recall, wrong = np.mean(results, axis=0)
    print(
        f"{note}, {count} learnt: {equal:.1%} at equal error (least {min(results)[0]:.1%}); "
        f"by default {recall:.1%} found and {wrong:.1f} false boxes",
        flush=True,
    )


def _boxes_of(model: fastgabor.Detector, image: np.ndarray) -> np.ndarray:
    return np.column_stack(list(model.detect(image, -np.inf).values()))


def accuracy() -> None:
    for count in DRAWS:
        _row("one scale", count, uiuc()[2], 1)
        # The defaults were chosen on the scenes with even numbers.
        _row("odd scenes", count, uiuc()[2][1::2], 1)


def rescaled(scenes: list[Scene]) -> list[Scene]:
    """Each at a random scale from 0.88 to 2.1, as the cars of UIUC's multi-scale scenes are."""
    zooms, changed = np.exp(np.random.default_rng(0).uniform(-0.13, 0.74, len(scenes))), []
    for (image, cars), zoom in zip(scenes, zooms, strict=True):
        size = round(zoom * image.shape[1]), round(zoom * image.shape[0])
        changed.append(Scene(np.asarray(Image.fromarray(image).resize(size)), cars * zoom))
    return changed


def changes() -> None:
    scenes = rescaled(uiuc()[2])
    for count in DRAWS:
        _row("rescaled", count, scenes, (0.85, 2.1), draws=4)
    dim = [
        Scene((64 * (image / 255) ** 1.5).round().astype("u1"), cars) for image, cars in uiuc()[2]
    ]
    _row("dim", 5, dim, 1, draws=4)


def _hog() -> Any:
    import cv2

    cv2.setNumThreads(1)
    return cv2.HOGDescriptor((96, 40), (16, 16), (8, 8), (8, 8), 9)


def _hog_boxes(hog: Any, image: np.ndarray) -> np.ndarray:
    from fastgabor.objects.search import without_overlaps

    corners, scores = hog.detect(image, -5, (4, 4), (16, 8))
    tops = np.reshape(corners, (-1, 2))[:, ::-1]
    return without_overlaps(np.c_[tops, tops + np.array([40, 96]), scores])


def hog() -> None:
    """With the same examples, mirror images, step and rule for overlaps."""
    from sklearn.svm import LinearSVC

    def rows(crops: np.ndarray) -> list[np.ndarray]:
        return [rival.compute(crop[:, 2:98].copy()) for crop in (*crops, *crops[..., ::-1])]

    rival, (_, backgrounds, scenes) = _hog(), uiuc()
    negatives = rows(backgrounds)
    for count in DRAWS:
        recalls = []
        for examples in _draws(count):
            labels = np.repeat([1, 0], [2 * count, len(negatives)])
            svm = LinearSVC(C=0.01, class_weight="balanced").fit(rows(examples) + negatives, labels)
            rival.setSVMDetector(np.append(svm.coef_, svm.intercept_).astype(np.float32))
            recalls.append(judged(functools.partial(_hog_boxes, rival), scenes)[1][:200].mean())
        print(f"HOG, {count} learnt: {np.mean(recalls):.1%} at equal error", flush=True)


def speed() -> None:
    """One thread, a step of 4 pixels, and the same scales. The best of three rounds counts."""
    import cv2

    (cars, backgrounds, scenes), rival = uiuc(), _hog()
    model = fastgabor.Detector(n_jobs=1).fit(cars[:5], backgrounds[:50])
    rival.setSVMDetector(np.zeros(rival.getDescriptorSize() + 1, np.float32))

    def theirs(image: np.ndarray) -> None:
        for scale in scales:
            level = cv2.resize(image, None, fx=1 / scale, fy=1 / scale) if scale != 1 else image
            if level.shape[0] >= 40 and level.shape[1] >= 96:
                rival.detect(level, 1, (4, 4), (16, 8))

    works = {
        "UIUC's scenes": [scene.image for scene in scenes[::4]],
        "480×640": list(photographs_of_shape(3, 480, 640)),
        "1080×1920": list(photographs_of_shape(1, 1080, 1920)),
    }
    for name, images in works.items():
        for scales in (np.ones(1), _SCALES):
            model.set_params(scales=(scales[0], scales[-1]))
            seconds = np.empty((3, 2))
            for turn, side in np.ndindex(seconds.shape):
                started = time.perf_counter()
                for image in images:
                    (model.detect, theirs)[side](image)
                seconds[turn, side] = (time.perf_counter() - started) / len(images)
            ours, other = 1e3 * seconds.min(axis=0)
            print(
                f"{name}, {len(scales)} scales: {ours:.2f} ms, HOG {other:.2f}: {other / ours:.1f}×"
            )


TABLES = {table.__name__: table for table in (accuracy, changes, hog, speed)}

if __name__ == "__main__":
    for name in sys.argv[1:] or ["accuracy"]:
        TABLES[name]()
