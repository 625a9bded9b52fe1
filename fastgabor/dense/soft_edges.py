"""Telling labels that were drawn with a soft brush, or interpolated, from labels that are meant."""

import math

import numpy as np

from fastgabor.io.errors import ImageError

_SMALL_LABEL = 10  # Labels up to this were probably counted, and a few of them may be thin.
_FEW_RIMS = 3
_ON_A_RIM = 0.75  # Nearly all pixels of such a level touch another level.
_FEW_PIXELS = _FEW_LEVELS = 8
_SAMPLED_PIXELS = 1 << 18
_HARD_BRUSH = "draw with a hard brush, and resize only by nearest neighbours"


def refuse_soft_edges(labels: np.ndarray) -> None:
    """Refuse drawn labels if half of their values are found only along the edges of others."""
    if (highest := labels.max(initial=0)) > _FEW_RIMS:
        marked, touching = labels != 0, np.zeros(labels.shape, bool)
        for axis in range(labels.ndim):
            own, drawn, touches = (np.moveaxis(it, axis, 0) for it in (labels, marked, touching))
            boundary = (own[1:] != own[:-1]) & drawn[1:] & drawn[:-1]
            touches[1:] |= boundary
            touches[:-1] |= boundary
        _, which, counts = np.unique(labels[marked], return_inverse=True, return_counts=True)
        rims = np.count_nonzero(np.bincount(which, touching[marked]) >= _ON_A_RIM * counts)
        if 2 < len(counts) <= 2 * rims and (highest > _SMALL_LABEL or rims > _FEW_RIMS):
            raise ImageError(
                f"their edges are soft, which makes {len(counts):,} different values; {_HARD_BRUSH}"
            )
    refuse_ramps(labels)


def refuse_ramps(labels: np.ndarray, way_out: str = "") -> None:
    """Refuse labels whose edges mostly pass through values between those on their two sides.

    Unlike `refuse_soft_edges`, this allows any number of tiny regions that touch.
    """
    step = 1 + math.isqrt(_count(labels) // _SAMPLED_PIXELS)
    before, at, after = slice(0, -2, step), slice(1, -1, step), slice(2, None, step)
    marked = labels[..., at, at] > 0
    own = labels[..., at, at][marked]
    one = np.stack([labels[..., before, at][marked], labels[..., at, before][marked]])
    other = np.stack([labels[..., after, at][marked], labels[..., at, after][marked]])
    # The lower and the higher neighbour of each pixel, down the columns and along the rows.
    low, high = np.minimum(one, other), np.maximum(one, other)
    ramps = (low < own) & (own < high)
    share = _count(ramps.any(axis=0)) / max(1, _count((own < high).any(axis=0)))
    if share < 0.25 or _count(ramps) < _FEW_PIXELS:
        return
    own, gentle = np.broadcast_to(own, low.shape).astype(float), high <= low + 3.0

    # From the ground, a soft edge rises. Among labels that are meant, as many fall.
    edges = (low == 0) & (high > 0)
    rising, falling = _count(edges & ramps), _count(edges & (high < own))
    soft = share > 0.5 and rising >= max(_FEW_PIXELS, _count(edges) / 10, 3 * falling)
    is_contour_map = _count(ramps & gentle) > max(_count(ramps) / 2, 3 * rising)
    if soft := soft and not is_contour_map:
        # An outline rises too. But it is unbroken, and its value is used for nothing else.
        broken = _count(np.isin(own[edges], high[ramps])) > _count(edges) / 10
        soft = broken or _stands_alone(labels, own[edges & ramps].min())

    # Between flat regions, interpolation makes many values, and only slight peaks and pits.
    between, extremes = ramps & (low > 0) & ~gentle, (low > 0) & ~ramps
    gaps = np.minimum(abs(own - low), abs(own - high))
    flat = ((low == own) & (high == own)).all(axis=0)
    blended = _count(between) > _count(ramps) / 4 and flat.mean() > 0.25
    blended = blended and gaps[between].sum() > 0.7 * gaps[extremes].sum()
    if soft or (blended and len(np.unique(own[between])) > _FEW_LEVELS):
        raise ImageError(
            f"their edges are soft, which gives pixels there a wrong label; {_HARD_BRUSH}{way_out}"
        )


def _stands_alone(labels: np.ndarray, value: float) -> bool:
    """Whether a fifth of the pixels of this value are in strokes that hold no higher one."""
    from scipy import ndimage

    strokes, _ = ndimage.label(labels)
    return bool(np.isin(strokes[labels == value], strokes[labels > value]).mean() < 0.8)


def _count(values: np.ndarray) -> int:
    return int(np.count_nonzero(values))
