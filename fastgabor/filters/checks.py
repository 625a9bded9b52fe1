"""Checks of the numbers that describe a bank. Every message names the parameter."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from fastgabor.filters.gabor import NORMALISATIONS, GaborKernel, sigma_for_bandwidth
from fastgabor.filters.volume.recipe import VolumeKernel, even_directions

MAX_KERNEL_SIDE = 8191
MAX_KERNEL_VOXELS = 401**3
MAX_DIRECTIONS = 256
MAX_FILTERS = 1 << 16


def numbers(
    name: str, value: object, count: int | None = None, positive: bool = True
) -> np.ndarray:
    """One or more finite numbers as a vector; one number is repeated `count` times."""
    try:
        values = np.atleast_1d(np.asarray(value, dtype=float))
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim != 1 or not values.size or not np.isfinite(values).all():
        raise ValueError(f"{name} must be one or more finite numbers, not {value!r}")
    if positive and (values <= 0).any():
        raise ValueError(f"{name} must be above 0, not {value!r}")
    if count is not None and len(values) not in (1, count):
        raise ValueError(f"{name} must be one number, or one for each of the {count} wavelengths")
    return np.broadcast_to(values, count or len(values))


def wavelengths(wavelength: ArrayLike | None, frequency: ArrayLike | None) -> np.ndarray:
    """Wavelengths, from whichever of the two is given."""
    if (wavelength is None) == (frequency is None):
        raise ValueError("give either wavelength or frequency")
    if frequency is None:
        return numbers("wavelength", wavelength)
    return 1 / numbers("frequency", frequency)


def angles(orientations: ArrayLike) -> np.ndarray:
    """Angles in radians, from a count or from the angles themselves."""
    if isinstance(orientations, int | np.integer):
        if not 1 <= orientations <= 3600:
            raise ValueError(f"orientations must be a count from 1 to 3600, not {orientations}")
        return np.arange(orientations) * np.pi / orientations
    values = numbers("orientations", orientations, positive=False)
    if np.abs(values).max() > 2 * np.pi + 1e-6:
        raise ValueError(f"orientations are in radians; use np.radians({orientations!r})")
    return values


def unit_vectors(directions: ArrayLike) -> np.ndarray:
    """(n, 3) directions, from a count or from vectors of any length."""
    if isinstance(directions, int | np.integer):
        if not 1 <= directions <= MAX_DIRECTIONS:
            raise ValueError(f"directions must be a count from 1 to {MAX_DIRECTIONS}, or vectors")
        return even_directions(int(directions))
    try:
        vectors = np.atleast_2d(np.asarray(directions, float))
    except (TypeError, ValueError):
        vectors = np.empty(0)
    shaped = vectors.shape[1:] == (3,) and len(vectors)
    if not (shaped and np.isfinite(vectors).all() and vectors.any(axis=1).all()):
        raise ValueError(
            f"directions must be a count, or finite vectors of shape (n, 3) that are not zero; "
            f"not {directions!r}"
        )
    vectors = vectors / abs(vectors).max(axis=1, keepdims=True)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def for_each_axis(name: str, value: object, rank: int) -> list[float]:
    """A positive number for each spatial axis, from one for all or one for each."""
    if type(value) is int and value > 0:
        return [float(value)] * rank
    values = numbers(name, value).tolist()
    if len(values) not in (1, rank):
        raise ValueError(f"{name} must be one number, or one for each of the {rank} spatial axes")
    return values * (rank // len(values))


def options(
    phase: ArrayLike | None, zero_mean: bool, normalize: str | None
) -> tuple[bool, bool, str | None]:
    """A recipe's `is_complex`, `zero_mean` and `normalize`."""
    if normalize not in NORMALISATIONS:
        raise ValueError(f"normalize must be None, 'l2' or 'area', not {normalize!r}")
    return phase is None, bool(zero_mean), normalize


def reaches(default: np.ndarray, size: ArrayLike | None) -> np.ndarray:
    """The distance from the centre of each scale's kernels to their edge."""
    if size is None:
        return default
    if ((sides := numbers("size", size, len(default))) % 2 != 1).any():
        raise ValueError(f"size must be odd, so that a kernel has a centre, not {sides.tolist()}")
    return sides // 2


def sigmas(scales: np.ndarray, sigma: ArrayLike | None, bandwidth: ArrayLike | None) -> np.ndarray:
    if sigma is None:
        octaves = numbers("bandwidth", 1 if bandwidth is None else bandwidth, len(scales))
        return sigma_for_bandwidth(scales, octaves)
    if bandwidth is not None:
        raise ValueError("give either sigma or bandwidth")
    return numbers("sigma", sigma, len(scales))


def filter_count(count: int) -> None:
    if count > MAX_FILTERS:
        raise ValueError(f"wavelength, orientations and phase ask for over {MAX_FILTERS:,} filters")


def fit_wave(wavelength: float, spacing: Mapping[int, float], unit: str = "pixels") -> None:
    """Refuse a wave that is too short for the `spacing` along any of these axes."""
    axis = max(spacing, key=spacing.__getitem__)
    if (pixels := wavelength / spacing[axis]) >= 2 - 1e-9:
        return
    advice = "for cycles per pixel use frequency=, and for other units spacing="
    if set(spacing.values()) != {1}:
        advice = (
            f"that axis has a spacing of {spacing[axis]:g}, so use {2 * spacing[axis]:g} or more"
        )
    finer = [step for other, step in spacing.items() if other != axis]
    if unit == "voxels" and wavelength >= 2 * max(finer):
        advice += f", or filter slices across it with a 2-D bank and slice_axis={axis}"
    raise ValueError(
        f"wavelength must be at least 2 {unit} (a frequency of at most 0.5), but {wavelength:g} is "
        f"{pixels:.3g} along axis {axis}; {advice}"
    )


def fit_pixels(recipes: Sequence[GaborKernel] | Sequence[VolumeKernel]) -> None:
    """Refuse waves that the pixels are too coarse for, and kernels that are too large."""
    for recipe in recipes:
        unit = "pixels" if len(recipe.spacing) == 2 else "voxels"
        fit_wave(recipe.gabor.wavelength, dict(enumerate(recipe.spacing)), unit)
        if unit == "voxels" and math.prod(recipe.shape) > MAX_KERNEL_VOXELS:
            raise ValueError(
                f"a 3-D kernel may have a size of 401³ voxels at most, not {recipe.shape}; "
                "by default it grows with sigma and wavelength, so shrink the volume first"
            )
        if (side := max(recipe.shape)) > MAX_KERNEL_SIDE:
            raise ValueError(
                f"size may be at most {MAX_KERNEL_SIDE} pixels, not {side}; "
                "by default it grows with sigma and wavelength"
            )


def kernel_array(index: int, kernel: ArrayLike) -> np.ndarray:
    """Check one of the user's own kernels, and return it as an array."""
    values = np.asarray(kernel)
    if values.ndim != 2 or values.dtype.kind not in "buifc" or not np.isfinite(values).all():
        raise ValueError(f"kernels[{index}] must be a 2-D array of finite numbers")
    if not all(side % 2 and side <= MAX_KERNEL_SIDE for side in values.shape):
        raise ValueError(
            f"kernels[{index}] has size {values.shape}; both sides must be odd, so that it has "
            f"a centre, and at most {MAX_KERNEL_SIDE}"
        )
    return values
