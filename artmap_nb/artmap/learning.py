"""The training loop of Carpenter, Grossberg, Markuzon, Reynolds and Rosen (1992)."""

import functools
from collections.abc import Callable

import numpy as np

from artmap_nb.artmap import coarse
from artmap_nb.artmap.scaling import inside
from artmap_nb.artmap.screen import BLOCK, NARROW, WorkSpace, encode, enter_wide, screen_wide, slack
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
UNDECIDED = -2


@functools.cache
def training_kernel(narrow: bool) -> Callable[..., tuple[int, int]]:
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
        start: int,
        space: WorkSpace,
    ) -> tuple[int, int]:
        """Present the samples from `start` on to `count` categories, and note which `takers` win.

        Returns the new number of categories, and the row at which it stopped. It stops early at a
        sample whose search is long. The caller then puts the answer of `resonate_by_sorting` in
        `takers`, which is otherwise UNDECIDED, and goes on from that row with the same `space`.

        `arrays` and `parameters` are `Categories` and a `Rule` as plain tuples, which pass faster.
        samples: (rows, columns). labels, takers: (rows,).
        """
        net, rule, columns = Categories(*arrays), Rule(*parameters), samples.shape[1]
        codes, extents, lists = space
        error = 4 * slack(columns) + (columns / coarse.levels(columns) if narrow else 0.0)
        changed = (0, 0 if start else count)  # The categories whose estimates are out of date.
        for row in range(start, len(samples)):
            prepare_search(rule, net.norms, changed, columns, extents)
            place, sample = row % step, samples[row]
            if not place:
                changed = (0, count)
                if narrow:
                    coarse.encode_pairs(samples[row : row + step], net.scaling, codes)
                else:
                    encode(samples[row : row + step], net.scaling, codes)
            if narrow:
                coarse.screen_pairs(codes, net.pairs, net.norms, changed, columns, extents)
            else:
                rest = (place // 4 * 4, min(step, len(samples) - row + place))
                screen_wide(codes, rest, net.table, changed, extents)
            category = takers[row]
            if category == UNDECIDED:
                category = _resonate(
                    net, count, rule, sample, labels[row], place, extents, lists, error
                )
            if category == UNDECIDED:
                return count, row
            if category == NONE:
                category, count = count, count + 1
                _commit(net, category, sample, labels[row])
            else:
                net.counts[category] += 1
                if inside(sample, net.lower[category], net.upper[category]):
                    takers[row], changed = category, (0, 0)
                    continue
                _learn(net.lower[category], net.upper[category], sample, rule.beta)
            takers[row], changed = category, (category, category + 1)
            _note_size(net, category)
            if narrow:
                coarse.enter_narrow(net, category)
            else:
                enter_wide(net, category)
        return count, len(samples)

    return train


@inlined
def _resonate(
    net: Categories,
    count: int,
    rule: Rule,
    sample: np.ndarray,
    label: int,
    row: int,
    extents: np.ndarray,
    lists: tuple[np.ndarray, np.ndarray],
    error: float,
) -> int:
    """The category that takes the sample, NONE if it needs a new one, or UNDECIDED."""
    vigilance, tried = rule.vigilance, (NONE, np.inf)
    for _ in range(_RESETS):
        category, choice, match = search(
            net, count, rule, sample, row, extents, lists, error, vigilance, tried
        )
        if category == NONE or choice <= uncommitted_choice(rule, len(sample)):
            return NONE
        if net.labels[category] == label:
            return category
        vigilance = min(match + rule.epsilon, rule.ceiling)  # Match tracking.
        tried = (category, choice)
        extents[row, category] = np.inf  # Reset.
    return UNDECIDED


@kernel
def resonate_by_sorting(
    arrays: tuple,
    count: int,
    parameters: tuple,
    sample: np.ndarray,
    label: int,
    heap: tuple[np.ndarray, np.ndarray],
) -> int:
    """As `_resonate`, for the long searches that MT− makes among very many classes.

    Few tables need it, so it is a kernel of its own, which the others never wait to compile.
    """
    net, rule = Categories(*arrays), Rule(*parameters)
    (choices, negated), vigilance, of_this_class = heap, rule.vigilance, 0
    for category in range(count):
        of_this_class += net.labels[category] == label
    if not of_this_class:
        return NONE
    for category in range(count - 1, -1, -1):
        choices[category] = choice_and_match(net, rule, sample, category)[0]
        negated[category] = -category  # So that the lowest index wins a tie.
        sink(choices, negated, category, count)
    for last in range(count - 1, -1, -1):
        pop(choices, negated, last)
        category = -negated[last]
        choice, match = choice_and_match(net, rule, sample, category)
        if choice <= uncommitted_choice(rule, len(sample)):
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
def _note_size(net: Categories, category: int) -> None:
    size = measure(net, net.lower[category], category)
    net.sizes[category], net.norms[category] = size, max(net.lower.shape[1] - size, 0.0)


@kernel
def refresh(net: Categories, count: int) -> None:
    """Derive the first `count` categories' sizes, norms and table entries from their boxes."""
    for category in range(count):
        _note_size(net, category)
        if net.lower.shape[1] <= NARROW:
            coarse.enter_narrow(net, category)
        else:
            enter_wide(net, category)
