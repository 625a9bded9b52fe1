"""`Inspector`: maps of flaws, learnt from good images alone."""

import hashlib
import math
from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from scipy import ndimage
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted

from artmap_nb.runtime.cores import thread_count
from artmap_nb.runtime.libraries import serial_libraries
from artmap_nb.runtime.threads import thread_map, threads_across
from artmap_nb.runtime.vectors import padded
from artmap_nb.validation import check_number, require, stored_array, stored_integer
from fastgabor.dense.cell_means import CELL, resized
from fastgabor.dense.inputs import RasterInputs
from fastgabor.flaws import description, gaussians
from fastgabor.flaws.description import COARSE, Description
from fastgabor.flaws.gaussians import CellSums, Gaussians
from fastgabor.images.raster import Raster, open_raster
from fastgabor.images.resize import Shape
from fastgabor.io.errors import ImageError
from fastgabor.io.inputs import Images
from fastgabor.io.words import counted

Grids = list[np.ndarray]
Shapes = dict[int, tuple[int, ...]]  # Of images, by their place among the inputs.

_FEWEST_IMAGES = _FOLDS = 5
_SAMPLE_IMAGES, _SAMPLE_PIXELS = (10, 40), 40_000_000  # For what need not be learnt from all.
_KEPT_BYTES = 1 << 28  # Of features. Further images are filtered again when they are needed.
_LEAST_THRESHOLD = 0.5  # For good images that are all the same, whose scores have no spread.
_RIM = 0.85  # A flaw reaches as far as the map stays above this share of the threshold.


class Inspector(OutlierMixin, BaseEstimator):
    """Learns what good parts look like, and says where others differ.

    Images keep their own resolution and may differ in size and exposure. The model's size does not
    depend on their number.

    Parameters
    ----------
    false_alarms
        The share of good images that `predict` may reject. It is measured on good images that were
        held out from learning, and extrapolated if they are fewer than 1 / `false_alarms`. It holds
        for images of their size: a larger one has more places at which to raise an alarm.
    aligned
        Whether parts lie in the same place in every image, so that a detail in the wrong place is
        a flaw. "auto" says so if all good images have one size and some detail in common. An
        aligned model refuses images of another size.
    channel_axis, color, n_jobs
        As for `segment`.

    Attributes
    ----------
    aligned_ : bool
        The choice that was made.
    threshold_ : float
        An image is rejected if its map rises above this. A good image's peak is usually about 1.
    offset_ : float
        Its negative, as in scikit-learn.

    Examples
    --------
    >>> tiles = np.random.default_rng(0).normal(100, 5, (21, 64, 96))
    >>> model = Inspector().fit(tiles[:20])
    >>> tiles[20, 30:32, 20:60] -= 30
    >>> model.predict(tiles[20]).tolist(), len(model.find(tiles[20])["area"])
    ([-1], 1)
    """

    def __init__(
        self,
        false_alarms: float = 0.05,
        *,
        aligned: bool | Literal["auto"] = "auto",
        channel_axis: int | None = None,
        color: Literal[False, "bands"] = False,
        n_jobs: int | None = None,
    ) -> None:
        self.false_alarms = false_alarms
        self.aligned = aligned
        self.channel_axis = channel_axis
        self.color = color
        self.n_jobs = n_jobs

    @serial_libraries()
    def fit(self, images: Images, y: None = None) -> Self:
        """Learn from five or more good images, in any form that `extract` takes.

        Copies of an image count once.
        """
        rate = check_number("false_alarms", self.false_alarms, 0, 0.5, above=True)
        if self.aligned not in ("auto", True, False):
            raise ValueError(f"aligned must be 'auto', True or False, not {self.aligned!r}")
        if y is not None and len(np.unique(y)) > 1:
            raise ValueError("an Inspector learns from good images alone, so it takes no labels")
        inputs = RasterInputs(images, self.channel_axis, self.color)
        threads = thread_count(self.n_jobs)
        shapes = _different_images(inputs, threads)
        learnt = Inspector()  # So that a failure leaves this model as it was.
        kept = learnt._survey(inputs, shapes, self.aligned, threads)
        learnt._learn(inputs, list(shapes), kept, rate, threads)
        for name in (name for name in vars(learnt) if name.endswith("_")):
            setattr(self, name, getattr(learnt, name))
        return self

    def flaw_map(self, image: Images) -> np.ndarray:
        """How odd each pixel of one image is, as float32 (H, W). Its peak is the image's score."""
        check_is_fitted(self)
        raster = open_raster(image, self.channel_axis, self.bands_ > 0 and "bands")
        return self.map_of_raster(raster, thread_count(self.n_jobs))

    def find(self, image: Images) -> dict[str, np.ndarray]:
        """The flaws in one image, worst first. There are some exactly if `predict` rejects it.

        Returns
        -------
        dict of columns
            `image[top:bottom, left:right]` holds a flaw of `area` pixels, with a peak of `score`.
            A box reaches some 10 to 20 pixels beyond a strong flaw, as the filters do.
        """
        return flaws_in(self.flaw_map(image), self.threshold_)

    def score_samples(self, images: Images) -> np.ndarray:
        """The negated peak of each image's map. Lower is odder."""
        check_is_fitted(self)
        inputs = RasterInputs(images, self.channel_axis, self.bands_ > 0 and "bands")
        across = threads_across(len(inputs), threads := thread_count(self.n_jobs))

        def peak(place: int) -> float:
            return float(self._cells(inputs.open(place), threads // across).max())

        return -np.array(thread_map(peak, range(len(inputs)), across))

    def decision_function(self, images: Images) -> np.ndarray:
        """`score_samples` less `offset_`: negative for the images that are rejected."""
        return self.score_samples(images) - self.offset_

    def predict(self, images: Images) -> np.ndarray:
        """1 for each good image, and -1 for each flawed one."""
        return np.where(self.decision_function(images) < 0, -1, 1)

    @property
    def offset_(self) -> float:
        return -self.threshold_

    def map_of_raster(self, raster: Raster, threads: int) -> np.ndarray:
        """`flaw_map` for an image that a command has opened.

        :meta private:
        """
        values = self._cells(raster, threads)
        for axis in (1, 0):  # Each cell's value stands at one pixel, so the peak stays as it is.
            side, count = raster.shape[axis], values.shape[axis]
            centres = np.minimum(CELL * np.arange(count) + CELL // 2, side - 1)
            shares, before = np.modf(np.interp(np.arange(side), centres, np.arange(count)))
            steps = np.diff(values, axis=axis, append=np.float32(0)).take(before.astype(int), axis)
            steps *= np.expand_dims(shares.astype(np.float32), 1 - axis)
            values = np.add(values.take(before.astype(int), axis), steps, out=steps)
        return values

    def _survey(
        self, inputs: RasterInputs, shapes: Shapes, aligned: bool | str, threads: int
    ) -> dict[int, Grids]:
        """Settle the colours, the usual summary and the alignment, and give the sample's grids."""
        first, places = inputs.open(0), np.array(list(shapes))
        count = np.clip(_SAMPLE_PIXELS // math.prod(first.shape), *_SAMPLE_IMAGES)
        sample = np.unique(places[np.linspace(0, len(places) - 1, count).astype(int)]).tolist()
        rasters = thread_map(inputs.open, sample, threads)
        self.bands_, self.band_names_ = first.bands, list(first.band_names)
        is_coloured = any(own.read((range(1),) * len(own.shape)).size > 1 for own in rasters)
        self.colours_ = first.bands - 1 if first.bands else 2 * is_coloured
        described = thread_map(lambda own: self._describe(own, 1), rasters, threads)
        self.usual_ = description.usual_range([own.summary for own in described], self.colours_)
        others = [at for at, shape in shapes.items() if _grid_of(shape) != _grid_of(first.shape)]
        if aligned == "auto":
            aligned = not others and gaussians.lie_alike([own.grids[0] for own in described])
        elif aligned and others:
            raise _other_size(inputs.open(others[0]), first.shape)
        self.aligned_, self.shape_ = bool(aligned), first.shape if aligned else None
        return {place: own.grids for place, own in zip(sample, described, strict=True)}

    def _learn(
        self,
        inputs: RasterInputs,
        places: list[int],
        kept: dict[int, Grids],
        rate: float,
        threads: int,
    ) -> None:
        """Fit the Gaussians, and score each image by those of the other folds for the threshold."""
        sample = list(kept)
        room = _KEPT_BYTES // max(fine.nbytes for fine, _ in kept.values())
        # Neighbouring files are often alike, so each fold is a run of them.
        fold_of = {place: rank * _FOLDS // len(places) for rank, place in enumerate(places)}

        def grids(place: int) -> Grids:
            own = kept.get(place) or self._describe(inputs.open(place), 1).grids
            if place < room:
                kept[place] = own
            return own

        def moments_of(fold: int) -> list[CellSums]:
            moments = [CellSums(*sizes) for sizes in self._sizes()]
            for place in (place for place in places if fold_of[place] == fold):
                for own, grid, cell in zip(moments, grids(place), (1, COARSE), strict=True):
                    own.add(grid, cell)
            return moments

        def without(fold: int) -> list[Gaussians]:
            parts = folds[:fold] + folds[fold + 1 :]
            return list(map(gaussians.fit_gaussians, zip(*parts, strict=True)))

        def held_out(place: int) -> list[np.ndarray]:
            return self._distances(grids(place), models[fold_of[place]])

        folds = thread_map(moments_of, range(_FOLDS), threads)
        *models, whole = thread_map(without, range(_FOLDS + 1), threads)
        (self.fine_template_, self.fine_), (self.coarse_template_, self.coarse_) = whole
        peaks = thread_map(lambda place: [own.max() for own in held_out(place)], sample, threads)
        self.peaks_ = np.median(peaks, axis=0).clip(1).astype(float)
        scores = thread_map(lambda at: self._joined(held_out(at)).max(), places, threads)
        self.threshold_ = _threshold(np.array(scores, float), rate)

    def _sizes(self) -> Iterator[tuple[int, int, Shape | None]]:
        """How many places and features each grid has, and its shape if parts are aligned."""
        for cell, count in zip((1, COARSE), description.sizes_for(self.colours_), strict=False):
            shape = _grid_of(self.shape_, CELL * cell) if self.shape_ else None
            yield gaussians.place_count(shape), count, shape

    def _describe(self, raster: Raster, threads: int) -> Description:
        if raster.bands != self.bands_:
            own, first = (counted(n, "band") for n in (raster.bands, self.bands_))
            raise raster.error(f"has {own}, but the first good image has {first}")
        return description.describe(raster.in_band_order(self.band_names_), self.colours_, threads)

    def _cells(self, raster: Raster, threads: int) -> np.ndarray:
        """The map, with a value for each fine cell."""
        grids, summary = self._describe(raster, threads)
        if self.shape_ and _grid_of(raster.shape) != _grid_of(self.shape_):
            raise _other_size(raster, self.shape_)
        fine = Gaussians(self.fine_template_, self.fine_)
        coarse = Gaussians(self.coarse_template_, self.coarse_)
        cells = self._joined(self._distances(grids, [fine, coarse]))
        strangeness = float((abs(summary - self.usual_[0]) / self.usual_[1]).max())
        if strangeness > 1 and float(cells.max()) <= self.threshold_:
            # No place stands out, but the image is blank or shows something else. All of it is odd.
            return self.threshold_ * (1.01 + np.log(strangeness, dtype=np.float32) / 10 * cells)
        return cells

    def _distances(self, grids: Grids, models: list[Gaussians]) -> list[np.ndarray]:
        fine, coarse = (
            gaussians.distances(grid, gaussians.places_of(grid.shape[1:], cell, self.aligned_), own)
            for grid, cell, own in zip(grids, (1, COARSE), models, strict=True)
        )
        if not self.aligned_:
            gaussians.calm_edges(fine, depth=3)
            gaussians.calm_edges(coarse, depth=1)
        return [fine, coarse]

    def _joined(self, distances: list[np.ndarray]) -> np.ndarray:
        """Both grids count equally, in units of their usual peaks."""
        fine, coarse = (
            own / peak for own, peak in zip(distances, self.peaks_.tolist(), strict=True)
        )
        # Roots are enlarged, since the squares would ring around a strong flaw.
        coarse = resized(np.sqrt(coarse)[None], fine.shape).stack()[0]
        return np.sqrt((fine + coarse * coarse) / 2)

    def _check_state(self) -> None:
        bands, names = stored_integer(self, "bands_", 0), self.band_names_
        require(isinstance(names, list) and len(names) in (0, bands), "band_names_ is wrong")
        colours = stored_integer(self, "colours_", 0)
        require(colours in ((bands - 1,) if bands else (0, 2)), "colours_ does not fit bands_")
        usual = stored_array(self, "usual_", np.float64, 2, description.sizes_for(colours)[2])
        require(usual[1].min() > 0, "usual_ has no width")
        require(self.aligned_ is (self.shape_ is not None), "aligned_ does not fit shape_")
        if self.shape_ is not None:
            sides = [side for side in self.shape_ if isinstance(side, int) and side > 0]
            require(len(sides) == len(self.shape_) == 2, "shape_ is no shape")
        for name, (places, count, shape) in zip(("fine_", "coarse_"), self._sizes(), strict=True):
            stored_array(self, f"{name}template_", np.float32, count, *shape or (1, 1))
            width = padded(count, gaussians.VECTOR)
            matrices = stored_array(self, name, np.float32, places, count + 1, width)
            require(matrices.flags.c_contiguous, f"{name} is not in C order")
        require(stored_array(self, "peaks_", np.float64, 2).min() > 0, "peaks_ is not positive")
        usable = isinstance(self.threshold_, float) and 0 < self.threshold_ < math.inf
        require(usable, "threshold_ is no threshold")


def flaws_in(flaw_map: np.ndarray, threshold: float) -> dict[str, np.ndarray]:
    """The table of `Inspector.find`."""
    level: Any = _RIM * threshold
    for _ in range(2):  # Filters spread a strong flaw far, so it is cut again at half its height.
        regions, count = ndimage.label(flaw_map > level, np.ones((3, 3)))
        labels, peaks = regions[inside := regions > 0] - 1, np.zeros(count)
        np.maximum.at(peaks, labels, flaw_map[inside].astype(float))
        level = np.append(np.inf, np.maximum(peaks / 2, _RIM * threshold))[regions]
    worst = np.argsort(-peaks, kind="stable")[: (peaks > threshold).sum()]
    boxes = [(y.start, x.start, y.stop, x.stop) for y, x in ndimage.find_objects(regions)]
    sides = np.array(boxes, np.int64).reshape(-1, 4)[worst].T
    table = dict(zip(("top", "left", "bottom", "right"), sides, strict=True))
    return table | {"area": np.bincount(labels, minlength=count)[worst], "score": peaks[worst]}


def _different_images(inputs: RasterInputs, threads: int) -> Shapes:
    """The images to learn from, less the copies.

    An image that is held out while its copy is learnt scores too low, and so would the threshold.
    """

    def identity(place: int) -> tuple[tuple[int, ...], bytes]:
        raster = inputs.open(place)
        return raster.shape, hashlib.sha256(raster.read(raster.whole).tobytes()).digest()

    identities = thread_map(identity, range(len(inputs)), threads)
    firsts = {own: place for place, own in reversed(list(enumerate(identities)))}
    # Images that are all the same, as drawn ones may be, say that good ones do not vary.
    places = sorted(firsts.values()) if len(firsts) > 1 else range(len(inputs))
    if len(places) < _FEWEST_IMAGES:
        copies = f" (and {len(inputs) - len(places)} more that are copies)"
        raise ValueError(
            f"learning what is good takes {_FEWEST_IMAGES} images or more, not {len(places)}"
            f"{copies if len(places) < len(inputs) else ''}; "
            "cut a large image of a surface into tiles"
        )
    return {place: identities[place][0] for place in places}


def _grid_of(shape: tuple[int, ...], cell: int = CELL) -> Shape:
    return -(-shape[0] // cell), -(-shape[1] // cell)


def _other_size(raster: Raster, shape: tuple[int, ...]) -> ImageError:
    return raster.error(
        f"is {raster.shape}, but the model expects parts to lie alike in images of "
        f"{shape}; crop it so, or learn with aligned=False (--no-aligned)"
    )


def _threshold(scores: np.ndarray, rate: float) -> float:
    """What a new score exceeds with the probability `rate`, if it is like these.

    A new score exceeds the k-th highest of n with the probability k / (n + 1). Beyond the highest,
    the logarithms are taken to have an exponential tail, whose estimate is itself uncertain.
    """
    logs, rank = np.sort(np.log(scores.clip(_LEAST_THRESHOLD))), rate * (len(scores) + 1)
    if rank >= 1:
        return math.exp(np.quantile(logs, 1 - rate, method="weibull"))
    tail = max(3, round(math.sqrt(len(logs))))
    excess = (logs[-tail:] - logs[-tail - 1]).sum()
    return math.exp(logs[-1] + excess * (rank ** (-1 / tail) - 1))
