"""A bank as both engines want it: weighted sums of a few symmetric parts.

A channel is a real kernel, or the real or imaginary part of a complex one. It is the sum of four
parts, even or odd down its columns and along its rows, and a Gabor kernel mostly needs two.
Mirror images, such as 45° and 135°, have the same parts up to sign.
"""

import functools
import itertools
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from fastgabor.filters.bank import GaborBank
from fastgabor.filters.gabor import Separable
from fastgabor.numerics.table_cache import cached_table

_NARROW = 65  # Kernels up to this side are kept row by row, and wider ones as a few terms.
_MOST_TERMS = 128
_FAINT = 1e-9  # Anything below this share of a kernel is rounding error.


class Part(NamedTuple):
    """A quarter of a symmetric kernel, from its centre outwards, of about unit norm.

    Its first row and column are halved, so that the four mirror images add up to the kernel.
    """

    odd_down: int
    odd_along: int
    terms: Separable


class Channel(NamedTuple):
    weights: dict[int, float]  # The weight of each part that it uses, by the part's index.
    norm: float  # An estimate of the channel's norm, which is right to within a small factor.


@cached_table
def parts_of(bank: GaborBank) -> tuple[list[Part], list[Channel]]:
    """The bank's distinct parts, and each channel: two for each filter of a complex bank."""
    parts: list[Part] = []
    known: dict[Hashable, int] = {}
    channels = []
    for index in range(len(bank)):
        found = [
            [(part, _fingerprint(part.terms)) for part in _split(channel)]
            for channel in _channels(bank, index)
        ]
        sizes = [[float(np.sqrt(np.square(marks).mean())) for _, marks in four] for four in found]
        for four, own in zip(found, sizes, strict=True):
            weights = {}
            for (part, marks), size in zip(four, own, strict=True):
                if size > _FAINT * np.max(sizes):
                    weight = size if marks[0] > 0 else -size
                    key = part[:2], np.rint(marks / weight * 1e9).astype(np.int64).tobytes()
                    if known.setdefault(key, len(parts)) == len(parts):
                        parts.append(part._replace(terms=_compacted(part.terms, weight)))
                    weights[known[key]] = weight
            channels.append(Channel(weights, 2 * sum(own) if weights else 0.0))
    return parts, channels


def _channels(bank: GaborBank, index: int) -> list[Separable] | list[np.ndarray]:
    wide = bank.recipes and bank.shapes[index].max() > _NARROW
    if wide and (terms := bank.recipes[index].terms(_MOST_TERMS)):
        return terms
    values = bank.kernel(index)
    return [values.real, values.imag] if bank.is_complex else [values]


def _split(channel: Separable | np.ndarray) -> Iterator[Part]:
    for odd_down, odd_along in itertools.product((0, 1), repeat=2):
        if isinstance(channel, Separable):
            terms = Separable(_folded(channel.down, odd_down), _folded(channel.along, odd_along))
        else:
            quarter = _folded(_folded(channel, odd_along).T, odd_down).T
            terms = (
                _low_rank_terms(quarter, abs(channel).max())
                if len(channel) > _NARROW
                else _by_rows(quarter)
            )
        yield Part(odd_down, odd_along, terms)


def _folded(values: np.ndarray, odd: int) -> np.ndarray:
    """The even or odd part of each row, from its centre on."""
    radius = values.shape[1] // 2
    half = (np.subtract if odd else np.add)(values[:, radius:], values[:, radius::-1]) / 2
    half[:, 0] /= 2
    return half


def _by_rows(values: np.ndarray) -> Separable:
    return Separable(np.eye(len(values)), values)


def _low_rank_terms(values: np.ndarray, peak: float) -> Separable:
    """Find a few terms by Gaussian elimination. An SVD's bits would depend on BLAS's threads."""
    rest, terms = values.copy(), []
    for _ in range(min(len(values) // 2, _MOST_TERMS // 2)):
        y, x = np.unravel_index(abs(rest).argmax(), rest.shape)
        terms.append((rest[:, x] / (rest[y, x] or 1), rest[y].copy()))
        rest -= np.outer(*terms[-1])
        if abs(rest).max() <= _FAINT * peak / 100:
            return Separable(*map(np.array, zip(*terms, strict=True)))
    return _by_rows(values)


def _fingerprint(terms: Separable) -> np.ndarray:
    """A few random projections: equal for equal parts, and about as large as their norm."""
    down, along = (
        np.einsum("tk,pk->tp", side, probes[:, : side.shape[1]])
        for side, probes in zip(terms, _probes(), strict=True)
    )
    return (down * along).sum(axis=0)


@functools.cache
def _probes() -> np.ndarray:
    return np.random.RandomState(0).standard_normal((2, 8, 4096))  # NumPy freezes this stream.


def _compacted(terms: Separable, weight: float) -> Separable:
    """`terms / weight`, without those that are too faint to matter."""
    strengths = abs(terms.down).max(axis=1) * abs(terms.along).max(axis=1)
    kept = strengths > _FAINT * strengths.max()
    return Separable(terms.down[kept], terms.along[kept] / weight)
