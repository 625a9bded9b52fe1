"""Compact groups of similar cells (SLIC superpixels), from which a segmentation starts."""

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import load, splat, store, total

_VECTOR = 16  # The most features: those of a cell are held in one vector.
_COMPACTNESS = 20.0  # The squared difference in features that is worth a step's distance.
_ROUNDS = 4


def superpixels(samples: np.ndarray, step: float) -> np.ndarray:
    """int32 labels for (feature, H, W), in groups about `step` apart. Some may be unused."""
    features, height, width = samples.shape
    down, along = max(1, round(height / step)), max(1, round(width / step))
    y, x = np.ogrid[:height, :width]
    labels = (y * down // height * along + x * along // width).astype(np.int32)
    vectors = np.zeros((height, width, _VECTOR), np.float32)
    vectors[..., :features] = np.moveaxis(samples, 0, -1)
    for _ in range(_ROUNDS):
        sums, places = np.zeros((down * along, _VECTOR), "f4"), np.zeros((down * along, 3))
        _reassign(vectors, step, sums, places, np.full(labels.shape, np.inf), labels)
    return labels


@kernel
def _reassign(
    vectors: np.ndarray,
    step: float,
    sums: np.ndarray,
    places: np.ndarray,
    least: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Find each group's centre, and give each cell to the nearest centre within `step` of it."""
    height, width = labels.shape
    for y in range(height):
        for x in range(width):
            label, vector = labels[y, x], load(vectors, (y * width + x) * _VECTOR, _VECTOR)
            places[label, 0] += 1
            places[label, 1] += y
            places[label, 2] += x
            store(sums, label * _VECTOR, load(sums, label * _VECTOR, _VECTOR) + vector)
    for label in range(len(sums)):
        count = places[label, 0]
        if not count:
            continue
        centre = load(sums, label * _VECTOR, _VECTOR) * splat(np.float32(1 / count), _VECTOR)
        middle_y, middle_x = places[label, 1] / count, places[label, 2] / count
        for y in range(max(0, int(middle_y - step)), min(height, int(middle_y + step) + 2)):
            for x in range(max(0, int(middle_x - step)), min(width, int(middle_x + step) + 2)):
                difference = load(vectors, (y * width + x) * _VECTOR, _VECTOR) - centre
                apart = ((y - middle_y) ** 2 + (x - middle_x) ** 2) * (_COMPACTNESS / step**2)
                distance = total(difference * difference) + apart
                if distance < least[y, x]:
                    least[y, x], labels[y, x] = distance, label
