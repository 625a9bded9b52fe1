"""The training loop of Carpenter, Grossberg, Markuzon, Reynolds and Rosen (1992)."""

import functools
from collections.abc import Callable

import numpy as np

from artmap_nb.artmap import coarse
from artmap_nb.artmap.scaling import inside
from artmap_nb.artmap.screen import BLOCK, NARROW, WorkSpace, encode, enter, screen_wide, slack
from artmap_nb.artmap.search import (
    NONE,
    Categories,
    Rule,
    choice_and_match,
    measure,
    prepare_search,
    search,
    uncommitted_choice,
)
from artmap_nb.heaps import pop, sink
from artmap_nb.runtime.compiler import inlined, kernel

_RESETS = 32  # After this many resets, sorting all categories is faster than searching again.
_UNDECIDED = -2


@functools.cache
def training_kernel(narrow: bool) -> Callable[..., int]:
    """The kernel for narrow or for wide tables. Each compiles only its own way of screening."""
    step = coarse.BLOCK if narrow else BLOCK

    @kernel
    def train(
        arrays: tuple,
        count: int,
        parameters: tuple,
        samples: np.ndarray,
        labels: np.ndarray,
        takers: np.ndarray,
        space: WorkSpace,
    ) -> int:
        """Present the samples in order to `count` categories, and return their new number.

        `arrays` and `parameters` are `Categories` and a `Rule` as plain tuples, which pass faster.
        samples: (rows, columns). labels: (rows,). takers: (rows,), for each sample's category.
        """
        net, rule, columns = Categories(*arrays), Rule(*parameters), samples.shape[1]
        codes, extents, heap = space
        error = 4 * slack(columns) + (columns / coarse.levels(columns) if narrow else 0.0)
        prepare_search(rule, net.norms, (0, count), columns, extents)
        for start in range(0, len(samples), step):
            block = samples[start : start + step]
            if narrow:
                coarse.encode_pairs(block, net.scaling, codes)
                coarse.screen_pairs(codes, net.pairs, net.norms, count, columns, extents)
            else:
                encode(block, net.scaling, codes)
                screen_wide(codes, (0, len(block)), net.table, (0, count), extents)
            for row in range(len(block)):
                label = labels[start + row]
                category = _resonate(net, count, rule, block, row, label, extents, heap, error)
                if category == _UNDECIDED:
                    category = _resonate_by_sorting(net, count, rule, block, row, label, heap)
                if category == NONE:
                    category, count, moved = count, count + 1, True
                    _commit(net, category, block[row], label)
                else:
                    net.counts[category] += 1
                    moved = not inside(block[row], net.lower[category], net.upper[category])
                    if moved:
                        _learn(net.lower[category], net.upper[category], block[row], rule.beta)
                takers[start + row] = category
                if not moved:
                    continue
                _derive(net, category)
                changed = (category, category + 1)
                prepare_search(rule, net.norms, changed, columns, extents)
                if narrow:
                    for later in range(row + 1, len(block)):
                        extent = measure(block, later, net.lower, net.upper, category, net.scaling)
                        extents[later, category] = extent
                else:
                    rest = ((row + 1) // 4 * 4, len(block))
                    screen_wide(codes, rest, net.table, changed, extents)
        return count

    return train


@inlined
def _resonate(
    net: Categories,
    count: int,
    rule: Rule,
    samples: np.ndarray,
    row: int,
    label: int,
    extents: np.ndarray,
    lists: tuple[np.ndarray, np.ndarray],
    error: float,
) -> int:
    """The category that takes the sample, NONE if it needs a new one, or _UNDECIDED."""
    vigilance, tried = rule.vigilance, (NONE, np.inf)
    for _ in range(_RESETS):
        category, choice, match = search(
            net, count, rule, samples, row, extents, lists, error, vigilance, tried
        )
        if category == NONE or choice <= uncommitted_choice(rule, samples.shape[1]):
            return NONE
        if net.labels[category] == label:
            return category
        vigilance = min(match + rule.epsilon, rule.ceiling)  # Match tracking.
        tried = (category, choice)
        extents[row, category] = np.inf  # Reset.
    return _UNDECIDED


@inlined
def _resonate_by_sorting(
    net: Categories,
    count: int,
    rule: Rule,
    samples: np.ndarray,
    row: int,
    label: int,
    heap: tuple[np.ndarray, np.ndarray],
) -> int:
    """As `_resonate`, for the long searches that MT− makes among very many classes."""
    (choices, negated), vigilance, of_this_class = heap, rule.vigilance, 0
    for category in range(count):
        of_this_class += net.labels[category] == label
    if not of_this_class:
        return NONE
    for category in range(count - 1, -1, -1):
        choices[category] = choice_and_match(net, rule, samples, row, category)[0]
        negated[category] = -category  # So that the lowest index wins a tie.
        sink(choices, negated, category, count)
    for last in range(count - 1, -1, -1):
        pop(choices, negated, last)
        category = -negated[last]
        choice, match = choice_and_match(net, rule, samples, row, category)
        if choice <= uncommitted_choice(rule, samples.shape[1]):
            break
        if match >= vigilance:
            if net.labels[category] == label:
                return category
            vigilance = min(match + rule.epsilon, rule.ceiling)
    return NONE


@inlined
def _commit(net: Categories, category: int, sample: np.ndarray, label: int) -> None:
    """w ← A: a box that is one point."""
    net.labels[category], net.counts[category] = label, 1
    for column in range(len(sample)):
        net.lower[category, column] = net.upper[category, column] = sample[column]


@inlined
def _learn(lower: np.ndarray, upper: np.ndarray, sample: np.ndarray, beta: float) -> None:
    """w ← β(A ∧ w) + (1 − β)w: move each side toward a sample beyond it."""
    for column in range(len(sample)):
        low, high = min(lower[column], sample[column]), max(upper[column], sample[column])
        lower[column] = min(lower[column], low + (1 - beta) * (lower[column] - low))
        upper[column] = max(upper[column], high + (1 - beta) * (upper[column] - high))


@inlined
def _derive(net: Categories, category: int) -> None:
    size = measure(net.lower, category, net.lower, net.upper, category, net.scaling)
    net.sizes[category], net.norms[category] = size, max(net.lower.shape[1] - size, 0.0)
    lower, upper = net.lower[category], net.upper[category]
    enter(net.table, category, lower, upper, net.scaling)
    if len(lower) <= NARROW:
        coarse.enter_pairs(net.pairs, category, lower, upper, net.scaling)


@kernel
def refresh(net: Categories, count: int) -> None:
    """Derive the first `count` categories' sizes, norms and table entries from their boxes."""
    for category in range(count):
        _derive(net, category)
