"""A 1-D Gabor filter along one axis, for LANES lines of voxels at once.

Filtering by a Gaussian times a wave is the same as multiplying by the opposite wave, blurring, and
multiplying by the wave again. The blur is real and symmetric, so it needs half the products. The
last multiplication is left to the caller, who does it once for all three axes.
"""

from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import inlined, routine
from artmap_nb.runtime.vectors import LANES, fma, load, padded, pointer_to, prefetch, splat, store
from fastgabor.filters.fft.borders import source_of
from fastgabor.numerics.lanes import constant
from fastgabor.numerics.pointers import Pointer

PAIR = 2 * LANES  # A complex vector: its real parts, and then its imaginary parts.
GROUP = 4  # Results that are summed together. Their bits depend on their places in the group.


class Pass(NamedTuple):
    """The results along an axis. Its places start one radius before the first result."""

    sources: np.ndarray  # The voxel that stands at each place.
    waves: np.ndarray  # (frequency, place): the opposite wave, or 0 where the border is zero.
    weights: np.ndarray  # (place, 4), from the ends of a group's places to their middle.
    radius: int
    step: int  # In places, from one result to the next.
    length: int  # The number of results.

    def cut(self, results: slice) -> "Pass":
        """A run of the results, which must start at a multiple of GROUP."""
        length = len(range(self.length)[results])
        start = results.start * self.step
        places = slice(start, start + (padded(length, GROUP) - 1) * self.step + 2 * self.radius + 1)
        return self._replace(
            sources=self.sources[places], waves=self.waves[:, places].copy(), length=length
        )


def pass_for(
    envelope: np.ndarray, frequencies: list[float], kept: range, side: int, border: int
) -> Pass:
    """The pass that gives the `kept` voxels of an axis. `frequencies` are in cycles per voxel."""
    radius, step = len(envelope) // 2, kept.step if len(kept) > 1 else 1
    places = kept[0] + np.arange(-radius, (padded(len(kept), GROUP) - 1) * step + radius + 1)
    sources = np.array([source_of(place, side, border) for place in places.tolist()])
    unused = (sources < 0) | (places > kept[-1] + radius)
    waves = np.exp(-2j * np.pi * np.outer(frequencies, places)) * ~unused
    sources[unused] = sources[~unused][-1]

    # A group's last two results mirror its first two. So all four follow from two weighted sums
    # of the sums of opposite places, and two of their differences.
    rows = np.array([np.pad(envelope, (at * step, (GROUP - 1 - at) * step)) for at in (0, 1)])
    weights = np.concatenate([rows + rows[:, ::-1], rows - rows[:, ::-1]]).T / 2
    if len(weights) % 2:
        weights[len(weights) // 2] /= 2  # The middle place is its own opposite.
    weights = np.array(weights[: (len(weights) + 1) // 2], np.float32, order="C")
    return Pass(sources, waves.astype(np.complex64), weights, radius, step, len(kept))


@routine
def filter_real(
    along: Pass,
    frequency: int,
    level: float,
    source: Pointer,
    soon: Pointer,
    line: Pointer,
    out: Pointer,
    pitch: int,
) -> None:
    """A pass from real vectors, less a `level`, to complex ones that lie `pitch` apart.

    `line` is working memory. The source that is needed `soon` is fetched between the sums.
    """
    count, sources = len(along.sources), pointer_to(along.sources, 0)
    waves = pointer_to(along.waves, frequency * count)
    for place in range(count):
        values, wave = load(source, sources[place] * LANES, LANES) - constant(level), waves[place]
        store(line, place * PAIR, values * constant(wave.real))
        store(line, place * PAIR + LANES, values * constant(wave.imag))
    share = 2 * (count * GROUP // (2 * padded(along.length, GROUP)) + 1)
    for first in range(0, along.length, GROUP):
        start = first // GROUP * share
        for place in range(start, min(start + share, count), 2):
            prefetch(soon, sources[place] * LANES)
        results = pointer_to(out, first * pitch)
        _blur_group(along, pointer_to(line, first * along.step * PAIR), results, pitch)
        for result in range(GROUP):
            prefetch(results, result * pitch + 4 * PAIR)


@routine
def filter_complex(
    along: Pass, frequency: int, source: Pointer, soon: Pointer, line: Pointer, out: Pointer
) -> None:
    """The same for complex vectors, which lie side by side in both the source and the result."""
    count, sources = len(along.sources), pointer_to(along.sources, 0)
    waves = pointer_to(along.waves, frequency * count)
    for place in range(count):
        at, wave = sources[place] * PAIR, waves[place]
        real, imaginary = load(source, at, LANES), load(source, at + LANES, LANES)
        cosine, sine = constant(wave.real), constant(wave.imag)
        store(line, place * PAIR, real * cosine - imaginary * sine)
        store(line, place * PAIR + LANES, fma(real, sine, imaginary * cosine))
    for first in range(0, along.length * PAIR, GROUP * PAIR):
        _blur_group(along, pointer_to(line, first * along.step), pointer_to(out, first), PAIR)
        for result in range(GROUP):
            prefetch(soon, first + result * PAIR)


@inlined
def _blur_group(along: Pass, line: Pointer, out: Pointer, pitch: int) -> None:
    last = (2 * along.radius + (GROUP - 1) * along.step) * PAIR
    outer_even = inner_even = outer_odd = inner_odd = splat(np.float32(0), PAIR)
    for place in range(len(along.weights)):
        a, b = load(line, place * PAIR, PAIR), load(line, last - place * PAIR, PAIR)
        even, odd, weights = a + b, a - b, pointer_to(along.weights, 4 * place)
        outer_even = fma(even, splat(weights[0], PAIR), outer_even)
        inner_even = fma(even, splat(weights[1], PAIR), inner_even)
        outer_odd = fma(odd, splat(weights[2], PAIR), outer_odd)
        inner_odd = fma(odd, splat(weights[3], PAIR), inner_odd)
    store(out, 0, outer_even + outer_odd)
    store(out, pitch, inner_even + inner_odd)
    store(out, 2 * pitch, inner_even - inner_odd)
    store(out, 3 * pitch, outer_even - outer_odd)
