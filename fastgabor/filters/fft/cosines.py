"""Cosine transforms of two real lines through one complex FFT, after Makhoul (1980).

A cosine transform takes a line to be mirrored at both ends, so a mirrored border needs no margin.
It turns convolution with an even or odd kernel into a product of real numbers. The FFT sees a
line's even samples in order, and then its odd samples backwards.
"""

from typing import Any

import numpy as np

from artmap_nb.runtime.compiler import inlined, python_and_kernels, routine
from artmap_nb.runtime.vectors import LANES, aligned_empty, fma, load, padded, select, store
from fastgabor.filters.fft.transforms import BATCH
from fastgabor.numerics.block import WIDTH
from fastgabor.numerics.lanes import backwards, constant, every, first_lanes, interleaved, shuffle
from fastgabor.numerics.pointers import Pointer, pointer_at
from fastgabor.numerics.table_cache import cached_table

BINS = 16  # Spectra are padded to a multiple of this, which is also the shortest line.

_SAMPLES = np.arange(LANES)
# Where each of LANES samples stands among LANES / 2 complex values from each end of a line.
_PLACES = np.where(_SAMPLES % 2, WIDTH - 1 - _SAMPLES, _SAMPLES)
_ORDER = np.argsort(np.concatenate([_PLACES, _PLACES + 1]))
_ALTERNATING = np.where(_SAMPLES % 2, -1, 1).astype(np.float32)

_first_line, _second_line = shuffle(_PLACES), shuffle(_PLACES + 1)
_front, _back = shuffle(_ORDER[:LANES]), shuffle(_ORDER[LANES:])


@python_and_kernels
def spectrum_pitch(length: int) -> int:
    """Values from one real line to the next. It is an odd number of cache lines."""
    return padded(length + 1, BINS) | BINS


@cached_table
def twiddles(length: int) -> np.ndarray:
    """(2, padded length): the cosine and sine of a quarter turn times bin / length; then zeros."""
    out, angles = aligned_empty((2, padded(length, BINS))), np.arange(length) * (np.pi / 2 / length)
    out.fill(0)
    out[:, :length] = np.cos(angles), np.sin(angles)
    return out


def kernel_spectra(halves: np.ndarray, odd: int, length: int) -> np.ndarray:
    """What convolution multiplies each bin by, for rows of taps from their centres outwards.

    The scales of both transforms are included, and the rows are padded with zeros.
    """
    spectra = np.fft.rfft(halves, 2 * length)[:, :length] / length
    out = np.zeros((len(halves), padded(length, BINS)))
    out[:, :length] = -spectra.imag if odd else spectra.real
    return out


@inlined
def put_samples(line: Pointer, length: int, x: int, first: Any, second: Any) -> None:
    """Enter LANES samples of two real lines, from an even `x` on, for the forward FFT."""
    store(line, x, _front(first, second))
    store(line, 2 * length - x - LANES, _back(first, second))


@inlined
def get_spectra(
    line: Pointer, length: int, angles: int, first: Pointer, second: Pointer, step: int
) -> None:
    """Twice the two spectra in a transformed line, with `step` from one vector to the next.

    `angles` is the address of its `twiddles`.
    """
    table, bins = pointer_at(angles, np.float32), padded(length, BINS)
    line[2 * length], line[2 * length + 1] = line[0], line[1]
    for k in range(0, bins, LANES):
        ahead = load(line, 2 * k, WIDTH)
        behind = backwards(load(line, 2 * (length - k - LANES + 1), WIDTH))
        p, q, s, r = (
            every(ahead, 0, 2),
            every(ahead, 1, 2),
            every(behind, 0, 2),
            every(behind, 1, 2),
        )
        cosine, sine, inside = (
            load(table, k, LANES),
            load(table, bins + k, LANES),
            first_lanes(length - k),
        )
        at = k // LANES * step
        store(second, at, select(inside, fma(cosine, q + s, sine * (r - p)), constant(0)))
        store(first, at, select(inside, fma(cosine, p + r, sine * (q - s)), constant(0)))


@routine
def put_spectra(
    spectra: tuple[Pointer, Pointer],
    odd: tuple[bool, bool],
    length: int,
    angles: int,
    pitches: tuple[int, int],
    lines: Pointer,
) -> None:
    """Enter BATCH pairs of filtered spectra for the inverse FFT.

    `pitches` are those from row to row of the two `spectra`, and of the `lines`. The result of an
    `odd` filter comes out with `signs`.
    """
    table, bins, zero = pointer_at(angles, np.float32), padded(length, BINS), constant(0)
    for k in range(0, length, LANES):
        cosine, sine, past = load(table, k, LANES), load(table, bins + k, LANES), first_lanes(1 - k)
        for row in range(BATCH):
            at, behind = row * pitches[0] + k, row * pitches[0] + length - k - LANES + 1
            a, b = (
                load(spectra[0], at, LANES),
                select(past, zero, backwards(load(spectra[0], behind, LANES))),
            )
            c, d = (
                load(spectra[1], at, LANES),
                select(past, zero, backwards(load(spectra[1], behind, LANES))),
            )
            real = (b if odd[0] else a) + (c if odd[1] else d)
            imaginary = (d if odd[1] else c) - (a if odd[0] else b)
            turned = cosine * real - sine * imaginary, fma(sine, real, cosine * imaginary)
            store(lines, row * pitches[1] + 2 * k, interleaved(*turned))


@inlined
def get_samples(line: Pointer, length: int, x: int) -> tuple[Any, Any]:
    """LANES samples of the two real lines that the inverse FFT gave, from an even `x` on."""
    front, back = load(line, x, LANES), load(line, 2 * length - x - LANES, LANES)
    return _first_line(front, back), _second_line(front, back)


@inlined
def signs(odd: int) -> Any:
    """What `get_samples` must be multiplied by."""
    return load(_ALTERNATING, 0, LANES) if odd else constant(1)
