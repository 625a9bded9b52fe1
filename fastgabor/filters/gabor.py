"""The Gabor function on a grid of pixels: in full, or as a short sum of separable terms."""

import math
from typing import NamedTuple

import numpy as np

from fastgabor.images.resize import Shape

NORMALISATIONS = (None, "l2", "area")

_FAINTEST_TERM = 1e-9


class Gabor(NamedTuple):
    """exp(−(X² + γ²Y²) / 2σ²) · exp(i(2πX / λ + phase)), with X along the wave.

    The orientation is in radians, clockwise on screen from the x axis.
    """

    wavelength: float
    orientation: float
    sigma: float
    aspect_ratio: float
    phase: float

    def sample(self, y: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The envelope and the complex wave at the rows `y` and the columns `x`."""
        cosine, sine = math.cos(self.orientation), math.sin(self.orientation)
        along, across = x * cosine + y[:, None] * sine, y[:, None] * cosine - x * sine
        envelope = np.exp((along**2 + (self.aspect_ratio * across) ** 2) / (-2 * self.sigma**2))
        down, right = self.waves(y, x)
        return envelope, right * down[:, None]

    def waves(self, y: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The two vectors whose outer product is the wave."""
        rate = 2j * math.pi / self.wavelength
        cosine, sine = math.cos(self.orientation), math.sin(self.orientation)
        return np.exp(rate * sine * y), np.exp(rate * cosine * x + 1j * self.phase)

    def envelope_terms(self, y: np.ndarray, x: np.ndarray, most: int) -> "Separable | None":
        """The envelope by Mehler's formula, unless that takes more than `most` terms."""
        cosine, sine = math.cos(self.orientation), math.sin(self.orientation)
        square = self.aspect_ratio**2
        xx, yy = cosine**2 + square * sine**2, sine**2 + square * cosine**2
        correlation = (square - 1) * sine * cosine / math.sqrt(xx * yy)
        root = self.aspect_ratio / math.sqrt(xx * yy)
        ratio = correlation / (1 + root)
        if abs(ratio) ** most > _FAINTEST_TERM:
            return None
        count = 1 + int(math.log(_FAINTEST_TERM) / math.log(max(abs(ratio), 1e-12)))
        weights = math.sqrt(1 - ratio**2) * ratio ** np.arange(count)
        down = _hermite_functions(y * math.sqrt(yy * root) / self.sigma, count)
        along = _hermite_functions(x * math.sqrt(xx * root) / self.sigma, count)
        return Separable(down * weights[:, None], along)


class Separable(NamedTuple):
    """The sum of the outer products of each row of `down` and that row of `along`."""

    down: np.ndarray
    along: np.ndarray

    def total(self) -> complex:
        return (self.down.sum(axis=1) * self.along.sum(axis=1)).sum()

    def energy(self) -> float:
        """The sum of squares, for real terms."""
        down, along = (np.einsum("ik,jk", side, side) for side in self)
        return max(0.0, float((down * along).sum()))


class GaborKernel(NamedTuple):
    """The recipe for one kernel. Its lengths and the pixels' `spacing` share one unit."""

    gabor: Gabor
    reach: tuple[float, float]  # From the centre to the last row and column.
    is_complex: bool
    zero_mean: bool
    normalize: str | None
    spacing: tuple[float, float] = (1.0, 1.0)

    @property
    def shape(self) -> Shape:
        (y, x), (dy, dx) = self.reach, self.spacing
        return 2 * math.ceil(y / dy) + 1, 2 * math.ceil(x / dx) + 1

    def values(self) -> np.ndarray:
        envelope, wave = self.gabor.sample(*self._places())
        kernel = envelope * (wave if self.is_complex else wave.real)
        if self.zero_mean:
            kernel -= envelope * (kernel.sum() / envelope.sum())
        if self.normalize:
            kernel /= self._divisor(float(np.linalg.norm(kernel)))
        return kernel

    def terms(self, most: int) -> list[Separable] | None:
        """The real part, and the imaginary one if there is one, without making either in full."""
        if (envelope := self.gabor.envelope_terms(*self._places(), most)) is None:
            return None
        down, along = map(np.multiply, envelope, self.gabor.waves(*self._places()))
        mean = Separable(down, along).total() / envelope.total() if self.zero_mean else 0j
        down = np.vstack([down, -mean * envelope.down])
        along = np.vstack([along, envelope.along])
        down = np.vstack([down.real, down.imag])
        parts = [Separable(down, np.vstack([along.real, -along.imag]))]
        if self.is_complex:
            parts.append(Separable(down, np.vstack([along.imag, along.real])))
        divisor = self._divisor(math.sqrt(sum(part.energy() for part in parts)))
        return [Separable(part.down / divisor, part.along) for part in parts]

    def numbers(self) -> list[float]:
        """Every field except `gabor`, as the row of numbers that is stored."""
        flags = self.is_complex, self.zero_mean, NORMALISATIONS.index(self.normalize)
        return [*self.reach, *self.spacing, *flags]

    @classmethod
    def from_numbers(cls, gabor: list[float], numbers: list[float]) -> "GaborKernel":
        y, x, dy, dx, is_complex, zero_mean, normalisation = numbers
        lengths = [y, x, dy, dx, gabor[0], gabor[2], gabor[3]]
        usable = np.isfinite(gabor + numbers).all() and min(lengths) >= 0 and min(lengths[2:]) > 0
        if not usable or normalisation not in range(len(NORMALISATIONS)):
            raise ValueError("a bank's recipe does not describe a kernel")
        flags = bool(is_complex), bool(zero_mean), NORMALISATIONS[int(normalisation)]
        return cls(Gabor(*gabor), (y, x), *flags, (dy, dx))

    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        axes = zip(self.shape, self.spacing, strict=True)
        y, x = ((np.arange(side) - side // 2) * step for side, step in axes)
        return y, x

    def _divisor(self, norm: float) -> float:
        if self.normalize == "area":
            area = 2 * math.pi * self.gabor.sigma**2 / self.gabor.aspect_ratio
            return area / math.prod(self.spacing)
        return norm if self.normalize == "l2" and norm > 1e-9 else 1.0


def sigma_for_bandwidth(wavelength: np.ndarray, octaves: np.ndarray) -> np.ndarray:
    """The σ at which the response stays above half its peak over that many octaves."""
    return wavelength / math.pi * math.sqrt(math.log(2) / 2) / np.tanh(octaves * math.log(2) / 2)


def _hermite_functions(x: np.ndarray, count: int) -> np.ndarray:
    """The first `count` Hermite functions at `x`, each scaled by π^¼."""
    rows = [np.zeros_like(x), np.exp(-0.5 * x * x)]
    for n in range(1, count):
        rows.append(math.sqrt(2 / n) * x * rows[-1] - math.sqrt((n - 1) / n) * rows[-2])
    return np.array(rows[1:])
