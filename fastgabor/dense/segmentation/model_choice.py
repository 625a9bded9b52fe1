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
from fastgabor.dense.segmentation.perceptron import PLENTY
from fastgabor.dense.segmentation.pixel_features import Favoured, PixelFeatures, features_for
from fastgabor.filters.bank import GaborBank

Smoothing = Literal["regions"] | float

_ORIENTATIONS = 6
_FEW_SAMPLES, _SOME_SAMPLES = 400, 1500

# Each of these is a share of the scribbles that is wrong, with all classes counting equally.
_PLAIN = 0.02  # If brightness and colour do this well on held-out strokes, they are enough.
_HOPELESS = 0.12  # Textures that do worse on held-out strokes must at least beat the levels.
_SLIGHT = 0.05  # Strokes that end on a boundary make any model get about this much wrong.

_TELLING = 0.6  # If levels make fewer than this share of chance's errors, pixels are tried first.
_WIDE = 4  # A smoothing of this many pixels removes small things, as regions do.

# Values of `Learner._prominence`.
_FLUSH, _PROMINENT = 0.25, 0.55


class Learnt(NamedTuple):
    smoothing: Smoothing
    mixing: Mixing
    bank: GaborBank
    arrays: tuple[np.ndarray, ...]  # A `Textures` or a `Perceptron`.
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
        """Regions lose what is thin or small, so they must be clearly the better model.

        The tests come in an order that mostly spares the fitting of the model that loses.
        """
        levels = self._error_of_levels
        levels_tell = levels < _TELLING * (1 - 1 / len(self.counts))
        # A few short strokes may be prominent by luck.
        prominence = self._prominence - (len(self.counts) / self.pixels.neighbourhoods) ** 0.5
        if prominence > _PROMINENT and len(self.counts) == 2:
            return False
        # Among more classes, one may be prominent by luck even so.
        if prominence > _PROMINENT * (1 if levels_tell else 2) and self._pixel_fit.is_fine:
            return False
        if levels <= _PLAIN and self._pixel_fit.held_out_error <= _PLAIN:
            return False
        if not all(are_strokes(example.labels) for example in self.examples):
            return self._own_error_of_textures < self._pixel_fit.own_error  # Whole labels tell all.
        held_out, is_flush = self._error_of_textures(), self._prominence <= _FLUSH
        if held_out >= levels / 2 and held_out > _HOPELESS and not is_flush:
            return False

        # Textures that beat the levels win if their regions fit the strokes. The more the strokes
        # look like those on thin things, the more clearly they must beat them.
        own, may_be_thin = self._own_error_of_textures, self._prominence > _PROMINENT
        if own <= _SLIGHT and held_out < levels / (4 if may_be_thin else 2):
            return True
        if own <= 2 * _SLIGHT and held_out <= _PLAIN and not levels_tell:
            return prominence <= _PROMINENT
        fit = self._pixel_fit
        if held_out < levels / 3 and not may_be_thin:
            return own <= fit.own_error / (2 if len(self.counts) == 2 else 1)
        # Otherwise they need single pixels to fail, or to do no better with as wide a smoothing.
        if fit.is_fine:
            return False
        if is_flush and fit.own_error > max(_SLIGHT, 3 * own):
            return True
        is_as_good = own <= _SLIGHT and held_out <= min(_HOPELESS, fit.held_out_error)
        return is_as_good and fit.smoothing >= _WIDE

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

    def _error_of_textures(self) -> float:
        """The same for textures, before any region is grown."""
        few = self.few._replace(places=self.few.places // self.side)
        return _nearest_error(values_around(self._slow, few, np.zeros((1, 2), int))[..., 0], few)

    @functools.cached_property
    def _own_error_of_textures(self) -> float:
        """How badly the grown regions explain the strokes that they grew from."""
        votes = [textures.votes(own, self._textures, self.threads) for own in self._cells]
        some = self.some._replace(places=2 * self.some.places // self.side)
        found = values_around(votes, some, np.zeros((1, 2), int))[..., 0].argmax(axis=0)
        return some.mean(found != some.labels)

    def _local_means(self, pixels: LabelledPixels, side: int, step: int) -> np.ndarray:
        """(plane, pixel): means over `side` × `side` points, which in a volume lie in a slice."""
        offsets = step * (np.indices((side, side)).reshape(2, -1).T - side // 2)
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
        if self._error_of_levels <= _PLAIN:
            favoured = "levels"
        elif self._prominence > _PROMINENT and len(self.counts) <= 3:  # More need their colours.
            favoured = "shapes"
        return pixel_model.fit(
            self.examples,
            self.pixels,
            self.counts,
            self.weights,
            self._pixel_mixing,
            self._pixel_features,
            favoured,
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


def is_one_scale(spacings: list[tuple[float, ...]]) -> bool:
    """Whether pixels of these spacings are about equally large."""
    return bool((np.max(spacings, axis=0) < 1.2 * np.min(spacings, axis=0)).all())


def _nearest_error(values: np.ndarray, pixels: LabelledPixels) -> float:
    """How often the most similar pixel on another stroke has another label."""
    distances = (values * values).sum(axis=0) - 2 * values.T @ values
    distances[pixels.folds == pixels.folds[:, None]] = np.inf
    return pixels.mean(pixels.labels[distances.argmin(axis=1)] != pixels.labels)
