"""A bank's parts as sums of as few separable terms u vᵀ as will do, for the fused engine."""

import itertools
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from artmap_nb.runtime.vectors import padded
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.fused.chains import Term, chain, smoothness, unfolded
from fastgabor.filters.parts import Part, parts_of
from fastgabor.numerics.pointers import integer_record
from fastgabor.numerics.table_cache import cached_table

GROUP = 6  # Terms that are mixed at once. A smaller group is padded to half of that, or all.
HALF_GROUP = GROUP // 2
_TOLERANCE = 7e-7

# `count` terms from `first` on, which are mixed from `depth` rows into those from `row` on.
TERM_GROUP = integer_record("first count depth row radius_down radius_along")


class Terms(NamedTuple):
    """Terms in groups that share a parity and a shape."""

    turned: bool  # Whether they were found for the transposed kernels.
    parts: int
    shifts: int  # Row 2 × shift + parity holds a folded shift, and later rows the mixed terms.
    rows: int
    groups: np.ndarray  # Of TERM_GROUP.
    sources: np.ndarray  # (group, depth): the rows that it mixes.
    down: np.ndarray  # (group, depth, GROUP): their weights.
    along: np.ndarray  # (group, shift -radius … radius, GROUP): v.
    part_of_term: np.ndarray  # A part's terms are consecutive.
    parts_of_channel: np.ndarray  # (channel, 4): its parts, first.
    weights: np.ndarray  # (channel, 4, half): each part's weight, and that when mirrored; then 0.


@cached_table
def separable_terms(bank: GaborBank, turned: bool) -> Terms:
    """The terms of the bank's kernels, or of their transposes."""
    parts, channels = parts_of(bank)
    weights = [channel.weights for channel in channels]
    if turned and (twins := _transposes_among(parts)) is not None:
        # The same terms serve, and so does every table that is built from them.
        weights = [{twins[at][0]: twins[at][1] * own[at] for at in own} for own in weights]
        places, signed = _mixtures(parts, weights)
        return separable_terms(bank, False)._replace(parts_of_channel=places, weights=signed)
    if turned:
        parts = list(map(_transposed, parts))
    limits = np.full((len(parts), 2), np.inf)
    for index, own in enumerate(weights):
        kernel = bank.kernel(index // 2 if bank.is_complex else index)
        kernel = kernel.imag if bank.is_complex and index % 2 else kernel.real
        strengths = _strengths(kernel.T if turned else kernel)
        for at, weight in own.items():
            limits[at] = np.minimum(limits[at], _TOLERANCE * strengths / abs(weight))
    terms = [
        Term(part.odd_down, u, v, index, limits[index])
        for index, part in enumerate(parts)
        for u, v in _split(part, limits[index])
    ]
    return Terms._make([turned, len(parts), *_grouped(terms), *_mixtures(parts, weights)])


def rooms(groups: np.ndarray) -> np.ndarray:
    """How many terms each record of TERM_GROUP has room for, with its padding."""
    return np.where(groups["count"] > HALF_GROUP, GROUP, HALF_GROUP)


def _mixtures(parts: list[Part], weights: list[dict[int, float]]) -> tuple[np.ndarray, np.ndarray]:
    places, signed = np.zeros((len(weights), 4), np.int64), np.zeros((len(weights), 4, 2), "f4")
    for index, own in enumerate(weights):
        for place, (at, weight) in enumerate(own.items()):
            places[index, place] = at
            signed[index, place] = weight, weight * (-1) ** parts[at].odd_along
    return places, signed


def _transposed(part: Part) -> Part:
    return Part(part.odd_along, part.odd_down, type(part.terms)(*part.terms[::-1]))


def _transposes_among(parts: list[Part]) -> list[tuple[int, float]] | None:
    """For each part, the one that is its transpose and the factor between them, if all have one."""

    def key_and_scale(part: Part) -> tuple[Hashable, float]:
        values = part.terms.down.T @ part.terms.along
        scale = np.copysign(peak := abs(values).max(), values[abs(values) > 1e-6 * peak][0])
        return (*part[:2], values.shape, np.rint(values / scale * 1e8).astype(int).tobytes()), scale

    known = {key: (at, scale) for at, (key, scale) in enumerate(map(key_and_scale, parts))}
    wanted = [key_and_scale(_transposed(part)) for part in parts]
    if any(key not in known for key, _ in wanted):
        return None
    return [(known[key][0], scale / known[key][1]) for key, scale in wanted]


def _strengths(kernel: np.ndarray) -> np.ndarray:
    """A kernel's gain on noise, times 50, and on a smooth image.

    Photographs are mostly low frequencies, which a kernel may nearly ignore. So a term is dropped
    only if it is faint in both ways.
    """
    down, along = map(smoothness, kernel.shape)
    return np.array(
        [50 * np.linalg.norm(kernel), np.sqrt(((down @ kernel @ along) * kernel).sum())]
    )


def _split(part: Part, limits: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """As few terms as reproduce a part to within `limits`, and at least one. Each u is a half."""
    half = unfolded((part.terms.down.T @ part.terms.along).T, part.odd_along).T
    half[0] *= 2
    left, strengths, right = np.linalg.svd(half, full_matrices=False)
    left = left * strengths
    left[0] /= 2  # The centre row is folded onto itself.
    whole = unfolded(left, part.odd_down)
    down, along = smoothness(len(whole)), smoothness(right.shape[1])
    smooth = np.sqrt(((down @ whole) * whole).sum(axis=0) * ((right @ along) * right).sum(axis=1))
    needed = (strengths > limits[0]) | (smooth > limits[1])
    needed[0] = True
    return list(zip(left.T[needed], right[needed], strict=True))


def _grouped(terms: list[Term]) -> tuple[Any, ...]:
    """The fields of `Terms` from `shifts` to `part_of_term`."""

    def form(term: Term) -> tuple[int, int, int]:
        return len(term.down), len(term.along), term.odd

    terms = sorted(terms, key=form)
    members = []
    for _, alike in itertools.groupby(terms, form):
        run = list(alike)
        members += [run[start : start + GROUP] for start in range(0, len(run), GROUP)]
    shifts, taps = (max((form(term)[side] for term in terms), default=1) for side in (0, 1))
    groups, sources = np.zeros(len(members), TERM_GROUP), np.zeros((len(members), shifts), np.int64)
    down, along = (np.zeros((len(members), side, GROUP), np.float32) for side in (shifts, taps))
    kept: list[dict[int, np.ndarray]] = [{}, {}]  # For each parity, its latest u by their rows.
    first = 0
    for index, group in enumerate(members):
        (length, width, odd), count = form(group[0]), len(group)
        latest = kept[odd]
        earlier, first_shift, weights, made = chain(group, list(latest.values()))
        rows = list(latest)[:earlier] + [2 * shift + odd for shift in range(first_shift, length)]
        # The group may overwrite rows that it is the last to read, since those are in the cache.
        staying = list(latest.items())[max(0, len(latest) + count - GROUP) :]
        taken, room = dict(staying).keys() | kept[1 - odd].keys(), padded(count, HALF_GROUP)
        row = next(
            at for at in itertools.count(2 * shifts) if taken.isdisjoint(range(at, at + room))
        )
        kept[odd] = dict([*staying, *enumerate(made, row)])
        groups[index] = first, count, len(rows), row, length - 1, width // 2
        sources[index, : len(rows)], down[index, : len(rows), :count] = rows, weights.T
        along[index, :width, :count] = np.transpose([term.along for term in group])
        first += count
    all_rows = int((groups["row"] + rooms(groups)).max(initial=2 * shifts))
    return (
        shifts,
        all_rows,
        groups,
        sources,
        down,
        along,
        np.array([term.part for term in terms], np.int64),
    )
