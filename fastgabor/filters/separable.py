"""A real bank as sums of separable terms, for the fused engine.

Each kernel is the sum of a part that is even down its rows and a part that is odd. Each part is
a sum of a few terms u vᵀ. Mirror images, such as 45° and 135°, have the same parts up to sign.
"""

import itertools
from typing import NamedTuple

import numpy as np

from fastgabor.filters.bank import GaborBank
from fastgabor.numerics.memory import table

GROUP = 6  # Terms that are mixed at once.
_TOLERANCE = 1e-6


class Terms(NamedTuple):
    """Terms in groups that share a parity and a shape."""

    groups: np.ndarray  # (group, 5): first term, terms, 1 if odd, radius of u, radius of v.
    down: np.ndarray  # (group, shift 0 … radius, GROUP): the weight of each folded pair of rows.
    along: np.ndarray  # (group, shift -radius … radius, GROUP): v.
    part_of_term: np.ndarray  # A part's terms are consecutive.
    parts_of_filter: np.ndarray  # (filter, 2): its even part and its odd part.
    signs: np.ndarray  # (filter, 2): 1, -1, or 0 where it has no such part.


@table
def separable_terms(bank: GaborBank, turned: bool) -> Terms:
    """The terms of the bank's kernels, or of their transposes."""
    known: dict[tuple[object, ...], int] = {}
    terms = []
    parts_of_filter = np.zeros((len(bank), 2), np.int64)
    signs = np.zeros((len(bank), 2), np.float32)
    for index, kernel in enumerate(bank.kernels):
        kernel = kernel.T if turned else kernel
        radius, peak = len(kernel) // 2, np.abs(kernel).max()
        for odd in (0, 1):
            part = (kernel[radius:] + (-1) ** odd * kernel[radius::-1]) / 2
            rounded = np.rint(part * (1e9 / (peak or 1))).astype(np.int64)
            if not rounded.any():
                continue
            sign = signs[index, odd] = np.sign(rounded.flat[np.argmax(rounded != 0)])
            key = (odd, part.shape, np.float32(peak), (sign * rounded).tobytes())
            if key not in known:
                known[key] = len(known)
                terms += [(odd, u, v, known[key]) for u, v in _split(sign * part, odd, kernel)]
            parts_of_filter[index, odd] = known[key]
    return Terms(*_grouped(terms), parts_of_filter, signs)


def _split(part: np.ndarray, odd: int, kernel: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """As few terms as reproduce the lower half of a part, and at least one."""
    left, strengths, right = np.linalg.svd(part, full_matrices=False)
    left = left * strengths
    # Photographs are mostly low frequencies, which a kernel may nearly ignore. So a term is
    # dropped only if it is faint both outright and on a smooth image.
    whole = np.concatenate([(-1) ** odd * left[:0:-1], left])
    down, along = _smoothness(len(whole)), _smoothness(right.shape[1])
    smooth = np.sqrt(((down @ whole) * whole).sum(axis=0) * ((right @ along) * right).sum(axis=1))
    smooth_limit = _TOLERANCE * np.sqrt(((down @ kernel @ along) * kernel).sum())
    needed = (strengths > 50 * _TOLERANCE * np.linalg.norm(kernel)) | (smooth > smooth_limit)
    needed[0] = True
    left[0] /= 2  # The centre row is folded onto itself.
    return list(zip(left.T[needed], right[needed], strict=True))


def _smoothness(length: int) -> np.ndarray:
    """The correlation between pixels along a line of a smooth image."""
    distance = np.abs(np.arange(length)[:, None] - np.arange(length)) / 5
    return (1 + distance) * np.exp(-distance)


def _grouped(terms: list[tuple[int, np.ndarray, np.ndarray, int]]) -> tuple[np.ndarray, ...]:
    def form(term: tuple[int, np.ndarray, np.ndarray, int]) -> tuple[int, int, int]:
        return len(term[1]), len(term[2]), term[0]

    terms = sorted(terms, key=form)
    members = []
    for _, alike in itertools.groupby(terms, form):
        run = list(alike)
        members += [run[start : start + GROUP] for start in range(0, len(run), GROUP)]
    groups = np.zeros((len(members), 5), np.int64)
    down, along = (
        np.zeros((len(members), max((len(term[side]) for term in terms), default=1), GROUP), "f4")
        for side in (1, 2)
    )
    for index, group in enumerate(members):
        for place, (odd, u, v, _) in enumerate(group):
            down[index, : len(u), place], along[index, : len(v), place] = u, v
            groups[index, 1:] = len(group), odd, len(u) - 1, len(v) // 2
    groups[1:, 0] = np.cumsum(groups[:-1, 1])
    return groups, down, along, np.array([term[3] for term in terms], np.int64)
