"""An image's colours or bands as a few channels, of which the first has the most texture."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastgabor.images.contrast import FLAT
from fastgabor.images.raster import Box, Raster

_MOST_CHANNELS = 6
_SAMPLES = 1 << 16
_FAINT = 0.02  # A channel that varies less than this share of the whole is left out.
_TEXTURED = 0.3  # A channel is filtered too if its steps are this share of the first one's.


class Mixing(NamedTuple):
    """`channels = matrix @ (planes - centre)`, with variances that sum to about 1."""

    centre: np.ndarray  # (plane,)
    matrix: np.ndarray  # (channel, plane); all zero for flat images.
    textured: np.ndarray  # (channel,) bool

    def apply(self, planes: np.ndarray) -> np.ndarray:
        """(channel, H, W) from (plane, H, W)."""
        centred = planes - self.centre[:, None, None]
        if len(planes) == 1:
            return np.multiply(centred, self.matrix[0, 0], out=centred)
        return np.einsum("cp,pyx->cyx", self.matrix, centred)


def read_planes(raster: Raster, box: Box, threads: int) -> np.ndarray:
    """A new (plane, H, W) array: grey; grey and two opponent colours; or the bands."""
    pixels = raster.read(box)
    color = pixels.shape[-1] > 1 and not raster.bands
    return raster.planes(pixels[None], threads, color).stack().copy()


def fit_mixing(images: Sequence[np.ndarray], bands: bool) -> Mixing:
    """For images of (plane, H, W). Bands may have any units, so each is standardised first."""
    samples, differences = [], []
    for planes in images:
        step = max(1, round((planes[0].size / _SAMPLES) ** 0.5)) | 1
        here = planes[:, ::step, ::step].astype(float)
        samples.append(here.reshape(len(planes), -1))
        for beside in (planes[:, 1::step, ::step], planes[:, ::step, 1::step]):
            difference = beside - here[:, : beside.shape[1], : beside.shape[2]]
            differences.append(difference.reshape(len(planes), -1))
    values, steps = np.hstack(samples), np.hstack(differences)
    centre = values.mean(axis=1)
    values -= centre[:, None]
    variances = (values * values).mean(axis=1)
    deviations = np.sqrt(variances if bands else np.full(len(centre), variances.sum()))
    flat = deviations <= FLAT * (abs(centre) if bands else abs(centre).max())
    scales = np.where(flat, 0, 1 / np.where(flat, 1, deviations)) / len(centre) ** (0.5 * bands)
    spread, roughness = (
        np.einsum("pn,qn->pq", part, part) * np.outer(scales, scales) / max(1, part.shape[1])
        for part in (values, steps)
    )
    first = np.linalg.eigh(roughness)[1][:, -1]
    apart = np.eye(len(first)) - np.outer(first, first)
    sizes, others = np.linalg.eigh(apart @ spread @ apart)
    axes = np.vstack([first, others[:, sizes > _FAINT**2].T[::-1]])[:_MOST_CHANNELS]
    axes *= np.sign(axes[np.arange(len(axes)), abs(axes).argmax(axis=1)])[:, None]
    energies = np.einsum("cp,pq,cq->c", axes, roughness, axes)
    textured = (energies >= _TEXTURED**2 * energies[0]) & (np.arange(len(axes)) < 3)
    return Mixing(centre.astype(np.float32), (axes * scales).astype(np.float32), textured)
