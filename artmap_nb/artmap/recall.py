"""A network's answers: the winning category, and the spread of activation."""

import functools
from collections.abc import Callable

import numpy as np

from artmap_nb.artmap.scaling import inside
from artmap_nb.artmap.screen import BLOCK, WorkSpace, encode, screen_narrow, screen_wide, slack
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


@functools.cache
def recall_kernel(narrow: bool) -> Callable[..., None]:
    """The kernel for narrow or for wide tables. Each compiles only its own way of screening."""

    @kernel
    def recall(
        arrays: tuple,
        count: int,
        parameters: tuple,
        queries: np.ndarray,
        winners: np.ndarray,
        votes: np.ndarray,
        space: WorkSpace,
    ) -> None:
        """Find each query's winner and, unless `votes` has no columns, add one vote to its row.

        With a power of 0 the winner takes the whole vote. Queries lie within the range, or at a box
        outside it. queries: (queries, columns). winners: (queries,). votes: (queries, classes).
        """
        net, rule, columns = Categories(*arrays), Rule(*parameters), queries.shape[1]
        codes, extents, lists = space
        prepare_search(rule, net.norms, (0, count), columns, extents)
        tallies = lists[0], np.empty(count), np.empty(votes.shape[1])
        for start in range(0, len(queries), BLOCK):
            block = queries[start : start + BLOCK]
            encode(block, net.scaling, codes)
            if narrow:
                screen_narrow(codes, len(block), net.table, count, columns, extents)
            else:
                screen_wide(codes, (0, len(block)), net.table, (0, count), extents)
            _answer(net, rule, block, winners[start:], votes[start:], extents, lists, tallies)

    return recall


@inlined
def _answer(
    net: Categories,
    rule: Rule,
    queries: np.ndarray,
    winners: np.ndarray,
    votes: np.ndarray,
    extents: np.ndarray,
    lists: tuple[np.ndarray, np.ndarray],
    tallies: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    (rows, columns), count = queries.shape, len(lists[0])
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
    tallies: tuple[np.ndarray, np.ndarray, np.ndarray],
    votes: np.ndarray,
) -> None:
    """Share a vote in proportion to 1 / (the largest possible choice − choice) ** power."""
    (ratios, shares, sums), columns = tallies, queries.shape[1]
    count, sizes = len(shares), net.sizes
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
    whole = 0.0
    for label in range(len(sums)):
        sums[label] = 0
    for category in range(count):
        sums[net.labels[category]] += shares[category]
    for label in range(len(sums)):
        whole += sums[label]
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
