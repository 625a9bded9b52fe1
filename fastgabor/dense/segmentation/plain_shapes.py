"""Images of a few plain shapes, where the only thing that filters would find is the edges."""

import numpy as np

_SAMPLES = 3000
_ROUNDS = 6
_APART = 4.5  # The least distance between two levels, in their spreads.
# Regions are broad if their area is this many times their boundary: in all, and for each class.
_THICKNESS, _THINNEST = 12, 2
_AROUND = np.indices((3, 3)).reshape(2, -1, 1) - 1


def plain_regions(channels: np.ndarray, inside: np.ndarray | None, count: int) -> np.ndarray | None:
    """int32 labels from 0, if (channel, H, W) has `count` distinct levels in broad regions."""
    shape = channels.shape[1:]
    valid = channels[0].size if inside is None else np.flatnonzero(inside)
    places = np.array(np.unravel_index(np.random.RandomState(0).choice(valid, _SAMPLES), shape))
    y, x = (places[:, None] + _AROUND).clip(0, np.reshape(shape, (2, 1, 1)) - 1)
    samples = np.sort(channels[:, y, x], axis=1)[:, 4]
    levels = [np.median(samples, axis=1)]
    distances = _squares(samples, levels[0])
    for _ in range(count - 1):  # Each further level starts far from all others, but at no outlier.
        levels.append(samples[:, np.argpartition(distances, -10)[-10]])
        distances = np.minimum(distances, _squares(samples, levels[-1]))
    for _ in range(_ROUNDS):
        labels, distances = _nearest(samples, levels)
        if not (sizes := np.bincount(labels, minlength=count)).all():
            return None
        levels = list(np.transpose([np.bincount(labels, values) / sizes for values in samples]))
    for label, level in enumerate(levels):
        gap = np.sort(_squares(np.transpose(levels), level))[1]
        if gap < _APART**2 * np.quantile(distances[labels == label], 0.75):
            return None

    from scipy import ndimage

    values = ndimage.median_filter(channels, (1, 3, 3)).reshape(len(channels), -1)
    labels = _nearest(values, levels)[0].reshape(shape)
    counted = labels if inside is None else np.where(inside, labels, -1)
    areas, edges = np.bincount(counted[counted >= 0], minlength=count), np.zeros(count)
    for a, b in (counted[1:], counted[:-1]), (counted[:, 1:], counted[:, :-1]):
        unlike = (a != b) & (a >= 0) & (b >= 0)
        edges += np.bincount(np.concatenate([a[unlike], b[unlike]]), minlength=count)
    broad = areas.sum() > _THICKNESS * edges.sum() and (areas > _THINNEST * edges).all()
    return labels if broad else None


def _squares(values: np.ndarray, level: np.ndarray) -> np.ndarray:
    return ((values - level.astype(np.float32)[:, None]) ** 2).sum(axis=0)


def _nearest(values: np.ndarray, levels: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The nearest level to each of (channel, sample), and its squared distance."""
    labels, least = np.zeros(values.shape[1], np.int32), _squares(values, levels[0])
    for label, level in enumerate(levels[1:], 1):
        labels[(squares := _squares(values, level)) < least] = label
        least = np.minimum(least, squares)
    return labels, least
