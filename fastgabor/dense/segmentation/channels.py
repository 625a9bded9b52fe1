"""An image's colours or bands as a few channels, of which the first is the one to filter."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastgabor.filters.reading import read_block
from fastgabor.images.contrast import FLAT
from fastgabor.images.raster import Box, Raster

_MOST_CHANNELS, _MOST_BANDS = 6, 12
_SAMPLES = 1 << 16
_FAINT = 0.02  # A channel that varies less than this share of the whole is left out.
_TEXTURED = 0.3  # A channel is filtered too if its steps are this share of the first one's.
_LARGE_OFFSET = 256  # Float32 holds a texture well enough on a level of up to so many times it.


class FilledImage(NamedTuple):
    """Part of an image, with its holes filled."""

    values: np.ndarray  # (plane, *shape): grey; grey and two opponent colours; or the bands.
    inside: np.ndarray | None  # Where it is neither masked nor missing; None if everywhere.
    offsets: np.ndarray  # What was subtracted from each channel before the values became float32.


class Mixing(NamedTuple):
    """`channels = matrix @ (planes - centre)`, with variances of about 1 or less."""

    centre: np.ndarray  # (plane,)
    matrix: np.ndarray  # (channel, plane); all zero for flat images.
    textured: np.ndarray  # (channel,) bool: those that are filtered.

    def apply(self, planes: np.ndarray) -> np.ndarray:
        """(channel, *shape) from (plane, *shape)."""
        centred = planes - self.centre.reshape(-1, *[1] * (planes.ndim - 1))
        if len(planes) == 1:
            return np.multiply(centred, self.matrix[0, 0], out=centred)
        return np.einsum("cp,p...->c...", self.matrix, centred)


def read_planes(
    raster: Raster, box: Box, reach: Sequence[int], offsets: np.ndarray | None, threads: int
) -> FilledImage:
    """Read a box for filters of this `reach`. Without `offsets`, it finds those that it needs."""
    channels = 1 if raster.channel_axis is None else raster.values.shape[raster.channel_axis]
    if offsets is not None and not raster.bands and channels == 4:
        offsets = np.append(np.broadcast_to(offsets, 3), 0)  # Transparency has no offset.
    block = read_block(raster, box, reach, levels=offsets, ratio=_LARGE_OFFSET)
    slices = block.pixels.reshape(-1, *block.pixels.shape[-3:])
    color = slices.shape[-1] > 1 and not raster.bands
    values = raster.planes(slices, threads, color).stack()
    values = values.reshape(len(slices), -1, *values.shape[1:]).swapaxes(0, 1).copy()
    offsets = block.levels[: raster.bands or 3]
    return FilledImage(values.reshape(-1, *map(len, box)), block.inside, offsets)


def fit_mixing(images: Sequence[FilledImage], bands: bool) -> Mixing:
    """Channels for telling textures apart: the roughest mixture, then the main remaining ones."""
    centre, scales, spread, roughness = _statistics(images, bands)
    first = np.linalg.eigh(roughness)[1][:, -1]
    apart = np.eye(len(first)) - np.outer(first, first)
    sizes, others = np.linalg.eigh(apart @ spread @ apart)
    axes = np.vstack([first, others[:, sizes > _FAINT**2].T[::-1]])[:_MOST_CHANNELS]
    axes *= np.sign(axes[np.arange(len(axes)), abs(axes).argmax(axis=1)])[:, None]
    energies = np.einsum("cp,pq,cq->c", axes, roughness, axes)
    textured = (energies >= _TEXTURED**2 * energies[0]) & (np.arange(len(axes)) < 3)
    return Mixing(centre.astype(np.float32), (axes * scales).astype(np.float32), textured)


def fit_pixel_mixing(
    images: Sequence[FilledImage],
    bands: bool,
    contrasts: np.ndarray,
    labels: np.ndarray,
    evidence: float,
) -> Mixing:
    """Channels for single pixels: the mixture in which the classes stand out most, then each plane.

    `contrasts`, (plane, pixel), are how much the labelled pixels differ from their surroundings.
    If those are alike for all classes, the first channel is the roughest mixture.
    """
    centre, scales, spread, _ = _statistics(images, bands)
    contrasts = contrasts * scales[:, None]
    means = np.array([np.bincount(labels, row) / np.bincount(labels) for row in contrasts])
    between, total = np.atleast_2d(np.cov(means, ddof=0)), contrasts @ contrasts.T / len(labels)
    shrinkage = 0.1 + 10 / evidence  # A few strokes measure a covariance badly.
    shrunk = total + (shrinkage * total.trace() / len(total) + 1e-12) * np.eye(len(total))
    whitening = np.linalg.inv(np.linalg.cholesky(shrunk))
    first = np.linalg.eigh(whitening @ (between + 0.05 * total) @ whitening.T)[1][:, -1] @ whitening
    first /= np.linalg.norm(first) * np.sign(first[abs(first).argmax()])
    others = np.eye(len(first))[spread.diagonal() > (_FAINT / 10) ** 2]
    if len(others) > _MOST_BANDS:
        others = np.linalg.eigh(spread)[1].T[::-1][:_MOST_BANDS]
    axes = np.vstack([first, others]) if len(others) > 1 else first[None]
    return Mixing(centre.astype("f4"), (axes * scales).astype("f4"), np.arange(len(axes)) == 0)


def _statistics(images: Sequence[FilledImage], bands: bool) -> tuple[np.ndarray, ...]:
    """The planes' centre and scales, and the covariances of their scaled values and of their steps.

    Bands may have any units, so each has a scale of its own.
    """
    samples, differences = [], []
    for planes, inside, _ in images:
        count = planes[0].size if inside is None else inside.sum()
        step = max(1, round((count / _SAMPLES) ** 0.5)) | 1
        here = planes[..., ::step, ::step].astype(float)
        if inside is not None:  # The filled holes must not count, and NaN marks their steps too.
            here = np.where(inside[..., ::step, ::step], here, np.nan)
        samples.append(here.reshape(len(planes), -1))
        for beside in (planes[..., 1::step, ::step], planes[..., ::step, 1::step]):
            difference = beside - here[..., : beside.shape[-2], : beside.shape[-1]]
            differences.append(difference.reshape(len(planes), -1))
    values, steps = (
        part.compress(~np.isnan(part[0]), 1) for part in map(np.hstack, (samples, differences))
    )
    centre = values.sum(axis=1) / max(1, values.shape[1])
    values -= centre[:, None]
    spread, roughness = (part @ part.T / max(1, part.shape[1]) for part in (values, steps))
    deviations = np.sqrt(spread.diagonal() if bands else np.full(len(centre), spread.trace()))
    flat = deviations <= FLAT * (abs(centre) if bands else abs(centre).max())
    scales = np.where(flat, 0, 1 / np.where(flat, 1, deviations)) / len(centre) ** (0.5 * bands)
    return centre, scales, spread * np.outer(scales, scales), roughness * np.outer(scales, scales)
