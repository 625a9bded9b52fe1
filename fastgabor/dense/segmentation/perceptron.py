"""A small neural network: one hidden layer of rectified units, and a softmax.

A few strokes hold many pixels but little evidence, and a network would simply learn them by heart.
So weights decay, noise is added to the inputs, and features count for less if they do not tell the
classes apart by themselves.

Unlabelled pixels help too: the network learns to give a noisy copy of each the answer that it gives
the clean one, only more surely, which moves the boundaries between classes to where few pixels lie.
That pull is weak, since a strong one wipes out a class that overlaps another. All of this fades as
the evidence grows.
"""

import math
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import (
    LANES,
    aligned_empty,
    load,
    padded,
    pointer_to,
    store,
)
from fastgabor.numerics.block import WIDTH, multiply_block
from fastgabor.numerics.lanes import constant, larger

PLENTY = 10  # With this much evidence, batches and the hidden layer are three times as large.

# These hold for two classes and little evidence.
_DECAY, _NOISE, _SELF_TRAINING, _CLIPPED = 0.025, 0.9, 1.2, 0.02
_STEPS, _BATCH, _RATE, _UNITS = 90, 96, 0.025, 24

_MOST_STEPS = 8000
_RARE = 0.25  # A class is rare if it has less than this part of an equal share.
_NOISE_ROWS = 1024
_UNIT_ROWS, _CLASS_ROWS = 6, 2  # The units, and the classes, that are summed in registers at once.
_RUN = 17 * WIDTH  # Samples that stay in the cache together. A power of two would thrash it.


class Perceptron(NamedTuple):
    limits: np.ndarray  # (2, feature): inputs are clipped to these, so that it never extrapolates.
    hidden: np.ndarray  # (feature + 1, unit); the last row is the bias.
    output: np.ndarray  # (unit + 1, class)


class Lesson(NamedTuple):
    """What a network learns from."""

    samples: np.ndarray  # (sample, feature)
    labels: np.ndarray  # From 0, with none unused.
    weights: np.ndarray  # Each sample's share of the loss.
    unlabelled: np.ndarray  # (sample, feature)
    doubts: np.ndarray  # Each feature is divided by this, so that it needs more evidence to count.
    evidence: float  # As `LabelledPixels.evidence` counts it.


def train(lesson: Lesson) -> Perceptron:
    """Train a network by Adam, for as many steps as the evidence is worth."""
    rng, evidence = np.random.RandomState(0), lesson.evidence
    classes = len(shares := np.bincount(lesson.labels, lesson.weights))
    # A rare class would be lost among the others. So it is learnt as if it were commoner, with more
    # steps and less caution, and it gets its true share back at the end.
    lifts = np.maximum(1, _RARE / classes / np.where(shares > 0, shares, 1))
    weights, shares = lesson.weights * lifts[lesson.labels], shares * lifts
    caution = (2 / classes) ** 4 / lifts.max() / evidence
    length = min(lifts.max(), 2) * max(1, evidence / 1.5) ** 0.75
    steps = round(min(_STEPS * length, _MOST_STEPS))
    batch, width = (size * (3 if evidence >= PLENTY else 1) for size in (_BATCH, _UNITS))
    extra = batch // 2 if evidence < PLENTY and classes <= 4 else 0
    self_training = _SELF_TRAINING * caution / max(extra, 1)
    limits, mean, scale = _input_scaling(lesson)
    rows = np.ones((len(lesson.samples) + len(lesson.unlabelled), len(mean) + 1), np.float32)
    rows[:, :-1] = (np.vstack([lesson.samples, lesson.unlabelled]).clip(*limits) - mean) * scale
    noise = np.zeros((_NOISE_ROWS, rows.shape[1]), np.float32)
    noise[:, :-1] = _NOISE / math.sqrt(evidence) * rng.standard_normal((_NOISE_ROWS, len(mean)))
    picks, pulls = _draw(weights, shares[lesson.labels], (steps, batch), rng)
    labels = lesson.labels[picks]
    # A batch holds labelled rows, then `extra` unlabelled ones, and then those again without noise.
    free, noisy = rng.randint(len(lesson.samples), len(rows), (steps, extra)), batch + extra

    # The rows of `state` are the weights, their gradient and decay, and Adam's two moments. Both
    # layers are views of it, so that one call updates them.
    cut = rows.shape[1] * width
    state = np.zeros((5, cut + classes * (width + 1)), np.float32)
    hidden, hidden_gradient, hidden_decay = state[:3, :cut].reshape(3, -1, width)
    output, output_gradient, output_decay = state[:3, cut:].reshape(3, classes, -1)
    hidden[:-1] = rng.standard_normal((len(mean), width)) / math.sqrt(len(mean))
    output[:, -1] = np.log(shares + 1e-9)
    hidden_decay[:-1] = output_decay[:, :-1] = _DECAY * caution
    zeros = np.zeros((noisy + extra, width), np.float32)  # Quicker than a plain 0.
    starts = rng.randint(_NOISE_ROWS - noisy, size=steps).tolist()
    for step, chosen in enumerate(np.hstack([picks, free, free])):
        inputs = rows.take(chosen, axis=0)
        inputs[:noisy] += noise[starts[step] : starts[step] + noisy]
        units = np.maximum(inputs @ hidden, zeros)
        errors, trust = output[:, :-1] @ units.T, min(1, 2 * step / steps)
        _to_errors(errors, output[:, -1], labels[step], pulls[step], trust * self_training)
        inputs, units, errors = inputs[:noisy], units[:noisy], errors[:, :noisy]
        output_gradient[:, :-1], output_gradient[:, -1] = errors @ units, errors.sum(axis=1)
        np.matmul(inputs.T, errors.T @ output[:, :-1] * (units > 0), out=hidden_gradient)
        correction = math.sqrt(1 - 0.99 ** (step + 1)) / (1 - 0.9 ** (step + 1))
        _adam(state, _RATE * _UNITS / width * (1 - step / steps) * correction)
    output[:, -1] -= np.log(lifts)
    hidden[:-1] *= scale[:, None]
    hidden[-1] -= mean @ hidden[:-1]
    return Perceptron(limits, hidden.copy(), output.T.copy())


def _draw(
    weights: np.ndarray, shares: np.ndarray, shape: tuple[int, int], rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Each batch's samples and the weights of their errors. `shares` are those of their classes.

    Rare classes are drawn more often than their share, and weigh less in return.
    """
    boosts = 1 / np.sqrt(np.maximum(shares, 1e-9))
    boosts /= weights @ boosts
    places = (np.arange(shape[1]) + rng.random_sample(shape)) / shape[1]
    picks = np.searchsorted((weights * boosts).cumsum()[:-1], places, "right")
    return picks, (1 / (shape[1] * boosts[picks])).astype(np.float32)


@kernel
def _to_errors(
    logits: np.ndarray, biases: np.ndarray, labels: np.ndarray, pulls: np.ndarray, self_pull: float
) -> None:
    """Turn a batch's `logits`, (class, row), into the gradient of its loss.

    Labelled rows are pulled to their `labels`, and unlabelled ones to a surer version of their
    clean copy's answer. In NumPy these small steps would take half of the training's time.
    """
    (classes, rows), batch = logits.shape, len(labels)
    extra = (rows - batch) // 2
    for row in range(rows - 1, -1, -1):  # The clean copies must be ready before their noisy ones.
        most, total, squares = np.float32(-np.inf), np.float32(0), np.float32(0)
        for label in range(classes):
            logits[label, row] += biases[label]
            most = max(most, logits[label, row])
        for label in range(classes):
            logits[label, row] = math.exp(max(logits[label, row] - most, np.float32(-30)))
            total += logits[label, row]
            squares += logits[label, row] * logits[label, row]
        for label in range(classes):
            value = logits[label, row]
            if row >= batch + extra:
                logits[label, row] = value * value / squares
            elif row >= batch:
                logits[label, row] = self_pull * (value / total - logits[label, row + extra])
            else:
                logits[label, row] = pulls[row] * (value / total - (label == labels[row]))


@kernel
def _adam(state: np.ndarray, rate: float) -> None:
    for at in range(state.shape[1]):
        gradient = state[1, at] + state[2, at] * state[0, at]
        state[3, at] += np.float32(0.1) * (gradient - state[3, at])
        state[4, at] += np.float32(0.01) * (gradient * gradient - state[4, at])
        spread = math.sqrt(state[4, at]) + np.float32(1e-8)
        state[0, at] -= np.float32(rate) * state[3, at] / spread


def probabilities(
    network: Perceptron, features: np.ndarray, some: slice = slice(None)
) -> np.ndarray:
    """(class, sample) for `some` samples of the float32 (feature, sample)."""
    logits = logits_of(network, features, some)
    logits -= logits.max(axis=0)
    floor = np.full(logits.shape[1], -30, np.float32)  # It avoids denormal numbers, which are slow.
    np.exp(np.maximum(logits, floor, out=logits), out=logits)
    logits /= logits.sum(axis=0)
    return logits


def winners(scores: np.ndarray) -> np.ndarray:
    """`scores.argmax(axis=0)` as uint8. NumPy's own is slow along a short first axis."""
    best, most = np.zeros(scores.shape[1:], np.uint8), scores[0]
    for label in range(1, len(scores)):
        np.maximum(best, (scores[label] > most) * np.uint8(label), out=best)
        most = np.maximum(most, scores[label])
    return best


def logits_of(network: Perceptron, features: np.ndarray, some: slice = slice(None)) -> np.ndarray:
    """`probabilities` before the softmax."""
    span, classes = some.indices(features.shape[1])[:2], network.output.shape[1]
    hidden = np.zeros(
        (len(network.hidden), padded(network.hidden.shape[1], _UNIT_ROWS)), np.float32
    )
    output = np.zeros((hidden.shape[1] + 1, padded(classes, _CLASS_ROWS)), np.float32)
    hidden[:, : network.hidden.shape[1]] = network.hidden
    output[: len(network.output) - 1, :classes] = network.output[:-1]
    output[-1, :classes] = network.output[-1]
    work = aligned_empty(len(hidden) * _RUN + (len(output) + _CLASS_ROWS) * WIDTH)
    work.fill(1)
    logits = np.empty((classes, span[1] - span[0]), np.float32)
    limits = np.array(network.limits, order="C")
    _forward(np.ascontiguousarray(features), span, limits, hidden, output, work, logits)
    return logits


@kernel
def _forward(
    features: np.ndarray,
    span: tuple[int, int],
    limits: np.ndarray,
    hidden: np.ndarray,
    output: np.ndarray,
    work: np.ndarray,
    logits: np.ndarray,
) -> None:
    """The logits of a `span` of samples. Both layers are padded with columns of zeros.

    `work` holds a run of clipped inputs, and then the units and some logits of WIDTH of them. It
    starts as ones, of which a row stays below the inputs and the units, for the biases.
    """
    (inputs, width), (depth, classes) = hidden.shape, output.shape
    units, sums = pointer_to(work, inputs * _RUN), pointer_to(work, inputs * _RUN + depth * WIDTH)
    for start in range(span[0], span[1], _RUN):
        count = min(_RUN, span[1] - start)
        for feature in range(inputs - 1):
            source = pointer_to(features, feature * features.shape[1] + start)
            target = pointer_to(work, feature * _RUN)
            low, high = limits[0, feature], limits[1, feature]
            for at in range(0, count - LANES + 1, LANES):
                store(target, at, min(max(load(source, at, LANES), constant(low)), constant(high)))
            for at in range(count - count % LANES, count):
                target[at] = min(max(source[at], low), high)
        for x in range(0, count, WIDTH):
            for row in range(0, width, _UNIT_ROWS):
                left, out = (hidden, row, width), (units, row * WIDTH, WIDTH)
                multiply_block(_UNIT_ROWS, WIDTH, inputs, left, (work, x, _RUN), out, False)
            for at in range(0, width * WIDTH, LANES):
                store(units, at, larger(load(units, at, LANES), constant(0)))
            for label in range(len(logits)):
                if label % _CLASS_ROWS == 0:
                    left, out = (output, label, classes), (sums, 0, WIDTH)
                    multiply_block(_CLASS_ROWS, WIDTH, depth, left, (units, 0, WIDTH), out, False)
                target = pointer_to(logits, label * logits.shape[1] + start - span[0] + x)
                for at in range(min(WIDTH, count - x)):
                    target[at] = sums[label % _CLASS_ROWS * WIDTH + at]


def _input_scaling(lesson: Lesson) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each feature's limits, its mean, and a factor that is larger the better it splits classes."""
    classes = [lesson.samples[lesson.labels == label] for label in range(lesson.labels.max() + 1)]
    classes = [own[:: 1 + len(own) // 10_000] for own in classes]
    limits = []
    for own in (np.sort(own, axis=0) for own in classes):  # A rare class keeps its own range.
        outliers = int(_CLIPPED / math.sqrt(lesson.evidence) * len(own))
        limits += [own[outliers], own[-1 - outliers]]
    low, high = np.min(limits, axis=0), np.max(limits, axis=0)
    classes = [own.clip(low, high) for own in classes]
    means = np.array([own.mean(axis=0, dtype=float) for own in classes])
    between = means.var(axis=0)
    variance = between + np.mean([own.var(axis=0, dtype=float) for own in classes], axis=0) + 1e-6
    # A feature that varies more across the image than across the strokes, as uneven lighting does,
    # has values that the strokes say nothing about.
    unseen = (1.5 * lesson.unlabelled.var(axis=0) / variance).clip(1, 4)
    relevance = np.sqrt(between / variance + 0.05) / (lesson.doubts * unseen)
    relevance **= lesson.evidence**-0.25
    scale = relevance / np.sqrt(variance * np.mean(relevance**2))
    return np.array([low, high]), means.mean(axis=0).astype("f4"), scale.astype("f4")
