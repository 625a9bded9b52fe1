"""A 3-D Gabor kernel. Its envelope is round, so it is the product of three 1-D kernels."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from fastgabor.filters.gabor import NORMALISATIONS, Gabor

STORED_NUMBERS = 10  # The length of `VolumeKernel.numbers()`.


class VolumeKernel(NamedTuple):
    """The recipe for exp(−|x|² / 2σ²) · exp(i(2π d·x / λ + phase)), or for its real part."""

    wavelength: float
    sigma: float
    phase: float
    direction: tuple[float, ...]  # The unit vector d, in the array's axis order.
    reach: float  # From the centre to the last voxel along each axis.
    is_complex: bool
    zero_mean: bool
    normalize: str | None
    spacing: tuple[float, ...] = (1.0, 1.0, 1.0)

    @property
    def gabor(self) -> Gabor:
        """The parameters that it shares with a 2-D kernel."""
        return Gabor(self.wavelength, math.nan, self.sigma, 1.0, self.phase)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(2 * math.ceil(self.reach / step) + 1 for step in self.spacing)

    def factors(self) -> list[np.ndarray]:
        """The complex kernel along each axis, with no phase. Each one's envelope sums to 1."""
        factors = []
        for side, step, part in zip(self.shape, self.spacing, self.direction, strict=True):
            x = (np.arange(side) - side // 2) * step
            envelope = np.exp(-0.5 * (x / self.sigma) ** 2)
            wave = np.exp(2j * math.pi * part * x / self.wavelength)
            factors.append(envelope / envelope.sum() * wave)
        return factors

    def weights(self) -> tuple[float, float]:
        """The `gain` and `mean` in kernel = gain · exp(i · phase) · (wave − mean · envelope).

        The wave is the product of the `factors`, and the envelope is its modulus.
        """
        factors = self.factors()
        mean = math.prod(factor.sum().real for factor in factors) if self.zero_mean else 0.0
        gain = 1 / math.prod(abs(factor).max() for factor in factors)
        if self.normalize == "area":
            return gain * math.prod(self.spacing) / (2 * math.pi * self.sigma**2) ** 1.5, mean
        # The sums of envelope², wave · envelope and wave². They are real, by symmetry.
        flat, cross, double = (
            math.prod((f**power * abs(f) ** (2 - power)).sum().real for f in factors)
            for power in range(3)
        )
        energy = flat - 2 * mean * cross + mean**2 * flat
        if not self.is_complex:
            squared = double - 2 * mean * cross + mean**2 * flat
            energy = (energy + math.cos(2 * self.phase) * squared) / 2
        return energy**-0.5 if self.normalize and energy > 1e-14 * flat else gain, mean

    def values(self) -> np.ndarray:
        wave, (gain, mean) = functools.reduce(np.multiply.outer, self.factors()), self.weights()
        kernel = gain * np.exp(1j * self.phase) * (wave - mean * abs(wave))
        return kernel if self.is_complex else kernel.real.copy()

    def numbers(self) -> list[float]:
        """Every field that `gabor` lacks, as the row of numbers that is stored."""
        flags = self.is_complex, self.zero_mean, NORMALISATIONS.index(self.normalize)
        return [*self.direction, self.reach, *self.spacing, *flags]

    @classmethod
    def from_numbers(cls, gabor: list[float], numbers: list[float]) -> "VolumeKernel":
        (wavelength, _, sigma, _, phase), direction = gabor, tuple(numbers[:3])
        reach, *spacing, is_complex, zero_mean, normalisation = numbers[3:]
        usable = np.isfinite([wavelength, sigma, phase, *numbers]).all() and reach >= 0
        usable = usable and min(wavelength, sigma, *spacing) > 0
        if not (usable and abs(math.hypot(*direction) - 1) < 1e-9 and normalisation in range(3)):
            raise ValueError("a bank's recipe does not describe a kernel")
        flags = bool(is_complex), bool(zero_mean), NORMALISATIONS[int(normalisation)]
        return cls(wavelength, sigma, phase, direction, reach, *flags, tuple(spacing))


@functools.cache
def even_directions(count: int) -> np.ndarray:
    """(count, 3) unit vectors whose lines are spread evenly.

    3 and 13 give the lines from a cube's centre through its faces, and also its edges and corners.
    For other counts, lines repel each other like charges. They come with their mirror images in the
    axes, which share some of their filtering.
    """
    if count in (1, 2, 3, 13):
        lines = [line for line in itertools.product((1, -1, 0), repeat=3) if line > (0, 0, 0)]
        points = np.array(sorted(lines, key=np.count_nonzero)[:count], float)
        return points / np.linalg.norm(points, axis=1, keepdims=True)
    # A line along an axis is its own mirror image. One between two axes has one, and others three.
    tried = []
    for axes, planes in itertools.product(range(4), range(7)):
        if (free := count - axes - 2 * planes) >= 0 and free % 4 == 0:
            zeros = [*np.eye(3)[:axes], *(1 - np.eye(3)[np.arange(planes) % 3])]
            tried.append(_repelled(np.array(zeros + [np.ones(3)] * (free // 4))))
    # Rounding must not choose between arrangements that are equally good.
    return min(tried, key=lambda found: round(found[0], 6))[1]


def _repelled(pattern: np.ndarray) -> tuple[float, np.ndarray]:
    """The energy and the lines of points and their mirror images, which keep a pattern's zeros."""
    owners: list[int] = []
    signs = []
    for number, row in enumerate(pattern):
        images = itertools.product(*((1, -1) if part else (0,) for part in row))
        signs += [image for image in images if image > (0, 0, 0)]
        owners += [number] * (len(signs) - len(owners))
    mirrors, count = np.array(signs), len(signs)
    others = np.arange(count) != np.unique(owners, return_index=True)[1][:, None]
    points = pattern * (0.1 + np.outer(np.arange(1, len(pattern) + 1), np.sqrt([2, 3, 5])) % 1)
    for length in np.geomspace(0.5, 0.002, 150) / math.sqrt(count):
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        lines = points[owners] * mirrors
        cosines = np.einsum("ik,jk", points, lines) * others
        near, far = (1 + 1e-9 - cosines) ** -0.5, (1 + 1e-9 + cosines) ** -0.5
        force = np.einsum("ij,jk", far**3 - near**3, lines) * pattern
        force -= points * (force * points).sum(axis=1, keepdims=True)
        points += length * force / (np.linalg.norm(force, axis=1, keepdims=True) + 0.01 * count)
    return float((near + far)[owners].sum()), lines
