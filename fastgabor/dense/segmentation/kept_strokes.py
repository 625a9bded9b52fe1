"""Keeping the strokes, so that on a scribbled image they have the classes that they were given.

Both models are cautious, since fitting every stroke would make them worse on all other pixels. So
the strokes are stored beside the model, under a fingerprint of their image.
"""

import hashlib
from collections.abc import Iterable

import numpy as np

from artmap_nb.validation import require

KeptStrokes = dict[str, np.ndarray]  # By fingerprint: the values and the lengths of runs of pixels.


def fingerprint(shape: tuple[int, ...], sampled_values: np.ndarray) -> str:
    """It is the same for an image in any dtype and any kind of array or file."""
    return hashlib.sha256(repr(shape).encode() + sampled_values.tobytes()).hexdigest()


def are_strokes(labels: np.ndarray) -> bool:
    """Whether less than half of an image is labelled."""
    return bool(2 * np.count_nonzero(labels >= 0) < labels.size)


def keep(
    labels: Iterable[np.ndarray], samples: list[np.ndarray], weights: np.ndarray
) -> KeptStrokes:
    """The strokes among each image's `labels`, which number the classes and are −1 elsewhere.

    A class of weight 0 is never the answer, so its strokes are left out.
    """
    kept = {}
    for own, sampled_values in zip(labels, samples, strict=True):
        # A whole label image is not kept, or its owner could not see how well it was learnt.
        if are_strokes(own):
            flat = own.ravel()
            starts = np.r_[0, np.flatnonzero(flat[1:] != flat[:-1]) + 1]
            values = np.where(weights[flat[starts]] > 0, flat[starts], -1)
            runs = np.array([values, np.diff(starts, append=len(flat))], np.int64)
            kept[fingerprint(own.shape, sampled_values)] = runs
    return kept


def draw(runs: np.ndarray, certain: np.ndarray, out: np.ndarray) -> None:
    """Give each stroke its class's row of `certain`, except where `out` is masked (0 or NaN)."""
    pixels = out.reshape(-1, *certain.shape[1:])
    require(runs[1].sum() == len(pixels), "strokes_ does not fit its image")
    labels = runs[0].astype(np.int8).repeat(runs[1])
    places = np.flatnonzero(labels >= 0)
    places = places[pixels[places] != 0 if pixels.ndim == 1 else ~np.isnan(pixels[places, 0])]
    pixels[places] = certain[labels[places]]


def check_strokes(strokes: KeptStrokes, classes: int) -> None:
    require(isinstance(strokes, dict), "strokes_ is no dictionary")
    for runs in strokes.values():
        fit = isinstance(runs, np.ndarray) and runs.dtype == np.int64 and runs.shape[:-1] == (2,)
        require(fit and (runs[0] < classes).all() and (runs[1] > 0).all(), "strokes_ is wrong")
