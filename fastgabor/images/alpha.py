"""Telling an alpha from a fourth band, such as infrared, which many writers call alpha too."""

import math

import numpy as np

from fastgabor.io.errors import ImageError


def opaque_level(alpha: np.ndarray) -> float:
    """The value that means opaque: the largest of uint8 or uint16, or else 1, 255 or 65,535."""
    if alpha.dtype.kind == "u" and alpha.itemsize <= 2:
        return (1 << 8 * alpha.itemsize) - 1
    high = np.fmax.reduce(alpha, axis=None)
    return next((level for level in (1, 255) if high <= 1.5 * level), 65535)


def require_alpha(pixels: np.ndarray) -> None:
    """Refuse an (H, W, C) image unless its last channel looks like an alpha."""
    alpha = np.ascontiguousarray(pixels[..., -1])
    if not _is_alpha(alpha) and (alpha.any() or (pixels[..., :-1] != pixels[0, 0, :-1]).any()):
        raise ImageError(
            f"its last channel is not mostly opaque ({opaque_level(alpha)}) or clear, with a part "
            'opaque, so it may be a band such as infrared: pass color="bands" (--bands) if it is, '
            "or the colours alone if it is an alpha; extract and the recognisers also take "
            "alpha=True (--alpha)"
        )


def _is_alpha(alpha: np.ndarray) -> bool:
    """Whether it is mostly 0 or at its largest value. A band varies everywhere but in a margin."""
    level, top = opaque_level(alpha), float(np.fmax.reduce(alpha, axis=None))
    if not 0.1 * level <= top <= 1.5 * level:  # It would hide the picture.
        return False
    # Comparing integers with a float would convert them all.
    nearly_top = 0.99 * top if alpha.dtype.kind == "f" else math.ceil(0.99 * top)
    clear, full = np.count_nonzero(alpha == 0), np.count_nonzero(alpha >= nearly_top)
    mostly_level = 2 * (clear + full) > alpha.size
    if mostly_level and (abs(top / level - 1) <= 0.01 or 2 * full > alpha.size - clear):
        return True
    # A soft edge may take up most of a small image. A band's margin has a hard one.
    steps = (abs(np.diff(alpha.astype(np.float32), axis=axis)).max(initial=0) for axis in (0, 1))
    return bool(4 * (clear + full) > alpha.size and max(steps) <= top / 4)
