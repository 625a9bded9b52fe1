"""Sliding a template over cells, and keeping the best of the boxes that overlap."""

import numpy as np

from artmap_nb.runtime.compiler import inlined, kernel
from artmap_nb.runtime.vectors import load, pointer_to, store
from fastgabor.numerics.block import WIDTH, multiply_block
from fastgabor.numerics.lanes import larger

_OVERHANG = 5  # A window may lie outside the image by one part in so many of its side.
_OVERLAP = 0.25  # Two boxes show one object if they share more than this of the smaller.


def peaks_of(
    features: np.ndarray, mean: np.ndarray, templates: np.ndarray, threshold: float
) -> np.ndarray:
    """(peak, 3): the top and left, in cells, and the score of windows that beat their neighbours.

    `templates` is (angle, row, column, 2), and the better of the two counts.
    """
    (angles, height, width), (_, rows, columns, _) = features.shape, templates.shape
    down, along = rows // _OVERHANG, columns // _OVERHANG
    # What lies outside the image counts as average background. Two rows of WIDTH windows are
    # scored at once, so there is room for some that are not needed.
    padded = np.zeros((angles, height + 2 * down + 1, width + 2 * along + WIDTH), np.float32)
    np.subtract(features, mean[:, None, None], out=padded[:, down:, along:][:, :height, :width])
    scores = np.empty((padded.shape[1] - rows + 1, padded.shape[2]), np.float32)
    count, taps = width + 2 * along - columns + 1, np.empty(templates.size // 2, np.int64)
    _correlate(padded, templates, count, taps, np.empty(4 * WIDTH, np.float32), scores)
    peaks = np.empty((len(scores) * count, 3))
    return peaks[: _find_peaks(scores[:-1], count, threshold, peaks)] - (down, along, 0)


def without_overlaps(boxes: np.ndarray) -> np.ndarray:
    """Rows of (top, left, bottom, right, score), best first, less those that a better overlaps."""
    if len(boxes) < 2:
        return boxes
    boxes = boxes[np.argsort(boxes[:, 0], kind="stable")]  # So that a box's neighbours are a run.
    tops, sides = boxes[:, 0].copy(), boxes[:, 2:4] - boxes[:, :2]
    firsts, stops = tops.searchsorted([tops - sides[:, 0].max(), boxes[:, 2]])
    areas, free, kept = sides.prod(axis=1), np.ones(len(boxes), bool), []
    for best in np.argsort(-boxes[:, 4], kind="stable").tolist():
        if free[best]:
            kept.append(best)
            box, near = boxes[best], slice(firsts[best], stops[best])
            shared = np.minimum(box[2:4], boxes[near, 2:4]) - np.maximum(box[:2], boxes[near, :2])
            height, width = np.maximum(shared, 0).T
            free[near] &= height * width <= _OVERLAP * np.minimum(areas[best], areas[near])
    return boxes[kept]


@kernel
def _correlate(
    padded: np.ndarray,
    templates: np.ndarray,
    count: int,
    taps: np.ndarray,
    sums: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill `count` columns of `scores`, but not its last row. `taps` and `sums` are scratch."""
    (_, height, pitch), (_, rows, columns, _) = padded.shape, templates.shape
    for tap in range(len(taps)):
        line, x = divmod(tap, columns)
        taps[tap] = (line // rows * height + line % rows) * pitch + x
    depth = len(taps), pointer_to(taps, 0)
    out = sums, 0, 2 * WIDTH, WIDTH, 2 * WIDTH  # (template, row, column)
    for y in range(0, len(scores) - 1, 2):
        for first in range(y * pitch, y * pitch + count, WIDTH):
            cells = padded, first, 1, first + pitch, 1
            multiply_block(2, WIDTH, depth, (templates, 0, 2), cells, out, False)
            for row in range(2):
                one, other = load(sums, row * WIDTH, WIDTH), load(sums, (2 + row) * WIDTH, WIDTH)
                store(scores, first + row * pitch, larger(one, other))


@kernel
def _find_peaks(scores: np.ndarray, count: int, threshold: float, peaks: np.ndarray) -> int:
    """Fill `peaks` from the first `count` columns, and say how many there are."""
    found, last = 0, len(scores) - 1
    for y in range(last + 1):
        for x in range(count):
            score = scores[y, x]
            above, below = scores[y - 1 if y else y, x], scores[y + 1 if y < last else y, x]
            left, right = scores[y, x - 1 if x else x], scores[y, x + 1 if x + 1 < count else x]
            if (score >= above) & (score >= below) & (score >= left) & (score >= right):
                # The true peak lies between the windows, at the top of a parabola through them.
                down = _vertex(above, score, below) if 0 < y < last else 0.0
                along = _vertex(left, score, right) if 0 < x < count - 1 else 0.0
                peaks[found, 0], peaks[found, 1] = y + down, x + along
                peaks[found, 2] = score + ((below - above) * down + (right - left) * along) / 4
                found += peaks[found, 2] > threshold
    return found


@inlined
def _vertex(before: float, peak: float, after: float) -> float:
    return (after - before) / (2 * (peak - before) + 2 * (peak - after) + 1e-9)
