"""Scribbled images, and the labelled pixels that are drawn from them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from fastgabor.dense.segmentation.channels import FilledImage

_FOLDS = 3
_MOST_PIXELS = 300_000
_NEIGHBOURHOOD = 16  # Pixels of one class within a square of this side say much the same.
_FEW_NEIGHBOURHOODS = 60


class Example(NamedTuple):
    """One scribbled image or volume."""

    image: FilledImage
    spacing: tuple[float, ...]
    labels: np.ndarray  # int8 from 0, and −1 where there is no stroke.


class LabelledPixels(NamedTuple):
    """Labelled pixels, in the order of their classes."""

    images: np.ndarray  # The example that each lies in.
    places: np.ndarray  # (pixel, axis)
    labels: np.ndarray
    folds: np.ndarray  # For cross-validation. A stroke lies in one fold, as far as possible.
    crowds: np.ndarray  # How many of its class lie in its neighbourhood, itself included.

    @property
    def neighbourhoods(self) -> float:
        """How many neighbourhoods hold each class, summed over the classes."""
        return float(np.sum(1 / self.crowds))

    @property
    def evidence(self) -> float:
        """1 for a dozen strokes or fewer, and more in proportion to the labelled area."""
        return max(1.0, self.neighbourhoods / _FEW_NEIGHBOURHOODS)

    def thinned(self, most: int) -> "LabelledPixels":
        return self.take(self.spread(most))

    def spread(self, most: int) -> np.ndarray:
        """The indices of at most so many pixels of each class, evenly spread."""
        sizes, chosen = np.bincount(self.labels), []
        for size, end in zip(sizes, sizes.cumsum(), strict=True):
            chosen.append(np.linspace(end - size, end, min(size, most), endpoint=False, dtype=int))
        return np.concatenate(chosen)

    def take(self, indices: np.ndarray) -> "LabelledPixels":
        return LabelledPixels(*(column[indices] for column in self))

    def mean(self, values: np.ndarray) -> float:
        """The mean of a value for each pixel, with all classes counting equally."""
        return float(np.mean(np.bincount(self.labels, values) / np.bincount(self.labels)))


def labelled_pixels(examples: Sequence[Example], counts: np.ndarray) -> LabelledPixels:
    """All the scribbled pixels, or a fair sample of a class whose count is large."""
    rng, chances, found = np.random.RandomState(0), _MOST_PIXELS / len(counts) / counts, []
    for number, (*_, labels) in enumerate(examples):
        flat = np.flatnonzero(marked := labels >= 0)
        flat = flat[rng.random_sample(len(flat)) < chances[labels.flat[flat]]]
        strokes = ndimage.label(marked, np.ones((3,) * labels.ndim))[0].flat[flat]
        flat = flat[np.argsort(strokes, kind="stable")]
        places = np.unravel_index(flat, labels.shape)
        found.append(np.array([np.full(len(flat), number), labels[places], *places]))
    table = np.hstack(found)
    table = table[:, np.argsort(table[1], kind="stable")]
    folds = np.concatenate([np.arange(size) * _FOLDS // size for size in np.bincount(table[1])])
    keys = *table[:2], *(table[2:] // _NEIGHBOURHOOD)
    squares = np.ravel_multi_index(keys, [key.max() + 1 for key in keys])
    _, which, crowds = np.unique(squares, return_inverse=True, return_counts=True)
    return LabelledPixels(table[0], table[2:].T, table[1], folds, crowds[which])


def values_around(
    maps: Sequence[np.ndarray], pixels: LabelledPixels, offsets: np.ndarray
) -> np.ndarray:
    """(map, pixel, offset): each example's `maps`, (map, *shape), at `offsets` from the pixels."""
    out = np.empty((len(maps[0]), len(pixels.labels), len(offsets)), np.float32)
    for number, own in enumerate(maps):
        here = pixels.images == number
        out[:, here] = values_at(own, pixels.places[here, None] + offsets)
    return out


def values_at(maps: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(map, ...) for `places` of (..., axis), which stop at the edges of (map, *shape)."""
    flat = np.ravel_multi_index(tuple(np.moveaxis(places, -1, 0)), maps.shape[1:], "clip")
    return maps.reshape(len(maps), -1).take(flat, axis=1)
