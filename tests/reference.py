"""Slow float64 versions of every feature, straight from the definitions. Nothing of the product."""

import functools
import math

import numpy as np
import scipy

GREY = np.array([0.298936021293775, 0.587043074451121, 0.114020904255103])
OPPONENTS = np.array([GREY, np.array([1, -1, 0]) / 2**0.5, np.array([1, 1, -2]) / 6**0.5])
PAD_MODES = {"zero": "constant", "mirror": "symmetric", "mirror101": "reflect"}


def cubic(x):
    x = abs(x)
    if x <= 1:
        return 1.5 * x**3 - 2.5 * x**2 + 1
    return -0.5 * x**3 + 2.5 * x**2 - 4 * x + 2 if x < 2 else 0.0


@functools.cache
def resize_matrix(old, new):
    scale = new / old
    shrink = min(scale, 1)
    mirrored = [*range(old), *reversed(range(old))]
    matrix = np.zeros((new, old))
    for i in range(new):
        centre = (i + 0.5) / scale - 0.5
        for j in range(math.floor(centre - 2 / shrink), math.ceil(centre + 2 / shrink) + 1):
            matrix[i, mirrored[j % (2 * old)]] += cubic((j - centre) * shrink)
    return matrix / matrix.sum(axis=1, keepdims=True)


def resize(image, shape):
    rows, columns = map(resize_matrix, image.shape[-2:], shape)
    return rows @ image @ columns.T


def pair(size):
    return (size, size) if isinstance(size, int) else size


def channels(image, size, color=False):
    image = np.asarray(image, float)
    rgb = image if image.ndim == 3 else np.dstack([image] * 3)
    planes = np.moveaxis(rgb @ OPPONENTS[: 3 if color else 1].T, 2, 0)
    if isinstance(size, int):
        size = [-(-size * side // max(planes.shape[1:])) for side in planes.shape[1:]]
    return planes if size is None else resize(planes, size)


def standardise(planes, mask=None):
    mask = np.ones(planes.shape[1:], bool) if mask is None else mask
    inside = planes[:, mask]
    deviation = math.sqrt(inside.var(axis=1, ddof=1).sum()) if mask.sum() > 1 else 0
    if deviation <= 1e-12 * abs(inside).max():
        return np.zeros_like(planes)
    return (planes - inside.mean(axis=1)[:, None, None]) / deviation


def gabor(side, wavelength, angle, sigma, gamma_squared):
    """The envelope and the wave."""
    y, x = np.mgrid[:side, :side] - side // 2
    along = x * np.cos(angle) + y * np.sin(angle)
    across = -x * np.sin(angle) + y * np.cos(angle)
    envelope = np.exp(-(along**2 + gamma_squared * across**2) / (2 * sigma**2))
    return envelope, np.exp(2j * np.pi * along / wavelength)


def hamilton_kernels():
    sigmas = "2.8 3.6 4.5 5.4 6.4 7.3 8.2 9.2 10.2 11.3 12.3 13.4 14.6 15.8 17.0 18.2"
    wavelengths = "3.5 4.6 5.6 6.8 7.9 9.1 10.3 11.5 12.7 14.1 15.4 16.8 18.2 19.7 21.1 22.8"
    table = zip(range(7, 38, 2), wavelengths.split(), sigmas.split(), strict=True)
    return [
        np.multiply(*gabor(side, float(wavelength), angle, float(sigma), 0.5)).real
        for side, wavelength, sigma in table
        for angle in np.radians([0, 45, 90, 135])
    ]


def serre_kernels():
    kernels = []
    for k in range(16):
        n = 7 + 2 * k
        wavelength = 2 * n / (4 - 0.05 * k)
        y, x = np.mgrid[:n, :n] - n // 2
        for angle in np.radians([0, 45, 90, 135]):
            kernel = np.multiply(*gabor(n, wavelength, -angle, 0.8 * wavelength, 0.09)).real
            kernel = kernel * (x**2 + y**2 <= (n / 2) ** 2)
            kernels.append((kernel - kernel.mean()) / (kernel.std() * n))
    return kernels


def convolve(image, kernels, border="zero"):
    maps = []
    for kernel in kernels:
        margins = [(side // 2, side // 2) for side in kernel.shape]
        padded = np.pad(np.asarray(image, float), margins, PAD_MODES.get(border, border))
        slow = padded.size * kernel.size < 1e6
        method = scipy.signal.convolve2d if slow else scipy.signal.fftconvolve
        maps.append(method(padded, kernel, mode="valid"))
    return np.array(maps)


def linear(image, kernels=None, size=150, grid=30, color=False):
    """(channel × filter, row, column)."""
    kernels = hamilton_kernels() if kernels is None else kernels
    planes = standardise(channels(image, size, color))
    return np.concatenate([resize(convolve(plane, kernels), pair(grid)) for plane in planes])


def unit(values):
    values = values.ravel() - values.mean()
    return values / (np.linalg.norm(values) or 1)


def energy(image, kernels, scales, size=150, grid=10, color=False):
    planes = standardise(channels(image, size, color))
    maps = np.array([resize(abs(convolve(p, kernels, "mirror")), pair(grid)) for p in planes])
    maps = maps.reshape(len(planes), scales, -1, *pair(grid))
    norms = np.sqrt((maps**2).sum(axis=(0, 2), keepdims=True))
    return unit(maps / (norms + 0.3 * norms.mean(axis=(3, 4), keepdims=True)))


def edges(image, kernels, size=32, levels=1):
    pyramid = [standardise(channels(image, pair(size // 2**level)))[0] for level in range(levels)]
    return unit(np.concatenate([abs(convolve(p, kernels, "mirror")).ravel() for p in pyramid]))


def c1(image, kernels, orientations=4, size=150):
    grey = channels(image, pair(size))[0]
    squares = convolve(grey**2, [np.ones(kernel.shape) for kernel in kernels])
    s1 = (
        abs(convolve(grey, kernels))
        * np.sqrt(squares.clip(0))
        / squares.clip(1e-4 * (grey**2).mean())
    )
    s1 = s1.reshape(-1, orientations, *grey.shape)
    features = []
    for band in range(-(-len(s1) // 2)):
        window = 8 + 2 * band
        tops, lefts = (range(0, max(1, side - window // 2), window // 2) for side in grey.shape)
        for plane in s1[2 * band : 2 * band + 2].max(axis=0):
            features += [plane[y : y + window, x : x + window].max() for y in tops for x in lefts]
    return np.array(features)


def texture(image, kernels, mask=None, size=None, color=False):
    planes = standardise(channels(image, size, color), mask)
    maps = np.concatenate([abs(convolve(plane, kernels, "mirror")) for plane in planes])
    values = maps.reshape(len(maps), -1) if mask is None else maps[:, mask]
    return np.stack([values.mean(axis=1), values.std(axis=1)], axis=1).ravel()


def error_by_filter(found, expected):
    """The largest error, relative to the largest value of its own filter's map."""
    found = np.reshape(found, expected.shape)
    peaks = abs(expected).max(axis=(1, 2))
    return (abs(found - expected).max(axis=(1, 2)) / np.where(peaks > 0, peaks, 1)).max()
