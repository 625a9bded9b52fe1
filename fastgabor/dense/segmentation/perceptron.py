"""A small neural network: one hidden layer of rectified units, and a softmax."""

import math
from typing import NamedTuple

import numpy as np

_HIDDEN = 32
_STEPS, _BATCH, _RATE = 150, 128, 0.03
_DECAY = 0.03  # It is strong, since neighbouring pixels of a few strokes say much the same.
_SAMPLES_AT_ONCE = 1024  # The hidden units of so many stay in the cache.


class Perceptron(NamedTuple):
    hidden: np.ndarray  # (feature + 1, unit); the last row is the bias.
    output: np.ndarray  # (unit + 1, class)

    @staticmethod
    def shapes(features: int, classes: int) -> list[tuple[int, int]]:
        return [(features + 1, _HIDDEN), (_HIDDEN + 1, classes)]


def train(samples: np.ndarray, labels: np.ndarray, subsets: np.ndarray) -> list[Perceptron]:
    """One network for each boolean row of `subsets`, all trained at once by Adam.

    `samples` is (sample, feature), and `labels` rise from 0. Classes count equally.
    """
    rng, features, classes = np.random.RandomState(0), samples.shape[1], labels[-1] + 1
    mean, deviation = samples.mean(axis=0, dtype=float), samples.std(axis=0, dtype=float) + 1e-3
    rows = np.ones((len(samples), features + 1), np.float32)
    rows[:, :-1] = (samples - mean) / deviation
    drawn = np.arange(_STEPS * _BATCH).reshape(_STEPS, _BATCH) % classes
    shares, batches = rng.random_sample(drawn.shape), []
    for used in map(np.flatnonzero, subsets):
        sizes = np.bincount(labels[used])
        batches.append(used[(shares * sizes[drawn]).astype(int) + (sizes.cumsum() - sizes)[drawn]])

    # Both layers are views of one array, and so are their gradients, so that Adam takes few calls.
    cut = (features + 1) * _HIDDEN
    state = np.zeros((4, len(subsets), cut + classes * (_HIDDEN + 1)), np.float32)
    weights, gradient, velocity, energy = state
    hidden, hidden_gradient = state[:2, :, :cut].reshape(2, len(subsets), -1, _HIDDEN)
    output, output_gradient = state[:2, :, cut:].reshape(2, len(subsets), classes, -1)
    hidden[:] = rng.standard_normal(hidden.shape[1:]) / math.sqrt(features)
    decay = float(_DECAY * (2 / classes) ** 2)  # With more classes, each pulls less.
    for step, batch in enumerate(np.stack(batches, axis=1), 1):
        inputs = rows.take(batch, axis=0)
        units = np.maximum(inputs @ hidden, 0)
        errors = _softmax(output[..., :-1] @ units.mT + output[..., -1:])
        errors[:, drawn[step - 1], np.arange(_BATCH)] -= 1
        errors /= _BATCH
        output_gradient[..., :-1], output_gradient[..., -1] = errors @ units, errors.sum(axis=2)
        hidden_gradient[:] = inputs.mT @ (errors.mT @ output[..., :-1] * (units > 0))
        gradient += decay * weights
        velocity += 0.1 * (gradient - velocity)
        energy += 0.01 * (gradient * gradient - energy)
        rate = _RATE * (1 - (step - 1) / _STEPS) * math.sqrt(1 - 0.99**step) / (1 - 0.9**step)
        weights -= rate * velocity / (np.sqrt(energy) + 1e-8)
    hidden[:, :-1] /= deviation[:, None]
    hidden[:, -1] -= mean @ hidden[:, :-1]
    return [Perceptron(a.copy(), b.T.copy()) for a, b in zip(hidden, output, strict=True)]


def probabilities(network: Perceptron, features: np.ndarray) -> np.ndarray:
    """(class, sample) from (feature, sample)."""
    (hidden, output), count = network, features.shape[1]
    logits = np.empty((output.shape[1], count), np.float32)
    # max(u + b, 0) is max(u, -b) + b, which saves a pass over the units.
    floors = -hidden[-1:].T.repeat(_SAMPLES_AT_ONCE, axis=1)
    for start in range(0, count, _SAMPLES_AT_ONCE):
        some = slice(start, start + _SAMPLES_AT_ONCE)
        units = hidden[:-1].T @ features[:, some]
        np.maximum(units, floors[:, : units.shape[1]], out=units)
        np.matmul(output[:-1].T, units, out=logits[:, some])
    logits += (hidden[-1] @ output[:-1] + output[-1])[:, None]
    return _softmax(logits)


def _softmax(logits: np.ndarray) -> np.ndarray:
    """In place, for (..., class, sample)."""
    logits -= logits.max(axis=-2, keepdims=True)
    np.exp(np.maximum(logits, -30, out=logits), out=logits)
    logits /= logits.sum(axis=-2, keepdims=True)
    return logits
