"""An object as a template over cells of Gabor magnitudes, and how it is learnt.

The template is the examples' mean less the backgrounds', whitened by the backgrounds' covariance
(Hariharan, Malik and Ramanan 2012). One example will do, and no hard negatives are sought.
"""

import math

import numpy as np
from scipy import fft, ndimage
from scipy.sparse.linalg import LinearOperator, cg

from fastgabor.dense.cell_means import CELL, cell_means, resized
from fastgabor.filters.bank import GaborBank
from fastgabor.images.resize import Shape

ANGLES = 6

_BANK = GaborBank(
    4.5, orientations=ANGLES, sigma=2, aspect_ratio=0.8, zero_mean=True, normalize="area"
)
_MOST_CELLS, _FEWEST_CELLS = 250, 64
_SURROUNDINGS = 11  # In cells: the side of the square whose contrast a cell is divided by.
_FAINT = 0.3  # Contrast below this share of the image's mean is not raised to full strength.
_SHRINKAGE = 0.5  # Of the features' variance, added to the covariance.
_BLANK_EVERY = 40
_TAPER = 0.4  # The crops' rims show more background than object, and so count less.
_LOPSIDEDNESS = 0.6  # How far to trust the differences between an object's left and right.


def window_for(height: float, width: float) -> Shape:
    """A template's rows and columns. Large objects are reduced, and very small ones enlarged."""
    cells = height * width / CELL**2
    zoom = math.sqrt(min(max(cells, _FEWEST_CELLS), _MOST_CELLS) / cells) / CELL
    return max(2, round(height * zoom)), max(2, round(width * zoom))


def describe(logs: np.ndarray, grid: Shape) -> np.ndarray:
    """(angle, row, column): the features of a (1, H, W) image that is resized to so many cells."""
    maps = cell_means(resized(logs, (CELL * grid[0], CELL * grid[1])), _BANK, CELL, signed=False)
    contrast = maps.sum(axis=0)
    for axis in (0, 1):
        ndimage.uniform_filter1d(contrast, _SURROUNDINGS, axis, contrast)
    contrast += _FAINT * float(contrast.sum()) / contrast.size + 1e-9
    return np.sqrt(np.divide(maps, contrast, out=maps), out=maps)


def mirrored(features: np.ndarray) -> np.ndarray:
    """The features, (..., angle, row, column), of the mirror image."""
    return features[..., -np.arange(ANGLES), :, ::-1]


def fit_template(
    examples: np.ndarray, patches: np.ndarray, mirror: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The template and the backgrounds' mean, from windows of (window, angle, row, column).

    The template's scores have a deviation of about 1 on the backgrounds.
    """
    target = examples.mean(axis=0, dtype=float)
    # A blank area is no object either, although the backgrounds may not show one.
    patches = np.concatenate([patches, np.zeros_like(patches[::_BLANK_EVERY])])
    if mirror:
        patches = np.concatenate([patches, mirrored(patches)])
        # Examples may face either way. Their lopsided parts then differ mainly in sign.
        lopsided = (examples - mirrored(examples)).reshape(len(examples), -1) / 2
        facing = np.sign(np.linalg.svd(lopsided, full_matrices=False)[0][:, 0])
        common = (facing @ lopsided).reshape(target.shape) / len(examples)
        target = (target + mirrored(target)) / 2 + _LOPSIDEDNESS * common
    mean = patches.mean(axis=(0, 2, 3), dtype=float, keepdims=True)[0]
    rims = (np.sin(np.pi * (np.arange(n) + 0.5) / n) ** _TAPER for n in target.shape[1:])
    target = (target - mean) * np.outer(*rims)
    template = _solve(patches - mean.astype(np.float32), target)
    template /= math.sqrt(np.vdot(template, target)) or 1
    return np.ascontiguousarray(template, np.float32), mean.ravel().astype(np.float32)


def _solve(patches: np.ndarray, target: np.ndarray) -> np.ndarray:
    """`target`, divided by the patches' covariance.

    The covariance of two cells depends only on their offset. A product with it is therefore a
    convolution, and conjugate gradients need never form the matrix.
    """
    _, rows, columns = target.shape
    size = 2 * rows, 2 * columns
    spectra = fft.rfft2(patches, size).transpose(2, 3, 1, 0)
    power = (spectra @ spectra.conj().swapaxes(2, 3)).astype(complex) / patches[:, 0].size
    # The constant stands in for backgrounds that are blank.
    power += (_SHRINKAGE * float(patches.var()) + 1e-4) * np.eye(ANGLES)

    def times(values: np.ndarray) -> np.ndarray:
        product = np.einsum("yxab,byx->ayx", power, fft.rfft2(values.reshape(target.shape), size))
        return fft.irfft2(product, size)[:, :rows, :columns].ravel()

    covariance = LinearOperator((target.size, target.size), times, dtype=float)
    return cg(covariance, target.ravel(), rtol=1e-5)[0].reshape(target.shape)
