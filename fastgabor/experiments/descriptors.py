"""What the classical baselines see of an image: pixels, HOG and local binary patterns."""

import abc
import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from fastgabor.images.pixel_table import Decoded, pixels_of
from fastgabor.images.prepare import prepare
from fastgabor.io.errors import Errors, ImageError
from fastgabor.pictures.drawing import viewable

SIDE = 128

_COLOUR_WEIGHT = 0.15
_HUES, _LEVELS = 8, 3
_LBP_SCALES = ((SIDE, 1), (SIDE, 2), (SIDE // 2, 2))  # The image's side, and the circle's radius.
_LBP_CODES, _LBP_GRID = 59, 4
# scikit-image numbers the uniform patterns by their count of ones, and then by their rotation.
_FIRST_ROTATIONS = [0, *range(1, 58, 8), 58]


class WeightedPart(NamedTuple):
    """A run of a descriptor's columns, and its weight until the training images show better."""

    size: int
    weight: float


@dataclasses.dataclass(frozen=True)
class GreySquare:
    """The grey image, stretched to a square, with zero mean and unit length."""

    side: int = 64

    @property
    def count(self) -> int:
        return self.side**2

    def fill_rows(self, images: Decoded, rows: np.ndarray) -> Errors:
        planes = prepare(pixels_of(images), (self.side, self.side))
        rows[:] = planes.stack().reshape(rows.shape)
        errors = planes.errors()
        rows[list(errors)] = 0
        rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
        return errors


class RgbDescriptor(abc.ABC):
    """A description by another library, of the 8-bit RGB images that such libraries expect."""

    @property
    @abc.abstractmethod
    def count(self) -> int:
        """The length of a row."""

    @abc.abstractmethod
    def describe(self, images: Sequence[Image.Image]) -> np.ndarray:
        """A row for each image."""

    def fill_rows(self, images: Decoded, rows: np.ndarray) -> Errors:
        errors, good = {}, {}
        for index, pixels in enumerate(images):
            if pixels.dtype.kind != "f" or np.isfinite(pixels).all():
                good[index] = as_rgb(pixels)
            else:
                errors[index] = ImageError("it has pixels that are NaN or infinite")
        if good:
            rows[list(good)] = self.describe(list(good.values()))
        return errors


@dataclasses.dataclass(frozen=True)
class WithColour(RgbDescriptor):
    """Some parts of its own, then a colour histogram and an 8×8 thumbnail."""

    @abc.abstractmethod
    def own_parts(self, image: Image.Image) -> list[tuple[np.ndarray, float]]:
        """The values and weight of each part, for an image of `SIDE` by `SIDE`."""

    @functools.cached_property
    def parts(self) -> tuple[WeightedPart, ...]:
        blank = Image.new("RGB", (SIDE, SIDE))
        return tuple(WeightedPart(values.size, weight) for values, weight in self._parts(blank))

    @property
    def count(self) -> int:
        return sum(part.size for part in self.parts)

    def describe(self, images: Sequence[Image.Image]) -> np.ndarray:
        parts = (self._parts(image.resize((SIDE, SIDE))) for image in images)
        return np.array([np.concatenate([values for values, _ in row], axis=None) for row in parts])

    def _parts(self, image: Image.Image) -> list[tuple[np.ndarray, float]]:
        hsv = np.asarray(image.reduce(4).convert("HSV"), int) * (_HUES, _LEVELS, _LEVELS) // 256
        colours = _histograms(hsv @ (_LEVELS**2, _LEVELS, 1), _HUES * _LEVELS**2, 1)
        thumbnail = np.asarray(image.reduce(SIDE // 8).convert("YCbCr")) / 255
        colour = [(np.sqrt(colours), _COLOUR_WEIGHT), (thumbnail, _COLOUR_WEIGHT)]
        return [*self.own_parts(image), *colour]


class Hog(WithColour):
    """Dalal and Triggs's histograms of the strongest channel's gradient, in 8×8 and 4×4 cells."""

    def own_parts(self, image: Image.Image) -> list[tuple[np.ndarray, float]]:
        from skimage.feature import hog

        scales = (np.asarray(scaled, np.float32) for scaled in (image, image.reduce(2)))
        return [(hog(values, 9, (16, 16), (2, 2), channel_axis=-1), 0.5) for values in scales]


class Lbp(WithColour):
    """Uniform patterns at three scales: by region, in the whole image, and whatever their angle."""

    def own_parts(self, image: Image.Image) -> list[tuple[np.ndarray, float]]:
        from skimage.feature import local_binary_pattern

        grey = image.convert("L")
        codes = (
            local_binary_pattern(np.asarray(grey.reduce(SIDE // side)), 8, radius, "nri_uniform")
            for side, radius in _LBP_SCALES
        )
        regions = np.array([_histograms(c.astype(int), _LBP_CODES, _LBP_GRID) for c in codes])
        whole = regions.mean(axis=1)
        unturned = np.add.reduceat(whole, _FIRST_ROTATIONS, axis=1)
        return [(np.sqrt(regions), 0.7), (np.sqrt(whole), 0.15), (np.sqrt(unturned), 0.15)]


def as_rgb(pixels: np.ndarray) -> Image.Image:
    """(H, W, C) values as 8-bit RGB. Deeper values are stretched over its range."""
    if pixels.shape[2] not in (1, 3, 4):
        pixels = pixels.mean(axis=2, keepdims=True)
    if pixels.dtype == np.uint8 and pixels.shape[2] != 4 and pixels.max() > 1:
        return Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).convert("RGB")
    return viewable(pixels, max(pixels.shape[:2]))


def _histograms(codes: np.ndarray, bins: int, grid: int) -> np.ndarray:
    """(region, code) shares of a square of codes, cut into `grid` by `grid` regions."""
    along = np.arange(len(codes)) * grid // len(codes)
    places = (along[:, None] * grid + along) * bins + codes
    counts = np.bincount(places.ravel(), minlength=grid**2 * bins).reshape(-1, bins)
    return counts * grid**2 / codes.size
