"""Texture: the mean and deviation of each filter's magnitude."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import LANES, converted, fma, load, select, total
from fastgabor.features.base import Axes, Decoded, Features, described_filters, filters_per_scale
from fastgabor.features.masking import masked_region
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.fft.engine import Engine, job_of, plane_of
from fastgabor.filters.fft.filtering import Filtering
from fastgabor.filters.fft.responses import respond, row_of, steps_in
from fastgabor.images.pixel_table import Pixels, pixels_of
from fastgabor.images.prepare import Contrast, prepare
from fastgabor.images.resize import Shape
from fastgabor.io.errors import Errors, ImageError
from fastgabor.numerics.lanes import constant, first_lanes

_STATISTICS = ("mean", "deviation")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Texture(Features):
    kind = "texture"
    takes_mask = True
    bank: GaborBank = dataclasses.field(default_factory=GaborBank.energy)
    size: int | Shape | None = None
    rotation_invariant: bool = False
    contrast: bool = True

    def check(self) -> None:
        if self.rotation_invariant:
            count = filters_per_scale(self.bank, "rotation_invariant")
            steps = np.diff(self.bank.parameters.orientation.reshape(-1, count))
            if (abs(abs(steps) - np.pi / count) > 1e-6).any():
                raise ValueError(
                    "rotation_invariant needs a bank with one phase, and orientations spread "
                    "evenly over half a turn"
                )

    def blocks(self) -> list[Axes]:
        if not self.rotation_invariant:
            return [{"filter": range(len(self.bank)), "statistic": _STATISTICS}]
        count = filters_per_scale(self.bank, "rotation_invariant")
        scales, harmonics = range(len(self.bank) // count), range(count // 2 + 1)
        return [{"scale": scales, "harmonic": harmonics, "statistic": _STATISTICS}]

    def filter_columns(self, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        if not self.rotation_invariant:
            return super().filter_columns(columns)
        filters = columns["scale"] * filters_per_scale(self.bank, "rotation_invariant")
        return {k: v for k, v in described_filters(self.bank, filters).items() if k != "angle"}

    def fill_masked(
        self, images: Decoded, masks: Sequence[np.ndarray], rows: np.ndarray, threads: int
    ) -> Errors:
        reach, regions, errors = self.bank.shapes.max(axis=0) // 2, [], {}
        for index, (image, mask) in enumerate(zip(images, masks, strict=True)):
            try:
                regions.append(masked_region(image, mask, self.size, reach))
            except ImageError as error:
                errors[index] = ImageError(str(error))  # A traceback would keep the pixels alive.
                regions.append(
                    masked_region(np.zeros((1, 1, 1)), np.ones((1, 1), bool), self.size, reach)
                )
        pixels, inside = zip(*regions, strict=True)
        return self.fill_run(pixels_of(pixels), rows, threads, list(inside)) | errors

    def fill_run(
        self, pixels: Pixels, rows: np.ndarray, threads: int, masks: list[np.ndarray] | None = None
    ) -> Errors:
        contrast = Contrast.STANDARD if self.contrast else Contrast.UNCHANGED
        options = {"color": self.opponent, "contrast": contrast, "masks": masks, "threads": threads}
        planes = prepare(pixels, self.size, **options)  # type: ignore[arg-type]
        filtering = Filtering(planes, self.bank, "mirror", magnitude=True, threads=threads)
        sums = np.zeros((len(filtering.tiles), len(self.bank), 3))
        filtering.run(_sum_moments, planes.masks, sums)
        first_tiles = filtering.tiles["plane"].searchsorted(np.arange(len(planes.layout)))
        sums = np.add.reduceat(sums, first_tiles)
        statistics = sums[..., 1:] / sums[..., :1]  # The mean, and for now the mean square.
        statistics[..., 1] = np.sqrt(np.maximum(statistics[..., 1] - statistics[..., 0] ** 2, 0))
        if self.rotation_invariant:
            # Turning the image shifts the orientations round, which changes only the phases.
            turns = filters_per_scale(self.bank, "rotation_invariant")
            statistics = abs(np.fft.rfft(statistics.reshape(-1, turns, 2), axis=1)) / turns
        rows[:] = statistics.reshape(rows.shape)
        return planes.errors()


@kernel
def _sum_moments(
    engine: Engine, first: int, last: int, spare: np.ndarray, masks: np.ndarray, sums: np.ndarray
) -> None:
    """`sums`, (tile, filter, 3): the count, sum and sum of squares of what is inside the mask."""
    zero = constant(0)
    for index in range(first, last):
        tile = engine.tiles[index]
        plane, width = plane_of(job_of(engine), tile), tile.right - tile.left
        for step in range(steps_in(tile)):
            strip = respond(engine, tile, step)
            corner = plane.mask + strip.top * plane.width + tile.left
            for slot in range(strip.count):
                # Measured from a typical value, so that float32 keeps a small deviation.
                origin = row_of(strip, slot, 0)[width // 2]
                if plane.mask >= 0 and not masks[corner + width // 2]:
                    origin = np.float32(0)
                counts = firsts = seconds = zero
                for x in range(0, width, LANES):
                    column = select(first_lanes(width - x), constant(1), zero)
                    # Each column is summed on its own, so that it need not wait for the last.
                    plain = squares = zero
                    for y in range(strip.rows):
                        gaps = load(row_of(strip, slot, y), x, LANES) - constant(origin)
                        if plane.mask >= 0:
                            inside = converted(
                                load(masks, corner + y * plane.width + x, LANES), origin
                            )
                            gaps, counts = gaps * inside, fma(column, inside, counts)
                        plain, squares = plain + gaps, fma(gaps, gaps, squares)
                    firsts, seconds = fma(column, plain, firsts), fma(column, squares, seconds)
                count = float(total(counts)) if plane.mask >= 0 else float(width * strip.rows)
                gap, at = float(total(firsts)), strip.maps[slot]
                sums[index, at, 0] += count
                sums[index, at, 1] += gap + count * origin
                sums[index, at, 2] += total(seconds) + (2 * gap + count * origin) * origin
