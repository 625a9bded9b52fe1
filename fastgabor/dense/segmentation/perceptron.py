"""A small neural network for samples: one hidden layer of rectified units, and a softmax."""

import math
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel, routine
from artmap_nb.runtime.vectors import LANES, fma, load, select, splat, store, total
from fastgabor.numerics.banded import ROWS
from fastgabor.numerics.block import WIDTH, multiply_block
from fastgabor.numerics.lanes import constant, larger

_HIDDEN = 32
_STEPS, _BATCH, _RATE = 150, 128, 0.03
_DECAY = 0.03  # Strong, since neighbouring pixels of a few strokes say much the same.


class Perceptron(NamedTuple):
    hidden: np.ndarray  # (feature + 1, unit); the last row is the bias.
    output: np.ndarray  # (unit + 1, class)

    @staticmethod
    def shapes(features: int, classes: int) -> list[tuple[int, int]]:
        return [(features + 1, _HIDDEN), (_HIDDEN + 1, classes)]


def train(samples: np.ndarray, labels: np.ndarray, classes: int) -> Perceptron:
    """From (sample, feature) and rising labels from 0. Classes count equally."""
    rng, features = np.random.RandomState(0), samples.shape[1]
    mean, deviation = samples.mean(axis=0, dtype=float), samples.std(axis=0, dtype=float) + 1e-3
    rows = np.ones((len(samples), features + 1), np.float32)
    rows[:, :-1] = (samples - mean) / deviation
    sizes, drawn = np.bincount(labels), np.arange(_STEPS * _BATCH).reshape(_STEPS, -1) % classes
    draws = (rng.random_sample(drawn.shape) * sizes[drawn]).astype(int) + (sizes.cumsum() - sizes)[
        drawn
    ]
    hidden = (rng.standard_normal((features + 1, _HIDDEN)) / math.sqrt(features)).astype(np.float32)
    output = np.zeros((classes, _HIDDEN + 1), np.float32)
    _descend(rows, labels.astype(np.int64), draws, hidden, output)
    scaled = hidden[:-1] / deviation[:, None]
    return Perceptron(
        np.vstack([scaled, hidden[-1] - mean @ scaled]).astype(np.float32), output.T.copy()
    )


def probabilities(network: Perceptron, features: np.ndarray) -> np.ndarray:
    """(class, sample) from the contiguous (feature, sample)."""
    output = np.pad(network.output, [(0, 0), (0, -network.output.shape[1] % ROWS)])
    logits = np.empty((network.output.shape[1], features.shape[1]), np.float32)
    _forward(features, network.hidden, output, logits)
    logits -= logits.max(axis=0)
    np.exp(np.maximum(logits, -30, out=logits), out=logits)
    logits /= logits.sum(axis=0)
    return logits


@kernel
def _forward(features: np.ndarray, hidden: np.ndarray, output: np.ndarray, out: np.ndarray) -> None:
    """The logits `out`, (class, sample). `output` has its classes padded to a multiple of ROWS."""
    inputs = np.ones((len(hidden), WIDTH), np.float32)
    units, logits = np.ones((len(output), WIDTH), np.float32), np.ones((ROWS, WIDTH), np.float32)
    for start in range(0, features.shape[1], WIDTH):
        count = min(WIDTH, features.shape[1] - start)
        for feature in range(len(features)):
            source, target = features[feature, start:], inputs[feature]
            for at in range(count):
                target[at] = source[at]
        for row in range(0, _HIDDEN, ROWS):
            left, right = (hidden, row, _HIDDEN), (inputs, 0, WIDTH)
            multiply_block(
                ROWS, WIDTH, len(hidden), left, right, (units, row * WIDTH, WIDTH), False
            )
        for at in range(0, _HIDDEN * WIDTH, LANES):
            store(units, at, larger(load(units, at, LANES), constant(0)))
        for row in range(0, len(out), ROWS):
            left, right = (output, row, output.shape[1]), (units, 0, WIDTH)
            multiply_block(ROWS, WIDTH, len(output), left, right, (logits, 0, WIDTH), False)
            for label in range(row, min(row + ROWS, len(out))):
                source, target = logits[label - row], out[label, start:]
                for at in range(count):
                    target[at] = source[at]


@kernel
def _descend(
    rows: np.ndarray,
    labels: np.ndarray,
    batches: np.ndarray,
    hidden: np.ndarray,
    output: np.ndarray,
) -> None:
    """Adam on `hidden`, (input, unit), and `output`, (class, unit + 1), through `batches`."""
    first = np.zeros((3, len(hidden), _HIDDEN), np.float32)  # The gradient and its two moments.
    second = np.zeros((3, len(output), _HIDDEN + 1), np.float32)
    errors = np.empty(len(output), np.float32)
    for step in range(len(batches)):
        for sample in batches[step]:
            units = back = zero = splat(np.float32(0), _HIDDEN)
            for at in range(len(hidden)):
                units = fma(
                    splat(rows[sample, at], _HIDDEN), load(hidden, at * _HIDDEN, _HIDDEN), units
                )
            units, most, whole = max(units, zero), np.float32(-np.inf), np.float32(0)
            for label in range(len(output)):
                weights = load(output, label * (_HIDDEN + 1), _HIDDEN)
                errors[label] = total(units * weights) + output[label, _HIDDEN]
                most = max(most, errors[label])
            for label in range(len(output)):
                errors[label] = math.exp(max(errors[label] - most, np.float32(-30)))
                whole += errors[label]
            for label in range(len(output)):
                error = np.float32((errors[label] / whole - (label == labels[sample])) / _BATCH)
                at, each = label * (_HIDDEN + 1), splat(error, _HIDDEN)
                back = fma(each, load(output, at, _HIDDEN), back)
                store(second, at, fma(each, units, load(second, at, _HIDDEN)))
                second[0, label, _HIDDEN] += error
            back = select(units > zero, back, zero)
            for at in range(len(hidden)):
                value = splat(rows[sample, at], _HIDDEN)
                store(first, at * _HIDDEN, fma(value, back, load(first, at * _HIDDEN, _HIDDEN)))
        decay = _DECAY * (2 / len(output)) ** 2  # With more classes, each pulls less.
        _update(hidden, first, step, len(batches), decay)
        _update(output, second, step, len(batches), decay)


@routine
def _update(weights: np.ndarray, state: np.ndarray, step: int, steps: int, decay: float) -> None:
    """One step of Adam. `state` holds the gradient, which is cleared, and its two moments."""
    rate = _RATE * (1 - step / steps) * math.sqrt(1 - 0.99 ** (step + 1)) / (1 - 0.9 ** (step + 1))
    for y in range(weights.shape[0]):
        for x in range(weights.shape[1]):
            gradient = state[0, y, x] + decay * weights[y, x]
            state[0, y, x] = 0
            state[1, y, x] += 0.1 * (gradient - state[1, y, x])
            state[2, y, x] += 0.01 * (gradient * gradient - state[2, y, x])
            weights[y, x] -= rate * state[1, y, x] / (math.sqrt(state[2, y, x]) + 1e-8)
