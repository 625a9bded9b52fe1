"""A network's answers: the winning category, the spread of activation, and familiarity."""

import numpy as np

from artmap_nb.artmap.scaling import gap_to, inside
from artmap_nb.artmap.screen import BLOCK, encode, screen, slack, work_space
from artmap_nb.artmap.search import (
    NONE,
    Categories,
    Rule,
    choice,
    measure,
    prepare_search,
    search,
    uncommitted_choice,
)
from artmap_nb.runtime.compiler import inlined, kernel

_RUN = 256  # Queries that `winners_of_few` takes at once.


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

    With a power of 0 the winner takes the whole vote. Queries must lie within the range, or at a
    box outside it. queries: (queries, columns). winners: (queries,). votes: (queries, classes).
    """
    columns = queries.shape[1]
    space = work_space(len(queries), columns, count)
    prepare_search(rule, net.norms, (0, count), columns, space[1])
    shares, sums = np.empty((2, count)), np.empty(votes.shape[1])
    lists = (shares[0], np.empty(count, np.int64))
    for start in range(0, len(queries), BLOCK):
        at = slice(start, start + BLOCK)
        _answer(net, rule, queries[at], winners[at], votes[at], space, lists, (shares, sums))


@inlined
def _answer(
    net: Categories,
    rule: Rule,
    queries: np.ndarray,
    winners: np.ndarray,
    votes: np.ndarray,
    space: tuple[np.ndarray, np.ndarray],
    lists: tuple[np.ndarray, np.ndarray],
    tallies: tuple[np.ndarray, np.ndarray],
) -> None:
    (rows, columns), (codes, extents), count = queries.shape, space, tallies[0].shape[1]
    encode(queries, net.scaling, codes)
    screen(codes, rows, net.table, count, columns, extents)
    for query in range(rows):
        error, untried = 4 * slack(columns), (NONE, np.inf)
        winner, value, _ = search(
            net, count, rule, queries, query, extents, lists, error, 0.0, untried
        )
        if winner == NONE:  # Every box is too far from a wild query to have a choice.
            winner = 0
            for category in range(count):
                winner = category if extents[query, category] < extents[query, winner] else winner
        winners[query] = winner
        if votes.shape[1] == 0:
            continue
        if rule.power and value > uncommitted_choice(rule, columns):
            _spread(net, rule, queries, query, extents[query], value, tallies, votes)
        else:
            votes[query, net.labels[winner]] += 1


@inlined
def _spread(
    net: Categories,
    rule: Rule,
    queries: np.ndarray,
    query: int,
    extents: np.ndarray,
    top: float,
    tallies: tuple[np.ndarray, np.ndarray],
    votes: np.ndarray,
) -> None:
    """Share a vote in proportion to 1 / (the largest possible choice − choice) ** power."""
    (space, sums), columns = tallies, queries.shape[1]
    count = space.shape[1]
    ratios, shares, sizes = space[0], space[1], net.sizes
    least = uncommitted_choice(rule, columns)
    perfect = 1.0 if rule.weber else float(columns)
    for category in range(count):
        ratios[category] = choice(rule, columns, extents[category], sizes[category])
    # So close to the largest possible choice, an estimate's error would matter.
    close = perfect * (1 - 50 * slack(columns) / columns)
    if not inside(queries[query], net.scaling[0], net.scaling[1]):
        close = -np.inf  # A wild query's estimates are only bounds.
    if top > close:
        for category in range(count):
            if ratios[category] > close:
                extent = measure(queries, query, net.lower, net.upper, category, net.scaling)
                ratios[category] = choice(rule, columns, extent, sizes[category])
    for category in range(count):
        value = ratios[category]
        ratio = 1.0 if value >= top else (perfect - top) / (perfect - value)
        ratios[category] = ratio if value > least else 0.0
        shares[category] = 1.0
    power = rule.power
    while power:  # By squaring, in loops that the compiler turns into vectors.
        for category in range(count):
            shares[category] *= ratios[category] if power & 1 else 1.0
            ratios[category] *= ratios[category]
        power >>= 1
    sums[:] = 0
    for category in range(count):
        sums[net.labels[category]] += shares[category]
    whole = sums.sum()
    for label in range(len(sums)):
        votes[query, label] += sums[label] / whole


@kernel
def winners_of_few(
    net: Categories, count: int, rule: Rule, queries: np.ndarray, winners: np.ndarray
) -> None:
    """`recall`'s winners, for a network too small to fill vectors: here the queries fill them.

    With fewer than 8 columns the sums have the order of `measure`'s, and so its values.
    queries: (queries, columns). winners: (queries,).
    """
    columns = queries.shape[1]
    values, extents = np.empty((columns, _RUN)), np.empty(_RUN)
    tops, leaders = np.empty(_RUN), np.empty(_RUN, np.int64)
    for start in range(0, len(queries), _RUN):
        rows = min(_RUN, len(queries) - start)
        for column in range(columns):
            for row in range(rows):
                values[column, row] = queries[start + row, column]
        tops[:], leaders[:] = NONE, 0
        for category in range(count):
            extents[:] = 0
            for column in range(columns):
                lower, upper = net.lower[category, column], net.upper[category, column]
                scale = net.scaling[2, column]
                for row in range(rows):
                    value = values[column, row]
                    extents[row] += (max(upper, value) - min(lower, value)) * scale
            size = net.sizes[category]
            for row in range(rows):
                value = choice(rule, columns, extents[row], size)
                leaders[row] = category if value > tops[row] else leaders[row]
                tops[row] = max(tops[row], value)
        for row in range(rows):
            winners[start + row] = leaders[row]


@kernel
def add_distances(
    net: Categories, queries: np.ndarray, winners: np.ndarray, distances: np.ndarray
) -> None:
    """Add each query's scaled city-block distance from its winner's box. Nothing is clipped.

    queries: (queries, columns). winners, distances: (queries,).
    """
    for query, winner in enumerate(winners):
        for column in range(queries.shape[1]):
            value, scale = queries[query, column], net.scaling[2, column]
            gap = gap_to(value, net.lower[winner, column], net.upper[winner, column])
            distances[query] += gap * scale if scale else np.float64(gap > 0)
