"""Statistics of orientation for each labelled region, gathered while the blocks go by."""

import numpy as np

from fastgabor.dense.labels import as_integers
from fastgabor.dense.orientations.histograms import angle_sums
from fastgabor.dense.orientations.plan import FieldPlan
from fastgabor.dense.orientations.volumes import VolumePlan, axis_sums
from fastgabor.filters import blocks
from fastgabor.images.raster import Box, Raster, cut

_SAMPLED_SIDE = 2048


class Survey(blocks.Operation):
    """A plan as a `blocks.Operation` that also keeps sums. With no labels, all is one region.

    If asked to, it keeps a `sample` for a picture: the grey values, angles and coherence of at most
    2048 × 2048 evenly spaced pixels, from the middle slice of a volume.
    """

    def __init__(
        self,
        plan: FieldPlan | VolumePlan,
        raster: Raster,
        labels: Raster | None,
        bins: int,
        sample: bool,
    ) -> None:
        self.plan, self.regions, self.bins = plan, labels, bins
        self.count, self.halo, self.stride = plan.count, plan.halo, plan.stride
        self.margin, self.wraps, self.spare_bytes = plan.margin, plan.wraps, plan.spare_bytes
        boxes = cut(raster.whole, [128] * 3 if len(raster.shape) == 3 else [1024] * 2)
        found = np.unique(np.concatenate([np.unique(self._labels_in(box)) for box in boxes]))
        self.labels = found[found != 0].astype("u8" if found.dtype == "u8" else "i8")
        self.areas = np.zeros(len(self.labels), np.int64)
        self.sums = self._sums(np.zeros((plan.count, 0)), np.zeros(0, int), len(self.labels))
        self._sampled = [np.array([side // 2]) for side in raster.shape]
        self._axes = plan.axes if sample and isinstance(plan, FieldPlan) else []
        for axis in self._axes:
            step = -(-max(raster.shape[own] for own in self._axes) // _SAMPLED_SIDE)
            self._sampled[axis] = np.arange(0, raster.shape[axis], step)
        self._sample = np.zeros((3, *map(len, self._sampled)), np.float32)

    @property
    def sample(self) -> np.ndarray:
        return self._sample.reshape(3, *(len(self._sampled[axis]) for axis in self._axes))

    def run(self, raster: Raster, threads: int) -> None:
        """Go through the image without keeping its fields."""
        for box in blocks.blocks_for(self, raster, None):
            self.fill(raster, box, np.empty((self.count, *map(len, box)), np.float32), threads)

    def fill(self, raster: Raster, box: Box, out: np.ndarray, threads: int) -> None:
        self.plan.fill(raster, box, out, threads)
        labels = np.broadcast_to(self._labels_in(box), out.shape[1:])
        counted = (labels != 0) & ~np.isnan(out[-1])
        rows = np.searchsorted(self.labels, labels[counted].astype(self.labels.dtype))
        areas = np.bincount(rows, minlength=len(self.labels))
        present = np.flatnonzero(areas)
        self.areas += areas
        self.sums[present] += self._sums(
            out[:, counted], np.searchsorted(present, rows), len(present)
        )
        if self._axes:
            self._keep_sample(raster, box, out[0], out[3] * counted)

    def _keep_sample(self, raster: Raster, box: Box, *fields: np.ndarray) -> None:
        shifted = [kept - span.start for kept, span in zip(self._sampled, box, strict=True)]
        here = [(at >= 0) & (at < len(span)) for at, span in zip(shifted, box, strict=True)]
        own = np.ix_(*(at[chosen] for at, chosen in zip(shifted, here, strict=True)))
        grey = raster.read(box)[..., :3].mean(axis=-1)
        for sample, values in zip(self._sample, (grey, *fields), strict=True):
            sample[np.ix_(*here)] = values[own]

    def _labels_in(self, box: Box) -> np.ndarray:
        if self.regions is None:
            return np.ones(1, int)
        return as_integers(self.regions.read(box)[..., 0], "labels")

    def _sums(self, fields: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
        if isinstance(self.plan, VolumePlan):
            return axis_sums(list(fields), rows, count).astype(float)
        return angle_sums(list(fields), rows, count, self.bins).astype(float)
