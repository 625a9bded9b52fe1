"""`PixelClassifier`: a segmentation that is learnt from scribbles."""

import dataclasses
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from artmap_nb.runtime.cores import thread_count
from artmap_nb.runtime.libraries import serial_libraries
from artmap_nb.runtime.threads import thread_map, threads_across
from artmap_nb.validation import require, stored_array, stored_integer
from fastgabor.dense.inputs import RasterInputs
from fastgabor.dense.maps.plan import Spacing
from fastgabor.dense.segmentation import cells, kept_strokes, reading, textures, value_ranges
from fastgabor.dense.segmentation.channels import FilledImage, Mixing, read_planes
from fastgabor.dense.segmentation.examples import Example
from fastgabor.dense.segmentation.model_choice import Learner, Smoothing, is_one_scale
from fastgabor.dense.segmentation.pixel_features import PixelFeatures
from fastgabor.dense.segmentation.pixel_model import PixelModel, Voters
from fastgabor.dense.segmentation.value_ranges import ValueRange
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.blocks import grown, within
from fastgabor.filters.defaults import bank_for
from fastgabor.images.raster import Box, Raster, cut, slices_of
from fastgabor.io.arrays import is_array
from fastgabor.io.errors import ImageError, naming
from fastgabor.io.inputs import Images
from fastgabor.storage.upgrade import upgraded

_BLOCK = 1280  # The side of a block of regions, in pixels.
_MOST_KEPT = 800_000  # The features of a scribbled image with more pixels are not kept.
_WIDEST = 100  # The widest smoothing, in pixels.


class _Kept(NamedTuple):
    example: Example
    described: Any  # Its features or its cells.


class PixelClassifier(BaseEstimator):
    """Learns classes from strokes on one or several images or volumes, and finds them in any other.

    It has two models. One classifies each pixel by its blurs, ridges and edges, which suits
    vessels, membranes, cracks and land cover. The other grows the strokes into regions of texture.

    Parameters
    ----------
    bank
        The filters of both models. By default each has its own: ridges of wavelengths from about 4
        to 20 pixels, or those of `segment`. The model of pixels pools each wavelength's angles.
    smooth
        "auto" lets the scribbles choose. "regions" takes the model of textures. A number takes
        that of single pixels, with its answers smoothed by a Gaussian of so many pixels.
    class_weight
        As in scikit-learn. With None a class counts by its labelled pixels, so one that is seldom
        marked is taken to be rare. "balanced" makes all classes count equally, and a dictionary
        gives weights by the scribbles' values. The odds of scarce classes are then corrected a
        little, so that they come out at about their true size. Regions start out balanced.
    volume
        The images are volumes, and their features are 3-D. Without it, a file that holds a volume
        is taken slice by slice across its coarsest axis, and a 3-D array is a stack of images.
    channel_axis, color, spacing, n_jobs
        As for `segment`. The model of pixels keeps its lengths in the units of `spacing`, so it
        adapts to files of another pixel size.

    Attributes
    ----------
    classes_ : array
        The scribbles' values other than 0, rising.
    smooth_ : "regions" or float
        The choice that was made.

    Examples
    --------
    >>> y, x = np.mgrid[:128, :192]
    >>> image = np.where(x < 100, np.sin(x), np.sin(y))
    >>> scribbles = np.zeros(image.shape, int)
    >>> scribbles[60:63, 20:60], scribbles[40:80, 150:153] = 1, 2
    >>> model = PixelClassifier().fit(image, scribbles)
    >>> model.predict(image[:, ::-1])[64, [0, 85, 100, 191]].tolist()
    [2, 2, 1, 1]
    """

    # People mostly predict the image that they have just scribbled, so its features are kept.
    _kept: _Kept | None = None

    def __init__(
        self,
        bank: GaborBank | None = None,
        *,
        smooth: Literal["auto"] | Smoothing = "auto",
        class_weight: Literal["balanced"] | Mapping[int, float] | None = None,
        volume: bool = False,
        channel_axis: int | None = None,
        color: Literal[False, "bands"] = False,
        spacing: Spacing = None,
        n_jobs: int | None = None,
    ) -> None:
        self.bank = bank
        self.smooth = smooth
        self.class_weight = class_weight
        self.volume = volume
        self.channel_axis = channel_axis
        self.color = color
        self.spacing = spacing
        self.n_jobs = n_jobs

    def fit(self, images: Images, scribbles: Images | None, mask: Images | None = None) -> Self:
        """Learn from scribbles, forgetting any earlier ones.

        Parameters
        ----------
        images
            One image or several, in any form that `extract` takes, all in the same units.
        scribbles
            Integers in each image's shape, or files of them; 0 is unlabelled. They may be a few
            strokes or whole label images. A folder is paired with the images by name.
        mask
            One mask for all images or one for each, non-zero where they count. Strokes on masked
            or missing pixels are ignored.
        """
        volume = bank_for(self.bank, self.volume).ndim == 3
        inputs = RasterInputs(images, self.channel_axis, self.color, volume, mask, scribbles)
        return self.fit_inputs(inputs)

    def predict(self, images: Images, mask: Images | None = None) -> Any:
        """Each pixel's class, in the image's shape; for several images, a list or stack of such.

        Masked and missing pixels are 0. An image whose values lie far from those that were learnt
        is refused, and bands that have names are matched by them. On exactly a scribbled image,
        with its mask, the strokes keep their classes, unless they cover half of it or more.
        """
        return self._for_each(images, mask, winners=True)

    def predict_proba(self, images: Images, mask: Images | None = None) -> Any:
        """Each pixel's probabilities, as float32 with the classes last; NaN where it is masked.

        With "regions" they are shares of a vote, which are 0 and 1 away from boundaries. On the
        strokes that `predict` keeps, they are 0 and 1 with either model.
        """
        return self._for_each(images, mask, winners=False)

    def fit_inputs(self, inputs: RasterInputs) -> Self:
        """`fit` for images that are paired with their scribbles. It is for the commands.

        :meta private:
        """
        threads, rank = thread_count(self.n_jobs), bank_for(self.bank, self.volume).ndim
        if self.smooth != "auto" and not _is_smoothing(self.smooth):
            raise ValueError(
                f"smooth must be 'auto', 'regions' or 0 to {_WIDEST} pixels, not {self.smooth!r}"
            )
        rasters, marks = reading.scribbled_images(inputs)
        spacing = reading.spacing_for(self.spacing, self.bank, rasters)
        examples = reading.read_examples(rasters, marks, self.bank, spacing, rank, threads)
        classes, counts = reading.classes_in([example.labels for example in examples])
        examples = [own._replace(labels=reading.numbered(own.labels, classes)) for own in examples]
        weights = reading.class_weights(self.class_weight, classes, counts)
        biases = np.ones(len(classes)) if self.class_weight == "balanced" else weights
        first, values = rasters[0], reading.range_of_images(rasters)
        with serial_libraries():
            learner = Learner(
                examples, first.bands > 0, self.bank, counts, weights, biases, threads
            )
            self.smooth_, mixing, self.bank_, arrays, described = learner.learn(self.smooth)
        is_small = described is not None and examples[0].labels.size <= _MOST_KEPT
        self._kept = _Kept(examples[0], described) if is_small else None
        self.classes_, self.arrays_, self.mixing_ = classes, list(arrays), list(mixing)
        self.cell_, self.takes_roots_ = learner.side, True
        self.spacing_, self.medical_ = np.min(learner.spacings, axis=0), first.is_medical
        self.bands_, self.band_names_ = first.bands, list(first.band_names)
        self.dtype_, self.range_ = np.dtype(first.values.dtype).name, np.array(values)
        self.offsets_ = examples[0].image.offsets
        strokes = (reading.numbered(own, classes) for own in marks)
        self.strokes_ = kept_strokes.keep(strokes, rasters, weights)
        return self

    def predict_raster(self, raster: Raster, threads: int) -> np.ndarray:
        """`predict` for an image that is open. It is for the commands.

        :meta private:
        """
        return self._answer(raster, threads, winners=True)

    def __getstate__(self) -> dict[str, Any]:
        return {name: item for name, item in super().__getstate__().items() if name != "_kept"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgraded("PixelClassifier", state))

    def _for_each(self, images: Images, mask: Images | None, winners: bool) -> Any:
        check_is_fitted(self)
        color, threads = self.bands_ > 0 and "bands", thread_count(self.n_jobs)
        inputs = RasterInputs(images, self.channel_axis, color, self.bank_.ndim == 3, mask=mask)
        across = threads_across(len(inputs), threads)
        answers = thread_map(
            lambda at: self._answer(inputs.open(at), threads // across, winners),
            range(len(inputs)),
            across,
        )
        return answers[0] if inputs.single else np.array(answers) if is_array(images) else answers

    def _answer(self, raster: Raster, threads: int, winners: bool) -> np.ndarray:
        """Each pixel's class if `winners` are wanted, and otherwise its probabilities."""
        # The answer at a pixel that surely has each class.
        certain = self.classes_ if winners else np.eye(len(self.classes_), dtype=np.float32)
        out = np.empty(raster.shape + certain.shape[1:], certain.dtype)
        raster = raster.in_band_order(self.band_names_)
        blocks = self._region_blocks if self.smooth_ == "regions" else self._pixel_blocks
        with serial_libraries(), naming(raster.name):
            raster = dataclasses.replace(raster, name="")  # Or its own errors would name it twice.
            if raster.bands != self.bands_:
                reading.require_alike(raster.bands, 1, self.bands_, len(self.mixing_[0]))
            values = value_ranges.sampled_values(raster)
            value_ranges.require_near(raster, values, ValueRange(*self.range_), self.dtype_)
            # Millimetres cannot be compared with pixels, so unless both sides state the size of
            # their pixels, it is taken to be the same.
            is_stated = self.spacing is not None or (self.medical_ and raster.is_medical)
            for part, stated, place in reading.parts_of(raster, self.spacing, self.bank_.ndim):
                spacing = stated if is_stated else tuple(self.spacing_.tolist())
                for box, inside, answer in blocks(part, spacing, winners, threads):
                    target = out[place][slices_of(box)]
                    if winners:
                        target[:] = certain.take(answer)
                    else:
                        np.moveaxis(answer, 0, -1).clip(0, 1, out=target)
                    if inside is not None:
                        target[~inside] = 0 if winners else np.nan
            kept_strokes.draw(self.strokes_, raster, certain, out)
        return out

    def _pixel_blocks(
        self, raster: Raster, spacing: tuple[float, ...], winners: bool, threads: int
    ) -> Iterator[tuple[Box, np.ndarray | None, np.ndarray]]:
        model = PixelModel(self._features, Voters.of(self.arrays_), float(self.smooth_))
        mixing, reach = Mixing(*self.mixing_), model.features.reach(spacing)
        for box in model.features.blocks(raster.shape, len(mixing.matrix)):
            read = grown(box, model.halo(spacing), raster.shape)
            image, kept = self._read(raster, read, reach, threads), within(box, read)
            channels, known = mixing.apply(image.values), self._known(image, spacing)
            answer = model.answers(channels, image.inside, spacing, kept, known, winners, threads)
            inside = None if image.inside is None else image.inside[slices_of(kept)]
            yield box, inside, answer

    def _region_blocks(
        self, raster: Raster, spacing: tuple[float, ...], winners: bool, threads: int
    ) -> Iterator[tuple[Box, np.ndarray | None, np.ndarray]]:
        if not is_one_scale([spacing, tuple(self.spacing_)]):
            raise ImageError(
                f"its pixels are {spacing} apart, but regions of texture were learnt at "
                f"{tuple(self.spacing_.tolist())}; resample it, or fit with a number as smooth"
            )
        side, halo = self.cell_, [cells.HALO * self.cell_] * 2
        finish = textures.winners if winners else textures.enlarged
        longest = _BLOCK * max(1, side // 4)  # The blocks are about equal, and hold whole cells.
        sides = [-(-length // (-(-length // longest) * side)) * side for length in raster.shape]
        for box in cut(raster.whole, sides):
            read = grown(box, halo, raster.shape)
            image, kept = self._read(raster, read, halo, threads), slices_of(within(box, read))
            described = self._known(image, spacing) or cells.describe(
                image, Mixing(*self.mixing_), side, self.bank_, threads
            )
            votes = textures.votes(described, textures.Textures(*self.arrays_), threads)
            inside = None if image.inside is None else image.inside[kept]
            answer = finish(votes, side, image.values.shape[1:])
            yield box, inside, answer[kept] if winners else answer[:, *kept]

    def _read(self, raster: Raster, box: Box, reach: list[int], threads: int) -> FilledImage:
        """A box with the planes that were learnt. Grey is a colour with no opponent colours."""
        image, count = read_planes(raster, box, reach, self.offsets_, threads), len(self.mixing_[0])
        if len(image.values) < count:
            return image._replace(values=np.concatenate([image.values, *[0 * image.values] * 2]))
        return image._replace(values=image.values[:count])

    def _known(self, image: FilledImage, spacing: tuple[float, ...]) -> Any:
        """The kept features or cells, if they are this image's."""
        if self._kept is None or self._kept.example.spacing != spacing:
            return None
        pairs: Iterator[tuple[Any, Any]] = zip(self._kept.example.image, image, strict=True)
        return self._kept.described if all(np.array_equal(a, b) for a, b in pairs) else None

    @property
    def _features(self) -> PixelFeatures:
        return PixelFeatures(self.bank_, float(self.spacing_.min()), self.takes_roots_)

    def _check_state(self) -> None:
        count = len(stored_array(self, "classes_", None, None))
        require(
            self.classes_.dtype.kind in "iu" and 2 <= count <= reading.MOST_CLASSES,
            "classes_ is wrong",
        )
        side, bands = stored_integer(self, "cell_", 1), stored_integer(self, "bands_", 0)
        require(side in (1, 2) or (side % 4 == 0 and side <= 1024), "cell_ is no cell's side")
        require(_is_smoothing(self.smooth_), "smooth_ is no smoothing")
        require(
            all(isinstance(name, str) for name in (self.dtype_, *self.band_names_)), "bad names"
        )
        require(isinstance(self.bank_, GaborBank), "bank_ is no bank")
        channels, planes = np.shape(Mixing(*self.mixing_).matrix)
        require(planes in ((bands,) if bands else (1, 3)), "mixing_ does not fit bands_")
        _require_arrays(self.mixing_, ("f4", planes), ("f4", channels, planes), ("?", channels))
        textured, offsets = self.mixing_[2], len(self.offsets_)
        require(channels and textured[0], "mixing_ has no textured channel")
        require(offsets in (1, planes) and len(self.band_names_) in (0, bands), "its bands differ")
        forms = ("f8", 3, bands or 1), ("f8", offsets), ("f8", self.bank_.ndim)
        _require_arrays([self.range_, self.offsets_, self.spacing_], *forms)
        kept_strokes.check_strokes(self.strokes_, count)
        require(self.spacing_.min() > 0, "spacing_ is no spacing")
        require({type(self.takes_roots_), type(self.medical_)} == {bool}, "a flag is no boolean")
        if self.smooth_ != "regions":
            size, (network, trees) = self._features.count(channels), Voters.of(self.arrays_)
            units = len(network.output) - 1
            shapes = (2, size), (size + 1, units), (units + 1, count)
            _require_arrays(network, *(("f4", *shape) for shape in shapes))
            if trees:
                number, leaves = np.shape(trees.votes)[:2]
                tables = ("u1", number, leaves - 1, 3), ("f4", number, leaves, count)
                _require_arrays(trees, ("u4", len(trees.inputs)), *tables)
                trees.check(size)
            return
        kinds = len(classes := self.arrays_[2])
        gaussians = (
            ("f4", kinds, n, n + 1) for n in cells.feature_counts(textured, side, self.bank_)
        )
        _require_arrays(self.arrays_, *gaussians, ("i8", kinds), ("f4", count))
        rising = set(np.diff(classes, prepend=-1).tolist()) <= {0, 1} and classes[0] == 0
        require(rising and classes[-1] == count - 1, "its textures do not fit classes_")
        require(self.bank_.ndim == 2, "regions have no 3-D filters")


def _is_smoothing(value: object) -> bool:
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return 0 <= float(value) <= _WIDEST
    return isinstance(value, str) and value == "regions"


def _require_arrays(arrays: Sequence[np.ndarray], *forms: tuple[Any, ...]) -> None:
    """Each form is a dtype and a shape."""
    found = [(array.dtype, *array.shape) for array in arrays if isinstance(array, np.ndarray)]
    fit = found == [(np.dtype(dtype), *shape) for dtype, *shape in forms]
    require(fit and all(np.isfinite(array).all() for array in arrays), "its arrays do not fit")
