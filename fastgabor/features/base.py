"""What every kind of feature has: checked settings, a layout, and a way to fill rows."""

import abc
import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np

from fastgabor.filters.bank import GaborBank, check_bank
from fastgabor.images.pixel_table import Decoded, Pixels, pixels_of
from fastgabor.images.reader import ImageReader
from fastgabor.images.resize import Shape, fitted_shape
from fastgabor.io.arrays import Layout
from fastgabor.io.errors import Errors, ImageError
from fastgabor.io.inputs import Images, Inputs

MAX_SIDE = 16_384
MAX_FEATURES = 1 << 28

Axes = dict[str, Sequence[Any]]  # A block of features: its axes, outermost first, with labels.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Features(abc.ABC):
    """One kind of feature with all its settings. Its fields are the options that it takes.

    It is the `Kind` that an `Extractor` wants. A subclass supplies `blocks` and `fill_run`.
    """

    kind: ClassVar[str]
    takes_mask: ClassVar[bool] = False
    nanoseconds: ClassVar[float] = 2.3  # The time for one filter at one pixel.
    bank: GaborBank
    size: int | Shape | None
    color: bool | Literal["bands"] = False
    bands: int = 0  # How many each image has, with color="bands"; 0 until one has been seen.
    band_names: tuple[str, ...] = ()  # Those of the first image, if its file names them.
    # How images are read:
    channel_axis: int | None = None
    alpha: bool = False
    draft: bool = False

    def __post_init__(self) -> None:
        check_bank(self.bank)
        for name in ("size", "grid"):
            if (value := getattr(self, name, None)) is not None:
                object.__setattr__(self, name, checked_size(name, value))
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.type is bool and not isinstance(value, bool | np.bool_):
                raise ValueError(f"{field.name} must be True or False, not {value!r}")
        if not isinstance(self.color, bool | np.bool_) and self.color != "bands":
            raise ValueError(f"color must be True, False or 'bands', not {self.color!r}")
        if not isinstance(self.bands, int | np.integer) or self.bands < 0:
            raise ValueError(f"bands must be a whole number, not {self.bands!r}")
        if self.bands and self.color != "bands":
            raise ValueError("bands applies only to color='bands'")
        object.__setattr__(self, "band_names", names := tuple(self.band_names))
        if len(names) not in (0, self.bands) or not all(isinstance(name, str) for name in names):
            raise ValueError(f"band_names must name each of the {self.bands} bands")
        if self.channel_axis is not None and not isinstance(self.channel_axis, int | np.integer):
            raise ValueError(f"channel_axis must be a whole number, not {self.channel_axis!r}")
        self.check()
        if self.count > MAX_FEATURES:
            raise ValueError(f"bank, size and grid ask for over {MAX_FEATURES:,} features an image")

    def check(self) -> None:  # noqa: B027
        """Refuse settings that do not go together."""

    def check_mask(self, mask: Images | None) -> None:
        """Refuse a mask, unless this kind takes one."""
        if mask is not None and not self.takes_mask:
            raise ValueError(f"mask does not apply to kind={self.kind!r}")

    @property
    def reader(self) -> ImageReader:
        """What decodes images as these options ask."""
        draft = self.input_shape if self.draft else None
        layout = Layout(self.channel_axis, self.color == "bands")
        return ImageReader(layout, self.alpha, draft, self.bands, self.band_names)

    def open(
        self, images: Images, mask: Images | None = None, skip_missing: bool = False
    ) -> tuple[Self, Inputs]:
        """These features with their bands settled by the first image, and the images, undecoded.

        With `skip_missing`, an image that has no mask of its name fails alone.
        """
        self.check_mask(mask)
        inputs = (reader := self.reader).open(images, mask, skip_missing)
        bands, names, inputs = (0, (), inputs) if self.bands else reader.first_bands(inputs)
        if not bands:
            return self, inputs
        try:
            return dataclasses.replace(self, color="bands", bands=bands, band_names=names), inputs
        except ValueError as error:
            way = "alpha=True if the last is an alpha, or else " * (bands == 4)
            raise ImageError(
                f"the images have {bands} bands, which these features cannot take; "
                f"pass {way}one or three of them"
            ) from error

    @abc.abstractmethod
    def blocks(self) -> list[Axes]:
        """The layout of one channel's features."""

    @abc.abstractmethod
    def fill_run(self, pixels: Pixels, rows: np.ndarray, threads: int) -> Errors:
        """Fill a C-contiguous float32 row for each image, or with color="bands" for each band."""

    def fill_masked(
        self, images: Decoded, masks: Sequence[np.ndarray], rows: np.ndarray, threads: int
    ) -> Errors:
        """The same for a kind that `takes_mask`."""
        raise NotImplementedError

    def fill_rows(
        self,
        images: Decoded,
        rows: np.ndarray,
        masks: Sequence[np.ndarray] | None = None,
        threads: int = 1,
    ) -> Errors:
        """Fill a float32 row for each image, and return the errors of those that have none.

        `masks` are booleans of the images' shapes. Without them, a grey image in a list may be
        (H, W). Several `threads` share each image.
        """
        if not len(images):
            return {}
        bands = self.color == "bands"
        direct = rows.flags.c_contiguous and rows.flags.aligned
        out = np.asarray(rows) if direct else np.empty(rows.shape, np.float32)
        each = self.bands if bands else 1
        target = out.reshape(len(images) * each, self.count // each)
        if masks is None:
            errors = self.fill_run(pixels_of(images, bands), target, threads)
        elif bands:
            planes = [image[..., band, None] for image in images for band in range(each)]
            errors = self.fill_masked(
                planes, [m for m in masks for _ in range(each)], target, threads
            )
        else:
            errors = self.fill_masked(images, masks, target, threads)
        if not direct:
            rows[:] = out
        return {index // each: errors[index] for index in sorted(errors, reverse=True)}

    def input_shape(self, shape: Shape) -> Shape:
        """The finest shape that an image of this shape is resized to."""
        return fitted_shape(shape, self.size)

    def cost(self, shape: Shape) -> float:
        """Roughly how many seconds an image of this shape takes."""
        filtering = self.nanoseconds * len(self.bank) * math.prod(self.input_shape(shape))
        return len(self.channels) * (2000 + 0.5 * math.prod(shape) + filtering) * 1e-9

    @property
    def opponent(self) -> bool:
        """Whether grey is joined by the two opponent colour channels."""
        return bool(self.color) and self.color != "bands"

    @property
    def channels(self) -> Sequence[str | int]:
        if self.color == "bands":
            return range(self.bands)
        return ("grey", "red_green", "yellow_blue") if self.color else ("grey",)

    @functools.cached_property
    def count(self) -> int:
        """The length of a row."""
        sizes = (math.prod(map(len, block.values())) for block in self.blocks())
        return len(self.channels) * sum(sizes)

    def options(self) -> dict[str, Any]:
        """The keywords that make `extract` give these features."""
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        del fields["band_names"]  # The images settle them.
        return {"kind": self.kind, **fields}

    def index(self) -> np.recarray:
        """One record for each feature. Wavelengths are in working pixels, angles in degrees."""
        blocks = self.blocks()
        if self.color == "bands":
            if not self.bands:
                raise ValueError("with color='bands', say how many there are, as in bands=6")
            # C1 has bands of its own.
            blocks = [{"scale_band" if k == "band" else k: v for k, v in b.items()} for b in blocks]
        if self.color:
            axis = "band" if self.color == "bands" else "channel"
            blocks = [{axis: [name], **block} for name in self.channels for block in blocks]
        grids = [np.meshgrid(*block.values(), indexing="ij") for block in blocks]
        axes = (np.concatenate(axis, axis=None) for axis in zip(*grids, strict=True))
        columns = dict(zip(blocks[0], axes, strict=True))
        columns |= self.filter_columns(columns)
        return np.rec.fromarrays(list(columns.values()), names=",".join(columns))  # type: ignore[call-overload]

    def filter_columns(self, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The wavelength and angle of each feature of an index, where the bank knows them."""
        return described_filters(self.bank, columns["filter"]) if "filter" in columns else {}


def described_filters(bank: GaborBank, filters: np.ndarray) -> dict[str, np.ndarray]:
    wavelength, angle = bank.parameters.wavelength, np.degrees(bank.parameters.orientation)
    if np.isnan(wavelength).any():
        return {}
    return {"wavelength": wavelength[filters], "angle": angle.round(9)[filters] + 0.0}


def as_shape(size: Any) -> Shape:
    """A side as a square's shape; a shape as it is."""
    return (size, size) if isinstance(size, int) else size


def grid_axes(grid: int | Shape) -> Axes:
    rows, columns = as_shape(grid)
    return {"row": range(rows), "column": range(columns)}


@functools.lru_cache(32)
def wavelength_runs(bank: GaborBank) -> list[slice]:
    """Runs of filters with one wavelength or, where that is unknown, one size."""
    wavelengths = bank.parameters.wavelength
    keys = bank.shapes.max(axis=1) if np.isnan(wavelengths[0]) else wavelengths
    ends = list(itertools.accumulate(len(list(run)) for _, run in itertools.groupby(keys)))
    return list(map(slice, [0, *ends], ends))


def filters_per_scale(bank: GaborBank, purpose: str) -> int:
    """How many filters each scale has, for a purpose that needs all to have the same number."""
    counts = {scale.stop - scale.start for scale in wavelength_runs(bank)}
    if len(counts) > 1:
        raise ValueError(f"{purpose} needs a bank with equally many filters at every scale")
    return int(counts.pop())


def checked_size(name: str, value: Any) -> int | Shape:
    pair = isinstance(value, tuple | list) and len(value) == 2
    sides = value if pair else [value]
    if not all(isinstance(side, int | np.integer) and 1 <= side <= MAX_SIDE for side in sides):
        raise ValueError(
            f"{name} must be a whole number from 1 to {MAX_SIDE:,}, or two of them; not {value!r}"
        )
    return (int(value[0]), int(value[1])) if pair else int(value)
