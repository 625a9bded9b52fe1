"""A network's answers: the winning category, and the spread of activation."""

import functools
from collections.abc import Callable

import numpy as np

from artmap_nb.artmap.scaling import inside
from artmap_nb.artmap.screen import (
    BLOCK,
    WIDTH,
    Categories,
    WorkSpace,
    encode,
    screen_narrow,
    screen_wide,
    slack,
)
from artmap_nb.artmap.search import (
    NONE,
    Rule,
    choice,
    measure,
    prepare_search,
    search,
    uncommitted_choice,
)
from artmap_nb.runtime.compiler import inlined, kernel
from artmap_nb.runtime.vectors import load, select, splat, store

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
        sums: np.ndarray,
        space: WorkSpace,
    ) -> None:
        """Find each query's winner and, unless `votes` has no columns, add one vote to its row.

        With a power of 0 the winner takes the whole vote. Queries lie within the range, or at a box
        outside it. queries: (queries, columns). winners: (queries,). votes: (queries, classes).
        sums: (classes,) zeros to work in.
        """
        net, rule, columns = Categories(*arrays), Rule(*parameters), queries.shape[1]
        codes, extents, lists = space
        prepare_search(rule, net.norms, (0, count), columns, extents)
        for row in range(len(queries)):
            place, query = row % BLOCK, queries[row]
            if not place:
                block = queries[row : row + BLOCK]
                encode(block, net.scaling, codes)
                if narrow:
                    screen_narrow(codes, len(block), net.table, count, columns, extents)
                else:
                    screen_wide(codes, (0, len(block)), net.table, (0, count), extents)
            error, untried = 4 * slack(columns), (NONE, np.inf)
            winner, value, _ = search(
                net, count, rule, query, place, extents, lists, error, 0.0, untried
            )
            if winner == NONE:  # Every box is too far from a wild query to have a choice.
                winner = 0
                for other in range(count):
                    winner = other if extents[place, other] < extents[place, winner] else winner
            winners[row] = winner
            if not len(sums):
                continue
            if rule.power and value > uncommitted_choice(rule, columns):
                _activate(net, count, rule, query, extents[place], value, lists[0])
                _share_vote(lists[0], net.labels[:count], sums, votes[row])
            else:
                votes[row, net.labels[winner]] += 1

    return recall


@inlined
def _activate(
    net: Categories,
    count: int,
    rule: Rule,
    query: np.ndarray,
    extents: np.ndarray,
    top: float,
    out: np.ndarray,
) -> None:
    """Each category's 1 / (the largest possible choice − choice) ** power, over the winner's."""
    columns = len(query)
    perfect = 1.0 if rule.weber else float(columns)
    for category in range(count):
        out[category] = choice(rule, columns, np.float64(extents[category]), net.sizes[category])
    # So close to the largest possible choice, an estimate's error would matter.
    close = perfect * (1 - 50 * slack(columns) / columns)
    if not inside(query, net.scaling[0], net.scaling[1]):
        close = -np.inf  # A wild query's estimates are only bounds.
    for category in range(count if top > close else 0):
        if out[category] > close:
            out[category] = choice(
                rule, columns, measure(net, query, category), net.sizes[category]
            )
    one, zero = splat(1.0, WIDTH), splat(0.0, WIDTH)
    gap, least = splat(perfect - top, WIDTH), splat(uncommitted_choice(rule, columns), WIDTH)
    for tile in range(0, count, WIDTH):
        values = load(out, tile, WIDTH)
        ratios = select(values >= splat(top, WIDTH), one, gap / (splat(perfect, WIDTH) - values))
        ratios, shares, power = select(values > least, ratios, zero), one, rule.power
        while power:  # By squaring.
            shares = shares * ratios if power & 1 else shares
            ratios, power = ratios * ratios, power >> 1
        store(out, tile, shares)


@inlined
def _share_vote(
    shares: np.ndarray, labels: np.ndarray, sums: np.ndarray, votes: np.ndarray
) -> None:
    """Add one vote, in proportion to each class's shares. `sums` are zeros before and after."""
    whole = 0.0
    for category in range(len(labels)):
        sums[labels[category]] += shares[category]
        whole += shares[category]
    for label in range(len(sums)):
        votes[label] += sums[label] / whole
        sums[label] = 0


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
