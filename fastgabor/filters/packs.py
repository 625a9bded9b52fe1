"""A bank as the FFT engine wants it: packs of complex kernels that are made of the same parts.

Two real filters share one complex kernel. Any complex kernel is a sum of four parts, each even or
odd down the rows and each with a real spectrum along them. A Gabor kernel needs only two, and
its mirror image needs the same two.
"""

import itertools
from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from fastgabor.filters.bank import GaborBank
from fastgabor.filters.separable import rounded
from fastgabor.images.resize import Shape
from fastgabor.numerics.memory import table

PARTS = 4  # In a pack. It also has at most this many kernels.


class Pack(NamedTuple):
    """Filters that are applied together."""

    number: int
    radii: Shape
    filters: np.ndarray  # One for each kernel, or two in a real bank.
    kernels: np.ndarray  # Complex. Each filter is at unit norm, or the weaker of two would drown.
    gains: np.ndarray  # (kernel, 2): what the real and imaginary responses are multiplied by.
    parts: np.ndarray  # (PARTS, row 0 … radius, column), the even ones first.
    evens: int
    picks: np.ndarray  # (kernel, 4): its parts; the last two are multiplied by i.
    weights: np.ndarray  # (kernel, 4): their weights.


class _Kernel(NamedTuple):
    filters: list[int]
    values: np.ndarray
    gains: tuple[float, float]
    terms: list[tuple[Hashable, float] | None]  # A part's key and weight, in the order of `picks`.
    parts: dict[Hashable, tuple[int, np.ndarray]]  # 1 if odd, and the part.


@table
def packs(bank: GaborBank) -> list[Pack]:
    """The bank's filters, from the smallest to the largest."""
    result: list[Pack] = []
    sides = [max(kernel.shape) for kernel in bank.kernels]
    for _, alike in itertools.groupby(
        sorted(range(len(bank)), key=sides.__getitem__), sides.__getitem__
    ):
        filters = _mirror_images_together(bank, list(alike))
        shape = np.max([bank.kernels[index].shape for index in filters], axis=0)
        share = 1 if bank.is_complex else 2
        members: list[_Kernel] = []
        for start in range(0, len(filters), share):
            choices = _choices(bank, filters[start : start + share], shape)
            known = {key for member in members for key in member.parts}
            kernel = min(choices, key=lambda choice: len(known | choice.parts.keys()))
            if len(known | kernel.parts.keys()) > PARTS or len(members) == PARTS:
                result.append(_pack(len(result), members))
                members = []
            members.append(kernel)
        result.append(_pack(len(result), members))
    return result


def _mirror_images_together(bank: GaborBank, filters: list[int]) -> list[int]:
    marks = {i: np.float32(abs(bank.kernels[i] + bank.kernels[i][::-1]).sum()) for i in filters}
    counts = Counter(marks.values())
    return sorted(filters, key=lambda index: (counts[marks[index]] % 2, marks[index]))


def _choices(bank: GaborBank, filters: list[int], shape: np.ndarray) -> list[_Kernel]:
    """The kernel for one or two filters. A complex filter can be applied as its conjugate too."""
    values, norms = np.zeros(shape, complex), [0.0, 0.0]
    for place, index in enumerate(filters):
        kernel = bank.kernels[index]
        norms[place] = float(np.linalg.norm(kernel))
        top, left = (shape - kernel.shape) // 2
        values[top : shape[0] - top, left : shape[1] - left] += kernel * (
            1j**place / (norms[place] or 1)
        )
    if not bank.is_complex:
        return [_split(filters, values, (norms[0], norms[1]))]
    return [
        _split(filters, values, (norms[0], norms[0])),
        _split(filters, values.conj(), (norms[0], -norms[0])),
    ]


def _split(filters: list[int], values: np.ndarray, gains: tuple[float, float]) -> _Kernel:
    kernel, radius = _Kernel(filters, values, gains, [], {}), len(values) // 2
    for factor, odd in itertools.product((1, -1j), (0, 1)):
        half = factor * (values[radius:] + (-1) ** odd * values[radius::-1])
        part = (half + half[:, ::-1].conj()) / 4
        numbers = part.view(float)
        clear = numbers[abs(numbers) > 1e-10]
        if not clear.size:
            kernel.terms.append(None)
            continue
        weight = np.sign(clear[0]) * abs(clear).max()
        key = odd, rounded(numbers / weight)
        kernel.terms.append((key, weight))
        kernel.parts[key] = odd, part / weight
    return kernel


def _pack(number: int, members: list[_Kernel]) -> Pack:
    found = {key: part for member in members for key, part in member.parts.items()}
    keys = sorted(found, key=lambda key: found[key][0])
    height, width = members[0].values.shape
    parts = np.zeros((PARTS, height // 2 + 1, width), complex)
    for place, key in enumerate(keys):
        parts[place] = found[key][1]
    terms = [member.terms for member in members]
    return Pack(
        number,
        (height // 2, width // 2),
        np.array([index for member in members for index in member.filters]),
        np.array([member.values for member in members], np.complex64),
        np.array([member.gains for member in members], np.float32),
        parts,
        sum(not found[key][0] for key in keys),
        np.array([[keys.index(term[0]) if term else 0 for term in row] for row in terms]),
        np.array([[term[1] if term else 0 for term in row] for row in terms], np.float32),
    )
