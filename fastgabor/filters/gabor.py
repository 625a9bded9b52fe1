"""The Gabor function, sampled on a grid of pixels."""

import math
from typing import NamedTuple

import numpy as np


class Gabor(NamedTuple):
    """exp(−(X² + γ²Y²) / 2σ²) · exp(i(2πX / λ + phase)), with X along the wave.

    Lengths are in pixels. The orientation is in radians, clockwise on screen from the x axis.
    """

    wavelength: float
    orientation: float
    sigma: float
    aspect_ratio: float
    phase: float

    def sample(self, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        """The envelope and the complex wave, centred on an odd shape."""
        y, x = np.arange(height)[:, None] - height // 2, np.arange(width) - width // 2
        cosine, sine = math.cos(self.orientation), math.sin(self.orientation)
        along, across = x * cosine + y * sine, y * cosine - x * sine
        envelope = np.exp((along**2 + (self.aspect_ratio * across) ** 2) / (-2 * self.sigma**2))
        rate = 2j * math.pi / self.wavelength
        return envelope, np.exp(rate * cosine * x + 1j * self.phase) * np.exp(rate * sine * y)


def sigma_for_bandwidth(wavelength: np.ndarray, octaves: np.ndarray) -> np.ndarray:
    """The σ at which the response stays above half its peak over that many octaves."""
    return wavelength / math.pi * math.sqrt(math.log(2) / 2) / np.tanh(octaves * math.log(2) / 2)
