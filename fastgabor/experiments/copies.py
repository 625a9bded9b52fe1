"""Finding the copies among labelled images, so that no split tests on a copy of what it learnt."""

from collections.abc import Iterator

import numpy as np

from artmap_nb.runtime.threads import runs
from fastgabor.experiments.descriptors import GreySquare
from fastgabor.experiments.feature_cache import FeatureCache
from fastgabor.experiments.pretrained import PretrainedNetwork
from fastgabor.experiments.splits import Split
from fastgabor.images.pixel_table import Decoded
from fastgabor.io.errors import Errors
from fastgabor.recognizers.kernel_ridge.near_copies import before_gaps, joined_groups

_GAP = 0.6  # Copies are nearer than this share of the distance to the next image.
_LEAST_CORRELATION = 0.8


class _Thumbnails(GreySquare):
    """So coarse that saving an image again, scaling it or cropping it slightly hardly shows."""

    def fill_rows(self, images: Decoded, rows: np.ndarray) -> Errors:
        grey = [each if each.shape[2] in (1, 3) else each.mean(2, keepdims=True) for each in images]
        return super().fill_rows(grey, rows)


THUMBNAILS = _Thumbnails(16)


def originals(cache: FeatureCache) -> np.ndarray:
    """For each image, the first of its copies. The cache must hold `THUMBNAILS`.

    A near copy may have been saved again, scaled, slightly cropped, brightened, mirrored or turned
    by right angles. Alike images that make up over half of a class are that class, not copies.
    """
    thumbnails, exact = cache.tables[THUMBNAILS], _exact_originals(cache)
    _, classes, sizes = np.unique(cache.labels, return_inverse=True, return_counts=True)
    same = list(np.c_[np.arange(len(exact)), exact])
    found = joined_groups([*same, *_near_copies(thumbnails, sizes[classes] // 2 - 1)], len(exact))
    _, pairs, counts = np.unique(
        found * len(sizes) + classes, return_inverse=True, return_counts=True
    )
    too_large = found[(counts[pairs] > 1) & (2 * counts[pairs] > sizes[classes])]
    return np.where(np.isin(found, too_large), exact, found)


def with_copies(groups: np.ndarray | None, originals: np.ndarray) -> np.ndarray | None:
    """The groups, joined so that each image is with its original. Unchanged if all are already."""
    count = len(originals)
    owners = np.arange(count) if groups is None else np.unique(groups, return_inverse=True)[1]
    if np.array_equal(owners, owners[originals]):
        return groups
    return joined_groups(np.c_[owners, owners[originals]], count)[owners]


def leaked_copies(splits: list[Split], originals: np.ndarray) -> int:
    """How many images are tested in a split that trains on a copy of them."""
    leaked = [test[np.isin(originals[test], originals[train])] for train, test in splits]
    return len(np.unique(np.concatenate(leaked)))


def _exact_originals(cache: FeatureCache) -> np.ndarray:
    """For each image, the first with the same features in every view. Usually it is itself."""
    # A network's last bits depend on the other images in its batch.
    tables = [own for view, own in cache.tables.items() if not isinstance(view, PretrainedNetwork)]
    looks = (tuple(hash(row.tobytes()) for row in rows) for rows in zip(*tables, strict=True))
    first: dict[object, int] = {}
    return np.array([first.setdefault(look, place) for place, look in enumerate(looks)], int)


def _near_copies(thumbnails: np.ndarray, most: np.ndarray) -> Iterator[np.ndarray]:
    """For each image with up to `most` near copies: its index, and then theirs."""
    for rows in runs(len(thumbnails) if len(thumbnails) > 2 else 0, 256):
        squares = thumbnails[rows].reshape(-1, THUMBNAILS.side, THUMBNAILS.side)
        correlations = np.zeros((len(squares), len(thumbnails)), np.float32)
        for turns in range(4):
            for view in (turned := np.rot90(squares, turns, (1, 2)), turned[:, ::-1]):
                np.maximum(
                    correlations, view.reshape(len(view), -1) @ thumbnails.T, out=correlations
                )
        distances = np.maximum(1 - correlations, 1e-5)  # Squared, and above rounding.
        for group in before_gaps(distances, rows.start, np.maximum(most[rows], 1), _GAP):
            alike = correlations[group[0] - rows.start, group] >= _LEAST_CORRELATION
            yield group[alike | (group == group[0])]
