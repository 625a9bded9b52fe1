"""The training loop of Carpenter, Grossberg, Markuzon, Reynolds and Rosen (1992)."""

import numpy as np

from artmap_nb.artmap.screen import BLOCK, encode, enter, padded, screen
from artmap_nb.artmap.search import NONE, Categories, Rule, beats_uncommitted, measure, search
from artmap_nb.runtime.compiler import kernel


@kernel
def train(net: Categories, count: int, rule: Rule, samples: np.ndarray, labels: np.ndarray) -> int:
    """Present the samples in order to `count` categories, and return how many there are then."""
    columns = samples.shape[1]
    codes, extents = work_space(len(samples), columns, count + len(samples))
    for start in range(0, len(samples), BLOCK):
        rows = min(BLOCK, len(samples) - start)
        for row in range(rows):
            encode(samples[start + row], net.scaling, codes[row])
        screen(codes, (np.int64(0), rows), net.table, (np.int64(0), count), columns, extents)

        for row in range(rows):
            sample = start + row
            category = _resonate(net, count, rule, samples, sample, labels[sample], extents)
            if category == NONE:
                category, count = count, count + 1
                _commit(net, category, samples[sample], labels[sample])
            else:
                net.counts[category] += 1
                if not _learn(net.lower[category], net.upper[category], samples[sample], rule.beta):
                    continue
            refresh(net, category, category + 1)
            screen(codes, (row + 1, rows), net.table, (category, category + 1), columns, extents)
    return count


@kernel
def _resonate(
    net: Categories,
    count: int,
    rule: Rule,
    samples: np.ndarray,
    sample: int,
    label: int,
    extents: np.ndarray,
) -> int:
    """The category that takes the sample, or NONE if it needs a new one."""
    vigilance, tried = rule.vigilance, (np.int64(NONE), np.inf)
    while True:
        category, choice, match = search(
            net, count, rule, samples, sample, extents, vigilance, tried
        )
        if category == NONE or not beats_uncommitted(rule, samples.shape[1], choice):
            return NONE
        if net.labels[category] == label:
            return category
        vigilance, tried = match + rule.epsilon, (category, choice)  # Match tracking.
        extents[sample % BLOCK, category] = np.inf  # Reset.


@kernel
def _commit(net: Categories, category: int, sample: np.ndarray, label: int) -> None:
    """w ← A: a box that is one point."""
    net.labels[category], net.counts[category] = label, 1
    for column in range(len(sample)):
        net.lower[category, column] = net.upper[category, column] = sample[column]


@kernel
def _learn(lower: np.ndarray, upper: np.ndarray, sample: np.ndarray, beta: float) -> bool:
    """w ← β(A ∧ w) + (1 − β)w: move each side toward a sample beyond it. Did any move?"""
    moved = False
    for column in range(len(sample)):
        low, high = min(lower[column], sample[column]), max(upper[column], sample[column])
        moved |= (low < lower[column]) | (high > upper[column])
        lower[column] = min(lower[column], low + (1 - beta) * (lower[column] - low))
        upper[column] = max(upper[column], high + (1 - beta) * (upper[column] - high))
    return moved


@kernel
def refresh(net: Categories, first: int, last: int) -> None:
    """Derive the sizes, norms and table entries of a range of categories from their boxes."""
    for category in range(first, last):
        size = measure(net.lower, category, net.lower, net.upper, category, net.scaling)
        net.sizes[category], net.norms[category] = size, max(net.lower.shape[1] - size, 0.0)
        enter(net.table, category, net.lower[category], net.upper[category], net.scaling)


@kernel
def work_space(rows: int, columns: int, categories: int) -> tuple[np.ndarray, np.ndarray]:
    """The codes and extents for `screen` and `search`."""
    codes = np.zeros((min(BLOCK, rows + 3), padded(columns)), np.float32)
    return codes, np.empty((BLOCK + 1, padded(categories)), np.float32)
