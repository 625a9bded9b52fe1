"""Classifying each pixel by itself, for things too thin or small to have a texture."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.threads import runs, thread_map
from fastgabor.dense.maps.smoothing import REACH, smoothed
from fastgabor.dense.segmentation import perceptron
from fastgabor.dense.segmentation.channels import Mixing
from fastgabor.dense.segmentation.examples import FOLDS, Example, Pixels, values_at
from fastgabor.dense.segmentation.perceptron import Lesson, Perceptron
from fastgabor.dense.segmentation.pixel_features import PixelFeatures
from fastgabor.filters.blocks import grown, within
from fastgabor.images.raster import Box, slices_of

_SMOOTHINGS = (0.0, 1.0, 2.0, 4.0)
_AS_GOOD = 1.02, 0.002  # A loss within this factor and margin of the least is as good.
_FEW_LOOKS = 60  # The neighbourhoods that a dozen strokes touch.
_UNLABELLED = 2000
_TESTED = 900  # Pixels on which the smoothing is chosen.
_BRIEF = 300  # Steps of training that are enough for choosing it.
_SHARED_PIXELS = 1 << 15
_MOST_KEPT = 1 << 25  # Values of one image's features that are kept for predicting it.


class Described(NamedTuple):
    """A whole image's features. People mostly predict the image that they have just scribbled."""

    channels: np.ndarray
    spacing: tuple[float, ...]
    features: np.ndarray


class Fit(NamedTuple):
    network: Perceptron
    smoothing: float  # In the features' units.
    own_error: float  # On the strokes that it learnt from, with all classes counting equally.
    held_out_error: float
    described: Described | None


class PixelModel(NamedTuple):
    features: PixelFeatures
    network: Perceptron
    smoothing: float

    def halo(self, spacing: Sequence[float]) -> list[int]:
        return np.add(self.features.reach(spacing), self._blur_reach(spacing)).tolist()

    def probabilities(
        self,
        channels: np.ndarray,
        inside: np.ndarray | None,
        spacing: tuple[float, ...],
        box: Box,
        known: Described | None,
        threads: int,
    ) -> np.ndarray:
        """(class, *box) for (channel, *shape). `known` features are used if they are its own."""
        wide = grown(box, self._blur_reach(spacing), channels.shape[1:])
        if known and known.spacing == spacing and np.array_equal(known.channels, channels):
            values = known.features[:, *slices_of(wide)]
        else:
            values = self.features.describe(channels, spacing, wide, threads)
        columns = values.reshape(len(values), -1)
        out = np.empty((self.network.output.shape[1], *values.shape[1:]), np.float32)

        def run(some: slice) -> None:
            answers = perceptron.probabilities(self.network, columns[:, some])
            out.reshape(len(out), -1)[:, some] = answers

        thread_map(run, runs(columns.shape[1], _SHARED_PIXELS), threads)
        inside = None if inside is None else inside[slices_of(wide)]
        smoothed(out, [self.smoothing * self.features.steps(spacing)], threads, inside)
        return out[:, *slices_of(within(box, wide))]

    def _blur_reach(self, spacing: Sequence[float]) -> list[int]:
        return list(map(math.ceil, REACH * self.smoothing * self.features.steps(spacing)))


def fit(
    examples: Sequence[Example],
    pixels: Pixels,
    shares: np.ndarray,
    mixing: Mixing,
    features: PixelFeatures,
    threads: int,
) -> Fit:
    """Train a network, and find the least smoothing that does as well as any on held-out strokes."""
    tested = pixels.thinned(max(_TESTED // len(shares), 50))
    test, (offsets, stencils) = pixels.take(tested), _stencils(pixels.places.shape[1])
    samples, unlabelled, around, described = _sample(
        examples, pixels, test, offsets, mixing, features, threads
    )
    evidence = max(1.0, pixels.neighbourhoods() / _FEW_LOOKS)
    doubts = features.doubts(len(mixing.matrix))
    lesson = Lesson(samples, pixels.labels, unlabelled, shares, doubts, evidence)
    # Each network leaves out one fold, unless that is all that a class has. The last sees all.
    subsets = np.array(
        [
            kept | (np.bincount(pixels.labels[kept], minlength=len(shares)) == 0)[pixels.labels]
            for kept in pixels.folds != np.arange(FOLDS + 1)[:, None]
        ]
    )
    *others, network = perceptron.train(lesson, subsets, min(lesson.steps, _BRIEF))
    if lesson.steps > _BRIEF:
        (network,) = perceptron.train(lesson, subsets[-1:], lesson.steps)

    def answers_of(model: Perceptron, values: np.ndarray) -> np.ndarray:
        found = perceptron.probabilities(model, values.reshape(len(values), -1))
        return found.reshape(len(shares), -1, len(offsets)) @ stencils

    answers = np.empty((len(shares), len(tested), len(_SMOOTHINGS)))
    for fold, model in enumerate(others):
        answers[:, test.folds == fold] = answers_of(model, around[:, test.folds == fold])
    # Smoothing always helps answers that are no better than chance, so the strokes that the network
    # has seen count too: it must not lose those.
    truth, seen = np.eye(len(shares))[:, test.labels, None], answers_of(network, around)
    squares = ((answers - truth) ** 2 + (seen - truth) ** 2).sum(axis=0)
    losses = 1 / (len(shares) * np.bincount(test.labels)[test.labels]) @ squares
    best = int(np.argmax(losses <= _AS_GOOD[0] * losses.min() + _AS_GOOD[1]))
    own, held_out = (test.error(found[..., best].argmax(axis=0)) for found in (seen, answers))
    return Fit(network, _SMOOTHINGS[best], own, held_out, described)


def _stencils(rank: int) -> tuple[np.ndarray, np.ndarray]:
    """(offset, axis) and (offset, smoothing): a few neighbours that stand in for each Gaussian."""
    corners = np.array(list(itertools.product((-1, 0, 1), repeat=rank)))
    weights = np.where(corners, 0.25, 0.5).prod(axis=1)
    points = np.vstack([corners * sigma * 2**0.5 for sigma in _SMOOTHINGS])
    offsets, which = np.unique(points, axis=0, return_inverse=True)
    stencils = np.zeros((len(offsets), len(_SMOOTHINGS)), np.float32)
    for smoothing, own in enumerate(which.reshape(len(_SMOOTHINGS), -1)):
        np.add.at(stencils[:, smoothing], own, weights)
    return offsets, stencils


def _sample(
    examples: Sequence[Example],
    pixels: Pixels,
    test: Pixels,
    offsets: np.ndarray,
    mixing: Mixing,
    features: PixelFeatures,
    threads: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Described | None]:
    """The features of the labelled pixels, of some unlabelled ones, and around those of `test`.

    The first two are (pixel, feature), and the third is (feature, pixel, offset). Only the blocks
    that hold strokes are filtered.
    """
    rng, count = np.random.RandomState(0), len(features.doubts(len(mixing.matrix)))
    samples, unlabelled, described = np.empty((len(pixels.labels), count), np.float32), [], None
    around = np.empty((count, len(test.labels), len(offsets)), np.float32)
    for number, ((planes, inside, _), spacing, labels) in enumerate(examples):
        steps = np.rint(offsets * features.steps(spacing)).astype(int)
        for box in features.blocks(labels.shape, len(mixing.matrix)):
            here, tested = (_within(own, number, box) for own in (pixels, test))
            if not here.any():
                continue
            wide = grown(box, steps.max(axis=0).tolist(), labels.shape)
            read, corner = grown(wide, features.reach(spacing), labels.shape), [a[0] for a in wide]
            channels = mixing.apply(planes[:, *slices_of(read)])
            values = features.describe(channels, spacing, within(wide, read), threads)
            samples[here] = values_at(values, pixels.places[here] - corner).T
            around[:, tested] = values_at(values, test.places[tested, None] + steps - corner)
            valid = None if inside is None else np.flatnonzero(inside[slices_of(wide)])
            some = rng.choice(values[0].size if valid is None else valid, _UNLABELLED)
            unlabelled.append(values.reshape(count, -1).take(some, axis=1).T)
            if len(examples) == 1 and values[0].size == labels.size <= _MOST_KEPT / count:
                described = Described(channels, spacing, values)
    return samples, np.vstack(unlabelled), around, described


def _within(pixels: Pixels, image: int, box: Box) -> np.ndarray:
    starts, stops = np.transpose([(span.start, span.stop) for span in box])
    inside = ((pixels.places >= starts) & (pixels.places < stops)).all(axis=1)
    return np.asarray(inside & (pixels.images == image))
