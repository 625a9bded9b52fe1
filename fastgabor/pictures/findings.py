"""Boxes and maps of flaws, laid over their image."""

from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fastgabor.pictures.drawing import viewable

_BOX, _HEAT = "#f0e442", "#ff3c00"
_FIRST_TINT, _FULL_TINT, _OPACITY = 0.8, 1.4, 0.45  # The first two are shares of the threshold.


def draw_findings(
    pixels: np.ndarray, boxes: Mapping[str, np.ndarray], side: int, oddness: np.ndarray | None
) -> Image.Image:
    """(H, W, C) `pixels` with boxes and their scores, tinted where `oddness` reaches 1."""
    picture = viewable(pixels, side)
    if oddness is not None:
        shares = np.interp(oddness, [_FIRST_TINT, _FULL_TINT], [0, 255 * _OPACITY])
        picture.paste(_HEAT, mask=Image.fromarray(shares.astype(np.uint8)).resize(picture.size))
    zoom, draw = side / max(pixels.shape[:2]), ImageDraw.Draw(picture)
    font = ImageFont.load_default(size := max(11, min(picture.size) // 40))
    corners = zoom * np.column_stack([boxes[name] for name in ("left", "top", "right", "bottom")])
    for (left, top, right, bottom), score in zip(corners.tolist(), boxes["score"], strict=True):
        draw.rectangle((left, top, right, bottom), outline=_BOX, width=size // 8)
        place = min(max(left, 1), picture.width - 2.2 * size), max(top - size - 3, 0)
        draw.text(place, f"{score:.2f}", _BOX, font, stroke_width=1, stroke_fill="black")
    return picture
