"""Cosine transforms of two real lines through one complex FFT, after Makhoul (1980).

A cosine transform takes a line to be mirrored at both ends, so a mirrored border needs no margin.
It turns convolution with an even or odd kernel into a product of real numbers. The FFT sees a
line's even samples in order, and then its odd samples backwards.

A spectrum is stored in pairs: bin k stands beside bin `length` − k, for k from 0 to `length` / 2.
Each of the FFT's values is made from just one such pair, so few lanes have to change places.
"""

from typing import Any

import numpy as np

from artmap_nb.runtime.compiler import inlined, python_and_kernels
from artmap_nb.runtime.vectors import LANES, aligned_empty, fma, load, padded, pointer_to, store
from fastgabor.filters.fft.transforms import line_pitch
from fastgabor.numerics.block import WIDTH
from fastgabor.numerics.lanes import (
    constant,
    pairs_backwards,
    repeated,
    shuffle,
    store_rows,
    swapped_in_pairs,
    within_rows,
)
from fastgabor.numerics.pointers import Pointer, pointer_at
from fastgabor.numerics.table_cache import cached_table

BINS = 16  # Spectra are padded to a multiple of this, which is also the shortest line.

_SAMPLES = np.arange(LANES)
# Where each of LANES samples stands among LANES / 2 complex values from each end of a line.
_PLACES = np.where(_SAMPLES % 2, WIDTH - 1 - _SAMPLES, _SAMPLES)
_ORDER = np.argsort(np.concatenate([_PLACES, _PLACES + 1]))
_ALTERNATING = np.where(_SAMPLES % 2, -1, 1).astype(np.float32)

# Processors move values most cheaply within each four lanes.
_CHEAP = np.add.outer(np.arange(0, LANES, 4), [0, 2, LANES, LANES + 2]).ravel()
_SIGNS = np.where(_CHEAP < LANES, 1, -1).astype(np.float32)

_first_line, _second_line = shuffle(_CHEAP), shuffle(_CHEAP + 1)
in_order = within_rows([_CHEAP.tolist().index(place) for place in _PLACES])
_front, _back = shuffle(_ORDER[:LANES]), shuffle(_ORDER[LANES:])


@python_and_kernels
def spectrum_size(length: int) -> int:
    """The values in the spectrum of a line of even `length`, with the padding."""
    return padded(length + 2, BINS)


@python_and_kernels
def spectrum_pitch(length: int) -> int:
    """Values from one real line to the next. It is an odd number of cache lines."""
    return spectrum_size(length) | BINS


@python_and_kernels
def _first_pair(length: int, place: int) -> int:
    """The k of the first pair in a spectrum's vector at `place`. Padding repeats the last pairs."""
    return min(place, length + 2 - LANES) // 2


def _pairs(length: int) -> np.ndarray:
    """The k of each pair in a spectrum."""
    firsts = [_first_pair(length, place) for place in range(0, spectrum_size(length), LANES)]
    return np.add.outer(firsts, np.arange(LANES // 2)).ravel()


@cached_table
def twiddle_factors(length: int) -> np.ndarray:
    """(line, odd, 2, value of a spectrum): each value's twiddle factor, as a scale and a shear.

    A pair is taken as a complex number, conjugated, and turned by a quarter turn times k / length.
    The second of two lines is turned by a further quarter, and an odd filter's pairs are swapped
    first. All that comes to scaling the pair, and adding the shear times the swapped pair.
    """
    angles = _pairs(length) * (np.pi / 2 / length)
    cosine, sine = np.cos(angles), np.sin(angles).clip(2.0**-30)  # A scale must not be 0.
    # The first line stays conjugated, which saves `put_spectra` a step.
    terms = np.array([[[cosine, cosine], [sine, -sine]], [[-sine, sine], [cosine, cosine]]])
    scales, crossed = terms, terms[:, ::-1]
    factors = np.stack([scales, crossed / scales[:, :, ::-1]], axis=2)
    return factors.swapaxes(3, 4).reshape(2, 2, 2, -1)


@cached_table
def twiddles(length: int) -> np.ndarray:
    """`twiddle_factors` for kernels, as (vector of a spectrum, line, odd, 2, lane)."""
    factors = twiddle_factors(length).reshape(8, -1, LANES).swapaxes(0, 1)
    out = aligned_empty(factors.shape)
    out[:] = factors
    return out


def kernel_spectra(halves: np.ndarray, odd: int, length: int) -> np.ndarray:
    """What convolution multiplies each value of a spectrum by, for taps from the centre outwards.

    The scales of both transforms are included.
    """
    spectra, pairs = np.fft.rfft(halves, 2 * length) / length, _pairs(length)
    spectra[:, length] = 0  # The first pair has only one bin.
    return (-spectra.imag if odd else spectra.real)[:, np.ravel([pairs, length - pairs], "F")]


@inlined
def scaled(pairs: Any, angles: int, place: int, line: int, odd: int) -> Any:
    """The first step of a twiddle. `angles` is the address of the `twiddles`."""
    scale = load(pointer_at(angles, np.float32), 8 * place + (4 * line + 2 * odd) * LANES, LANES)
    return pairs * scale


@inlined
def _sheared(pairs: Any, angles: int, place: int, line: int, odd: int) -> Any:
    """The second step of a twiddle."""
    at = 8 * place + (4 * line + 2 * odd + 1) * LANES
    shear = repeated(load(pointer_at(angles, np.float32), at, LANES), pairs)
    return fma(swapped_in_pairs(pairs), shear, pairs)


@inlined
def put_samples(line: Pointer, length: int, x: int, first: Any, second: Any) -> None:
    """Enter LANES samples of two real lines, from an even `x` on, for the forward FFT."""
    store(line, x, _front(first, second))
    store(line, 2 * length - x - LANES, _back(first, second))


@inlined
def get_spectra(
    line: Pointer, length: int, angles: int, first: Pointer, second: Pointer, step: int
) -> None:
    """Twice the two spectra in a transformed line, with `step` from one vector to the next."""
    line[2 * length], line[2 * length + 1] = line[0], line[1]
    for place in range(0, spectrum_size(length), LANES):
        k, at = _first_pair(length, place), place // LANES * step
        ahead, conjugation = load(line, 2 * k, LANES), load(_ALTERNATING, 0, LANES)
        behind = conjugation * pairs_backwards(load(line, 2 * (length - k + 1) - LANES, LANES))
        a, b = (
            scaled(ahead + behind, angles, place, 0, 0),
            scaled(ahead - behind, angles, place, 1, 0),
        )
        store(second, at, _sheared(b, angles, place, 1, 0))
        store(first, at, conjugation * _sheared(a, angles, place, 0, 0))


@inlined
def put_spectra(
    lines: Pointer,
    length: int,
    angles: int,
    place: int,
    odd: tuple[int, int],
    first: Any,
    second: Any,
) -> None:
    """Enter the vectors at `place` of two `scaled` spectra in a line for the inverse FFT.

    `first` and `second` may hold LANES values for each of several lines. `odd` says of each
    whether its filter is odd, in which case its result comes out with `signs`.
    """
    k, pitch = _first_pair(length, place), line_pitch(length)
    a, b = _sheared(first, angles, place, 0, odd[0]), _sheared(second, angles, place, 1, odd[1])
    conjugation = repeated(load(_ALTERNATING, 0, LANES), a)
    behind = pairs_backwards(fma(swapped_in_pairs(conjugation), b, a))
    store_rows(pointer_to(lines, 2 * (length - k + 1) - LANES), pitch, behind)
    store_rows(pointer_to(lines, 2 * k), pitch, fma(conjugation, a, b))


@inlined
def get_samples(line: Pointer, length: int, x: int) -> tuple[Any, Any]:
    """LANES samples of the two real lines that the inverse FFT gave, from an even `x` on.

    They come in the order that is cheapest to get, which `in_order` undoes.
    """
    front, back = load(line, x, LANES), load(line, 2 * length - x - LANES, LANES)
    return _first_line(front, back), _second_line(front, back)


@inlined
def signs(odd: int) -> Any:
    """What `get_samples` must be multiplied by."""
    return load(_SIGNS, 0, LANES) if odd else constant(1)
