"""Keeping the strokes, so that on a scribbled image they have the classes that they were given.

Both models are cautious, since fitting every stroke would make them worse on all other pixels. So
the strokes are stored beside the model, under a fingerprint of their image. The next frame of a
video or an edited copy has another fingerprint, and gets the model's own answers.
"""

import zlib
from collections.abc import Iterable

import numpy as np

from artmap_nb.validation import require
from fastgabor.images.raster import Raster, cut

KeptStrokes = dict[str, np.ndarray]  # By fingerprint: the values and the lengths of runs of pixels.

_SIDE = 256


def _fingerprint(raster: Raster) -> str:
    """The shape and a checksum of all values, in any dtype and any kind of array or file."""
    checksum = 0
    for box in cut(raster.whole, [_SIDE] * len(raster.shape)):
        checksum = zlib.crc32(np.ascontiguousarray(raster.read(box), float).data, checksum)
    return f"{raster.shape} {checksum:08x}"


def are_strokes(labels: np.ndarray) -> bool:
    """Whether less than half of an image is labelled."""
    return bool(2 * np.count_nonzero(labels >= 0) < labels.size)


def keep(labels: Iterable[np.ndarray], rasters: list[Raster], weights: np.ndarray) -> KeptStrokes:
    """The strokes among each image's `labels`, which number the classes and are −1 elsewhere.

    A class of weight 0 is never the answer, so its strokes are left out. An image that is given
    twice keeps the strokes of both, with the later ones on top.
    """
    layers: dict[str, np.ndarray] = {}
    for own, raster in zip(labels, rasters, strict=True):
        # A whole label image is not kept, or its owner could not see how well it was learnt.
        if are_strokes(own):
            key = _fingerprint(raster)
            layers[key] = np.where(own < 0, layers[key], own) if key in layers else own
    return {key: _runs(own.ravel(), weights) for key, own in layers.items()}


def _runs(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    starts = np.r_[0, np.flatnonzero(labels[1:] != labels[:-1]) + 1]
    values = np.where(weights[labels[starts]] > 0, labels[starts], -1)
    return np.array([values, np.diff(starts, append=len(labels))], np.int64)


def draw(kept: KeptStrokes, raster: Raster, certain: np.ndarray, out: np.ndarray) -> None:
    """Give each stroke its class's row of `certain`, except where `out` is masked (0 or NaN)."""
    if not any(key.startswith(str(raster.shape)) for key in kept):  # This spares the reading.
        return
    if (runs := kept.get(_fingerprint(raster))) is None:
        return
    pixels = out.reshape(-1, *certain.shape[1:])
    # A sum of integers could wrap around, and then `repeat` would crash.
    require(runs[1].sum(dtype=float) == len(pixels), "strokes_ does not fit its image")
    labels = runs[0].astype(np.int8).repeat(runs[1])
    places = np.flatnonzero(labels >= 0)
    places = places[pixels[places] != 0 if pixels.ndim == 1 else ~np.isnan(pixels[places, 0])]
    pixels[places] = certain[labels[places]]


def check_strokes(strokes: KeptStrokes, classes: int) -> None:
    require(isinstance(strokes, dict), "strokes_ is no dictionary")
    for key, runs in strokes.items():
        fit = isinstance(runs, np.ndarray) and runs.dtype == np.int64 and runs.shape[:-1] == (2,)
        require(fit and isinstance(key, str), "strokes_ is wrong")
        is_known = np.isin(runs[0], range(-1, classes))
        require((is_known & (runs[1] > 0)).all(), "strokes_ is wrong")
