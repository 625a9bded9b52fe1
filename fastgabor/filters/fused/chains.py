"""Making a term's mixed row from earlier terms' rows, where that is shorter than from the shifts.

A kernel is much like the next smaller one. So its u is a sum of that kernel's few u and of the
outermost shifts, to within the tolerance for which faint terms are dropped.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_MOST_OLD_SHIFTS = 3  # A chain may also use so many shifts that earlier terms already cover.
_ROUNDING = 3e-8  # A float32 row's relative error. Allowing for it keeps the weights small.


class Term(NamedTuple):
    """u vᵀ, with u from its centre outwards."""

    odd: int
    down: np.ndarray
    along: np.ndarray
    part: int
    limits: np.ndarray  # The largest error that is allowed on noise, and on a smooth image.


class Chain(NamedTuple):
    """Terms' u as `weights` @ (the `earlier` u, then the shifts from `first_shift` on)."""

    earlier: int
    first_shift: int
    weights: np.ndarray
    made: np.ndarray  # The u that result.


def smoothness(length: int) -> np.ndarray:
    """The correlation between pixels along a line of a smooth image."""
    distance = np.abs(np.arange(length)[:, None] - np.arange(length)) / 5
    return (1 + distance) * np.exp(-distance)


def unfolded(half: np.ndarray, odd: int) -> np.ndarray:
    """Whole columns, from their halves with the centre halved."""
    return np.concatenate([(-1) ** odd * half[:0:-1], 2 * half[:1], half[1:]])


def chain(terms: Sequence[Term], earlier: Sequence[np.ndarray]) -> Chain:
    """The shortest way to terms of one parity and length, given `earlier` u that are no longer."""
    odd, wanted = terms[0].odd, np.array([term.down for term in terms])
    length, reached = wanted.shape[1], max(map(len, earlier), default=0)
    tries = range(reached, max(reached - _MOST_OLD_SHIFTS - 1, odd + len(earlier)), -1)
    if tries:
        known = np.array([np.append(u, np.zeros(length - len(u))) for u in earlier])
        whole = unfolded(np.eye(length), odd)
        smooth = whole.T @ smoothness(len(whole)) @ whole
        noisy, plain = np.array([term.limits for term in terms]).T
        along = smoothness(len(terms[0].along))
        gains = np.array([term.along @ along @ term.along for term in terms])
        metric = smooth + 2 * (plain**2 / noisy**2 / gains).max() * np.eye(length)
        root = np.linalg.cholesky(metric + 1e-12 * np.eye(length)).T
    for first in tries:
        sources = np.vstack([known, np.eye(length)[first:]])
        rounding = _ROUNDING * np.sqrt(((sources @ smooth) * sources).sum(axis=1))
        system = np.vstack([root @ sources.T, np.diag(rounding / np.sqrt(gains.mean()))])
        targets = np.vstack([root @ wanted.T, np.zeros((len(sources), len(terms)))])
        weights = np.linalg.lstsq(system, targets)[0].T.astype(np.float32)
        errors = (made := weights @ sources) - wanted
        on_smooth = ((errors @ smooth) * errors).sum(axis=1) * gains + weights**2 @ rounding**2
        if (on_smooth / plain**2 + 2 * (errors**2).sum(axis=1) / noisy**2).max() < 1:
            return Chain(len(earlier), first, weights, made)
    return Chain(0, odd, wanted[:, odd:].astype(np.float32), wanted)
