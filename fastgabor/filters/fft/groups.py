"""Filter groups: channels that are made of the same few parts, and so are computed together."""

import itertools
from typing import NamedTuple

import numpy as np

from fastgabor.filters.bank import GaborBank
from fastgabor.filters.gabor import Separable
from fastgabor.filters.parts import Part, parts_of
from fastgabor.numerics.table_cache import cached_table

PARTS = 4  # That are summed at once. A group may have twice as many, if one filter needs them.
MAPS = 4  # The most channels in a group.

GROUP = np.dtype(
    [
        *((name, np.int64) for name in ("radius_down", "radius_along", "parts", "evens")),
        ("terms", np.int64),  # The most that any part has.
        ("count", np.int64),  # Of maps: one for each filter's modulus, or one for each channel.
        # Whether it has four parts at most, which take turns to make real and imaginary channels.
        ("alternates", np.int64),
        ("maps", np.int64, MAPS),  # Their indices in the result.
        ("odd_along", np.int64, 2 * PARTS),
        # (part, channel). For moduli, the real parts come first and then the imaginary ones.
        ("weights", np.float32, 2 * PARTS * MAPS),
        # Of the moduli. Their channels are near unit norm, so that the squares stay in range.
        ("gains", np.float32, MAPS),
    ]
)

_NOTHING = Part(0, 0, Separable(np.zeros((1, 1)), np.zeros((1, 1))))


class FilterGroup(NamedTuple):
    channels: list[int]
    parts: list[Part]  # An even number. Those that are even down the columns come first.
    indices: list[int]  # Of the parts, in the bank; -1 for one that only makes up the number.


@cached_table
def filter_groups(bank: GaborBank) -> list[FilterGroup]:
    """The bank's channels, from the smallest kernels to the largest."""
    (parts, channels), sides = parts_of(bank), bank.shapes.max(axis=1).tolist()
    share = 2 if bank.is_complex else 1

    def used(members: list[int]) -> frozenset[int]:
        return frozenset(part for member in members for part in channels[member].weights)

    groups: list[list[int]] = []
    by_size = sorted(range(len(bank)), key=sides.__getitem__)
    for _, alike in itertools.groupby(by_size, sides.__getitem__):
        filters = [list(range(share * index, share * index + share)) for index in alike]
        filters.sort(key=lambda own: sorted(used(own)))  # Mirror images come together.
        sets = [list(itertools.chain(*same)) for _, same in itertools.groupby(filters, used)]
        groups.append([])
        for members in sorted(sets, key=lambda members: -len(used(members))):
            for start in range(0, len(members), MAPS):
                more, last = members[start : start + MAPS], groups[-1]
                if not last or (len(last + more) <= MAPS and len(used(last + more)) <= PARTS):
                    last += more
                else:
                    groups.append(more)
    result, known = [], [*parts, _NOTHING]
    for group in groups:
        order = sorted(used(group), key=lambda at: (parts[at].odd_down, at))
        order = [-1] * (len(order) % 2 if order else 2) + order
        result.append(FilterGroup(group, [known[index] for index in order], order))
    return result


@cached_table
def group_table(bank: GaborBank, modulus: bool) -> np.ndarray:
    """The groups as records of GROUP. With `modulus`, a complex filter gives one map."""
    groups, channels = filter_groups(bank), parts_of(bank)[1]
    records, share = np.zeros(len(groups), GROUP), 2 if bank.is_complex else 1
    for record, (members, parts, indices) in zip(records, groups, strict=True):
        radii = [[side.shape[1] - 1 for side in part.terms] for part in parts]
        record["radius_down"], record["radius_along"] = np.max(radii, axis=0)
        record["parts"], record["evens"] = len(parts), sum(not part.odd_down for part in parts)
        record["terms"] = max(len(part.terms.down) for part in parts)
        record["odd_along"][: len(parts)] = [part.odd_along for part in parts]
        maps = [member // 2 for member in members[::2]] if modulus else members
        record["count"], record["maps"][: len(maps)] = len(maps), maps
        for place, member in zip((0, 2, 1, 3) if modulus else range(MAPS), members, strict=False):
            first = member - member % share
            norm = sum(own.norm for own in channels[first : first + share])
            record["gains"][place] = gain = norm if modulus else 1
            for part, weight in channels[member].weights.items():
                record["weights"][indices.index(part) * MAPS + place] = weight / gain
        weights = record["weights"].reshape(2 * PARTS, 2, -1)
        mixed = weights[0::2, 1].any() or weights[1::2, 0].any()
        record["alternates"] = modulus and len(parts) <= PARTS and not mixed
    return records
