"""Choosing between regions of texture and single pixels, by how well each explains scribbles."""

import functools
from typing import Literal, NamedTuple

import numpy as np

from fastgabor.dense.labels import scribbled
from fastgabor.dense.segmentation import cells, pixel_model, textures
from fastgabor.dense.segmentation.growing import grow_textures
from fastgabor.filters.bank import GaborBank

# Each of these is a share of the scribbles that a model gets wrong.
_PLAIN = 0.05  # If brightness and colour alone do this well, single pixels are tried first.
_CLEAR = 0.005  # If single pixels then do this well, textures are not tried.
_HOPELESS = 0.1  # If the textures' first guess is worse, they are given up unless pixels fail too.
_GOOD = 0.03  # If the textures do this well, single pixels are not tried.

_WIDE = 4  # A smoothing of this many pixels removes small things.

Smoothing = Literal["regions"] | float


class Examples(NamedTuple):
    images: list[np.ndarray]  # (channel, H, W)
    textured: np.ndarray
    labels: list[np.ndarray]  # From 0, and −1 for none.
    classes: int
    side: int  # Of a cell.
    bank: GaborBank


def learn(
    examples: Examples, smooth: Smoothing | Literal["auto"], threads: int
) -> tuple[Smoothing, tuple[np.ndarray, ...]]:
    """The smoothing, and its `Textures` or `Perceptron`. A model that cannot win is not fitted."""
    images, textured, labels, classes, side, bank = examples
    pixels = functools.cache(lambda: pixel_model.fit(images, labels, classes, threads))
    if not isinstance(smooth, str):
        return float(smooth), pixels().network

    def hopeless(error: float) -> bool:
        return smooth == "auto" and error > _HOPELESS and pixels().error < 2 * error

    plain = smooth == "auto" and pixel_model.error_of_levels(images, labels, classes) <= _PLAIN
    if not (plain and pixels().error <= _CLEAR):
        described = [cells.describe(image, textured, side, bank, threads) for image in images]
        if found := grow_textures(described, labels, classes, hopeless, threads):
            error = 0 if smooth == "regions" else _error(described, labels, found, threads)
            if (error <= _GOOD and not plain) or _beats(error, pixels()):
                return "regions", found
    return pixels().smoothing, pixels().network


def _beats(error: float, pixels: pixel_model.Fit) -> bool:
    """Whether the textures, which get this share of the strokes wrong, are the better model.

    They were fitted to the strokes that test them, so they must win clearly. A tie is enough if
    single pixels need wide smoothing, since those would then lose small things too.
    """
    if pixels.smoothing >= _WIDE:
        return error <= max(_GOOD, pixels.error)
    return 2 * error < pixels.error


def _error(
    images: list[cells.Cells], labels: list[np.ndarray], found: textures.Textures, threads: int
) -> float:
    """The share of scribbled pixels that the textures get wrong, with classes counting equally."""
    wrong = seen = np.zeros(found.classes[-1] + 1)
    for described, own in zip(images, labels, strict=True):
        y, x = scribbled(own)
        best = textures.votes(described, found, threads).argmax(axis=0)
        missed = best[2 * y // described.side, 2 * x // described.side] != own[y, x]
        wrong = wrong + np.bincount(own[y, x], missed, len(wrong))
        seen = seen + np.bincount(own[y, x], minlength=len(seen))
    return float((wrong / seen).mean())
