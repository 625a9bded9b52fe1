"""Classifying each pixel by itself, for things too thin or small to have a texture."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.threads import runs, thread_map
from fastgabor.dense.maps.smoothing import REACH, smoothed
from fastgabor.dense.segmentation import forest, perceptron, scarcity
from fastgabor.dense.segmentation.channels import Mixing
from fastgabor.dense.segmentation.examples import Example, LabelledPixels, values_at
from fastgabor.dense.segmentation.forest import Forest
from fastgabor.dense.segmentation.perceptron import Lesson, Perceptron
from fastgabor.dense.segmentation.pixel_features import FEW_CLASSES, Favoured, PixelFeatures
from fastgabor.filters.blocks import grown, within
from fastgabor.images.raster import Box, slices_of

_SMOOTHINGS = (0.0, 1.0, 2.0, 4.0)
# Strokes mostly lie well inside things, which flatters wide smoothing. So its loss is multiplied.
_HANDICAPS, _NEGLIGIBLE_LOSS = (1, 1.06, 1.35, 1.5), 0.01
_UNLABELLED, _UNLABELLED_VOXELS = 1500, 60_000  # Of each block.
_PAIRS = 1000  # Of each block.
_TESTED = 600  # Pixels on which the smoothing is chosen.
_TREE_SAMPLES = 2000  # More evidence brings up to ten times as many.
_SHARED_PIXELS = 1 << 15


class Voters(NamedTuple):
    """A network, and perhaps trees."""

    network: Perceptron
    trees: Forest | None = None

    @classmethod
    def of(cls, arrays: Sequence[np.ndarray]) -> "Voters":
        return cls(Perceptron(*arrays[:3]), Forest(*arrays[3:]) if arrays[3:] else None)

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return *self.network, *(self.trees or ())

    def probabilities(self, features: np.ndarray, some: slice = slice(None)) -> np.ndarray:
        """(class, sample) for `some` samples of the float32 (feature, sample)."""
        shares = perceptron.probabilities(self.network, features, some)
        if self.trees:
            self.trees.join(features, some, self.network.limits, shares)
        return shares


class PixelFit(NamedTuple):
    voters: Voters
    smoothing: float  # In the features' units.
    own_error: float  # On the strokes that it learnt from, with all classes counting equally.
    coarseness: float  # The correlation of its answers some way apart: near 0 for thin things.
    features: np.ndarray | None  # Those of the only example, if they were made in one block.


class PixelModel(NamedTuple):
    features: PixelFeatures
    voters: Voters
    smoothing: float

    def halo(self, spacing: Sequence[float]) -> list[int]:
        return np.add(self.features.reach(spacing), self._blur_reach(spacing)).tolist()

    def answers(
        self,
        channels: np.ndarray,
        inside: np.ndarray | None,
        spacing: tuple[float, ...],
        box: Box,
        known: np.ndarray | None,
        winners: bool,
        threads: int,
    ) -> np.ndarray:
        """The probabilities, (class, *box), or the `winners` among them, for (channel, *shape).

        `known` are its features, if they are at hand.
        """
        wide = grown(box, self._blur_reach(spacing), channels.shape[1:])
        if known is not None:
            values, place = known, wide
        else:
            values, place = self.features.describe(channels, spacing, wide, threads)
        columns = values.reshape(len(values), -1)
        out = np.empty((self.voters.network.output.shape[1], *values.shape[1:]), np.float32)
        score = self.voters.probabilities
        if winners and not self.smoothing and not self.voters.trees:  # The softmax changes nothing.
            score = functools.partial(perceptron.logits_of, self.voters.network)

        def run(some: slice) -> None:
            out.reshape(len(out), -1)[:, some] = score(columns, some)

        thread_map(run, runs(columns.shape[1], _SHARED_PIXELS), threads)
        out = np.ascontiguousarray(out[:, *slices_of(place)])
        inside = None if inside is None else inside[slices_of(wide)]
        smoothed(out, [self.smoothing * self.features.steps(spacing)], threads, inside)
        out = out[:, *slices_of(within(box, wide))]
        return perceptron.winners(out) if winners else out

    def _blur_reach(self, spacing: Sequence[float]) -> list[int]:
        return list(map(math.ceil, REACH * self.smoothing * self.features.steps(spacing)))


def fit(
    examples: Sequence[Example],
    pixels: LabelledPixels,
    counts: np.ndarray,
    weights: np.ndarray,
    mixing: Mixing,
    features: PixelFeatures,
    favoured: Favoured,
    distance: int,
    threads: int,
) -> PixelFit:
    """Train a network, and find how widely its answers should be smoothed.

    `counts` are the labelled pixels of each class, and `weights` what each pixel of it weighs.
    The coarseness is measured between pixels that lie `distance` apart.
    """
    shares, evidence = counts * weights / (counts @ weights), pixels.evidence
    test = pixels.thinned(max(_TESTED // len(shares), 50))
    offsets, stencils = _stencils(pixels.places.shape[1])
    samples, unlabelled, around, pairs, whole = _sample(
        examples, pixels, test, offsets, distance, mixing, features, threads
    )
    doubts = features.doubts(len(mixing.matrix), favoured)
    # The pixels of a dab repeat each other, so within a class they count for less than those of a
    # long stroke. That did not help with many classes, which are mostly marked by filled shapes.
    discount = 0.75 / evidence if len(shares) <= FEW_CLASSES else 0.0
    each = pixels.crowds**-discount
    each *= (shares / np.bincount(pixels.labels, each))[pixels.labels]
    lesson = Lesson(samples, pixels.labels, each, unlabelled, doubts, evidence)
    network = perceptron.train(lesson)
    if pixels.places.shape[1] == 3:
        network = scarcity.tightened(network, lesson, counts)
    else:
        network = scarcity.made_wary(network, lesson, counts)
        if evidence >= perceptron.PLENTY:
            network = scarcity.made_generous(network, shares)
    voters, inputs = Voters(network), features.for_trees(len(mixing.matrix), len(counts), favoured)
    some = pixels.spread(round(_TREE_SAMPLES * min(evidence**0.5, 10)) // len(counts))
    if len(inputs) and len(some) >= 2 * len(counts):  # scikit-learn warns about fewer.
        labels, limits = pixels.labels[some], network.limits
        trees = forest.grow(samples[some], labels, inputs, limits, counts, weights)
        voters = Voters(network, trees)
    answers = voters.probabilities(around.reshape(len(around), -1))
    answers = answers.reshape(len(shares), -1, len(offsets)) @ stencils
    squares = ((answers - np.eye(len(shares))[:, test.labels, None]) ** 2).sum(axis=0)
    losses = _NEGLIGIBLE_LOSS + np.array([test.mean(column) for column in squares.T])
    best = int(np.argmin(losses * _HANDICAPS))
    error = test.mean(answers[..., best].argmax(axis=0) != test.labels)
    return PixelFit(voters, _SMOOTHINGS[best], error, _coarseness(voters, pairs), whole)


def _coarseness(voters: Voters, pairs: np.ndarray) -> float:
    """The classes' mean correlation between the answers for (feature, 2, pair)."""
    shares = voters.probabilities(pairs.reshape(len(pairs), -1))
    shares -= shares.mean(axis=1, keepdims=True)
    first, second = np.split(shares, 2, axis=1)
    return float(np.mean((first * second).mean(axis=1) / (shares.var(axis=1) + 1e-9)))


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
    pixels: LabelledPixels,
    test: LabelledPixels,
    offsets: np.ndarray,
    distance: int,
    mixing: Mixing,
    features: PixelFeatures,
    threads: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
    """The features of the labelled pixels, of some unlabelled ones, and around those of `test`.

    The first two are (pixel, feature), and the third is (feature, pixel, offset). Then come pairs
    of pixels at a `distance`, as (feature, 2, pair), and `PixelFit.features`. Only the blocks that
    hold strokes are filtered.
    """
    rng, count = np.random.RandomState(0), features.count(len(mixing.matrix))
    samples, unlabelled, whole = np.empty((len(pixels.labels), count), np.float32), [], None
    around, pairs = np.empty((count, len(test.labels), len(offsets)), np.float32), []
    jumps = distance * np.eye(offsets.shape[1], dtype=int)[np.arange(_PAIRS) % offsets.shape[1]]
    for number, ((planes, inside, _), spacing, labels) in enumerate(examples):
        steps = np.rint(offsets * features.steps(spacing)).astype(int)
        for box in features.blocks(labels.shape, len(mixing.matrix)):
            here, tested = (_within(own, number, box) for own in (pixels, test))
            if not here.any():
                continue
            wide = grown(box, steps.max(axis=0).tolist(), labels.shape)
            read, corner = grown(wide, features.reach(spacing), labels.shape), [a[0] for a in wide]
            channels = mixing.apply(planes[:, *slices_of(read)])
            values, place = features.describe(channels, spacing, within(wide, read), threads)
            at, sides = functools.partial(_values_in, values, place), tuple(map(len, wide))
            samples[here] = at(pixels.places[here] - corner).T
            around[:, tested] = at(test.places[tested, None] + steps - corner)
            valid = None if inside is None else np.flatnonzero(inside[slices_of(wide)])
            wanted = _UNLABELLED if labels.ndim == 2 else _UNLABELLED_VOXELS
            some = rng.choice(math.prod(sides) if valid is None else valid, wanted)
            places = np.transpose(np.unravel_index(some, sides))
            unlabelled.append(at(places).T)
            pairs.append(at(np.array([places[:_PAIRS], places[:_PAIRS] + jumps])))
            if len(examples) == 1 and sides == labels.shape:
                whole = values
    return samples, np.vstack(unlabelled), around, np.dstack(pairs), whole


def _values_in(maps: np.ndarray, box: Box, places: np.ndarray) -> np.ndarray:
    """`values_at` for a `box` of the maps, without copying it."""
    starts, lasts = np.transpose([(span[0], span[-1]) for span in box])
    return values_at(maps, (places + starts).clip(starts, lasts))


def _within(pixels: LabelledPixels, image: int, box: Box) -> np.ndarray:
    starts, stops = np.transpose([(span.start, span.stop) for span in box])
    inside = ((pixels.places >= starts) & (pixels.places < stops)).all(axis=1)
    return np.asarray(inside & (pixels.images == image))
