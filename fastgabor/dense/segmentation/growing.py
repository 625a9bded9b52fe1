"""Learning textures from a few strokes, by growing them into whole regions."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.cluster import hierarchy

from fastgabor.dense.labels import scribbled
from fastgabor.dense.segmentation import textures
from fastgabor.dense.segmentation.cells import Cells, blurred, slow_features
from fastgabor.dense.segmentation.potts import relabel

_BLUR, _DIRECTIONS = 2.0, 24
_PIECE = 8  # Strokes are cut into pieces by squares of this many cells.
_MOST_PIECES, _MOST_TEXTURES = 300, 6  # These limits are for each class.
_UNLIKE = 12.0  # The distance in slow features at which pieces of one class are two textures.
_DISTANCE_COST, _FARTHEST = 0.1, 40  # A texture costs more for each cell from its strokes.
_STIFFNESSES = (6.0, 6.0, 4.0, 4.0)


def describe_slowly(images: Sequence[Cells], threads: int) -> list[np.ndarray]:
    """Each image's slow features, in which even a few strokes give a fair first guess."""
    return slow_features([blurred(cells, _BLUR, threads) for cells in images], _DIRECTIONS)


def grow_textures(
    images: Sequence[Cells],
    slow: Sequence[np.ndarray],
    scribbles: Sequence[np.ndarray],
    threads: int,
) -> textures.Textures:
    """Learn from each image's cells and its pixels' labels, which are −1 off the strokes."""
    places = _scribbled_cells(scribbles, images[0].side)
    values = np.vstack(
        [samples[:, *places[1:3, places[0] == number]].T for number, samples in enumerate(slow)]
    )
    kinds, classes = _split_classes(places, values)
    weights, offsets = _discriminants(values, kinds)

    seeds, labels = [], []
    for number, samples in enumerate(slow):
        _, y, x, _ = places[:, places[0] == number]
        seeds.append(np.full(samples.shape[1:], -1, np.int32))
        seeds[-1][y, x] = kinds[places[0] == number]
        costs = np.tensordot(weights.astype("f4"), samples, 1) + offsets.astype("f4")[:, None, None]
        for kind, own in enumerate(costs):
            away = ndimage.distance_transform_cdt(seeds[-1] != kind)  # −1 if it has no seeds.
            own += _DISTANCE_COST * np.where(away < 0, _FARTHEST, away.clip(max=_FARTHEST))
        labels.append(relabel(costs * images[number].inside, _STIFFNESSES[0], seeds[-1]))
    for stiffness in _STIFFNESSES[1:]:
        gaussians = textures.fit_cells(images, labels)
        labels = [
            relabel(textures.cell_costs(cells, gaussians, threads), stiffness, fixed, sweeps=2)
            for cells, fixed in zip(images, seeds, strict=True)
        ]
    return textures.fit_textures(images, labels, classes)


def _scribbled_cells(scribbles: Sequence[np.ndarray], side: int) -> np.ndarray:
    """(image, row, column, label) for each cell and each label in it."""
    found = []
    for number, labels in enumerate(scribbles):
        y, x = scribbled(labels)
        sizes = *labels.shape, int(labels.max()) + 1
        keys = np.unique(np.ravel_multi_index((y // side, x // side, labels[y, x]), sizes))
        found.append([np.full(len(keys), number), *np.unravel_index(keys, sizes)])
    return np.hstack(found)


def _split_classes(places: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The texture of each scribbled cell, and the class of each texture."""
    kinds = np.empty(len(values), np.int32)
    classes: list[int] = []
    for label in range(places[3].max() + 1):
        number, y, x, _ = places[:, (own := places[3] == label)]
        side = _PIECE
        while True:
            keys = number << 40 | y // side << 20 | x // side
            pieces = np.unique(keys, return_inverse=True)[1]
            if pieces.max() < _MOST_PIECES + number.max():
                break
            side *= 2
        groups = np.zeros(pieces.max() + 1, int)
        if len(groups) > 1:
            tree = hierarchy.linkage(_means(values[own], pieces), "average")
            height = max(_UNLIKE, tree[-_MOST_TEXTURES, 2] if len(tree) >= _MOST_TEXTURES else 0)
            groups = hierarchy.fcluster(tree, height, "distance") - 1
        kinds[own] = len(classes) + groups[pieces]
        classes += [label] * (groups.max() + 1)
    return kinds, np.array(classes)


def _discriminants(values: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each texture's linear cost. Strokes are too few to trust their covariance alone."""
    means = _means(values, kinds)
    rest = values - means[kinds]
    covariance = (rest.T @ rest / len(rest) + np.eye(values.shape[1])) / 2
    weights = np.linalg.solve(covariance, means.T).T
    return -weights, (weights * means).sum(axis=1) / 2


def _means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    sums = np.zeros((groups.max() + 1, values.shape[1]))
    np.add.at(sums, groups, values)
    return sums / np.bincount(groups)[:, None]
