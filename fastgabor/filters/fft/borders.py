"""What lies outside an image."""

from typing import Literal

import numpy as np

from artmap_nb.runtime.compiler import python_and_kernels

Border = Literal["zero", "mirror", "mirror101", "edge", "wrap"]

BORDERS = ("zero", "mirror", "mirror101", "edge", "wrap")  # Kernels know them by their indices.
ZERO, MIRROR, MIRROR101, EDGE, WRAP = range(len(BORDERS))


def check_border(border: object) -> None:
    if border not in BORDERS:
        raise ValueError(f"border must be one of {', '.join(BORDERS)}; not {border!r}")


@python_and_kernels
def source_of(place: int, length: int, border: int) -> int:
    """The index whose pixel stands at any `place` along an axis; -1 for a zero."""
    if 0 <= place < length:
        return place
    if border == ZERO:
        return -1
    if border == EDGE:
        return 0 if place < 0 else length - 1
    period = _period(length, border)
    if not -period <= place < period:
        place %= period
    place += period if place < 0 else 0
    return place if place < length else period - place - (border == MIRROR)


@python_and_kernels
def farthest_tap(length: int, border: int) -> int:
    """The distance beyond which a kernel's taps meet nothing new."""
    return length - 1 if border in (ZERO, EDGE) else _period(length, border) // 2


def folded_taps(taps: np.ndarray, odd: int, length: int, border: int) -> np.ndarray:
    """Even or odd rows of taps, from their centres outwards, made to end at `farthest_tap`."""
    last = farthest_tap(length, border)
    if taps.shape[1] <= last + 1 or border == ZERO:
        return taps[:, : last + 1]
    places, signs = np.arange(taps.shape[1]), np.ones(taps.shape[1])
    if border != EDGE:
        places %= (period := _period(length, border))
        signs = np.where(places > last, (-1) ** odd, 1)
        places = np.minimum(places, period - places)
    folded = np.zeros((len(taps), last + 1))
    np.add.at(folded.T, np.minimum(places, last), (taps * signs).T)
    return folded


@python_and_kernels
def _period(length: int, border: int) -> int:
    return length if border == WRAP else 2 * length if border == MIRROR else max(1, 2 * length - 2)
