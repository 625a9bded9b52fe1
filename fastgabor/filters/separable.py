"""A real bank as sums of separable terms, for the fused engine.

Each kernel is the sum of four parts, even or odd down its columns and along its rows; an even or
odd Gabor kernel has two at most. Each part is a sum of a few terms u vᵀ. Mirror images, such as
45° and 135°, have the same parts up to sign.
"""

import itertools
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastgabor.filters.bank import GaborBank
from fastgabor.numerics.memory import table

GROUP = 6  # Terms that are mixed at once.
_TOLERANCE = 7e-7


class Terms(NamedTuple):
    """Terms in groups that share a parity and a shape."""

    turned: bool  # Whether they were found for the transposed kernels.
    parts: int
    groups: np.ndarray  # (group, 5): first term, terms, 1 if odd, radius of u, radius of v.
    down: np.ndarray  # (group, shift 0 … radius, GROUP): the weight of each folded pair of rows.
    along: np.ndarray  # (group, shift -radius … radius, GROUP): v.
    part_of_term: np.ndarray  # A part's terms are consecutive.
    parts_of_filter: np.ndarray  # (filter, 4): its parts, first.
    signs: np.ndarray  # (filter, 4, half): each part's sign, and its sign when mirrored; then 0.


@table
def separable_terms(bank: GaborBank, turned: bool) -> Terms:
    """The terms of the bank's kernels, or of their transposes."""
    if turned and (order := _transposes_within(bank)) is not None:
        # The same terms serve, and so does every table that is built from them.
        same = separable_terms(bank, False)
        return same._replace(parts_of_filter=same.parts_of_filter[order], signs=same.signs[order])
    known: dict[Hashable, int] = {}
    terms = []
    parts_of_filter = np.zeros((len(bank), 4), np.int64)
    signs = np.zeros((len(bank), 4, 2), np.float32)
    for index, kernel in enumerate(bank.kernels):
        kernel = kernel.T if turned else kernel
        for place, (odd, mirrored, sign, part) in enumerate(_parts(kernel)):
            key = odd, _key(part, kernel)
            if key not in known:
                known[key] = len(known)
                terms += [(odd, u, v, known[key]) for u, v in _split(part, odd, kernel)]
            parts_of_filter[index, place], signs[index, place] = known[key], (sign, sign * mirrored)
    return Terms(turned, len(known), *_grouped(terms), parts_of_filter, signs)


def _parts(kernel: np.ndarray) -> Iterator[tuple[int, int, float, np.ndarray]]:
    """Each part: 1 if u is odd, -1 if v is, its sign, and its lower half without that sign."""
    radius, peak = len(kernel) // 2, np.abs(kernel).max()
    for odd, mirrored in itertools.product((0, 1), (1, -1)):
        half = kernel[radius:] + (-1) ** odd * kernel[radius::-1]
        part = (half + mirrored * half[:, ::-1]) / 4
        if (clear := part[abs(part) > 1e-9 * peak]).size:
            yield odd, mirrored, np.sign(clear[0]), np.sign(clear[0]) * part


def _transposes_within(bank: GaborBank) -> list[int] | None:
    """For each filter, the one that is its transpose, if all have one."""
    known = {_key(kernel, kernel): index for index, kernel in enumerate(bank.kernels)}
    order = [known.get(_key(kernel.T, kernel), -1) for kernel in bank.kernels]
    return None if -1 in order else order


def _key(values: np.ndarray, kernel: np.ndarray) -> Hashable:
    """The same for values that differ only by rounding error."""
    peak = np.abs(kernel).max()
    return np.float32(peak), rounded(values / (peak or 1))


def rounded(values: np.ndarray) -> Hashable:
    """A key for real values of about 1, blind to rounding error."""
    return values.shape, np.rint(values * 1e9).astype(int).tobytes()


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


def _grouped(terms: list[Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    def form(term: Any) -> tuple[int, int, int]:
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
