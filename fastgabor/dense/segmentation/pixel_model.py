"""Classifying each pixel by itself, for things too thin or small to have a texture."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from artmap_nb.runtime.libraries import serial_libraries
from artmap_nb.runtime.threads import runs, thread_map
from fastgabor.dense.labels import scribbled
from fastgabor.dense.maps.pooling import pool_maps
from fastgabor.dense.maps.scales import gain_of
from fastgabor.dense.maps.smoothing import REACH, smoothed
from fastgabor.dense.segmentation import perceptron
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.blocks import grown
from fastgabor.filters.fft.filtering import Filtering
from fastgabor.images.pixel_table import pixels_of
from fastgabor.images.prepare import Contrast, prepare
from fastgabor.images.raster import cut, slices_of

_SIGMAS = (0, 1, 2, 4, 8, 16)
_WAVELENGTHS, _ORIENTATIONS = (5, 10, 20), 6
_ENERGY_SIGMA = 4
_SMOOTHINGS = (0.0, 1.0, 2.0, 4.0)
_FOLDS = 3
_MOST_SAMPLES, _FEW_SAMPLES = 3000, 400
_AS_GOOD = 1.05, 0.002  # A loss within this factor and margin of the least is as good.
_SHARED_PIXELS = 1 << 15
_BLOCK = 1024

HALO = math.ceil(REACH * max(_SIGMAS))

# Nine points with a Gaussian's variance. They smooth a pixel's answer from a few of its neighbours.
_STENCIL = np.indices((3, 3)).reshape(2, -1) - 1
_STENCIL_WEIGHTS = np.outer([1, 2, 1], [1, 2, 1]).ravel() / 16


class Fit(NamedTuple):
    network: perceptron.Perceptron
    smoothing: float  # In pixels.
    error: float  # On strokes that were held out, with classes counting equally.


def feature_count(channels: int) -> int:
    return channels * len(_SIGMAS) + 2 * len(_WAVELENGTHS) + 1


def describe(channels: np.ndarray, threads: int) -> np.ndarray:
    """(feature, H, W): blurs of each channel, and the first one's brightest and darkest ridges.

    None depends on the angle, so a few strokes teach all angles.
    """
    out = np.empty((feature_count(len(channels)), *channels.shape[1:]), np.float32)
    blurs = len(channels) * len(_SIGMAS)
    out[:blurs].reshape(len(channels), len(_SIGMAS), *out.shape[1:])[:] = channels[:, None]
    planes = prepare(pixels_of([channels[0, :, :, None]]), contrast=Contrast.UNCHANGED)
    window, targets = (0, out.shape[1], 0, out.shape[2]), np.tile([0, 1], (_ORIENTATIONS, 1))
    for number, bank in enumerate(_ridge_banks()):
        start = np.array([(blurs + 2 * number) * out[0].size])
        signs = ((1 - 2 * targets) / gain_of(bank)).astype(np.float32)
        filtering = Filtering(
            planes, bank, "mirror", magnitude=False, together=True, threads=threads
        )
        filtering.run(pool_maps, out.reshape(-1), start, window, targets, signs, True)
    np.add(out[blurs], out[blurs + 1], out=out[-1])
    return smoothed(
        out, [*_SIGMAS * len(channels), *[0] * 2 * len(_WAVELENGTHS), _ENERGY_SIGMA], threads
    )


def probabilities(
    channels: np.ndarray, model: perceptron.Perceptron, smoothing: float, threads: int
) -> np.ndarray:
    """(class, H, W): each pixel's probabilities, smoothed over `smoothing` pixels."""
    features = describe(channels, threads).reshape(-1, channels[0].size)
    out = np.empty((model.output.shape[1], features.shape[1]), np.float32)

    def run(some: slice) -> None:
        out[:, some] = perceptron.probabilities(model, features[:, some])

    with serial_libraries():
        thread_map(run, runs(out.shape[1], _SHARED_PIXELS), threads)
    return smoothed(out.reshape(-1, *channels.shape[1:]), smoothing, threads)


def error_of_levels(
    images: Sequence[np.ndarray], scribbles: Sequence[np.ndarray], classes: int
) -> float:
    """How often the held-out pixel with the nearest brightness and colour has another label."""
    places, labels, folds = _chosen_pixels(scribbles, classes, _FEW_SAMPLES)
    levels = np.empty((len(images[0]), len(labels)), np.float32)
    for number, channels in enumerate(images):
        own = places[0] == number
        y, x = places[1:, own, None] + np.indices((5, 5)).reshape(2, 1, -1) - 2
        y, x = y.clip(0, channels.shape[1] - 1), x.clip(0, channels.shape[2] - 1)
        levels[:, own] = channels[:, y, x].mean(axis=2)
    distances = ((levels[:, :, None] - levels[:, None]) ** 2).sum(axis=0)
    distances[folds == folds[:, None]] = np.inf
    return float(np.mean(labels[distances.argmin(axis=1)] != labels))


def fit(
    images: Sequence[np.ndarray], scribbles: Sequence[np.ndarray], classes: int, threads: int
) -> Fit:
    """From each image's channels and labels, with −1 for none."""
    places, labels, folds = _chosen_pixels(scribbles, classes, max(_MOST_SAMPLES, 150 * classes))
    offsets = np.hstack([np.rint(_STENCIL * sigma * 2**0.5).astype(int) for sigma in _SMOOTHINGS])
    around = np.empty((feature_count(len(images[0])), len(labels), offsets.shape[1]), np.float32)
    for number, channels in enumerate(images):
        shape = channels.shape[1:]
        for box in cut(tuple(map(range, shape)), (_BLOCK, _BLOCK)):
            inside = places[0] == number
            for span, along in zip(box, places[1:], strict=True):
                inside &= (along >= span.start) & (along < span.stop)
            if inside.any():
                read = grown(box, (HALO, HALO), shape)
                y, x = (
                    (along[inside, None] + steps - span.start).clip(0, len(span) - 1)
                    for along, steps, span in zip(places[1:], offsets, read, strict=True)
                )
                features = describe(channels[:, *slices_of(read)], threads)
                around[:, inside] = features.reshape(len(features), -1).take(
                    y * len(read[1]) + x, 1
                )

    # Each network leaves out one fold, unless that is all that a class has. The last sees all.
    subsets = [
        kept | (np.bincount(labels[kept], minlength=classes) == 0)[labels]
        for kept in folds != np.arange(_FOLDS + 1)[:, None]
    ]
    *others, whole = perceptron.train(around[..., 0].T, labels, np.array(subsets))
    answers = np.empty((classes, len(labels), len(_SMOOTHINGS)))
    for fold, model in enumerate(others):
        found = perceptron.probabilities(model, around[:, folds == fold].reshape(len(around), -1))
        stencils = found.reshape(classes, -1, len(_SMOOTHINGS), len(_STENCIL_WEIGHTS))
        answers[:, folds == fold] = stencils @ _STENCIL_WEIGHTS
    weights, truth = 1 / (classes * np.bincount(labels)[labels]), np.eye(classes)[:, labels, None]
    losses = weights @ ((answers - truth) ** 2).sum(axis=0)
    best = int(np.argmax(losses <= _AS_GOOD[0] * losses.min() + _AS_GOOD[1]))
    return Fit(
        whole, _SMOOTHINGS[best], float(weights @ (answers[..., best].argmax(axis=0) != labels))
    )


def _chosen_pixels(
    scribbles: Sequence[np.ndarray], classes: int, most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some scribbled pixels' (image, row, column), labels and folds. A fold has whole strokes."""
    found = []
    for number, labels in enumerate(scribbles):
        strokes = ndimage.label(labels >= 0, np.ones((3, 3)))[0]
        y, x = scribbled(labels)
        order = np.argsort(strokes[y, x], kind="stable")
        found.append(np.array([np.full(len(y), number), y, x, labels[y, x]])[:, order])
    pixels, chosen, folds = np.hstack(found), [], []
    for label in range(classes):
        own = np.flatnonzero(pixels[3] == label)
        count = min(len(own), most // classes)
        chosen.append(own[np.arange(count) * len(own) // count])
        folds.append(np.arange(count) * _FOLDS // count)
    pixels = pixels[:, np.concatenate(chosen)]
    return pixels[:3], pixels[3], np.concatenate(folds)


@functools.cache
def _ridge_banks() -> list[GaborBank]:
    return [
        GaborBank(wavelength, orientations=_ORIENTATIONS, bandwidth=2, phase=0, zero_mean=True)
        for wavelength in _WAVELENGTHS
    ]
