"""kymatio's scattering transform in colour, as a descriptor for `benchmarks.accuracy`."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from fastgabor.experiments.descriptors import SIDE, RgbDescriptor, WeightedPart

_GREY_PATHS, _COLOUR_PATHS = 417, 217  # Of orders 0 to 2, at 4 and 3 scales with 8 angles.
_PLACES = 8 * 8


class Scattering(RgbDescriptor):
    """Logarithms of the coefficients of brightness and, at half its size, of both chroma channels.

    Each comes by place and averaged over the image, the first for objects and the second for
    textures.
    """

    parts = (
        WeightedPart(_GREY_PATHS * _PLACES, 1.0),
        WeightedPart(_GREY_PATHS, 0.15),
        WeightedPart(2 * _COLOUR_PATHS * _PLACES // 4, 0.15),
        WeightedPart(2 * _COLOUR_PATHS, 0.15),
    )
    count = sum(part.size for part in parts)

    def describe(self, images: Sequence[Image.Image]) -> np.ndarray:
        scaled = [image.resize((SIDE, SIDE)).convert("YCbCr") for image in images]
        grey = _logarithms(np.stack([np.asarray(image)[..., 0] for image in scaled]), 4)
        chroma = np.stack([np.asarray(image.reduce(2))[..., 1:] for image in scaled])
        colour = np.zeros((len(images), 2, _COLOUR_PATHS, 8, 8), np.float32)
        colour[:] = _colourless()
        if (coloured := (chroma != 128).any(axis=(1, 2, 3))).any():
            colour[coloured] = _logarithms(np.moveaxis(chroma[coloured], 3, 1), 3)
        grey -= grey[:, 1:].mean(axis=1, keepdims=True)  # Takes out the local contrast.
        parts = (
            grey,
            grey.mean(axis=(2, 3)),
            colour.reshape(len(images), -1, 4, 2, 4, 2).mean(axis=(3, 5)),
            colour.mean(axis=(3, 4)),
        )
        return np.hstack([part.reshape(len(images), -1) for part in parts])


def _logarithms(channels: np.ndarray, scales: int) -> np.ndarray:
    values = np.ascontiguousarray(channels, np.float32) / 255
    return np.log(abs(_transform(scales, channels.shape[-1])(values)) + 1e-4)


@functools.cache
def _colourless() -> np.ndarray:
    return _logarithms(np.full((1, SIDE // 2, SIDE // 2), 128), 3)


@functools.cache
def _transform(scales: int, side: int) -> Any:
    # `kymatio.numpy` also imports the 3-D transform, which needs a function that SciPy dropped.
    from kymatio.scattering2d.frontend.numpy_frontend import ScatteringNumPy2D

    return ScatteringNumPy2D(J=scales, shape=(side, side))
