"""Dense features by their definitions, in float64."""

import numpy as np
from scipy import ndimage, signal

from tests import reference

MODES = {"zero": "reflect", "mirror": "reflect", "mirror101": "mirror", "edge": "nearest"}


def kernels(wavelength, orientations, spacing=(1, 1)):
    """Complex kernels with σ = λ/2 and γ = 1, which reach 3σ."""
    radii = [int(np.ceil(1.5 * wavelength / step)) for step in spacing]
    y, x = np.meshgrid(
        *(np.arange(-r, r + 1) * step for r, step in zip(radii, spacing, strict=True)),
        indexing="ij",
    )
    envelope = np.exp(-(x * x + y * y) / (2 * (wavelength / 2) ** 2))
    angles = np.arange(orientations) * np.pi / orientations
    return [
        envelope * np.exp(2j * np.pi * (x * np.cos(a) + y * np.sin(a)) / wavelength) for a in angles
    ]


def feature_maps(
    image,
    wavelengths,
    orientations,
    spacing=(1, 1),
    border="mirror",
    pool=None,
    smooth=0,
    log=False,
    output="magnitude",
):
    maps = []
    for wavelength in wavelengths:
        values = reference.convolve(image, kernels(wavelength, orientations, spacing), border)
        values = abs(values) if output == "magnitude" else getattr(values, output)
        values = getattr(values, pool)(axis=0, keepdims=True) if pool else values
        sigmas = [0, *(smooth * wavelength / step for step in spacing)]
        values = np.log(values) if log else values
        maps += list(
            ndimage.gaussian_filter(values, sigmas, mode=MODES.get(border, border), truncate=6)
        )
    return np.array(maps)


def region_features(maps, labels):
    """(region, map × (mean, deviation))."""
    inside = [maps[:, labels == label].astype(float) for label in np.unique(labels) if label]
    return np.array([np.column_stack([part.mean(1), part.std(1)]).ravel() for part in inside])


PADS = {"zero": "constant", "mirror": "symmetric", "mirror101": "reflect"}


def volume_kernel(wavelength, direction, sigma, spacing=(1, 1, 1), phase=None, zero_mean=False):
    radii = [int(np.ceil(3 * sigma / step)) for step in spacing]
    axes = (np.arange(-r, r + 1) * step for r, step in zip(radii, spacing, strict=True))
    x = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    envelope = np.exp(-(x * x).sum(axis=-1) / (2 * sigma**2))
    angle = 2 * np.pi * (x @ direction) / np.linalg.norm(direction) / wavelength
    kernel = envelope * (np.exp(1j * angle) if phase is None else np.cos(angle + phase))
    return kernel - zero_mean * envelope * kernel.sum() / envelope.sum()


def convolve_volume(volume, kernel, border):
    margins = [(side // 2,) for side in kernel.shape]
    padded = np.pad(np.asarray(volume, float), margins, PADS.get(border, border))
    return signal.fftconvolve(padded, kernel, "valid")


def volume_maps(
    volume,
    wavelengths,
    directions,
    spacing=(1, 1, 1),
    border="mirror",
    output="magnitude",
    pool=None,
    smooth=0,
    **options,
):
    """For σ = λ/2."""
    maps = []
    for length in wavelengths:
        bank = [volume_kernel(length, own, length / 2, spacing, **options) for own in directions]
        values = np.array([convolve_volume(volume, kernel, border) for kernel in bank])
        values = abs(values) if output == "magnitude" else getattr(values, output)
        values = getattr(values, pool)(axis=0, keepdims=True) if pool else values
        sigmas = [0, *(smooth * length / step for step in spacing)]
        maps += list(
            ndimage.gaussian_filter(values, sigmas, mode=MODES.get(border, border), truncate=6)
        )
    return np.array(maps)
