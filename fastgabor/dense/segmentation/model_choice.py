"""Choosing between regions of texture and single pixels, by how well each explains the strokes."""

import functools
from typing import Literal, NamedTuple

import numpy as np

from fastgabor.dense.segmentation import cells, growing, pixel_model, textures
from fastgabor.dense.segmentation.channels import Mixing, fit_mixing, fit_pixel_mixing
from fastgabor.dense.segmentation.examples import (
    Example,
    Pixels,
    labelled_pixels,
    values_around,
)
from fastgabor.dense.segmentation.pixel_features import features_for
from fastgabor.filters.bank import GaborBank

Smoothing = Literal["regions"] | float

_ORIENTATIONS = 6
_FEW_SAMPLES, _SOME_SAMPLES = 400, 4000
_RING = 4  # A pixel's surroundings lie this far from it.

# Each of these is a share of the scribbles that is wrong, with all classes counting equally.
_PLAIN = 0.02  # If brightness and colour do this well on held-out strokes, they are enough.
_HOPELESS = 0.12  # Textures that do worse on held-out strokes must at least beat the levels.
_SLIGHT = 0.03  # Strokes that end on a boundary make any model get about this much wrong.
_FAILING = 0.15  # A model that gets more of its own strokes wrong has not learnt them.

_TELLING = 0.6  # If levels make fewer than this share of chance's errors, pixels are tried first.
_WIDE = 4  # A smoothing of this many pixels removes small things, as regions do.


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
        self.shares, self.biases = counts * weights / (counts @ weights), biases
        self.pixels = labelled_pixels(examples, counts)
        self.some, self.few = (
            self.pixels.take(self.pixels.thinned(max(most // len(counts), 20)))
            for most in (_SOME_SAMPLES, _FEW_SAMPLES)
        )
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
        if smooth == "regions" or (has_regions and (self._regions_win() or self._pixels_fail())):
            described = self._cells[0] if len(self.examples) == 1 else None
            return Learnt("regions", self._mixing, self._texture_bank, self._textures, described)
        return self._pixel_model

    def _regions_win(self) -> bool:
        """Regions lose what is thin or small, so they must be clearly the better model."""
        levels = self._error_of_levels
        if levels < _TELLING * (1 - 1 / len(self.shares)):
            fit = self._pixel_fit
            if fit.is_fine or max(levels, fit.held_out_error) <= _PLAIN:
                return False
        held_out = self._error_of_textures()
        is_textured = held_out < levels / 2
        if held_out > _HOPELESS and not is_textured:
            return False
        own = self._own_error_of_textures
        if own > _SLIGHT and own > self._pixel_fit.own_error + _SLIGHT:
            return False
        if is_textured:
            return True
        return self._pixel_fit.smoothing >= _WIDE and held_out <= self._pixel_fit.held_out_error

    def _pixels_fail(self) -> bool:
        """Whether single pixels get many of their own strokes wrong, and regions do not."""
        fit = self._pixel_fit
        if fit.is_fine or fit.own_error <= _FAILING:
            return False
        return self._own_error_of_textures <= fit.own_error / 4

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

    def _local_means(self, pixels: Pixels, side: int, step: int) -> np.ndarray:
        """(plane, pixel): means over `side` × `side` points, which in a volume lie in a slice."""
        offsets = step * (np.indices((side, side)).reshape(2, -1).T - side // 2)
        if len(spacing := self.spacings[0]) == 3:
            offsets = np.insert(offsets, np.argmax(spacing), 0, axis=1)
        return values_around([own.values for own in self.images], pixels, offsets).mean(axis=2)

    @functools.cached_property
    def _pixel_mixing(self) -> Mixing:
        contrasts = self._local_means(self.some, 3, 1) - self._local_means(self.some, 3, _RING)
        evidence = self.pixels.evidence()
        return fit_pixel_mixing(self.images, self.bands, contrasts, self.some.labels, evidence)

    @functools.cached_property
    def _pixel_fit(self) -> pixel_model.Fit:
        features, plain = features_for(self.bank, self.spacings), self._error_of_levels <= _PLAIN
        return pixel_model.fit(
            self.examples,
            self.pixels,
            self.shares,
            self._pixel_mixing,
            features,
            plain,
            self.threads,
        )

    @property
    def _pixel_model(self) -> Learnt:
        fit, bank = self._pixel_fit, features_for(self.bank, self.spacings).bank
        return Learnt(fit.smoothing, self._pixel_mixing, bank, fit.network, fit.features)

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


def _nearest_error(values: np.ndarray, pixels: Pixels) -> float:
    """How often the most similar pixel on another stroke has another label."""
    distances = (values * values).sum(axis=0) - 2 * values.T @ values
    distances[pixels.folds == pixels.folds[:, None]] = np.inf
    return pixels.mean(pixels.labels[distances.argmin(axis=1)] != pixels.labels)
