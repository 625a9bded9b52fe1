"""Banks of filters: the published ones, those made from parameters, and any others."""

import functools
import hashlib
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastgabor.filters import checks, published
from fastgabor.filters.gabor import Gabor, GaborKernel
from fastgabor.filters.volume.recipe import STORED_NUMBERS, VolumeKernel

_PARAMETERS = np.dtype([(name, float) for name in Gabor._fields])
_Rows = Sequence[Sequence[float]]  # Each filter's parameters.


class GaborBank:
    """An immutable bank of filters, ordered by wavelength, then orientation, then phase.

    A kernel is exp(−(X² + γ²Y²) / 2σ²) · cos(2πX / λ + phase), where X = x cos θ + y sin θ,
    x runs along the columns and y down the rows. Lengths are in pixels or, for the functions that
    take a `spacing`, in its units. A kernel may be 8,191 pixels a side, which allows wavelengths
    from 2 to about 1,200 pixels, and a bank holds up to 65,536. `volume` makes 3-D filters.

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
    kernels : tuple of read-only arrays
        Made when first asked for; filtering with wide kernels does not need them.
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

    _filters: tuple[Any, ...]  # Either all are recipes of one kind, or all are arrays.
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
        sigmas = checks.sigmas(scales, sigma, bandwidth)
        reaches = checks.reaches(3 * sigmas / np.minimum(ratios, 1), size)
        checks.filter_count(len(scales) * len(angles) * len(phases))
        options = checks.options(phase, zero_mean, normalize)
        by_scale = np.transpose([scales, sigmas, ratios, reaches]).tolist()
        self._set_recipes(
            GaborKernel(Gabor(length, angle, width, ratio, shift), (reach, reach), *options)
            for length, width, ratio, reach in by_scale
            for angle, shift in itertools.product(angles.tolist(), phases.tolist())
        )

    @classmethod
    def volume(
        cls,
        wavelength: ArrayLike | None = None,
        directions: int | ArrayLike = 13,
        sigma: ArrayLike | None = None,
        *,
        frequency: ArrayLike | None = None,
        bandwidth: ArrayLike | None = None,
        phase: ArrayLike | None = None,
        size: ArrayLike | None = None,
        zero_mean: bool = False,
        normalize: Literal["l2", "area"] | None = None,
    ) -> "GaborBank":
        """A bank of 3-D filters, ordered by wavelength, then direction, then phase.

        A kernel is exp(−|x|² / 2σ²) · exp(2πi d·x / λ) for a unit vector d. It reaches 3σ each way
        along each axis, and may hold up to 401³ voxels.

        Parameters
        ----------
        directions
            A count up to 256, spread evenly, or (n, 3) vectors d in the array's axis order, which
            are scaled to unit length. 13 gives a cube's axes and diagonals. Directions that mirror
            each other in the axes, as those of any count do, share some of their work.
        wavelength, frequency, sigma, bandwidth, phase, size, zero_mean
            As in 2-D.
        normalize
            "l2" scales each kernel to unit norm, and "area" divides it by (2πσ²)^1.5.

        Examples
        --------
        >>> GaborBank.volume([4, 8], zero_mean=True)
        <GaborBank of 26 complex filters, 15×15×15 to 29×29×29>
        >>> GaborBank.volume(4, [(0, 3, 4)]).directions.tolist()
        [[0.0, 0.6, 0.8]]
        """
        scales, vectors = checks.wavelengths(wavelength, frequency), checks.unit_vectors(directions)
        phases = checks.numbers("phase", 0 if phase is None else phase, positive=False)
        sigmas = checks.sigmas(scales, sigma, bandwidth)
        checks.filter_count(len(scales) * len(vectors) * len(phases))
        options = checks.options(phase, zero_mean, normalize)
        return cls.__new__(cls)._set_recipes(
            VolumeKernel(length, width, shift, tuple(vector), reach, *options)
            for length, width, reach in np.transpose(
                [scales, sigmas, checks.reaches(3 * sigmas, size)]
            ).tolist()
            for vector, shift in itertools.product(vectors.tolist(), phases.tolist())
        )

    @classmethod
    def from_kernels(cls, kernels: Iterable[ArrayLike]) -> "GaborBank":
        """A bank of any real or complex 2-D kernels with odd sides.

        >>> GaborBank.from_kernels([[[1, 0, -1]], np.ones((5, 5))])
        <GaborBank of 2 real filters, 1×3 to 5×5>
        """
        return cls.__new__(cls)._set_values(kernels)

    @classmethod
    @functools.cache
    def hamilton(cls) -> "GaborBank":
        """Hamilton's 64 real filters: sizes 7, 9 … 37, each at 0°, 45°, 90° and 135°."""
        return cls(
            published.HAMILTON_WAVELENGTHS,
            sigma=published.HAMILTON_SIGMAS,
            aspect_ratio=0.5**0.5,  # The paper's γ = 0.5 is not squared.
            phase=0,
            size=range(7, 39, 2),
        )

    @classmethod
    @functools.cache
    def serre(cls) -> "GaborBank":
        """Serre's 64 S1 filters: sizes 7, 9 … 37, each at 0°, 45°, 90° and 135° anticlockwise."""
        return cls.__new__(cls)._set_values(*published.serre_filters())

    @classmethod
    @functools.cache
    def energy(cls) -> "GaborBank":
        """The default for energy and texture: complex, at 4 wavelengths and 8 orientations."""
        wavelengths = 3 * 1.7 ** np.arange(4)
        return cls(
            wavelengths,
            orientations=8,
            sigma=0.45 * wavelengths,
            aspect_ratio=0.7,
            size=2 * np.ceil(1.6 * wavelengths) + 1,
            zero_mean=True,
            normalize="l2",
        )

    @classmethod
    def petkov(cls, wavelength: ArrayLike = 3, *, orientations: int = 8) -> "GaborBank":
        """Petkov and Kruizinga's complex one-octave filters, turning anticlockwise."""
        sigma = 0.56 * checks.wavelengths(wavelength, None)
        angles = -checks.angles(orientations)
        bank = cls(wavelength, orientations=angles, sigma=sigma, zero_mean=True)
        return bank._set_recipes(map(published.with_petkov_reach, bank.recipes))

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
        return full._set_recipes(map(published.with_skimage_reach, full.recipes))

    def sampled(self, spacing: float | Sequence[float] = 1) -> "GaborBank":
        """The bank for pixels that are `spacing` apart along each axis, in the bank's own units.

        >>> GaborBank(0.5, size=3).sampled((0.1, 0.05))
        <GaborBank of 4 complex filters, 21×41>
        """
        steps = tuple(checks.for_each_axis("spacing", spacing, self.ndim))
        if steps == spacing_of(self):
            return self._checked
        if not self.recipes:
            raise ValueError("spacing needs a bank made from parameters; these kernels are pixels")
        recipes = (recipe._replace(spacing=steps) for recipe in self.recipes)
        return GaborBank.__new__(GaborBank)._set_recipes(recipes)._checked

    def subset(self, filters: Iterable[int]) -> "GaborBank":
        """A bank of the filters with these indices, in this order."""
        indices, bank = list(filters), GaborBank.__new__(GaborBank)
        chosen = [self._filters[index] for index in indices]
        if self.recipes:
            return bank._set_recipes(chosen)
        return bank._set_values(chosen, self.parameters[indices].tolist())

    @property
    def recipes(self) -> tuple[Any, ...]:
        """How each kernel is made; empty if the bank was given their values."""
        return () if isinstance(self._filters[0], np.ndarray) else self._filters

    @property
    def ndim(self) -> int:
        """2, or 3 for the filters of volumes."""
        return 3 if isinstance(self._filters[0], VolumeKernel) else 2

    @property
    def directions(self) -> np.ndarray:
        """Each wave's direction as a unit vector in the array's axis order: (filter, `ndim`)."""
        if self.ndim == 3:
            return np.array([recipe.direction for recipe in self.recipes])
        angles = self.parameters.orientation
        return np.column_stack([np.sin(angles), np.cos(angles)])

    @functools.cached_property
    def kernels(self) -> tuple[np.ndarray, ...]:
        """Each kernel's values."""
        return tuple(map(self.kernel, range(len(self))))

    def kernel(self, index: int) -> np.ndarray:
        """One kernel's values, without making the others."""
        if not self.recipes:
            return self._filters[index]
        checks.fit_pixels([self.recipes[index]])
        values = self.recipes[index].values()
        values.flags.writeable = False
        return values

    @functools.cached_property
    def shapes(self) -> np.ndarray:
        """Each kernel's (height, width), or (depth, height, width)."""
        shapes = np.array([member.shape for member in self._filters])
        shapes.flags.writeable = False
        return shapes

    @property
    def is_complex(self) -> bool:
        """Whether the kernels are complex."""
        return self.recipes[0].is_complex if self.recipes else self._filters[0].dtype.kind == "c"

    @functools.cached_property
    def digest(self) -> str:
        """A SHA-256 of the kernels and their parameters."""
        digest = hashlib.sha256(self.shapes.tobytes())
        for index in range(len(self)):
            digest.update(self.kernel(index).data)
        digest.update(self.parameters.tobytes())
        return digest.hexdigest()

    def __len__(self) -> int:
        return len(self._filters)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, GaborBank) or hash(self) != hash(other):
            return False
        if self.recipes and other.recipes:
            return self.recipes == other.recipes
        return self.digest == other.digest

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        shapes = sorted(self.shapes.tolist(), key=math.prod)
        sizes = " to ".join(dict.fromkeys("×".join(map(str, shapes[at])) for at in (0, -1)))
        kind = "complex" if self.is_complex else "real"
        return f"<GaborBank of {len(self)} {kind} filter{'s' * (len(self) > 1)}, {sizes}>"

    def __getstate__(self) -> dict[str, np.ndarray]:
        """The bank as plain arrays: its parameters, and the recipes or else the values."""
        parameters = np.array(self.parameters.tolist())
        if self.recipes:
            recipes = np.array([recipe.numbers() for recipe in self.recipes])
            return {"recipes": recipes, "parameters": parameters}
        values = np.concatenate([kernel.ravel() for kernel in self.kernels])
        return {"shapes": self.shapes, "values": values, "parameters": parameters}

    def __setstate__(self, state: Mapping[str, np.ndarray]) -> None:
        parameters = state["parameters"].reshape(-1, len(Gabor._fields)).tolist()
        if "recipes" in state:
            rows = zip(parameters, state["recipes"].tolist(), strict=True)
            kind = VolumeKernel if state["recipes"].shape[1] == STORED_NUMBERS else GaborKernel
            self._set_recipes(itertools.starmap(kind.from_numbers, rows))
        else:
            pieces = np.split(state["values"], np.cumsum(state["shapes"].prod(axis=1))[:-1])
            self._set_values(map(np.reshape, pieces, state["shapes"]), parameters)

    @functools.cached_property
    def _checked(self) -> "GaborBank":
        checks.fit_pixels(self.recipes)
        return self

    def _set_values(
        self, kernels: Iterable[ArrayLike], parameters: _Rows | None = None
    ) -> "GaborBank":
        arrays = list(itertools.starmap(checks.kernel_array, enumerate(kernels)))
        dtype = complex if any(map(np.iscomplexobj, arrays)) else float
        arrays = [np.array(array, dtype, order="C") for array in arrays]
        for array in arrays:
            array.flags.writeable = False
        unknown = [(np.nan,) * len(Gabor._fields)] * len(arrays)
        return self._set_filters(arrays, unknown if parameters is None else parameters)

    def _set_recipes(self, recipes: Iterable[GaborKernel | VolumeKernel]) -> "GaborBank":
        members = list(recipes)
        if len({recipe.is_complex for recipe in members}) > 1:
            raise ValueError("a bank's kernels must be all real or all complex")
        return self._set_filters(members, [recipe.gabor for recipe in members])

    def _set_filters(self, filters: Sequence[Any], parameters: _Rows) -> "GaborBank":
        if not filters:
            raise ValueError("kernels must hold at least one kernel")
        self._filters = tuple(filters)
        self.parameters = np.array(list(map(tuple, parameters)), _PARAMETERS).view(np.recarray)
        self.parameters.flags.writeable = False
        self._hash = hash((*(member.shape for member in filters), self.parameters.tobytes()))
        return self


def spacing_of(bank: GaborBank) -> tuple[float, ...]:
    """The distance between the pixels that a bank was `sampled` for, along each axis."""
    return bank.recipes[0].spacing if bank.recipes else (1.0, 1.0)


def check_bank(bank: object, ndim: int = 2) -> GaborBank:
    """Return `bank`, or raise unless it is a bank of `ndim` axes whose filters fit its pixels."""
    if require_bank(bank).ndim > ndim:
        raise ValueError(
            "this needs a bank of 2-D filters; GaborBank.volume makes 3-D ones, which are for "
            "the functions that take volume=True"
        )
    return require_bank(bank)._checked


def require_bank(bank: object) -> GaborBank:
    """Return `bank`, or raise unless it is a bank."""
    if not isinstance(bank, GaborBank):
        raise TypeError(
            f"bank must be a GaborBank, not {type(bank).__name__}; "
            "for your own kernels use GaborBank.from_kernels([...])"
        )
    return bank
