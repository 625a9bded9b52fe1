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

# These hold for two classes and little evidence.
_DECAY, _NOISE, _SELF_TRAINING, _CLIPPED = 0.02, 0.7, 2.5, 0.02
_STEPS, _BATCH, _RATE, _UNITS = 110, 96, 0.03, 24

_MOST_STEPS = 6000
_PLENTY = 10  # With this much evidence, batches and the hidden layer are three times as large.
_NOISE_ROWS = 2048
_SAMPLES_AT_ONCE = 1024  # The hidden units of so many stay in the cache.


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
    noisy, columns = batch + extra, np.arange(batch)
    expected = np.zeros((len(subsets), classes))  # A running count of their classes.

    # Both layers are views of one array, and so are their gradients, so that Adam takes few calls.
    cut = rows.shape[1] * width
    state = np.zeros((5, len(subsets), cut + classes * (width + 1)), np.float32)
    weights, gradient, decay, velocity, energy = state
    hidden, hidden_gradient, hidden_decay = state[:3, :, :cut].reshape(3, len(subsets), -1, width)
    output, output_gradient, output_decay = state[:3, :, cut:].reshape(3, len(subsets), classes, -1)
    hidden[:, :-1] = rng.standard_normal((len(mean), width)) / math.sqrt(len(mean))
    output[..., -1] = np.log(lesson.shares + 1e-9)
    hidden_decay[:, :-1] = output_decay[..., :-1] = _DECAY * caution
    for step, chosen in enumerate(np.concatenate([picks, free, free], axis=2)):
        inputs, start = rows.take(chosen, axis=0), rng.randint(_NOISE_ROWS - noisy)
        inputs[:, :noisy] += noise[start : start + noisy]
        units = np.maximum(inputs @ hidden, 0)
        answers = _softmax(output[..., :-1] @ units.mT + output[..., -1:])
        inputs, units, errors = inputs[:, :noisy], units[:, :noisy], answers[..., :noisy]
        errors[:, drawn[step], columns] -= 1
        errors[..., :batch] *= pulls[step]
        if extra:
            clean, trust = answers[..., noisy:], min(1, 2 * step / steps)
            expected += clean.sum(axis=2) - 0.1 * expected
            commonest = np.eye(classes, dtype=np.float32)[expected.argmax(axis=1), :, None]
            surer, found = clean**2 / (clean**2).sum(axis=1, keepdims=True), errors[..., batch:]
            pull = trust * _SELF_TRAINING * (found - surer)
            pull += (1 - trust) * background * (found - commonest)
            errors[..., batch:] = pull * (caution / extra)
        output_gradient[..., :-1], output_gradient[..., -1] = errors @ units, errors.sum(axis=2)
        hidden_gradient[:] = inputs.mT @ (errors.mT @ output[..., :-1] * (units > 0))
        gradient += decay * weights
        velocity += 0.1 * (gradient - velocity)
        energy += 0.01 * (gradient * gradient - energy)
        correction = math.sqrt(1 - 0.99 ** (step + 1)) / (1 - 0.9 ** (step + 1))
        rate = _RATE * _UNITS / width * (1 - step / steps) * correction
        weights -= rate * velocity / (np.sqrt(energy) + 1e-8)
    hidden[:, :-1] *= scale[:, None]
    hidden[:, -1] -= mean @ hidden[:, :-1]
    return [Perceptron(limits, a.copy(), b.T.copy()) for a, b in zip(hidden, output, strict=True)]


def probabilities(network: Perceptron, features: np.ndarray) -> np.ndarray:
    """(class, sample) from (feature, sample)."""
    (limits, hidden, output), count = network, features.shape[1]
    logits = np.empty((output.shape[1], count), np.float32)
    # NumPy is quickest on arrays of one shape. max(u + b, 0) is max(u, -b) + b, which saves a pass.
    lows, highs, floors = (
        row[:, None].repeat(_SAMPLES_AT_ONCE, 1) for row in (*limits, -hidden[-1])
    )
    for start in range(0, count, _SAMPLES_AT_ONCE):
        size = min(_SAMPLES_AT_ONCE, count - start)
        inputs = np.maximum(features[:, start : start + size], lows[:, :size])
        units = hidden[:-1].T @ np.minimum(inputs, highs[:, :size], out=inputs)
        np.maximum(units, floors[:, :size], out=units)
        np.matmul(output[:-1].T, units, out=logits[:, start : start + size])
    logits += (hidden[-1] @ output[:-1] + output[-1])[:, None]
    return _softmax(logits)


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
    np.exp(np.maximum(logits, -30, out=logits), out=logits)
    logits /= logits.sum(axis=-2, keepdims=True)
    return logits
