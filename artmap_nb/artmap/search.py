"""The choice function, and the search for the best category that passes vigilance."""

from typing import NamedTuple

import numpy as np

from artmap_nb.artmap.screen import BLOCK, WIDTH, Categories, slack
from artmap_nb.runtime.compiler import inlined
from artmap_nb.runtime.vectors import (
    bits,
    largest,
    load,
    select,
    splat,
    store,
    total,
    trailing_zeros,
)

_SPAN = 4 * WIDTH  # Bounds compared at once.
NONE = -1  # No category, and a choice below any real one.


class Rule(NamedTuple):
    """The parameters that kernels need."""

    vigilance: float
    alpha: float
    beta: float
    epsilon: float
    ceiling: float  # Match tracking raises the vigilance no further.
    weber: bool
    uncommitted: bool  # Whether a new category competes with the others, or waits till all fail.
    power: int


@inlined
def measure(net: Categories, sample: np.ndarray, category: int) -> float:
    """The extent of one box for one sample. The order of the sum is the same on any processor."""
    lower, upper, scales = net.lower[category], net.upper[category], net.scaling[2]
    whole, sums = len(sample) // 8 * 8, splat(0.0, 8)
    for column in range(0, whole, 8):
        values = load(sample, column, 8)
        sides = max(load(upper, column, 8), values) - min(load(lower, column, 8), values)
        sums += sides * load(scales, column, 8)
    extent = total(sums)
    for column in range(whole, len(sample)):
        value = sample[column]
        extent += (max(upper[column], value) - min(lower[column], value)) * scales[column]
    return extent


@inlined
def choice(rule: Rule, columns: int, extent: float, size: float) -> float:
    """T, by Weber's law or by difference."""
    if rule.weber:
        return max(columns - extent, 0.0) / (rule.alpha + max(columns - size, 0.0))
    return columns - extent + (1 - rule.alpha) * size


@inlined
def choice_and_match(
    net: Categories, rule: Rule, sample: np.ndarray, category: int
) -> tuple[float, float]:
    """T and |A ∧ w| / M, in float64."""
    columns, extent = len(sample), measure(net, sample, category)
    # Only a wild row or box makes an extent above M, rounding apart. It passes no vigilance.
    match = max(columns - extent, 0.0) / columns if extent < columns * (1 + 1e-9) else -np.inf
    return choice(rule, columns, extent, net.sizes[category]), match


@inlined
def uncommitted_choice(rule: Rule, columns: int) -> float:
    """A category is tried before a new one if its choice is above this."""
    if not rule.uncommitted:
        return -np.inf
    if rule.weber:  # The next float down, since here the older category wins a tie.
        return columns / (rule.alpha + 2 * columns) * (1 - 2.0**-53)
    return rule.alpha * columns


@inlined
def prepare_search(
    rule: Rule, norms: np.ndarray, categories: tuple[int, int], columns: int, extents: np.ndarray
) -> None:
    """For a range of categories, note the factor or the term that makes a choice of |A ∧ w|."""
    alpha = splat(np.float32(rule.alpha), WIDTH)
    one, whole = splat(np.float32(1), WIDTH), splat(np.float32(columns), WIDTH)
    for tile in range(categories[0] // WIDTH * WIDTH, categories[1], WIDTH):
        norm = load(norms, tile, WIDTH)
        term = one / (alpha + norm) if rule.weber else (one - alpha) * (whole - norm)
        store(extents, (BLOCK + 1) * extents.shape[1] + tile, term)


@inlined
def search(
    net: Categories,
    count: int,
    rule: Rule,
    sample: np.ndarray,
    row: int,
    extents: np.ndarray,
    lists: tuple[np.ndarray, np.ndarray],
    error: float,
    vigilance: float,
    previous: tuple[int, float],
) -> tuple[int, float, float]:
    """The category with the highest choice whose match reaches `vigilance`: index, choice, match.

    Only categories that rank after `previous`, an index and its choice, take part. `extents[row]`
    has the sample's estimates, which are seldom more than `error` too low.
    `lists` are floats and integers to work in, each (count or more,).
    """
    columns, (ceilings, candidates) = len(sample), lists
    best, best_choice, best_match = NONE, float(NONE), 0.0
    cutoff = _bound_choices(count, rule, columns, extents, row, vigilance)
    # Nearly always the winner is among the highest bounds. If not, look again, further down.
    cutoff -= error / (columns if rule.weber else 1)
    while cutoff >= NONE:
        found = _list_candidates(extents, count, cutoff, candidates)
        if found > 1:
            _lead_with_the_smallest(net, rule, found, ceilings, candidates)
        for place in range(found):
            category = candidates[place]
            if place and not _ranks_before(ceilings[place], category, best_choice, best):
                continue
            value, match = choice_and_match(net, rule, sample, category)
            waiting = _ranks_before(previous[1], previous[0], value, category)
            better = _ranks_before(value, category, best_choice, best)
            if waiting & better & (match >= vigilance):
                best, best_choice, best_match = category, value, match
        if best_choice >= cutoff:
            break
        cutoff = best_choice
    return best, best_choice, best_match


@inlined
def _ranks_before(value: float, category: int, other_value: float, other: int) -> bool:
    """The higher choice comes first, and of equal ones the older category."""
    return (value > other_value) | ((value == other_value) & (category < other))


@inlined
def _list_candidates(extents: np.ndarray, count: int, cutoff: float, candidates: np.ndarray) -> int:
    """List the categories whose bound reaches the cutoff, and return how many there are."""
    bounds, found = BLOCK * extents.shape[1], 0
    for first in range(0, count, _SPAN):
        lanes = bits(load(extents, bounds + first, _SPAN) >= splat(np.float32(cutoff), _SPAN))
        if count - first < _SPAN:
            lanes &= (1 << count - first) - 1
        while lanes:
            candidates[found] = first + trailing_zeros(lanes)
            found, lanes = found + 1, lanes & (lanes - 1)
    return found


@inlined
def _lead_with_the_smallest(
    net: Categories, rule: Rule, found: int, ceilings: np.ndarray, candidates: np.ndarray
) -> None:
    """Note each candidate's choice for a sample inside it, and move the highest to the front.

    With a small α, the boxes that hold a sample have choices too close for float32 to rank.
    """
    leader, highest = 0, -np.inf
    for place in range(found):
        size = net.sizes[candidates[place]]
        ceilings[place] = value = choice(rule, net.lower.shape[1], size, size)
        leader, highest = place if value > highest else leader, max(value, highest)
    ceilings[0], ceilings[leader] = ceilings[leader], ceilings[0]
    candidates[0], candidates[leader] = candidates[leader], candidates[0]


@inlined
def _bound_choices(
    count: int,
    rule: Rule,
    columns: int,
    extents: np.ndarray,
    row: int,
    vigilance: float,
) -> float:
    """Put a bound on each choice in the work space, or less than NONE; return the highest."""
    stride = extents.shape[1]
    out = highest = splat(np.float32(2 * NONE), WIDTH)
    full = splat(np.float32(columns + slack(columns)), WIDTH)
    needed = splat(np.float32(max(vigilance, 0.0) * columns), WIDTH)
    for tile in range(0, count, WIDTH):
        overlap = full - load(extents, row * stride + tile, WIDTH)
        term = load(extents, (BLOCK + 1) * stride + tile, WIDTH)
        bound = overlap * term if rule.weber else overlap + term
        bound = select(overlap >= needed, bound, out)
        store(extents, BLOCK * stride + tile, bound)
        highest = max(bound, highest)
    return float(largest(highest))
