"""Labelling a grid so that both its costs and its boundaries' length are small (a Potts model).

The solver is Kolmogorov's sequential tree-reweighted message passing, over eight neighbours.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import LANES, largest, load, padded, store
from fastgabor.numerics.lanes import constant
from fastgabor.numerics.scratch import Scratch

CLIP = 8.0  # The most that a class can cost at one place, so that an outlier has little say.

_NEVER = -1e6
_AHEAD = np.array([(0, 1), (1, -1), (1, 0), (1, 1)])

_messages = Scratch()


def relabel(
    costs: np.ndarray, stiffness: float, fixed: np.ndarray | None = None, sweeps: int = 4
) -> np.ndarray:
    """int32 labels for `costs`, (class, H, W). Unlike neighbours cost `stiffness`.

    Where `fixed` is not −1, it is the label.
    """
    classes, height, width = costs.shape
    pitch = padded(classes, LANES)
    merits = np.full((height + 2, width + 2, pitch), _NEVER, np.float32)
    inside = merits[1:-1, 1:-1, :classes]
    inside[:] = np.moveaxis(np.maximum(costs.min(axis=0) - costs, -CLIP), 0, -1)
    if fixed is not None:
        y, x = np.nonzero(fixed >= 0)
        inside[y, x] = np.where(np.arange(classes) == fixed[y, x, None], 0, _NEVER)
    messages, labels = _messages.shaped(4 * merits.size), np.empty((height, width), np.int32)
    messages.fill(0)
    _solve(merits, stiffness, sweeps, messages, np.empty(pitch, np.float32), labels)
    return labels


def interior(labels: np.ndarray, radius: int) -> np.ndarray:
    """(H, W) booleans: where all the labels within `radius` are alike."""
    shifted = sliding_window_view(np.pad(labels, radius, "edge"), labels.shape)
    return np.asarray((shifted == labels).all(axis=(0, 1)))


@kernel
def _solve(
    merits: np.ndarray,
    stiffness: float,
    sweeps: int,
    messages: np.ndarray,
    belief: np.ndarray,
    labels: np.ndarray,
) -> None:
    """`merits` is (row, column, class) and `messages` (place, neighbour ahead, class).

    Both have a frame of one place around the grid. An edge holds the message that last went along
    it, in whichever direction.
    """
    (height, width), (_, line, pitch) = labels.shape, merits.shape
    for sweep in range(sweeps):
        back = sweep % 2
        for row in range(height):
            for column in range(width):
                y, x = (height - 1 - row, width - 1 - column) if back else (row, column)
                place = (y + 1) * line + x + 1
                for at in range(0, pitch, LANES):
                    total = load(merits, place * pitch + at, LANES)
                    for way in range(4):
                        behind = place - _AHEAD[way, 0] * line - _AHEAD[way, 1]
                        total += load(messages, (4 * place + way) * pitch + at, LANES)
                        total += load(messages, (4 * behind + way) * pitch + at, LANES)
                    store(belief, at, total * constant(0.25))  # Four chains cross each place.
                if sweep == sweeps - 1:
                    best = 0
                    for label in range(1, pitch):
                        best = label if belief[label] > belief[best] else best
                    labels[y, x] = best
                for way in range(4):
                    down, along = (1 - 2 * back) * _AHEAD[way, 0], (1 - 2 * back) * _AHEAD[way, 1]
                    if not (0 <= y + down < height and 0 <= x + along < width):
                        continue
                    edge = (4 * (place + back * (down * line + along)) + way) * pitch
                    most = constant(10 * _NEVER)
                    for at in range(0, pitch, LANES):
                        most = max(most, load(belief, at, LANES) - load(messages, edge + at, LANES))
                    most = constant(largest(most))
                    floor = constant(-stiffness * (0.5**0.5 if down and along else 1.0))
                    for at in range(0, pitch, LANES):
                        message = load(belief, at, LANES) - load(messages, edge + at, LANES)
                        store(messages, edge + at, max(message - most, floor))
