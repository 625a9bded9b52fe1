"""A network's answers: the winning category, the spread of activation, and familiarity."""

import numpy as np

from artmap_nb.artmap.learning import work_space
from artmap_nb.artmap.screen import BLOCK, encode, screen, slack
from artmap_nb.artmap.search import (
    NONE,
    Categories,
    Rule,
    beats_uncommitted,
    choice,
    measure,
    search,
)
from artmap_nb.runtime.compiler import kernel


@kernel
def recall(
    net: Categories,
    count: int,
    rule: Rule,
    queries: np.ndarray,
    winners: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Find each query's winner and, unless `votes` has no columns, add one vote to its row.

    With a power of 0 the winner takes the whole vote. Queries must lie within the range.
    """
    columns = queries.shape[1]
    codes, extents = work_space(len(queries), columns, count)
    shares = np.empty((2, count))
    for start in range(0, len(queries), BLOCK):
        rows = min(BLOCK, len(queries) - start)
        for row in range(rows):
            encode(queries[start + row], net.scaling, codes[row])
        screen(codes, (np.int64(0), rows), net.table, (np.int64(0), count), columns, extents)
        for query in range(start, start + rows):
            untried = (np.int64(NONE), np.inf)
            winner, value, _ = search(net, count, rule, queries, query, extents, 0.0, untried)
            winners[query] = winner
            if votes.shape[1] == 0:
                continue
            if rule.power and beats_uncommitted(rule, columns, value):
                _spread(net, rule, queries, query, extents[query - start], value, shares, votes)
            else:
                votes[query, net.labels[winner]] += 1


@kernel
def _spread(
    net: Categories,
    rule: Rule,
    queries: np.ndarray,
    query: int,
    extents: np.ndarray,
    top: float,
    space: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Share a vote in proportion to 1 / (the largest possible choice − choice) ** power."""
    columns, count = queries.shape[1], space.shape[1]
    ratios, shares, sizes = space[0], space[1], net.sizes
    perfect = 1.0 if rule.weber else float(columns)
    for category in range(count):
        ratios[category] = choice(rule, columns, extents[category], sizes[category])
    # So close to the largest possible choice, an estimate's error would matter.
    close = perfect * (1 - 50 * slack(columns) / columns)
    if top > close:
        for category in range(count):
            if ratios[category] > close:
                extent = measure(queries, query, net.lower, net.upper, category, net.scaling)
                ratios[category] = choice(rule, columns, extent, sizes[category])
    for category in range(count):
        value = ratios[category]
        ratio = 1.0 if value >= top else (perfect - top) / (perfect - value)
        ratios[category] = ratio if beats_uncommitted(rule, columns, value) else 0.0
        shares[category] = 1.0
    power = rule.power
    while power:  # By squaring, in loops that the compiler turns into vectors.
        for category in range(count):
            shares[category] *= ratios[category] if power & 1 else 1.0
            ratios[category] *= ratios[category]
        power >>= 1
    sums = np.zeros(votes.shape[1])
    for category in range(count):
        sums[net.labels[category]] += shares[category]
    whole = sums.sum()
    for label in range(len(sums)):
        votes[query, label] += sums[label] / whole


@kernel
def add_distances(
    net: Categories, queries: np.ndarray, winners: np.ndarray, distances: np.ndarray
) -> None:
    """Add each query's scaled city-block distance from its winner's box. Nothing is clipped."""
    for query, winner in enumerate(winners):
        for column in range(queries.shape[1]):
            value, scale = queries[query, column], net.scaling[2, column]
            gap = max(net.lower[winner, column] - value, value - net.upper[winner, column], 0.0)
            distances[query] += gap * scale if scale else np.float64(gap > 0)
