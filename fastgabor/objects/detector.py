"""`Detector`: boxes around an object that is learnt from a few crops."""

import math
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from artmap_nb.runtime.cores import thread_count
from artmap_nb.runtime.libraries import serial_libraries
from artmap_nb.runtime.threads import thread_map
from artmap_nb.validation import check_number, require, stored_array
from fastgabor.dense.cell_means import log_planes
from fastgabor.dense.inputs import RasterInputs
from fastgabor.images.raster import Raster, open_raster
from fastgabor.images.resize import Shape
from fastgabor.io.inputs import Images
from fastgabor.objects import search, templates

_STEPS = 6  # Scales to an octave.
_SMALLEST_SCALE, _LARGEST_SCALE = 1 / 64, 64
_SMALLEST_SIDE = 8  # Of an example, in pixels.
_SMALLEST_CELL = 0.5  # In a scene's pixels. A smaller one would show nothing, at a great cost.
_PATCHES = 2000  # About so many windows of the backgrounds give their covariance.
# Backgrounds that are few or plain would set the threshold too low. So it is at least a score that
# chance seldom reaches, and a share of the examples' own, which a part of the object may reach.
_LEAST_THRESHOLD, _LEAST_SHARE = 4, 0.2
_SHARED_PIXELS = 1 << 17  # Smaller scenes are not worth a second thread.


class Detector(BaseEstimator):
    """Learns an object from crops of it, and finds it in scenes by its shape.

    Parameters
    ----------
    scales
        The smallest and the largest size to look for, relative to the examples' median size, or
        one number. Sizes are tried at six steps to a doubling, so a box may be 12 % too large or
        small. They may be changed after `fit`.
    mirror
        Whether the object's mirror image counts too. The examples may then face either way.
    channel_axis, color, n_jobs
        As for `segment`. Colours and bands become grey.

    Attributes
    ----------
    size_ : array
        The height and width of a box at the scale 1, in pixels.
    threshold_ : float
        The least score that `detect` reports by default. Nothing in the backgrounds exceeds it.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> ring = 100 + 50 * (abs(np.hypot(*np.mgrid[-20:20, -20:20]) - 14) < 2)
    >>> model = Detector().fit(ring, rng.normal(100, 5, (4, 128, 128)))
    >>> scene = rng.normal(100, 5, (120, 160))
    >>> scene[32:72, 80:120] += ring - 100
    >>> boxes = model.detect(scene)
    >>> np.rint((boxes["left"] + boxes["right"]) / 2).tolist()
    [100.0]
    """

    def __init__(
        self,
        scales: float | Sequence[float] = (0.85, 2.1),
        *,
        mirror: bool = True,
        channel_axis: int | None = None,
        color: Literal[False, "bands"] = False,
        n_jobs: int | None = None,
    ) -> None:
        self.scales = scales
        self.mirror = mirror
        self.channel_axis = channel_axis
        self.color = color
        self.n_jobs = n_jobs

    @serial_libraries()
    def fit(self, examples: Images, backgrounds: Images) -> Self:
        """Learn the object, forgetting any earlier one.

        Parameters
        ----------
        examples
            One crop or more, in any form that `extract` takes, each with the object in its middle
            and a narrow margin. They are stretched to their median size.
        backgrounds
            Images without the object, at least as large as it and like the scenes to be searched.
        """
        threads, scales = thread_count(self.n_jobs), _scales_in(self.scales)
        crops, scenes = (
            RasterInputs(own, self.channel_axis, self.color) for own in (examples, backgrounds)
        )
        if not (len(crops) and len(scenes)):
            raise ValueError("learning an object takes at least one example and one background")
        logs = thread_map(lambda place: _example(crops.open(place)), range(len(crops)), threads)
        size = np.median([own.shape[1:] for own in logs], axis=0)
        window = templates.window_for(*size)
        _require_visible(scales[0], size, window)
        described = np.array(thread_map(lambda own: templates.describe(own, window), logs, threads))
        scales = sorted({1.0, *scales})  # Backgrounds may be crops of the object's own size.

        def patches_of(place: int) -> list[np.ndarray]:
            scene, found = log_planes(scenes.open(place), color=False), []
            for grid in _grids(scene, scales, size, window):
                views = sliding_window_view(templates.describe(scene, grid), window, (1, 2))
                found += [*views[:, :: window[0], :: window[1]].transpose(1, 2, 0, 3, 4)]
            patches = [patch for row in found for patch in row]
            return [own.copy() for own in patches[:: 1 + len(patches) * len(scenes) // _PATCHES]]

        found = thread_map(patches_of, range(len(scenes)), threads)
        if not any(found):
            raise ValueError(
                "every background is smaller than the examples, which are {:g}×{:g}; give larger "
                "images that lack the object".format(*size)
            )
        patches = np.array([patch for own in found for patch in own])
        template, mean = templates.fit_template(described, patches, self.mirror)
        pair = [template, templates.mirrored(template) if self.mirror else template]
        self.size_, self.mean_ = size, mean
        self.templates_ = np.ascontiguousarray(np.stack(pair, -1))

        def highest(place: int) -> float:
            return self._boxes(scenes.open(place), scales, 0, 1)[:, 4].max(initial=0)

        own = np.tensordot(described - mean[:, None, None], self.templates_, 3).max(axis=1).mean()
        peaks = thread_map(highest, range(len(scenes)), threads)
        self.threshold_ = float(max(*peaks, _LEAST_THRESHOLD, _LEAST_SHARE * own))
        return self

    def detect(self, image: Images, threshold: float | None = None) -> dict[str, np.ndarray]:
        """The objects in one image, best first.

        Parameters
        ----------
        image
            If it is smaller than the object at every scale, the table is empty.
        threshold
            The score that a box must exceed; by default `threshold_`. Scores count deviations
            above the backgrounds' mean, and `-np.inf` gives every candidate.

        Returns
        -------
        dict of columns
            `top`, `left`, `bottom`, `right` and `score`. The box of an object that is cut off by an
            edge reaches outside the image, so its `top` or `left` may be negative.
        """
        raster = open_raster(image, self.channel_axis, self.color)
        return self.detect_in_raster(raster, threshold, thread_count(self.n_jobs))

    def detect_in_raster(
        self, raster: Raster, threshold: float | None, threads: int
    ) -> dict[str, np.ndarray]:
        """`detect` for an image that a command has opened.

        :meta private:
        """
        check_is_fitted(self)
        least = self.threshold_ if threshold is None else threshold
        least = check_number("threshold", least, -math.inf, math.inf)
        scales = _scales_in(self.scales)
        _require_visible(scales[0], self.size_, self.templates_.shape[1:3])
        boxes = search.without_overlaps(self._boxes(raster, scales, least, threads))
        sides = np.rint(boxes[:, :4]).astype(np.int64).T
        table = dict(zip(("top", "left", "bottom", "right"), sides, strict=True))
        return table | {"score": boxes[:, 4]}

    def _boxes(self, raster: Raster, scales: list[float], least: float, threads: int) -> np.ndarray:
        """Rows of (top, left, bottom, right, score), which may overlap."""
        scene, window = log_planes(raster, color=False), self.templates_.shape[1:3]

        def at(grid: Shape) -> np.ndarray:
            features = templates.describe(scene, grid)
            peaks = search.peaks_of(features, self.mean_, self.templates_, least)
            cell = np.divide(raster.shape, grid)
            corners = peaks[:, :2] * cell
            return np.concatenate([corners, corners + cell * window, peaks[:, 2:]], axis=1)

        grids = _grids(scene, scales, self.size_, window)
        found = thread_map(at, grids, threads if scene.size > _SHARED_PIXELS else 1)
        return np.concatenate([np.empty((0, 5)), *found])

    def _check_state(self) -> None:
        stored = stored_array(self, "templates_", np.float32, templates.ANGLES, None, None, 2)
        stored_array(self, "mean_", np.float32, templates.ANGLES)
        size = stored_array(self, "size_", np.float64, 2)
        fits = size.min() >= _SMALLEST_SIDE and stored.shape[1:3] == templates.window_for(*size)
        require(fits and stored.flags.c_contiguous, "templates_ does not fit size_")
        usable = isinstance(self.threshold_, float) and math.isfinite(self.threshold_)
        require(usable, "threshold_ is no threshold")


def _example(raster: Raster) -> np.ndarray:
    logs = log_planes(raster, color=False)
    if min(raster.shape) < _SMALLEST_SIDE:
        raise raster.error(f"is {raster.shape}, but a side needs {_SMALLEST_SIDE} pixels")
    if logs.min() == logs.max():
        raise raster.error("is blank, so it shows no object")
    return logs


def _scales_in(given: float | Sequence[float]) -> list[float]:
    """The scales to try, rising. They include the examples' own size if that is in the range."""
    ends = [
        check_number("each of scales", end, _SMALLEST_SCALE, _LARGEST_SCALE)
        for end in np.ravel(given).tolist()
    ]
    if len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise ValueError(f"scales must be one number, or the smallest and largest, not {given!r}")
    anchor = min(max(ends[0], 1), ends[-1])
    first, last = (round(_STEPS * math.log2(end / anchor)) for end in (ends[0], ends[-1]))
    return [anchor * 2 ** (step / _STEPS) for step in range(first, last + 1)]


def _require_visible(scale: float, size: np.ndarray, window: tuple[int, ...]) -> None:
    if scale * size[0] / window[0] < _SMALLEST_CELL:
        raise ValueError(
            "at the smallest of scales the object is {:.0f}×{:.0f} pixels, too few to show its "
            "shape; raise that scale".format(*scale * size)
        )


def _grids(
    scene: np.ndarray, scales: list[float], size: np.ndarray, window: tuple[int, ...]
) -> list[Shape]:
    """The scene's rows and columns of cells, at each scale at which the object fits in it."""
    rows, columns = (np.multiply(scene.shape[1:], window) / size).tolist()
    grids = dict.fromkeys((round(rows / scale), round(columns / scale)) for scale in scales)
    return [grid for grid in grids if grid[0] >= window[0] and grid[1] >= window[1]]
