"""Filtering one scale, and summing its power over the angles into the series of `tuning`."""

from collections.abc import Callable

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.threads import runs, thread_map
from artmap_nb.runtime.vectors import LANES, fma, load, padded, pointer_to, select, store
from fastgabor.dense.maps import smoothing
from fastgabor.dense.orientations.tuning import TERMS, Filters, RidgeScale
from fastgabor.filters.fft.borders import Border
from fastgabor.images.raster import Box
from fastgabor.numerics.block import WIDTH, multiply_block
from fastgabor.numerics.lanes import constant
from fastgabor.numerics.scratch import Scratch
from fastgabor.numerics.table_cache import cached_table

NOISE_WINDOW = 8.0  # The deviation over which the noise is averaged, in pixels.

_PADDING = {"zero": "constant", "mirror": "symmetric", "mirror101": "reflect", "edge": "edge"}
_ROUNDING = 1e-11  # Less power than this, beside the squared local mean, is rounding error.
_LEAST_TRUST = 0.02  # So that a thin strip, which is all edge, still gets an answer.
_SHARED_PIXELS = 1 << 15  # Fewer pixels than this are not worth another thread.
_DOUBLE = 2 * WIDTH

_spare = Scratch()


def by_rows(
    work: Callable[..., None], shape: tuple[int, ...], threads: int, *more: object, spare: int = 0
) -> None:
    """Call the kernel `work(first, last, memory, *more)` for runs of rows of maps of this shape.

    Each run gets `spare` float32 values of working memory.
    """
    height, width = shape[-2:]
    spans = runs(height, max(8, _SHARED_PIXELS // width, min(height // (4 * threads), 256)))
    thread_map(
        lambda at: work(at.start, min(at.stop, height), _spare(spare), *more), spans, threads
    )


def series_of(
    pixels: np.ndarray, inside: np.ndarray | None, scale: RidgeScale, border: Border, threads: int
) -> np.ndarray:
    """(TERMS + 1, H, W): the series at each pixel times the trust in it, and then that trust.

    Near an edge the filters see made-up pixels, such as mirrored ridges that lean the other way.
    Trust is low there. `inside` is the share of each pixel that is valid.
    """
    (height, width), filters = pixels.shape, scale.filters
    down, along = filters.down.shape[1] // 2, filters.along.shape[1] // 2
    right = padded(padded(width) + 2 * along, _DOUBLE) - width - along
    extended = np.pad(pixels, ((down, down), (along, right)), _PADDING.get(border, "edge"))  # type: ignore[call-overload]
    # `detail` reads whole vectors, which may reach past the last row.
    maps = np.empty((TERMS + 1) * pixels.size + LANES, np.float32)[:-LANES]
    maps = maps.reshape(-1, height, width)
    rows, columns = map(_trust_along, pixels.shape, scale.sigmas.tolist())
    maps[TERMS] = columns
    maps[TERMS, rows < 1] *= rows[rows < 1, None]
    if inside is not None:
        covered = averaged(inside[None], scale.sigmas, tuple(map(range, inside.shape)), threads)[0]
        maps[TERMS] *= inside * np.clip((covered - 0.8) / 0.18, _LEAST_TRUST, 1)
    spare = (4 * len(filters.down) + TERMS) * extended.shape[1]
    by_rows(_filter_rows, pixels.shape, threads, extended, filters, maps, spare=spare)
    return maps


def averaged(maps: np.ndarray, sigmas: np.ndarray, wanted: Box, threads: int) -> np.ndarray:
    """Gaussian averages of float32 `maps`, (map, H, W), at the `wanted` rows and columns."""
    out = np.empty((len(maps), *map(len, wanted)), np.float32)
    axes = list(map(smoothing.Axis, sigmas.tolist(), maps.shape[1:], wanted))
    smoothing.smooth_maps(np.ascontiguousarray(maps), out, axes, threads)
    return out


def weighted_means(maps: np.ndarray, sigmas: np.ndarray, wanted: Box, threads: int) -> np.ndarray:
    """`averaged` for maps that have been multiplied by their weights, which are the last map."""
    sums = averaged(maps, sigmas, wanted, threads)
    return sums[:-1] / np.maximum(sums[-1], 1e-6)


def noise_variance(
    pixels: np.ndarray, inside: np.ndarray | None, nodes: Box, threads: int
) -> np.ndarray:
    """The variance of white noise, from the corners of the spectrum, where ridges have no power."""
    step = min(nodes[0].step, 2)  # So narrow a band need not be sampled at every pixel.
    band = np.pad(pixels, 2, "reflect")
    for length in pixels.shape:  # The fourth difference along each axis.
        a, b, c, d, e = (band[at : at + length : step] for at in range(5))
        band = (a + e - 4 * (b + d) + 6 * c).T
    weights = np.ones_like(band) if inside is None else inside[::step, ::step]
    maps = np.stack([weights * (band / 70) ** 2, weights])  # 70 is the gain for white noise.
    wanted = tuple(range(a.start // step, -(-a.stop // step), a.step // step) for a in nodes)
    return weighted_means(maps, np.full(2, NOISE_WINDOW / step), wanted, threads)[0]


@cached_table
def _trust_along(length: int, sigma: float) -> np.ndarray:
    depths = np.minimum(np.arange(length), np.arange(length)[::-1]) + 0.5
    return np.clip((depths / sigma - 0.85) / 1.2, _LEAST_TRUST, 1).astype(np.float32)


@kernel
def _filter_rows(
    first: int, last: int, memory: np.ndarray, pixels: np.ndarray, filters: Filters, out: np.ndarray
) -> None:
    """Fill rows of `out` from the `pixels`, which are padded by the filters' radii."""
    down, along, leaks, mixing = filters
    pitch, width, height, length = pixels.shape[1], out.shape[2], down.shape[1], along.shape[1]
    sums = pointer_to(memory, 0)  # (TERMS, pitch)
    lines = pointer_to(sums, TERMS * pitch)  # (pair, 2, pitch): a row, filtered down the columns.
    parts = pointer_to(lines, 2 * len(down) * pitch)  # (pair, 4, WIDTH): and then along the row.
    for y in range(first, last):
        for x in range(0, pitch, _DOUBLE):
            for pair in range(len(down)):
                taps, source = (down, 2 * pair * height, 2), (pixels, y * pitch + x, pitch)
                target = lines, 2 * pair * pitch + x, pitch
                multiply_block(2, _DOUBLE, height, taps, source, target, False)
        for left in range(0, width, WIDTH):
            for pair in range(len(down)):
                at, to = 2 * pair * pitch + left, 4 * pair * WIDTH
                taps, both = (along, 2 * pair * length, 2), (lines, at, 1, at + pitch, 1)
                results = parts, to, WIDTH, to + _DOUBLE, WIDTH
                multiply_block(2, WIDTH, length, taps, both, results, False)
            for x in range(0, WIDTH, LANES):
                mean = load(parts, x, LANES)
                total = cos2 = sin2 = cos4 = sin4 = cos6 = sin6 = zero = constant(0)
                for pair in range(1, len(down)):
                    own = pointer_to(parts, 4 * pair * WIDTH + x)
                    weights = pointer_to(mixing, pair * TERMS)
                    even = load(own, 0, LANES) - constant(leaks[pair]) * mean
                    odd_along, odd_down = load(own, WIDTH, LANES), load(own, 2 * WIDTH, LANES)
                    odd = load(own, 3 * WIDTH, LANES)
                    # The pair's responses are (even ∓ odd) + i (odd_down ± odd_along).
                    added = even * even + odd * odd + odd_down * odd_down + odd_along * odd_along
                    apart = (odd_down * odd_along - even * odd) * constant(4)
                    added += added
                    total = fma(added, constant(weights[0]), total)
                    cos2 = fma(added, constant(weights[1]), cos2)
                    sin2 = fma(apart, constant(weights[2]), sin2)
                    cos4 = fma(added, constant(weights[3]), cos4)
                    sin4 = fma(apart, constant(weights[4]), sin4)
                    cos6 = fma(added, constant(weights[5]), cos6)
                    sin6 = fma(apart, constant(weights[6]), sin6)
                textured = total > constant(_ROUNDING) * mean * mean
                for term, values in enumerate((total, cos2, sin2, cos4, sin4, cos6, sin6)):
                    store(sums, term * pitch + left + x, select(textured, values, zero))
        for term in range(TERMS):
            row, line, trust = out[term, y], pointer_to(sums, term * pitch), out[TERMS, y]
            for x in range(width):
                row[x] = line[x] * trust[x]
