"""Arrays as pictures, and a sheet to lay pictures and text out on."""

import functools
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from fastgabor.images.reader import read_pixels
from fastgabor.images.views import is_missing
from fastgabor.io.items import Item

BACKGROUND, INK, FAINT = "#14151a", "#eceef2", "#9aa0ad"


def photograph(item: Item, side: int) -> Image.Image:
    """Whatever `extract` takes as one image, as RGB with this longest side."""
    return viewable(read_pixels(item), side)


def viewable(values: np.ndarray, side: int) -> Image.Image:
    """Grey, RGB or RGBA values at this longest side. All but bytes get full contrast.

    Missing pixels are black.
    """
    values = np.atleast_3d(values)
    step = max(1, max(values.shape[:2]) // (4 * side))
    values = values[::step, ::step]
    if values.dtype != np.uint8 or values.max() <= 1:
        values, missing = values.astype(float), is_missing(values)
        values[missing] = 0 if missing.all() else values[~missing].min()
        for part in (values[..., :3], values[..., 3:]):
            if part.size:
                low = part.min() if part.shape[2] == values.shape[2] else min(part.min(), 0)
                part[:] = (part - low) / (part.max() - low or 1)
        values = np.rint(255 * values).astype(np.uint8)
    image = Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return fitted(image, side).convert("RGB")


def coloured(values: np.ndarray, colormap: str) -> Image.Image:
    """Values from 0 to 1, through one of Matplotlib's colour maps."""
    import matplotlib  # Slow to import, and an overlay does without it.

    return Image.fromarray(matplotlib.colormaps[colormap](values, bytes=True)[..., :3])


def from_hsv(hue: ArrayLike, saturation: ArrayLike, brightness: ArrayLike) -> Image.Image:
    """A picture from values that run from 0 to 1. The hue wraps around, and NaN counts as 0."""
    channels = np.nan_to_num(np.broadcast_arrays(np.mod(hue, 1), saturation, brightness))
    bands = [Image.fromarray(np.rint(255 * own).astype(np.uint8)) for own in channels]
    return Image.merge("HSV", bands).convert("RGB")


def fitted(image: Image.Image, side: int) -> Image.Image:
    """The image with this longest side. A tiny one shows its pixels."""
    scale = side / max(image.size)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    return image.resize(size, Image.Resampling.NEAREST if scale > 3 else Image.Resampling.LANCZOS)


class Sheet:
    """A dark canvas. Places are in pixels from its top left corner."""

    def __init__(self, width: int, height: int) -> None:
        self.image = Image.new("RGB", (width, height), BACKGROUND)

    def put(self, image: Image.Image, x: int, y: int, box: int | None = None) -> None:
        """Paste a picture at a place, or in the middle of a square `box` there."""
        if box:
            x, y = x + (box - image.width) // 2, y + (box - image.height) // 2
        self.image.paste(image, (x, y))

    def write(
        self, text: str, x: int, y: int, width: int, size: int = 13, colour: str = FAINT
    ) -> None:
        """One line of text. If it is wider than `width`, its middle is left out."""
        font, whole = _font(size), " ".join(text.encode(errors="replace").decode().split())
        text, kept = whole, min(len(whole) // 2, width)
        while kept and font.getlength(text) > width:
            kept -= 1
            text = f"{whole[:kept]}…{whole[len(whole) - kept :]}"
        ImageDraw.Draw(self.image).text((x, y), text, colour, font)


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    import matplotlib

    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)
