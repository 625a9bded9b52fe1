"""Gratings, fibres and ridges whose directions are known."""

from typing import NamedTuple

import numpy as np


class Fibres(NamedTuple):
    image: np.ndarray
    truth: np.ndarray  # The wave's angle, or the fibre's axis, where there is one fibre; else NaN.
    order: float


def grating(angle, wavelength, spacing=(1, 1), side=200):
    y, x = np.indices((side, side)) * np.reshape(spacing, (2, 1, 1))
    return np.cos(2 * np.pi * (x * np.cos(angle) + y * np.sin(angle)) / wavelength + 1)


def degrees_between(angles, angle):
    return np.degrees(abs((angles - angle + np.pi / 2) % np.pi - np.pi / 2))


def fibres(count, concentration, *, side=256, width=1.0, noise=0.1, opaque=False, seed=0):
    """Fibres 100 pixels long and of brightness 1, with a Gaussian profile and von Mises angles.

    Where they cross they add up, unless they are `opaque`.
    """
    rng, (y, x) = np.random.default_rng(seed), np.indices((side, side), np.float32)
    angles = rng.vonmises(rng.uniform(0, 2 * np.pi), concentration, count) / 2 % np.pi
    image, truth, crossings = np.zeros((3, side, side), np.float32)
    lengths = []
    for angle, (row, column) in zip(
        angles.tolist(), rng.integers(-20, side + 20, (count, 2)).tolist(), strict=True
    ):
        near = np.s_[max(0, row - 60) : row + 60, max(0, column - 60) : column + 60]
        turned = (x[near] - column - 0.3 + 1j * (y[near] - row)) * complex(np.exp(-1j * angle))
        squares = turned.real**2 + np.maximum(abs(turned.imag) - 50, 0) ** 2
        profile = np.exp(-np.minimum(squares / (2 * width**2), 40))
        image[near] = np.maximum(image[near], profile) if opaque else image[near] + profile
        truth[near][profile > 0.6] = angle
        crossings[near] += profile > 0.6
        lengths.append(profile.sum())
    order = abs(np.dot(lengths, np.exp(2j * angles))) / sum(lengths)
    image += rng.normal(0, noise, image.shape)
    return Fibres(image, np.where(crossings == 1, truth, np.nan), order)


def composite(count, *, side=64, width=1.5, noise=1.0, spacing=(1, 1, 1), seed=0):
    """Straight fibres at random angles. `noise` is a multiple of the clean volume's deviation."""
    rng = np.random.default_rng(seed)
    places = np.indices((side,) * 3, np.float32).reshape(3, -1).T * np.float32(spacing)
    volume, crossings = np.zeros((2, side**3), np.float32)
    truth = np.zeros((side**3, 3), np.float32)
    for axis in rng.standard_normal((count, 3), np.float32):
        axis /= np.linalg.norm(axis)
        offsets = places - places[rng.integers(len(places))]
        squares = np.einsum("ij,ij->i", offsets, offsets) - (offsets @ axis) ** 2
        near = np.flatnonzero(squares < 25 * width**2)
        profile = np.exp(-squares[near] / (2 * width**2))
        volume[near] += profile
        truth[near[profile > 0.5]] = axis
        crossings[near] += profile > 0.5
    volume += rng.normal(0, noise * volume.std(), volume.shape)
    truth[crossings != 1] = np.nan
    return Fibres(volume.reshape((side,) * 3), truth.T.reshape(3, *(side,) * 3), np.nan)


def degrees_apart(vectors, truth):
    return np.degrees(np.arccos(np.minimum(abs((vectors * truth).sum(axis=0)), 1)))


def ridges_with_minutiae(side=240, wavelength=9, seed=0):
    """The phase of curved ridges, and the (row, column) of their endings and forks."""
    rng, (y, x) = np.random.default_rng(seed), np.indices((side, side))
    phase = 2 * np.pi * np.hypot(y + 60, x - side / 3) / wavelength
    places = np.mgrid[40 : side - 30 : 52, 40 : side - 30 : 52].reshape(2, -1).T
    places = places + rng.integers(-7, 8, places.shape) + 0.5
    for number, (row, column) in enumerate(places):
        phase = phase + (-1) ** number * np.arctan2(y - row, x - column)
    return phase, places


def minutiae(ridges, margin=14):
    """The (row, column) of the endings and of the forks in the skeleton of `ridges > 0`."""
    from skimage.morphology import skeletonize

    lines = skeletonize(ridges > 0)
    ring = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
    around = np.array([np.roll(lines, step, (0, 1)) for step in ring])
    branches = (around & ~np.roll(around, 1, 0)).sum(axis=0) * lines
    inner = branches[margin:-margin, margin:-margin]
    return np.argwhere(inner == 1) + margin, np.argwhere(inner >= 3) + margin
