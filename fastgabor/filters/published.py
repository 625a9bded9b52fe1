"""How the banks of published work differ from the plain ones that `GaborBank` makes."""

import itertools
import math

import numpy as np

from fastgabor.filters.gabor import Gabor, GaborKernel

HAMILTON_SIGMAS = [2.8, 3.6, 4.5, 5.4, 6.4, 7.3, 8.2, 9.2]
HAMILTON_SIGMAS += [10.2, 11.3, 12.3, 13.4, 14.6, 15.8, 17.0, 18.2]
HAMILTON_WAVELENGTHS = [3.5, 4.6, 5.6, 6.8, 7.9, 9.1, 10.3, 11.5]
HAMILTON_WAVELENGTHS += [12.7, 14.1, 15.4, 16.8, 18.2, 19.7, 21.1, 22.8]


def serre_filters() -> tuple[list[np.ndarray], list[Gabor]]:
    """The S1 kernels, which are cut to discs and have no mean and unit norm; their parameters."""
    kernels, filters = [], []
    for scale, turn in itertools.product(range(16), range(4)):
        side = 7 + 2 * scale
        wavelength = 2 * side / (4 - 0.05 * scale)
        gabor = Gabor(wavelength, -turn * math.pi / 4, 0.8 * wavelength, 0.3, 0)
        envelope, wave = gabor.sample(*[np.arange(side) - side // 2] * 2)
        kernel = envelope * wave.real
        kernel[np.hypot(*np.indices((side, side)) - side // 2) > side / 2] = 0
        kernel -= kernel.mean()
        kernels.append(kernel / np.linalg.norm(kernel))
        filters.append(gabor)
    return kernels, filters


def with_petkov_reach(recipe: GaborKernel) -> GaborKernel:
    """The kernel ends at 2.5 times the envelope's longer deviation, which is 2σ."""
    reach = round(2.5 * recipe.gabor.sigma / 0.5, 9)
    return recipe._replace(reach=(reach, reach))


def with_skimage_reach(recipe: GaborKernel) -> GaborKernel:
    """Along each axis, the kernel ends where the ends of the envelope's two axes at 3σ do."""
    _, angle, along, ratio, _ = recipe.gabor
    cosine, sine = abs(math.cos(angle)), abs(math.sin(angle))
    x = max(3 * along * cosine, 3 * (along / ratio) * sine)
    y = max(3 * (along / ratio) * cosine, 3 * along * sine)
    return recipe._replace(reach=(y, x))
