"""What a palette means: an image's colours, a way to display it, or the numbers of labels."""

import numpy as np

from fastgabor.io.errors import ImageError

_SMOOTH_STEP = 1 / 16  # Of the palette's brightest value.


def is_display_table(palette: np.ndarray) -> bool:
    """Whether an (n, 3) palette runs smoothly, as one does that colours a microscope's channel."""
    used = palette[: np.flatnonzero(palette.any(axis=1)).max(initial=1) + 1].astype(int)
    return bool(np.median(abs(np.diff(used, axis=0)).max(axis=1)) <= _SMOOTH_STEP * used.max())


def palette_labels(indices: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """A mask's indices. If an optimiser has moved its black background, that becomes 0 again."""
    counts = np.bincount(indices.ravel(), minlength=len(palette))
    black = np.flatnonzero(~palette.any(axis=1) & (counts[: len(palette)] > 0))
    if not palette[0].any() or not len(black):
        return indices
    on_white = palette[0].min() >= 0.75 * palette.max()
    if counts[2:].any() and (on_white or 2 * counts[black].sum() <= indices.size):
        raise ImageError(
            f"its palette has black at index {black[0]} and another colour at index 0, so either "
            "may be the background; save the labels as grey values, or pass them as an array"
        )
    labels = np.arange(len(counts), dtype=indices.dtype)
    labels[0], labels[black] = black[0], 0
    return np.asarray(labels[indices])
