"""Banks of filters: the published ones, those made from parameters, and any others."""

import functools
import hashlib
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastgabor.filters import checks
from fastgabor.filters.gabor import Gabor, sigma_for_bandwidth

_PARAMETERS = np.dtype([(name, float) for name in Gabor._fields])


class GaborBank:
    """An immutable bank of filters, ordered by wavelength, then orientation, then phase.

    A kernel is exp(−(X² + γ²Y²) / 2σ²) · cos(2πX / λ + phase), where X = x cos θ + y sin θ,
    x runs along the columns and y down the rows.

    Parameters
    ----------
    wavelength, frequency
        One or more scales, in pixels or in cycles per pixel. Give one of the two.
    orientations
        A count, spread evenly over half a turn, or a list of angles θ in radians, clockwise on
        screen. At 0 the stripes are vertical.
    sigma, bandwidth
        The envelope's width along the wave, in pixels or as octaves at half height; one number,
        or one for each scale. The default is one octave.
    aspect_ratio
        γ. Below 1, the envelope is longer along the stripes.
    phase
        One or more phases in radians, for real kernels. By default kernels are complex, with
        the cosine as real part and the sine as imaginary part.
    size
        The odd side of the kernels, or one for each scale. By default they reach 3 deviations.
    zero_mean
        Subtract a multiple of the envelope, so that a flat image gives no response.
    normalize
        "l2" scales each kernel to unit norm, and "area" divides it by 2πσ²/γ.

    Attributes
    ----------
    kernels : tuple of read-only 2-D arrays
    parameters : record array
        Each filter's wavelength, orientation, sigma, aspect_ratio and phase; NaN if unknown.

    Examples
    --------
    >>> bank = GaborBank([4, 8], orientations=6)
    >>> bank
    <GaborBank of 12 complex filters, 29×29 to 55×55>
    >>> float(bank.parameters.wavelength[7])
    8.0
    """

    kernels: tuple[np.ndarray, ...]
    parameters: np.recarray

    def __init__(
        self,
        wavelength: ArrayLike | None = None,
        *,
        frequency: ArrayLike | None = None,
        orientations: int | ArrayLike = 4,
        sigma: ArrayLike | None = None,
        bandwidth: ArrayLike | None = None,
        aspect_ratio: ArrayLike = 0.5,
        phase: ArrayLike | None = None,
        size: ArrayLike | None = None,
        zero_mean: bool = False,
        normalize: Literal["l2", "area"] | None = None,
    ) -> None:
        scales = checks.wavelengths(wavelength, frequency)
        angles = checks.angles(orientations)
        phases = checks.numbers("phase", 0 if phase is None else phase, positive=False)
        ratios = checks.numbers("aspect_ratio", aspect_ratio, len(scales))
        sigmas = _sigmas(scales, sigma, bandwidth)
        if size is None:
            size = 2 * np.ceil(3 * sigmas / np.minimum(ratios, 1)) + 1
        sides = checks.sides(checks.numbers("size", size, len(scales)), len(angles) * len(phases))
        if normalize not in (None, "l2", "area"):
            raise ValueError(f"normalize must be None, 'l2' or 'area', not {normalize!r}")

        kernels, filters = [], []
        for scale, angle, shift in itertools.product(range(len(scales)), angles, phases):
            gabor = Gabor(scales[scale], angle, sigmas[scale], ratios[scale], shift)
            envelope, wave = gabor.sample(sides[scale], sides[scale])
            kernel = envelope * (wave if phase is None else wave.real)
            if zero_mean:
                kernel -= envelope * (kernel.sum() / envelope.sum())
            if normalize == "area":
                kernel /= 2 * math.pi * gabor.sigma**2 / gabor.aspect_ratio
            elif normalize == "l2" and (norm := np.linalg.norm(kernel)) > 1e-9:
                kernel /= norm
            kernels.append(kernel)
            filters.append(gabor)
        self._hold(kernels, filters)

    @classmethod
    def from_kernels(cls, kernels: Iterable[ArrayLike]) -> "GaborBank":
        """A bank of any real or complex 2-D kernels with odd sides.

        >>> GaborBank.from_kernels([[[1, 0, -1]], np.ones((5, 5))])
        <GaborBank of 2 real filters, 1×3 to 5×5>
        """
        return cls.__new__(cls)._hold(kernels)

    @classmethod
    @functools.cache
    def hamilton(cls) -> "GaborBank":
        """Hamilton's 64 real filters: sizes 7, 9 … 37, each at 0°, 45°, 90° and 135°."""
        sigma = [2.8, 3.6, 4.5, 5.4, 6.4, 7.3, 8.2, 9.2]
        sigma += [10.2, 11.3, 12.3, 13.4, 14.6, 15.8, 17.0, 18.2]
        wavelength = [3.5, 4.6, 5.6, 6.8, 7.9, 9.1, 10.3, 11.5]
        wavelength += [12.7, 14.1, 15.4, 16.8, 18.2, 19.7, 21.1, 22.8]
        # The paper's γ = 0.5 is not squared.
        return cls(wavelength, sigma=sigma, aspect_ratio=0.5**0.5, phase=0, size=range(7, 39, 2))

    @classmethod
    @functools.cache
    def serre(cls) -> "GaborBank":
        """Serre's 64 S1 filters: sizes 7, 9 … 37, each at 0°, 45°, 90° and 135° anticlockwise."""
        kernels, filters = [], []
        for scale, turn in itertools.product(range(16), range(4)):
            side = 7 + 2 * scale
            wavelength = 2 * side / (4 - 0.05 * scale)
            gabor = Gabor(wavelength, -turn * math.pi / 4, 0.8 * wavelength, 0.3, 0)
            envelope, wave = gabor.sample(side, side)
            kernel = envelope * wave.real
            kernel[np.hypot(*np.indices((side, side)) - side // 2) > side / 2] = 0
            kernel -= kernel.mean()
            kernels.append(kernel / np.linalg.norm(kernel))
            filters.append(gabor)
        return cls.__new__(cls)._hold(kernels, filters)

    @classmethod
    def petkov(cls, wavelength: ArrayLike = 3, *, orientations: int = 8) -> "GaborBank":
        """Petkov and Kruizinga's complex one-octave filters, turning anticlockwise."""
        sigma = 0.56 * checks.wavelengths(wavelength, None)
        size = 2 * np.ceil(np.round(2.5 * sigma / 0.5, 9)) + 1
        angles = -checks.angles(orientations)
        return cls(wavelength, orientations=angles, sigma=sigma, size=size, zero_mean=True)

    @classmethod
    def skimage(
        cls,
        frequency: ArrayLike,
        *,
        orientations: int | ArrayLike = 4,
        bandwidth: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
        aspect_ratio: ArrayLike = 1,
    ) -> "GaborBank":
        """scikit-image's complex kernels, whose support changes with the angle."""
        full = cls(
            frequency=frequency,
            orientations=orientations,
            bandwidth=bandwidth,
            sigma=sigma,
            aspect_ratio=aspect_ratio,
            normalize="area",
        )
        kernels = []
        for kernel, (_, angle, along, ratio, _) in zip(full.kernels, full.parameters, strict=True):
            cosine, sine, centre = abs(np.cos(angle)), abs(np.sin(angle)), len(kernel) // 2
            x = math.ceil(max(3 * along * cosine, 3 * (along / ratio) * sine, 1))
            y = math.ceil(max(3 * (along / ratio) * cosine, 3 * along * sine, 1))
            kernels.append(kernel[centre - y : centre + y + 1, centre - x : centre + x + 1])
        return full._hold(kernels, full.parameters)

    @property
    def is_complex(self) -> bool:
        """Whether the kernels are complex."""
        return self.kernels[0].dtype.kind == "c"

    @functools.cached_property
    def digest(self) -> str:
        """A SHA-256 of the kernels and their parameters."""
        digest = hashlib.sha256()
        for array in self.__getstate__().values():
            digest.update(array.tobytes())
        return digest.hexdigest()

    def __len__(self) -> int:
        return len(self.kernels)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GaborBank) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        shapes = sorted({kernel.shape for kernel in self.kernels}, key=math.prod)
        sizes = " to ".join(dict.fromkeys(f"{h}×{w}" for h, w in (shapes[0], shapes[-1])))
        kind = "complex" if self.is_complex else "real"
        return f"<GaborBank of {len(self)} {kind} filter{'s' * (len(self) > 1)}, {sizes}>"

    def __getstate__(self) -> dict[str, np.ndarray]:
        """The bank as three plain arrays."""
        return {
            "shapes": np.array([kernel.shape for kernel in self.kernels], np.int64),
            "values": np.concatenate([kernel.ravel() for kernel in self.kernels]),
            "parameters": np.array(self.parameters.tolist()),
        }

    def __setstate__(self, state: Mapping[str, np.ndarray]) -> None:
        pieces = np.split(state["values"], np.cumsum(state["shapes"].prod(axis=1))[:-1])
        kernels = map(np.reshape, pieces, state["shapes"])
        self._hold(kernels, state["parameters"].reshape(len(pieces), len(Gabor._fields)))

    def _hold(self, kernels: Iterable[ArrayLike], filters: Any = None) -> "GaborBank":
        arrays = list(itertools.starmap(checks.kernel_array, enumerate(kernels)))
        if not arrays:
            raise ValueError("kernels must hold at least one kernel")
        dtype = complex if any(map(np.iscomplexobj, arrays)) else float
        self.kernels = tuple(np.array(array, dtype, order="C") for array in arrays)
        rows = [(np.nan,) * len(Gabor._fields)] * len(arrays) if filters is None else filters
        self.parameters = np.array(list(map(tuple, rows)), _PARAMETERS).view(np.recarray)
        for array in (*self.kernels, self.parameters):
            array.flags.writeable = False
        return self


def check_bank(bank: Any) -> GaborBank:
    """`bank`, if it is one."""
    if not isinstance(bank, GaborBank):
        raise TypeError(
            f"bank must be a GaborBank, not {type(bank).__name__}; "
            "for your own kernels use GaborBank.from_kernels([...])"
        )
    return bank


def _sigmas(scales: np.ndarray, sigma: Any, bandwidth: Any) -> np.ndarray:
    if sigma is None:
        octaves = checks.numbers("bandwidth", 1 if bandwidth is None else bandwidth, len(scales))
        return sigma_for_bandwidth(scales, octaves)
    if bandwidth is not None:
        raise ValueError("give either sigma or bandwidth")
    return checks.numbers("sigma", sigma, len(scales))
