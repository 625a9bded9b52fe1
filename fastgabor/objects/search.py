"""Sliding a template over cells, and keeping the best of the boxes that overlap."""

import numpy as np

from artmap_nb.runtime.compiler import inlined, kernel
from artmap_nb.runtime.vectors import LANES, load, pointer_to, store
from fastgabor.numerics.block import multiply_block
from fastgabor.numerics.lanes import larger

_OVERHANG = 5  # A window may lie outside the image by one part in so many of its side.
_OVERLAP = 0.25  # Two boxes show one object if they share more than this of the smaller.
_RUN = 4 * LANES  # Windows that are scored at once.


def peaks_of(
    features: np.ndarray, mean: np.ndarray, templates: np.ndarray, threshold: float
) -> np.ndarray:
    """(peak, 3): the top and left, in cells, and the score of windows that beat their neighbours.

    `templates` is (angle, row, column, 2), and the better of the two counts.
    """
    (angles, height, width), (_, rows, columns, _) = features.shape, templates.shape
    down, along = rows // _OVERHANG, columns // _OVERHANG
    # What lies outside the image counts as average background. `_RUN` more values may be read.
    padded = np.zeros((angles, height + 2 * down, width + 2 * along + _RUN), np.float32)
    np.subtract(features, mean[:, None, None], out=padded[:, down:, along:][:, :height, :width])
    scores = np.empty((padded.shape[1] - rows + 1, padded.shape[2]), np.float32)
    count, taps = width + 2 * along - columns + 1, np.empty(templates.size // 2, np.int64)
    _correlate(padded, templates, count, taps, np.empty(2 * _RUN, np.float32), scores)
    peaks = np.empty((len(scores) * count, 3))
    return peaks[: _find_peaks(scores, count, threshold, peaks)] - (down, along, 0)


def without_overlaps(boxes: np.ndarray) -> np.ndarray:
    """Rows of (top, left, bottom, right, score), best first, less those that a better overlaps."""
    if len(boxes) < 2:
        return boxes
    boxes = boxes[np.argsort(boxes[:, 0], kind="stable")]
    order, kept = np.argsort(-boxes[:, 4], kind="stable"), np.ones(len(boxes), bool)
    tops, tallest = boxes[:, 0], (boxes[:, 2] - boxes[:, 0]).max()
    _suppress(boxes, order, tops.searchsorted(tops - tallest), kept)
    return boxes[order[kept[order]]]


@kernel
def _correlate(
    padded: np.ndarray,
    templates: np.ndarray,
    count: int,
    taps: np.ndarray,
    sums: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill the first `count` columns of `scores`. `taps` and `sums` are working memory."""
    (_, height, pitch), (_, rows, columns, _) = padded.shape, templates.shape
    for tap in range(len(taps)):
        line, x = divmod(tap, columns)
        taps[tap] = (line // rows * height + line % rows) * pitch + x
    depth = len(taps), pointer_to(taps, 0)
    for y in range(len(scores)):
        for first in range(y * pitch, y * pitch + count, _RUN):
            multiply_block(
                2, _RUN, depth, (templates, 0, 2), (padded, first, 1), (sums, 0, _RUN), False
            )
            for x in range(0, _RUN, LANES):
                store(scores, first + x, larger(load(sums, x, LANES), load(sums, _RUN + x, LANES)))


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


@kernel
def _suppress(boxes: np.ndarray, order: np.ndarray, firsts: np.ndarray, kept: np.ndarray) -> None:
    """`boxes` are sorted by their tops, and none before a box's `firsts` reaches down to it."""
    for rank in range(len(order)):
        best = order[rank]
        if not kept[best]:
            continue
        top, left, bottom, right = boxes[best, 0], boxes[best, 1], boxes[best, 2], boxes[best, 3]
        for other in range(firsts[best], len(boxes)):
            box = pointer_to(boxes, 5 * other)
            if box[0] >= bottom:
                break
            height, width = (
                min(bottom, box[2]) - max(top, box[0]),
                min(right, box[3]) - max(left, box[1]),
            )
            smaller = min((bottom - top) * (right - left), (box[2] - box[0]) * (box[3] - box[1]))
            if other != best and width > 0 and height * width > _OVERLAP * smaller:
                kept[other] = False
