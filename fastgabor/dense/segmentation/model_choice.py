"""Choosing between regions of texture and single pixels, by how well each explains the strokes.

"Levels" are brightness and colour, which are the cheapest thing to try. Errors are measured before
any stroke is kept, so they are the models' own.
"""

import functools
from typing import Literal, NamedTuple

import numpy as np

from fastgabor.dense.segmentation import cells, growing, pixel_model, textures
from fastgabor.dense.segmentation.channels import Mixing, fit_mixing, fit_pixel_mixing
from fastgabor.dense.segmentation.examples import (
    Example,
    LabelledPixels,
    labelled_pixels,
    values_around,
)
from fastgabor.dense.segmentation.kept_strokes import are_strokes
from fastgabor.dense.segmentation.perceptron import PLENTY, winners
from fastgabor.dense.segmentation.pixel_features import (
    FEW_CLASSES,
    Favoured,
    PixelFeatures,
    features_for,
)
from fastgabor.filters.bank import GaborBank

Smoothing = Literal["regions"] | float

_ORIENTATIONS = 6
_FEW_SAMPLES, _SOME_SAMPLES = 400, 1500

_SLIGHT = 0.02  # A share of the strokes that is wrong, with all classes counting equally.
_CLEARLY, _SOMEWHAT = 1 / 3, 0.8  # What textures leave of the errors of levels, if they beat them.
_FLUSH, _PROMINENT = 0.4, 0.55  # Values of `Learner._prominence`.
_COARSE = 0.3  # A value of `PixelFit.coarseness`.
_APART = 4  # The cells between two pixels that should mostly lie in one region.
_LEEWAY = 3  # The quarters of cells by which a stroke may overshoot its region.


class Learnt(NamedTuple):
    smoothing: Smoothing
    mixing: Mixing
    bank: GaborBank
    arrays: tuple[np.ndarray, ...]  # Those of a `Textures`, or of `Voters`.
    described: np.ndarray | cells.Cells | None  # The only example's features or cells.


class Learner:
    """Fits either model to some examples, and no more of each than the choice needs.

    `counts` are the labelled pixels of each class, and `weights` what each pixel of it weighs.
    `biases` are the part of those weights that the textures take, which ignore the counts.
    """

    def __init__(
        self,
        examples: list[Example],
        bands: bool,
        bank: GaborBank | None,
        counts: np.ndarray,
        weights: np.ndarray,
        biases: np.ndarray,
        threads: int,
    ) -> None:
        self.examples, self.bands, self.bank, self.threads = examples, bands, bank, threads
        self.counts, self.weights, self.biases = counts, weights, biases
        self.pixels = labelled_pixels(examples, counts)
        some = round(_SOME_SAMPLES * min(self.pixels.evidence, 20))
        self.some = self.pixels.thinned(max(some // len(counts), 20))
        self.few = self.pixels.thinned(max(_FEW_SAMPLES // len(counts), 20))
        self.images = [example.image for example in examples]
        self.spacings = [example.spacing for example in examples]
        self.side = max(cells.cell_side(example.labels.shape) for example in examples)

    def learn(self, smooth: Smoothing | Literal["auto"]) -> Learnt:
        if not isinstance(smooth, str):
            return self._pixel_model._replace(smoothing=float(smooth))
        has_regions = len(self.spacings[0]) == 2 and is_one_scale(self.spacings)
        if smooth == "regions" and not has_regions:
            raise ValueError(
                "smooth='regions' needs 2-D filters and images of one pixel size; leave it out"
            )
        if smooth == "regions" or (has_regions and self._regions_win()):
            described = self._cells[0] if len(self.examples) == 1 else None
            return Learnt("regions", self._mixing, self._texture_bank, self._textures, described)
        return self._pixel_model

    def _regions_win(self) -> bool:
        """Regions win if textures tell more than levels do, and if they fit the strokes.

        The tests come in an order that mostly spares the fitting of the model that loses.
        """
        if not all(are_strokes(example.labels) for example in self.examples):
            return self._error_of_regions(0) < self._pixel_fit.own_error  # Whole labels tell all.
        levels, others = self._error_of_levels - _SLIGHT, len(self.counts) - 1
        # The more classes there are, the more one of them stands out by luck.
        is_flush = self._prominence < _FLUSH * others**0.5
        is_clear = is_flush and self._error_of_textures < _CLEARLY * levels
        if is_clear and self._error_of_regions(_LEEWAY) <= _SLIGHT:
            return True
        # Regions would wipe out thin things, and the small fields that bands mostly show. So there
        # they need strokes that do not stand out, and on which single pixels fail.
        fit = self._pixel_fit
        is_fine = self.bands or fit.coarseness < max(_COARSE, self._prominence / others)
        if (is_fine and not is_flush) or self._error_of_textures >= _SOMEWHAT * levels:
            return False
        allowed = fit.own_error / 3 - _SLIGHT if is_fine else fit.own_error + _SLIGHT
        return allowed >= 0 and self._error_of_regions(_LEEWAY) <= allowed

    @functools.cached_property
    def _prominence(self) -> float:
        """How steadily some class is brighter or darker than its surroundings, in deviations.

        It is near 0 for strokes within regions, and about 1 for strokes on vessels or cracks.
        """
        contrasts = self._mixing.matrix[0] @ self._contrasts(8)
        classes = [contrasts[self.some.labels == label] for label in range(len(self.counts))]
        return max(float(abs(own.mean()) / (own.std() + 1e-6)) for own in classes)

    @functools.cached_property
    def _error_of_levels(self) -> float:
        """How badly brightness and colour alone tell held-out strokes apart."""
        return _nearest_error(self._mixing.apply(self._local_means(self.few, 5, 1)), self.few)

    @functools.cached_property
    def _error_of_textures(self) -> float:
        """The same for textures, before any region is grown."""
        few = self.few._replace(places=self.few.places // self.side)
        return _nearest_error(values_around(self._slow, few, _square(1))[..., 0], few)

    def _error_of_regions(self, leeway: int) -> float:
        """The share of the strokes that lie further than `leeway` from a region of their class.

        Corrections are made along boundaries, which regions never follow to the pixel. That must
        not count against them, or correcting a good result would replace it by a bad one.
        """
        some = self.some._replace(places=2 * self.some.places // self.side)
        found = values_around(self._regions, some, leeway * _square(3))[0]
        return some.mean((found != some.labels[:, None]).all(axis=1))

    def _local_means(self, pixels: LabelledPixels, side: int, step: int) -> np.ndarray:
        """(plane, pixel): means over `side` × `side` points, which in a volume lie in a slice."""
        offsets = step * _square(side)
        if len(spacing := self.spacings[0]) == 3:
            offsets = np.insert(offsets, np.argmax(spacing), 0, axis=1)
        return values_around([own.values for own in self.images], pixels, offsets).mean(axis=2)

    def _contrasts(self, distance: int) -> np.ndarray:
        """(plane, pixel): how much some labelled pixels differ from those at this distance."""
        return self._local_means(self.some, 3, 1) - self._local_means(self.some, 3, distance)

    @functools.cached_property
    def _pixel_mixing(self) -> Mixing:
        labels, evidence = self.some.labels, self.pixels.evidence
        return fit_pixel_mixing(self.images, self.bands, self._contrasts(4), labels, evidence)

    @functools.cached_property
    def _pixel_features(self) -> PixelFeatures:
        return features_for(self.bank, self.spacings, rich=self.pixels.evidence >= PLENTY)

    @functools.cached_property
    def _pixel_fit(self) -> pixel_model.PixelFit:
        favoured: Favoured = None
        if self._error_of_levels <= _SLIGHT:
            favoured = "levels"
        elif self._prominence > _PROMINENT and len(self.counts) <= FEW_CLASSES:
            favoured = "shapes"
        return pixel_model.fit(
            self.examples,
            self.pixels,
            self.counts,
            self.weights,
            self._pixel_mixing,
            self._pixel_features,
            favoured,
            _APART * self.side,
            self.threads,
        )

    @property
    def _pixel_model(self) -> Learnt:
        fit, bank = self._pixel_fit, self._pixel_features.bank
        return Learnt(fit.smoothing, self._pixel_mixing, bank, fit.voters.arrays, fit.features)

    @functools.cached_property
    def _mixing(self) -> Mixing:
        return fit_mixing(self.images, self.bands)

    @functools.cached_property
    def _texture_bank(self) -> GaborBank:
        return cells.bank_for_cells(self.bank, self.side, self.spacings[0], _ORIENTATIONS)

    @functools.cached_property
    def _cells(self) -> list[cells.Cells]:
        mixing, bank = self._mixing, self._texture_bank
        return [cells.describe(own, mixing, self.side, bank, self.threads) for own in self.images]

    @functools.cached_property
    def _slow(self) -> list[np.ndarray]:
        return growing.describe_slowly(self._cells, self.threads)

    @functools.cached_property
    def _textures(self) -> textures.Textures:
        labels = [example.labels for example in self.examples]
        found = growing.grow_textures(self._cells, self._slow, labels, self.threads)
        return found._replace(biases=np.log(self.biases.clip(1e-30)).astype(np.float32))

    @functools.cached_property
    def _regions(self) -> list[np.ndarray]:
        """For each example, (1, row, column): the class of each quarter of a cell."""
        votes = (textures.votes(own, self._textures, self.threads) for own in self._cells)
        return [winners(own)[None] for own in votes]


def is_one_scale(spacings: list[tuple[float, ...]]) -> bool:
    """Whether pixels of these spacings are about equally large."""
    return bool((np.max(spacings, axis=0) < 1.2 * np.min(spacings, axis=0)).all())


def _nearest_error(values: np.ndarray, pixels: LabelledPixels) -> float:
    """How often the most similar pixel on another stroke has another label."""
    distances = (values * values).sum(axis=0) - 2 * values.T @ values
    distances[pixels.folds == pixels.folds[:, None]] = np.inf
    return pixels.mean(pixels.labels[distances.argmin(axis=1)] != pixels.labels)


def _square(side: int) -> np.ndarray:
    """(point, axis): the offsets from a square's centre."""
    return np.indices((side, side)).reshape(2, -1).T - side // 2
