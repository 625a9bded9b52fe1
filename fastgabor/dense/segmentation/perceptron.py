"""A small neural network: one hidden layer of rectified units, and a softmax.

A few strokes hold many pixels but little evidence, and a network would simply learn them by heart.
So weights decay, noise is added to the inputs, and features count for less if they do not tell the
classes apart by themselves.

Unlabelled pixels help too: the network learns to give a noisy copy of each the answer that it gives
the clean one, only more surely, which moves the boundaries between classes to where few pixels lie.
All of this fades as the evidence grows.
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

# These hold for two classes and little evidence.
_DECAY, _NOISE, _SELF_TRAINING, _CLIPPED = 0.02, 0.7, 2.5, 0.02
_STEPS, _BATCH, _RATE, _UNITS = 110, 96, 0.03, 24

_MOST_STEPS = 6000
_PLENTY = 10  # With this much evidence, batches and the hidden layer are three times as large.
_NOISE_ROWS = 2048
_UNIT_ROWS, _CLASS_ROWS = 6, 2  # The units, and the classes, that are summed in registers at once.
_RUN = 17 * WIDTH  # Samples that stay in the cache together. A power of two would thrash it.


class Perceptron(NamedTuple):
    limits: np.ndarray  # (2, feature): inputs are clipped to these, so that it never extrapolates.
    hidden: np.ndarray  # (feature + 1, unit); the last row is the bias.
    output: np.ndarray  # (unit + 1, class)


class Lesson(NamedTuple):
    """What a network learns from."""

    samples: np.ndarray  # (sample, feature)
    labels: np.ndarray  # They rise from 0.
    unlabelled: np.ndarray  # (sample, feature)
    shares: np.ndarray  # Each class's share of the loss.
    doubts: np.ndarray  # Each feature is divided by this, so that it needs more evidence to count.
    evidence: float  # As `Pixels.evidence` counts it.

    @property
    def steps(self) -> int:
        """How long it is worth training."""
        return round(min(_STEPS * self.evidence**0.6, _MOST_STEPS))


def train(
    lesson: Lesson, subsets: np.ndarray, steps: int, background: float = 0
) -> list[Perceptron]:
    """One network for each boolean row of `subsets`, all trained at once by Adam.

    With a `background` weight, unlabelled pixels are at first taught as the commonest class, so
    that what is unlike any stroke ends up in it.
    """
    rng, classes, evidence = np.random.RandomState(0), len(lesson.shares), lesson.evidence
    batch, width = (size * (3 if evidence >= _PLENTY else 1) for size in (_BATCH, _UNITS))
    caution = (2 / classes) ** 4 / evidence  # Among many classes, a rare one is easily lost.
    extra = batch // 2 if evidence < _PLENTY and classes <= 4 else 0
    limits, mean, scale = _input_scaling(lesson)
    rows = np.ones((len(lesson.samples) + len(lesson.unlabelled), len(mean) + 1), np.float32)
    rows[:, :-1] = (np.vstack([lesson.samples, lesson.unlabelled]).clip(*limits) - mean) * scale
    noise = np.zeros((_NOISE_ROWS, rows.shape[1]), np.float32)
    noise[:, :-1] = _NOISE / math.sqrt(evidence) * rng.standard_normal((_NOISE_ROWS, len(mean)))

    # A batch holds labelled rows, then `extra` unlabelled ones, and then those again without noise.
    drawn, picks, pulls = _draw(lesson, subsets, (steps, batch), rng)
    free = rng.randint(len(lesson.samples), len(rows), (steps, 1, extra)).repeat(len(subsets), 1)
    noisy = batch + extra
    expected = np.zeros((len(subsets), classes))  # A running count of their classes.

    # Both layers are views of one array, so that one call updates them.
    cut = rows.shape[1] * width
    # The rows of `state` are the weights, their gradient and decay, and Adam's two moments.
    state = np.zeros((5, len(subsets), cut + classes * (width + 1)), np.float32)
    hidden, hidden_gradient, hidden_decay = state[:3, :, :cut].reshape(3, len(subsets), -1, width)
    output, output_gradient, output_decay = state[:3, :, cut:].reshape(3, len(subsets), classes, -1)
    hidden[:, :-1] = rng.standard_normal((len(mean), width)) / math.sqrt(len(mean))
    output[..., -1] = np.log(lesson.shares + 1e-9)
    hidden_decay[:, :-1] = output_decay[..., :-1] = _DECAY * caution
    zeros = np.zeros((len(subsets), noisy + extra, width), np.float32)  # Quicker than a plain 0.
    starts = rng.randint(_NOISE_ROWS - noisy, size=steps).tolist()
    for step, chosen in enumerate(np.concatenate([picks, free, free], axis=2)):
        inputs = rows.take(chosen, axis=0)
        inputs[:, :noisy] += noise[starts[step] : starts[step] + noisy]
        units = np.maximum(inputs @ hidden, zeros)
        errors = _softmax(output[..., :-1] @ units.mT + output[..., -1:])
        trust, share = min(1, 2 * step / steps), caution / max(extra, 1)
        guesses = share * trust * _SELF_TRAINING, share * (1 - trust) * background
        _to_errors(errors, drawn[step], pulls[step], guesses, expected)
        inputs, units, errors = inputs[:, :noisy], units[:, :noisy], errors[..., :noisy]
        output_gradient[..., :-1], output_gradient[..., -1] = errors @ units, errors.sum(axis=2)
        np.matmul(inputs.mT, errors.mT @ output[..., :-1] * (units > 0), out=hidden_gradient)
        correction = math.sqrt(1 - 0.99 ** (step + 1)) / (1 - 0.9 ** (step + 1))
        _adam(state.reshape(5, -1), _RATE * _UNITS / width * (1 - step / steps) * correction)
    hidden[:, :-1] *= scale[:, None]
    hidden[:, -1] -= mean @ hidden[:, :-1]
    return [Perceptron(limits, a.copy(), b.T.copy()) for a, b in zip(hidden, output, strict=True)]


def calibrated(network: Perceptron, lesson: Lesson, chosen: np.ndarray) -> Perceptron:
    """The network, with its logits refitted to the lesson's shares on the `chosen` samples."""
    from sklearn.linear_model import LogisticRegression  # It is slow to import, and seldom needed.

    labels, logits = lesson.labels[chosen], logits_of(network, lesson.samples[chosen].T).T
    mean, deviation = logits.mean(axis=0), logits.std(axis=0) + 1e-6
    weights = (lesson.shares * len(lesson.labels) / np.bincount(labels))[labels]
    fit = LogisticRegression(max_iter=1000).fit((logits - mean) / deviation, labels, weights)
    output = network.output.copy()
    output[-1] -= mean
    output = output / deviation @ fit.coef_.T
    output[-1] += fit.intercept_
    output = np.hstack([0 * output, output]) if len(lesson.shares) == 2 else output
    return network._replace(output=output.astype(np.float32))


@kernel
def _to_errors(
    answers: np.ndarray,
    labels: np.ndarray,
    pulls: np.ndarray,
    guesses: tuple[float, float],
    expected: np.ndarray,
) -> None:
    """Turn a batch's probabilities, (network, class, row), into the gradient of its loss.

    Labelled rows are pulled to their `labels`. Unlabelled ones are pulled to a surer version of
    their clean copy's answer and to the commonest class, with the two weights in `guesses`.
    """
    (networks, classes, rows), batch = answers.shape, len(labels)
    extra = (rows - batch) // 2
    for net in range(networks):
        commonest = 0
        for label in range(classes):
            for row in range(batch):
                answers[net, label, row] -= label == labels[row]
                answers[net, label, row] *= pulls[row]
            count = 0.9 * expected[net, label]
            for row in range(batch + extra, rows):
                count += answers[net, label, row]
            expected[net, label] = count
            commonest = label if count > expected[net, commonest] else commonest
        for row in range(batch, batch + extra):
            squares = 0.0
            for label in range(classes):
                squares += answers[net, label, row + extra] * answers[net, label, row + extra]
            for label in range(classes):
                found, clean = answers[net, label, row], answers[net, label, row + extra]
                pull = guesses[0] * (found - clean * clean / squares)
                answers[net, label, row] = pull + guesses[1] * (found - (label == commonest))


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
    return _softmax(logits_of(network, features, some))


def logits_of(network: Perceptron, features: np.ndarray, some: slice = slice(None)) -> np.ndarray:
    """The same before the softmax."""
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
    classes = np.split(lesson.samples, np.bincount(lesson.labels).cumsum()[:-1])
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
    relevance = ((between / variance + 0.05) ** 0.8 / lesson.doubts) ** (lesson.evidence**-0.25)
    scale = relevance / np.sqrt(variance * np.mean(relevance**2))
    return np.array([low, high]), means.mean(axis=0).astype("f4"), scale.astype("f4")


def _draw(
    lesson: Lesson, subsets: np.ndarray, shape: tuple[int, int], rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The batches' classes, their samples for each subset, and the weights of their errors.

    Rare classes are drawn more often than their share, and weigh less in return.
    """
    chances = np.sqrt(lesson.shares) / np.sqrt(lesson.shares).sum()
    places = (np.arange(shape[1]) + rng.random_sample((shape[0], 1))) / shape[1]
    drawn, within = (
        np.searchsorted(chances.cumsum()[:-1], places, "right"),
        rng.random_sample(shape),
    )
    picks = []
    for used in map(np.flatnonzero, subsets):
        sizes = np.bincount(lesson.labels[used])
        picks.append(used[(within * sizes[drawn]).astype(int) + (sizes.cumsum() - sizes)[drawn]])
    pulls = lesson.shares / np.maximum(chances, 1e-9) / shape[1]
    return drawn, np.stack(picks, axis=1), pulls.astype("f4")[drawn]


def _softmax(logits: np.ndarray) -> np.ndarray:
    """In place, for (..., class, sample)."""
    logits -= logits.max(axis=-2, keepdims=True)
    np.exp(np.maximum(logits, np.full(logits.shape[-1], -30, np.float32), out=logits), out=logits)
    logits /= logits.sum(axis=-2, keepdims=True)
    return logits
