"""Labelling a grid so that both its costs and its boundaries' length are small (a Potts model).

The solver is Kolmogorov's sequential tree-reweighted message passing, over eight neighbours.
"""

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import LANES, largest, load, padded, store
from fastgabor.numerics.lanes import constant
from fastgabor.numerics.scratch import Scratch

CLIP = 8.0  # The most that one place can say against a class: an outlier must not outvote many.

_NEVER = -1e6
_AHEAD = np.array([(0, 1), (1, -1), (1, 0), (1, 1)])

_merits, _messages = Scratch(), Scratch()


def relabel(
    costs: np.ndarray, stiffness: float, fixed: np.ndarray | None = None, sweeps: int = 4
) -> np.ndarray:
    """int32 labels for `costs`, (class, H, W). Unlike neighbours cost `stiffness`.

    Where `fixed` is not −1, it is the label.
    """
    classes, height, width = costs.shape
    size = (height + 2) * (width + 2) * padded(classes, LANES)
    fixed = np.full((height, width), -1, np.int32) if fixed is None else fixed
    return _solve(costs, fixed, stiffness, sweeps, _merits(size), _messages(4 * size))


@kernel
def interior(labels: np.ndarray, radius: int, otherwise: float) -> np.ndarray:
    """float32 (H, W): 1 where all labels within `radius` are alike, and elsewhere `otherwise`."""
    height, width = labels.shape
    out = np.ones((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            right = x + 1 < width and labels[y, x] != labels[y, x + 1]
            below = y + 1 < height and labels[y, x] != labels[y + 1, x]
            if right or below:
                for row in range(max(y - radius + (not right), 0), min(y + radius + 1, height)):
                    for column in range(
                        max(x - radius + (not below), 0), min(x + radius + 1, width)
                    ):
                        out[row, column] = otherwise
    return out


@kernel
def _solve(
    costs: np.ndarray,
    fixed: np.ndarray,
    stiffness: float,
    sweeps: int,
    merits: np.ndarray,
    messages: np.ndarray,
) -> np.ndarray:
    """`merits` is (place, class) and `messages` (place, neighbour ahead, class), inside a frame.

    An edge holds the message that last went along it, in whichever direction.
    """
    classes, height, width = costs.shape
    pitch, line = padded(classes, LANES), width + 2
    for at in range(0, (height + 2) * line * 4 * pitch, LANES):
        store(messages, at, constant(0))
    for y in range(height):
        for x in range(width):
            own, least = merits[((y + 1) * line + x + 1) * pitch :], costs[0, y, x]
            for label in range(1, classes):
                least = min(least, costs[label, y, x])
            for at in range(0, pitch, LANES):
                store(own, at, constant(_NEVER))
            if fixed[y, x] >= 0:
                own[fixed[y, x]] = 0
            for label in range(classes if fixed[y, x] < 0 else 0):
                own[label] = max(least - costs[label, y, x], -CLIP)

    labels, belief = np.empty((height, width), np.int32), np.empty(pitch, np.float32)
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
                    for label in range(1, classes):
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
    return labels
