"""The dominant wave over a wide window: the peak of the series, and the scale at which it lies."""

import math

import numpy as np

from artmap_nb.runtime.compiler import inlined, kernel, routine
from fastgabor.dense.orientations.tuning import Tuning

# The maps of a wave. X + iY is its squared amplitude times exp(2iθ). NOISE is the white noise's
# power at the wave's scale.
X, Y, COHERENCE, WAVELENGTH, NOISE = range(5)

TURNS = 24  # The angles at which the series is sampled.
_STEP = 2 * math.pi / TURNS
_TURNED = np.exp(-1j * _STEP * np.outer(np.arange(-1, TURNS + 1), [1, 2, 3]))


@kernel
def fit_waves(
    first: int,
    last: int,
    heights: np.ndarray,
    series: np.ndarray,
    noise: np.ndarray,
    tuning: Tuning,
    out: np.ndarray,
) -> None:
    """From `series`, (scale, TERMS, H, W), and the variance of the `noise`, to the maps above.

    They must be 0 at first. `heights` is working memory.
    """
    count = len(series)
    for y in range(first, last):
        for x in range(series.shape[3]):
            two = four = six = 0j
            total = gain = weights = strongest = 0.0
            best = 0
            for scale in range(count):
                own = _harmonics(series, scale, y, x)
                energy = 0.0
                for value in own:
                    energy += value.real * value.real + value.imag * value.imag
                by_chance = tuning.chance[scale] * (noise[y, x] * tuning.noise_gains[scale]) ** 2
                energy = max(energy - 3 * by_chance, 0.05 * energy)
                # Of two scales with equal energy, the finer tells neighbouring fibres apart.
                weight = energy * energy / tuning.wavelengths[scale]
                if weight > strongest:
                    best, strongest = scale, weight
                two, four = two + weight * own[0], four + weight * own[1]
                six += weight * own[2]
                total += weight * series[scale, 0, y, x]
                gain += weight * tuning.noise_gains[scale]
                weights += weight
            if weights == 0:
                out[WAVELENGTH, y, x] = np.nan
                continue
            turn = _peak(two * (1 / weights), four * (1 / weights), six * (1 / weights), heights)
            for scale in range(count):
                own = _harmonics(series, scale, y, x)
                heights[scale] = (((own[2] * turn + own[1]) * turn + own[0]) * turn).real
            wavelength, power = _between_scales(heights, best, tuning)
            if best == count - 1 and abs(own[1]) < tuning.bluntness * abs(own[0]):
                wavelength = np.nan  # A far longer wave stirs the filters of all angles.
            white, oriented = gain * noise[y, x], math.sqrt(two.real**2 + two.imag**2)
            power = max(power, 0.1 * oriented / weights)  # The scales may disagree on the angle.
            out[X, y, x], out[Y, y, x] = power * turn.real, -power * turn.imag
            out[COHERENCE, y, x] = min(oriented / max(total - white, white), 1.0)
            out[WAVELENGTH, y, x], out[NOISE, y, x] = wavelength, white / weights


@inlined
def _harmonics(series: np.ndarray, scale: int, y: int, x: int) -> tuple[complex, complex, complex]:
    a, b, c = series[scale, 1, y, x], series[scale, 3, y, x], series[scale, 5, y, x]
    d, e, f = series[scale, 2, y, x], series[scale, 4, y, x], series[scale, 6, y, x]
    return complex(np.float64(a), d), complex(np.float64(b), e), complex(np.float64(c), f)


@routine
def _peak(two: complex, four: complex, six: complex, heights: np.ndarray) -> complex:
    """exp(−2iθ) at the highest point of the series with these harmonics."""
    for at in range(TURNS + 2):
        heights[at] = (two * _TURNED[at, 0] + four * _TURNED[at, 1] + six * _TURNED[at, 2]).real
    place = highest = 0.0
    for at in range(TURNS):
        before, own, after = heights[at], heights[at + 1], heights[at + 2]
        if before < own >= after:
            # Peaks are compared by their tops, or those that lie on a sample would win too often.
            shift = (after - before) / (2 * (2 * own - before - after))
            top = own + shift * (after - before) / 4
            if top > highest:
                place, highest = at + shift, top
    turn = complex(math.cos(place * _STEP), -math.sin(place * _STEP))
    two, four, six = two * turn, four * turn * turn, six * turn * turn * turn
    slope, bend = (two + 2 * four + 3 * six).imag, (two + 4 * four + 9 * six).real
    return turn * complex(1, -slope / bend) if abs(slope) < 0.1 * bend else turn  # Newton's step.


@routine
def _between_scales(peaks: np.ndarray, best: int, tuning: Tuning) -> tuple[float, float]:
    """The wavelength and squared amplitude of a wave that gives the scales these `peaks`."""
    last = len(tuning.wavelengths) - 1
    if last == 0:
        return tuning.wavelengths[0], 2 * peaks[0] / tuning.sums[0, tuning.sums.shape[1] // 2]
    # The longer neighbour holds less noise and changes faster, so it serves even when it is weak.
    pair = best - 1 if best == last or (best and peaks[best - 1] > 4 * peaks[best + 1]) else best
    shorter, longer = max(peaks[pair], 1e-100), max(peaks[pair + 1], 1e-100)
    ratios, ratio, at = tuning.ratios[pair], math.log(longer / shorter), 0
    while at < len(ratios) - 2 and ratios[at + 1] < ratio:
        at += 1
    share = (ratio - ratios[at]) / (ratios[at + 1] - ratios[at])
    beyond = (share < 0 and pair == 0) or (share > 1 and pair == last - 1)
    share, tried, sums = min(max(share, 0.0), 1.0), tuning.tried[pair], tuning.sums[pair]
    wavelength = np.nan if beyond else tried[at] + share * (tried[at + 1] - tried[at])
    return wavelength, (shorter + longer) / (sums[at] + share * (sums[at + 1] - sums[at]))
