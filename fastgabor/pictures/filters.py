"""Pictures of a bank, and of an image's responses to one."""

import math

import numpy as np
from PIL import Image

from fastgabor.features.base import wavelength_runs
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.convolution import convolve
from fastgabor.images.prepare import prepared
from fastgabor.images.resize import fitted_shape
from fastgabor.pictures.drawing import INK, Sheet, coloured, fitted, from_hsv, viewable

MAX_FILTERS = 1024
_MAX_VALUES = 1 << 28
_MARGIN, _GAP, _LINE, _TITLE = 20, 8, 22, 34
_GRID_WIDTH, _SMALLEST_TILE, _INSET = 840, 112, 30


def draw_bank(bank: GaborBank) -> Image.Image:
    """Every kernel, all to one scale. A complex one shows its real and imaginary parts."""
    parts = (np.real, np.imag) if bank.is_complex else (np.real,)
    side, largest = _SMALLEST_TILE, max(max(kernel.shape) for kernel in bank.kernels)
    columns = _columns(bank, 1 / len(parts))
    if columns * len(parts) > 12:
        columns = -(-columns // 2)
    across, down = len(parts) * side + _GAP, side + _LINE + _GAP
    width = max(640, columns * across - _GAP)
    sheet = Sheet(width + 2 * _MARGIN, 2 * _MARGIN + _TITLE + -(-len(bank) // columns) * down)
    title = repr(bank).strip("<>") + (": real and imaginary parts" if bank.is_complex else "")
    sheet.write(title, _MARGIN, _MARGIN, width, 15, INK)
    for index, kernel in enumerate(bank.kernels):
        x, y = _MARGIN + index % columns * across, _MARGIN + _TITLE + index // columns * down
        own = max(1, round(side * max(kernel.shape) / largest))
        for place, part in enumerate(parts):
            picture = _kernel_picture(part(kernel), np.abs(kernel).max(), own)
            sheet.put(picture, x + place * own, y + side - picture.height)
        sheet.write(_caption(bank, index), x, y + side + 3, across - _GAP, 12)
    return sheet.image


def draw_responses(pixels: np.ndarray, bank: GaborBank, size: int) -> Image.Image:
    """An (H, W, C) image, its strongest orientations, and each filter's response.

    The image is filtered at a longest side of `size`. A complex bank shows magnitudes.
    """
    height, width = fitted_shape(pixels.shape[:2], size)
    columns = _columns(bank, height / width)
    if len(bank) * height * width > _MAX_VALUES:
        raise ValueError(f"{len(bank)} responses of {height}x{width} are too many; lower the size")
    grey = prepared(pixels, (height, width))[0]
    output = "magnitude" if bank.is_complex else "response"
    maps = convolve(grey, bank, border="mirror", output=output)  # type: ignore[arg-type]
    for scale in wavelength_runs(bank):  # Orientations stay comparable with each other.
        maps[scale] /= np.quantile(np.abs(maps[scale]), 0.995) or 1

    side = min(300, max(_SMALLEST_TILE, _GRID_WIDTH // columns - _GAP))
    tiles = [fitted(_map_picture(values, bank.is_complex), side) for values in maps]
    across, down = max(tiles[0].width, _SMALLEST_TILE) + _GAP, tiles[0].height + _LINE + _GAP
    grid_height = -(-len(bank) // columns) * down
    panels = [("Image", viewable(pixels, 2 * side + size))]
    if not np.isnan(bank.parameters.orientation).any():
        panels.append(("Hue shows the strongest orientation", _orientation_picture(maps, bank)))
    fitting = (grid_height // 2 - _LINE - _GAP) * max(height, width) // height
    panel_side = min(420, max(260, fitting))
    panels = [(caption, fitted(panel, panel_side)) for caption, panel in panels]
    panel_width, panel_down = max(panels[0][1].width, 260), panels[0][1].height + _LINE + _GAP

    left = 2 * _MARGIN + panel_width
    total_height = max(grid_height, len(panels) * panel_down) + 2 * (_MARGIN - _GAP)
    sheet = Sheet(left + columns * across - _GAP + _MARGIN, total_height)
    for place, (caption, panel) in enumerate(panels):
        y = _MARGIN + place * panel_down
        sheet.put(panel, _MARGIN, y)
        sheet.write(caption, _MARGIN, y + panel.height + 4, panel_width, colour=INK)
    for index, (tile, kernel) in enumerate(zip(tiles, bank.kernels, strict=True)):
        x, y = left + index % columns * across, _MARGIN + index // columns * down
        sheet.put(tile, x, y)
        if min(tile.size) > 100:
            inset = _kernel_picture(_core(kernel).real, np.abs(kernel).max(), _INSET)
            sheet.put(inset, x + tile.width - inset.width - 4, y + 4)
        sheet.write(_caption(bank, index), x, y + tile.height + 4, across - _GAP)
    return sheet.image


def _columns(bank: GaborBank, height_in_widths: float) -> int:
    """Whole scales in each row, for a grid that is a little wider than tall."""
    if len(bank) > MAX_FILTERS:
        raise ValueError(f"a picture holds at most {MAX_FILTERS:,} filters, not {len(bank):,}")
    ideal = math.sqrt(1.5 * len(bank) * min(1, max(0.5, height_in_widths)))
    run = max(scale.stop - scale.start for scale in wavelength_runs(bank))
    columns = run * max(1, round(ideal / run)) if run <= 12 else round(ideal)
    return min(columns, len(bank))


def _caption(bank: GaborBank, index: int) -> str:
    wavelength, orientation, _, _, phase = bank.parameters[index].item()
    if math.isnan(wavelength):
        return f"filter {index}"
    shift = f", φ {math.degrees(phase):.0f}°" if phase else ""
    return f"λ {wavelength:.3g}, {math.degrees(orientation) % 180:.4g}°{shift}"


def _core(kernel: np.ndarray) -> np.ndarray:
    """The middle of a kernel, without the rim that is too faint to see."""
    places = np.argwhere(np.abs(kernel) >= 0.1 * np.abs(kernel).max())
    rim = min(places.min(), (np.subtract(kernel.shape, 1) - places).min())
    return kernel[rim : kernel.shape[0] - rim, rim : kernel.shape[1] - rim]


def _kernel_picture(values: np.ndarray, peak: float, side: int) -> Image.Image:
    return fitted(coloured(0.5 + values / (2 * peak or 1), "RdBu_r"), side)


def _map_picture(values: np.ndarray, magnitude: bool) -> Image.Image:
    return coloured(values**0.8, "magma") if magnitude else coloured(0.5 + values / 2, "RdBu_r")


def _orientation_picture(maps: np.ndarray, bank: GaborBank) -> Image.Image:
    # Angles are doubled, since half a turn brings a filter back to itself.
    turns = np.exp(2j * bank.parameters.orientation) / np.sqrt(bank.parameters.wavelength)
    mean = np.tensordot(turns.astype(np.complex64), np.abs(maps), 1)
    strength = np.minimum(1, np.abs(mean) / (np.quantile(np.abs(mean), 0.98) or 1))
    return from_hsv(np.angle(mean) / (2 * np.pi) + 0.04, 0.72, strength**0.8)
