"""Fibres coloured by their direction, with a key and a histogram; and enhanced ridges."""

import functools

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from fastgabor.dense.orientations.histograms import Summary
from fastgabor.pictures.drawing import FAINT, INK, Sheet, fitted, from_hsv

_GAP, _PANEL, _BARS = 20, 360, 170


def draw_angles(sample: np.ndarray, summary: Summary, title: str) -> Image.Image:
    """`sample` is (3, H, W): grey values, the waves' angles, and their coherence."""
    grey, angle, coherence = sample
    known = grey[np.isfinite(grey)]
    low, high = np.quantile(known, [0.002, 0.995]) if known.size else (0, 1)
    brightness = np.clip((grey - low) / (high - low or 1), 0, 1) ** 0.7
    side = min(max(*grey.shape, 512), 1024)
    picture = fitted(_hues(np.pi / 2 - angle, coherence, brightness), side)
    left = picture.width + 2 * _GAP
    sheet = Sheet(left + _PANEL + 2 * _GAP, max(picture.height, 540) + 2 * _GAP)
    sheet.put(picture, _GAP, _GAP)
    sheet.write(title, left, _GAP, _PANEL, 16, INK)
    degrees, order = 90 - np.degrees(summary.mean_angle[0]), summary.order[0]
    result = f"Mean direction {degrees:.1f}°, order {order:.2f}" if order >= 0 else "No fibres"
    sheet.write(result, left, _GAP + 28, _PANEL, 15, INK)

    sheet.image.paste(key := _key(), (left + 44, 125), key)
    for text, x, y in (("0°", 322, 250), ("45°", 282, 143), ("±90°", 162, 104), ("−45°", 44, 143)):
        sheet.write(text, left + x, y, 60)

    shares, bottom, pen = summary.shares[0, ::-1], 520, ImageDraw.Draw(sheet.image)
    middles = (np.arange(len(shares))[None] + 0.5) * np.pi / len(shares) - np.pi / 2
    colours, width = _hues(middles, 1, 1), _PANEL / len(shares)
    for at, share in enumerate(shares / (shares.max() or 1)):
        corners = left + at * width, bottom - share * _BARS, left + (at + 0.85) * width, bottom
        pen.rectangle(corners, colours.getpixel((at, 0)))
    pen.line((left, bottom, left + _PANEL, bottom), FAINT)
    caption = f"Share of the fibres; the tallest bar is {100 * shares.max():.1f} %"
    sheet.write(caption, left, bottom - _BARS - 28, _PANEL)
    for at, text in enumerate(("−90°", "−45°", "0°", "45°", "90°")):
        sheet.write(text, left + at * _PANEL // 4 - 4 * len(text), bottom + 6, 60)
    return sheet.image


def draw_ridges(ridges: np.ndarray) -> Image.Image:
    """The result of `enhance` in grey. Only the background and missing pixels are 128."""
    ridges = np.nan_to_num(ridges)
    largest = np.quantile(abs(ridges[ridges != 0]), 0.98) if ridges.any() else 1
    steps = np.ceil(127 * np.minimum(abs(ridges) / largest, 1))
    return Image.fromarray((128 + np.sign(ridges) * steps).astype(np.uint8))


@functools.cache
def _key() -> Image.Image:
    """A fan of fibres, each in the colour of its direction."""
    y, x = np.mgrid[270:-1:-1, -270:271]
    turn, radius = np.arctan2(y, x), np.hypot(y, x)
    spokes = (np.cos(24 * turn) > -0.2) & (radius > 70) & (radius < 270)
    key = _hues(turn, 1, spokes)
    key.putalpha(Image.fromarray(spokes).convert("L"))
    return key.reduce(2)


def _hues(directions: np.ndarray, saturation: ArrayLike, brightness: ArrayLike) -> Image.Image:
    """Red for upright fibres, and cyan for level ones."""
    return from_hsv(directions / np.pi + 0.5, saturation, brightness)
