"""Where an image's pixels lie and how large they are. Readers find this, and writers keep it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Literal, Self

import numpy as np

from fastgabor.io.errors import ImageError

# Each unit's symbol, its name in OME-Zarr, and its length in millimetres.
_UNITS = (
    ("pm", "picometer", 1e-9),
    ("Å", "angstrom", 1e-7),
    ("nm", "nanometer", 1e-6),
    ("µm", "micrometer", 1e-3),
    ("mm", "millimeter", 1.0),
    ("cm", "centimeter", 10.0),
    ("in", "inch", 25.4),
    ("m", "meter", 1e3),
    ("km", "kilometer", 1e6),
)
MILLIMETRES = {symbol: length for symbol, _, length in _UNITS}
UNIT_NAMES = {symbol: name for symbol, name, _ in _UNITS}

_UNIT_SPELLINGS = {name: symbol for symbol, name, _ in _UNITS} | {"å": "Å", "metre": "m"}
_UNIT_SPELLINGS |= dict.fromkeys(("um", "μm", "\\u00b5m", "micron", "micrometre"), "µm")
_TOLERANCE = 0.1  # In pixels. Files round their coordinates, NIfTI to float32.


@dataclasses.dataclass(frozen=True, eq=False)
class Geometry:
    """The centre of the pixel at (slice, row, column) lies at `origin + axes @ index`.

    Points are (x, y, z). An image is slice 0 of a volume. An axis of unknown length is NaN.
    """

    source: Literal["map", "medical", "microscope"]
    axes: np.ndarray
    origin: np.ndarray
    unit: str = ""
    crs: object = None  # Equal for two maps in the same coordinate system.
    crs_tags: Mapping[int, Sequence[float] | str] = dataclasses.field(default_factory=dict)
    # A map that has not been rectified has no axes, but rows of (row, column, x, y, z).
    control_points: np.ndarray | None = None

    @classmethod
    def of_microscope(
        cls, spacing: Sequence[float], unit: str, origin: Sequence[float] = (0, 0, 0)
    ) -> Self:
        """`spacing` and `origin` are in the array's order, (z, y, x)."""
        axes = np.diag([side if 0 < side < np.inf else np.nan for side in spacing])[::-1]
        return cls("microscope", axes, np.array(origin, float)[::-1], unit_symbol(unit))

    @property
    def spacing(self) -> np.ndarray:
        """The distances between slices, rows and columns."""
        return np.linalg.norm(self.axes, axis=0)

    def strided(self, stride: Sequence[int]) -> Self:
        """The geometry of every `stride`-th pixel. The first one keeps its centre."""
        steps, points = (1, *stride)[-3:], self.control_points
        if points is not None:
            points = points / (*steps[1:], 1, 1, 1)
        return dataclasses.replace(self, axes=self.axes * steps, control_points=points)

    def turned(self, corners: np.ndarray) -> Self:
        """The geometry of a turned image. `corners`, (2, 2, 2), holds its corners' old indices."""
        first = corners[0, 0]
        plane = self.axes[:, 1:] @ np.sign([corners[1, 0] - first, corners[0, 1] - first]).T
        axes, origin = np.c_[self.axes[:, 0], plane], self.origin + self.axes[:, 1:] @ first
        return dataclasses.replace(self, axes=axes, origin=np.nan_to_num(origin))

    def is_comparable(self, other: "Geometry | None") -> bool:
        """Whether both say where their pixels lie, on the Earth or in a patient."""
        if other is None or other.source != self.source or self.source == "microscope":
            return False
        return bool(np.isfinite([self.axes, other.axes]).all())

    def indices_of(self, other: "Geometry", shape: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """A matrix and an offset, of integers, that turn `other`'s indices into these.

        `shape` is that of `other`'s pixels, in three axes. They must lie on the same grid.
        """
        if self.crs and other.crs and self.crs != other.crs:
            raise ImageError("their coordinate systems differ")
        matrix = np.linalg.solve(self.axes, other.axes)
        offset = np.linalg.solve(self.axes, other.origin - self.origin)
        thin = np.equal(shape, 1)  # The thickness of a single slice does not matter.
        matrix[:, thin] /= np.linalg.norm(matrix[:, thin], axis=0)
        whole, start = matrix.round().astype(int), offset.round().astype(int)
        drift = abs(matrix - whole) @ np.subtract(shape, 1)
        if (whole @ whole.T != np.eye(3)).any() or drift.max() > _TOLERANCE:
            raise ImageError("their pixels differ in size or direction")
        if abs(offset - start).max() > _TOLERANCE:
            raise ImageError("their grids are shifted by a part of a pixel")
        return whole, start


def unit_symbol(unit: str) -> str:
    """A unit of length as OME writes it, such as µm for "microns"."""
    word = unit.strip().lower()
    return _UNIT_SPELLINGS.get(word) or _UNIT_SPELLINGS.get(word.removesuffix("s"), unit.strip())
