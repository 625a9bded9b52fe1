"""MATLAB's antialiased bicubic resize, as a banded matrix or as visits to the old rows."""

import numpy as np

from artmap_nb.runtime.compiler import kernel, python_and_kernels
from artmap_nb.runtime.vectors import load, pointer_to, select, splat, store, total
from fastgabor.numerics.banded import ROWS, Banded, banded
from fastgabor.numerics.lanes import absolute
from fastgabor.numerics.pointers import address_of, pointer_at

Shape = tuple[int, int]

# An old row is added, with these weights, to `new_row` and the three after it. A visit that
# `completes` is the last one for its new row.
VISIT = np.dtype(
    [
        *((f"weight{row}", np.float32) for row in range(4)),
        ("old_row", np.int64),
        ("new_row", np.int32),
        ("completes", np.int32),
    ]
)

_TAPS = 4  # Weights that are worked out at once.
_ORDINALS = np.arange(float(_TAPS))


def fitted_shape(shape: Shape, size: int | Shape | None) -> Shape:
    """What `size` makes of `shape`: a longest side, an exact shape, or None for no change."""
    if not isinstance(size, int):
        return size or shape
    # In integers, because in floating point 150 * 292 / 292 can round up to 151.
    return -(-size * shape[0] // max(shape)), -(-size * shape[1] // max(shape))


@python_and_kernels
def samples_reached(start: int, stop: int, length: int, new_length: int) -> tuple[int, int]:
    """Bounds on the new samples that read any old one from `start` to `stop`."""
    reach = 2 * max(length, new_length)
    first, last = (start * new_length - reach) // length, (stop * new_length + reach) // length
    return max(first, 0), min(last + 1, new_length)


def nearest_resized(labels: np.ndarray, shape: Shape) -> np.ndarray:
    """A mask or label image, resized by the nearest pixel."""
    if labels.shape == shape:
        return labels
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(labels.shape, shape, strict=True)
    )
    return labels[rows[:, None], columns]


def resize_matrix(length: int, new_length: int) -> Banded:
    """The (new_length, length) matrix that resizes one axis."""
    first, taps = resize_taps(length, new_length)
    return banded(first, taps, ROWS)


def resize_visits(length: int, new_length: int) -> np.ndarray:
    """The records of VISIT that resize one axis. Shrinking visits each old row only once."""
    first, taps = resize_taps(length, new_length)
    visits = np.zeros(length + taps.size // 4 + new_length, VISIT)
    return visits[: _list_visits(first, taps, np.full(length, -1), visits)].copy()


@kernel
def _list_visits(
    first: np.ndarray, taps: np.ndarray, latest: np.ndarray, visits: np.ndarray
) -> int:
    """Fill the zeros `visits` and return their number. `latest` is −1 for each old row."""
    count = 0
    for row in range(len(first)):
        before = count
        for tap in range(taps.shape[1]):
            old = first[row] + tap
            if taps[row, tap]:
                if latest[old] < 0 or row - visits[latest[old]].new_row > 3:
                    visits[count].old_row, visits[count].new_row, latest[old] = old, row, count
                    count += 1
                visit = visits[latest[old]]
                pointer_at(address_of(visit), np.float32)[row - visit.new_row] = taps[row, tap]
        if count == before:  # Earlier visits have done all of this row, so this one adds nothing.
            visits[count].old_row, visits[count].new_row = first[row], row
            count += 1
        visits[count - 1].completes = 1
    return count


def resize_taps(length: int, new_length: int) -> tuple[np.ndarray, np.ndarray]:
    """For each new sample, the first old sample that it reads and its weights from there on."""
    reach = max(4, -(-4 * length // new_length))
    first, taps = np.empty(new_length, np.int64), np.zeros((new_length, min(reach, length)))
    # The kernel is given its memory, because one that allocates takes a second longer to compile.
    _fill_taps(length, max(length, new_length), reach, np.empty(reach + _TAPS), first, taps)
    return first, taps


@kernel
def _fill_taps(
    length: int, longer: int, reach: int, weights: np.ndarray, first: np.ndarray, taps: np.ndarray
) -> None:
    """Fill `first` and the zeros `taps`. The cubic covers `reach` old samples."""
    # Positions are integers, in units of 1 / (2 * new_length) old samples, so that rows which
    # should be equal are equal to the bit.
    new_length, count = taps.shape
    unit, stretch = 2 * new_length, 2 * longer
    steps, scale = load(_ORDINALS, 0, _TAPS) * splat(float(unit), _TAPS), splat(1 / stretch, _TAPS)
    half, one, two = splat(0.5, _TAPS), splat(1.0, _TAPS), splat(2.0, _TAPS)
    for row in range(new_length):
        centre = (2 * row + 1) * length - new_length
        start, sums = (centre - 2 * stretch) // unit + 1, one - one
        for tap in range(0, reach, _TAPS):
            x = absolute(splat(float((start + tap) * unit - centre), _TAPS) + steps) * scale
            near = ((one + half) * x - two - half) * x * x + one  # Keys's cubic, with a = −0.5.
            far = half * (one - x) * (two - x) * (two - x)
            cubic = select(x <= one, near, select(x < two, far, one - one))
            store(weights, tap, cubic)
            sums += cubic
        first[row] = lowest = 0 if start < 0 else min(start, length - count)
        gain, out = 1 / total(sums), pointer_to(taps, row * count - lowest)
        for tap in range(reach):
            old = start + tap
            while not 0 <= old < length:  # The ends are mirrored.
                old = -1 - old if old < 0 else 2 * length - 1 - old
            if weights[tap]:
                out[old] += weights[tap] * gain
