"""From waves on a coarse grid to the fields at each pixel, with detail where it is certain.

A wide window is steady in noise, but mixes fibres that cross. So a pixel takes the answer of the
unaveraged filters instead, as far as that differs by more than noise could explain.
"""

import math
from typing import Any

import numpy as np

from artmap_nb.runtime.compiler import inlined, kernel
from artmap_nb.runtime.vectors import LANES, fma, load, pointer_to, select, store
from fastgabor.dense.orientations.peaks import COHERENCE, NOISE, WAVELENGTH, X, Y
from fastgabor.dense.orientations.tuning import TERMS
from fastgabor.numerics.lanes import angle_of, constant, interleaved, square_root

# After the maps of `peaks` come sums over the scales of the unaveraged filters, and their weights.
_TOTAL, _NEAR_X, _NEAR_Y, _WHITE, _TRUST, _WEIGHTS, MAPS = range(NOISE + 1, NOISE + 8)
_TINY = 1e-30


@kernel
def enlarge(
    first: int, last: int, line: np.ndarray, maps: np.ndarray, width: int, out: np.ndarray
) -> None:
    """Interpolate `maps`, of which `width` columns count, at every half row and column."""
    height, half = maps.shape[1], constant(0.5)
    for number in range(len(maps)):
        for y in range(first, last):
            above, below = maps[number, y // 2], maps[number, min((y + 1) // 2, height - 1)]
            for x in range(0, width, LANES):
                store(line, x, (load(above, x, LANES) + load(below, x, LANES)) * half)
            line[width] = line[width - 1]
            row = out[number, y]
            for x in range(0, len(row) // 2, LANES):
                own = load(line, x, LANES)
                store(row, 2 * x, interleaved(own, (own + load(line, x + 1, LANES)) * half))


@kernel
def add_scale(
    first: int,
    last: int,
    _: np.ndarray,
    series: np.ndarray,
    corner: tuple[int, int],
    width: int,
    noise_gain: float,
    preference: float,
    maps: np.ndarray,
) -> None:
    """Add a scale's series from `corner` on to the sums in `maps`, where NOISE is the variance."""
    size, plane = maps[0].size, series[0].size
    for y in range(first, last):
        for x in range(0, width, LANES):
            own = pointer_to(series, (corner[0] + y) * series.shape[2] + corner[1] + x)
            sums = pointer_to(maps, y * maps.shape[2] + x)
            total, a, b = load(own, 0, LANES), load(own, plane, LANES), load(own, 2 * plane, LANES)
            trust, power = load(own, TERMS * plane, LANES), square_root(a * a + b * b)
            white = load(sums, NOISE * size, LANES) * constant(noise_gain) * trust
            weight = max(power - white, power * constant(0.05)) * constant(preference)
            weight *= weight
            for number, values in enumerate((total, a, b, white, trust, constant(1))):
                at = (_TOTAL + number) * size
                store(sums, at, fma(weight, values, load(sums, at, LANES)))


@kernel
def finish(
    first: int, last: int, _: np.ndarray, maps: np.ndarray, unit: float, gain: float
) -> None:
    """Replace the first four maps by the angle, wavelength, strength and coherence."""
    size, zero, one, tiny = maps[0].size, constant(0), constant(1), constant(_TINY)
    for at in range(first * maps.shape[2], last * maps.shape[2], LANES):
        own = pointer_to(maps, at)
        x, y = load(own, X * size, LANES), load(own, Y * size, LANES)
        coherence, power = load(own, COHERENCE * size, LANES), square_root(x * x + y * y)
        wavelength = load(own, WAVELENGTH * size, LANES)
        if len(maps) == MAPS:
            trust = load(own, _TRUST * size, LANES)
            share = constant(1.2) / max(trust, tiny)  # Most waves lie between two scales.
            near_x = load(own, _NEAR_X * size, LANES) * share
            near_y = load(own, _NEAR_Y * size, LANES) * share
            total, white = load(own, _TOTAL * size, LANES), load(own, _WHITE * size, LANES)
            total, white = total * share, white * share
            near = max(square_root(near_x * near_x + near_y * near_y), tiny)
            dx, dy, wide = near_x - x, near_y - y, max(power, tiny)

            # Steady ridges have the same power everywhere, and keep the wide window.
            distinct = _ramp(square_root(dx * dx + dy * dy) / wide, 0.35, 0.55)
            distinct *= _ramp(trust / max(load(own, _WEIGHTS * size, LANES), tiny), 0.3, 0.8)
            noisy = white / near
            distinct *= one - _ramp(noisy, 0.35, 0.7)
            turned = one - (near_x / near * x + near_y / near * y) / wide
            by_chance = noisy * (constant(0.18) + constant(0.7) * noisy)
            by_chance += constant(0.2) * max(total / near - one - noisy, zero) + constant(1e-5)
            taken = distinct * _ramp(turned / by_chance, 0.6, 1.6)

            x, y = fma(taken, dx, x), fma(taken, dy, y)
            power = fma(distinct, near - power, power)
            clear = near / max(max(total - white, white), near)
            coherence = fma(distinct, clear - coherence, coherence)
        angle = angle_of(x, y) * constant(0.5)
        angle = select(angle < zero, angle + constant(math.pi), angle)
        angle = select(angle < constant(math.pi - 1e-6), angle, zero)  # float32's π is above π.
        store(own, 0, select(power > zero, angle, constant(np.nan)))
        store(own, size, wavelength * constant(unit))
        store(own, 2 * size, square_root(max(power, zero)) * constant(gain))
        store(own, 3 * size, coherence)


@inlined
def _ramp(values: Any, low: float, high: float) -> Any:
    """0 up to `low`, and 1 from `high` on."""
    rising = (values - constant(low)) * constant(1 / (high - low))
    return min(max(rising, constant(0)), constant(1))
