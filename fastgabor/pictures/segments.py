"""A segmentation, laid over its image."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor

from fastgabor.images.resize import nearest_resized
from fastgabor.pictures.drawing import viewable

# Okabe and Ito's, which the colour-blind can tell apart too.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#f0e442", "#56b4e9", "#d55e00")
_GOLDEN_ANGLE = 137.5
_TINT = 0.4


def draw_segments(
    pixels: np.ndarray, labels: np.ndarray, classes: Sequence[int], side: int
) -> Image.Image:
    """(H, W, C) `pixels` with each of the rising `classes` tinted, and white boundaries.

    Label 0, for masked and missing pixels, stays untinted unless it is one of the classes.
    """
    picture = viewable(pixels, side)
    labels = nearest_resized(labels, picture.size[::-1])
    numbers = np.searchsorted(classes, labels)
    more = (f"hsv({n * _GOLDEN_ANGLE % 360}, 80%, {95 - n % 3 * 20}%)" for n in range(len(classes)))
    palette = np.array([ImageColor.getrgb(name) for name in (*_COLOURS, *more)], np.uint8)
    tinted = np.array(Image.blend(picture, Image.fromarray(palette[numbers]), _TINT))
    tinted = np.where(np.isin(labels, classes)[..., None], tinted, np.asarray(picture))
    tinted[1:][labels[1:] != labels[:-1]] = tinted[:, 1:][labels[:, 1:] != labels[:, :-1]] = 255
    return Image.fromarray(tinted)
