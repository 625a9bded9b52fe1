"""`PixelClassifier`: a segmentation that is learnt from scribbles."""

import math
import numbers
from collections.abc import Callable, Iterator
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from artmap_nb.runtime.cores import thread_count
from artmap_nb.runtime.libraries import serial_libraries
from artmap_nb.runtime.threads import thread_map, threads_across
from artmap_nb.validation import require, stored_array, stored_integer
from fastgabor.dense.maps.smoothing import REACH
from fastgabor.dense.segmentation import cells, pixel_model, textures
from fastgabor.dense.segmentation.channels import Mixing, fit_mixing, read_planes
from fastgabor.dense.segmentation.model_choice import Examples, learn
from fastgabor.dense.segmentation.perceptron import Perceptron
from fastgabor.dense.segmentation.scribbles import read_scribbles
from fastgabor.filters.bank import GaborBank, check_bank
from fastgabor.filters.blocks import grown, within
from fastgabor.images.raster import Box, Raster, cut, open_raster, raster_of, slices_of, wants_bands
from fastgabor.images.reader import open_images
from fastgabor.io.arrays import Layout, is_array
from fastgabor.io.errors import ImageError, naming
from fastgabor.io.items import name_of
from fastgabor.io.masks import is_shared
from fastgabor.io.resolve import resolve

MOST_CLASSES = 64

_BLOCK, _HALO_CELLS = 1280, 32
_WIDEST = 100  # The widest smoothing, in pixels.
_ORIENTATIONS = 6
_OTHER_UNITS = 16  # Images of two dtypes are on two scales if their peaks differ by this factor.


class PixelClassifier(BaseEstimator):
    """Learns classes from strokes on one or several images, and finds them in any other.

    It tries two models on the scribbles. One grows the strokes into whole regions of texture. The
    other classifies each pixel by its ridges and blurs, which suits membranes, cracks and grains.

    Parameters
    ----------
    bank
        The filters that describe textures; by default as for `segment`, at 6 orientations.
    smooth
        "auto" lets the scribbles choose. "regions" takes the model of textures. A number takes
        that of single pixels, with its answers smoothed by a Gaussian of so many pixels.
    channel_axis, color, n_jobs
        As for `segment`.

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

    def __init__(
        self,
        bank: GaborBank | None = None,
        *,
        smooth: Literal["auto", "regions"] | float = "auto",
        channel_axis: int | None = None,
        color: Literal[False, "bands"] = False,
        n_jobs: int | None = None,
    ) -> None:
        self.bank = bank
        self.smooth = smooth
        self.channel_axis = channel_axis
        self.color = color
        self.n_jobs = n_jobs

    def fit(self, images: Any, scribbles: Any) -> Self:
        """Learn from scribbles, forgetting any earlier ones.

        Parameters
        ----------
        images
            One image or several, in any form that `extract` takes, all in the same units.
        scribbles
            Integers in each image's shape, or files of them; 0 is unlabelled. A folder is paired
            with the images by name.
        """
        threads = thread_count(self.n_jobs)
        if self.smooth != "auto" and not _is_smoothing(self.smooth):
            raise ValueError(
                f"smooth must be 'auto', 'regions' or 0 to {_WIDEST} pixels, not {self.smooth!r}"
            )
        rasters, planes, marks = self._examples(images, scribbles, threads)
        classes = _classes_in(marks)
        labels = [np.full(own.shape, -1, np.int8) for own in marks]
        for numbered, own in zip(labels, marks, strict=True):
            marked = own != 0
            numbered[marked] = np.searchsorted(classes, own[marked])
        mixing = fit_mixing(planes, rasters[0].bands > 0)
        channels = list(map(mixing.apply, planes))
        side = max(cells.cell_side(raster.shape) for raster in rasters)

        bank = (
            cells.default_bank(side, _ORIENTATIONS) if self.bank is None else check_bank(self.bank)
        )
        examples = Examples(channels, mixing.textured, labels, len(classes), side, bank)
        with serial_libraries():
            self.smooth_, arrays = learn(examples, self.smooth, threads)
        self.classes_, self.arrays_, self.mixing_ = classes, list(arrays), list(mixing)
        self.bank_, self.cell_, self.bands_ = bank, side, rasters[0].bands
        self.dtype_ = np.dtype(rasters[0].values.dtype).name
        self.peak_ = max(float(raster.peaks.max()) for raster in rasters)
        return self

    def predict(self, images: Any) -> Any:
        """Each pixel's class: (H, W) for one image, and a list or stack of such for several."""
        return self._for_each(images, self._labels)

    def predict_proba(self, images: Any) -> Any:
        """Each pixel's probabilities, as float32 (H, W, classes); for several images, one of each.

        All classes count as equally common. With "regions" they are shares of a vote, which are 0
        and 1 away from boundaries.
        """
        return self._for_each(images, self._probabilities)

    def _labels(self, raster: Raster, threads: int) -> np.ndarray:
        out = np.empty(raster.shape, self.classes_.dtype)
        for box, inside, shape, shares in self._blocks(raster, threads):
            if self.smooth_ == "regions":
                best = textures.winners(shares, self.cell_, shape)
            else:
                best = shares.argmax(axis=0)
            out[slices_of(box)] = self.classes_[best[slices_of(inside)]]
        return out

    def _probabilities(self, raster: Raster, threads: int) -> np.ndarray:
        out = np.empty((*raster.shape, len(self.classes_)), np.float32)
        for box, inside, shape, shares in self._blocks(raster, threads):
            if self.smooth_ == "regions":
                shares = textures.enlarged(shares, self.cell_, shape)
            out[slices_of(box)] = np.moveaxis(shares, 0, -1)[slices_of(inside)]
        return out.clip(0, 1, out=out)

    def _examples(
        self, images: Any, scribbles: Any, threads: int
    ) -> tuple[list[Raster], list[np.ndarray], list[np.ndarray]]:
        """Each scribbled image's raster, planes and scribbles."""
        reader, inputs = open_images(images, scribbles, self.channel_axis, wants_bands(self.color))
        if scribbles is None or (len(inputs := inputs.listed()) > 1 and _is_one(scribbles)):
            raise ValueError("each image needs scribbles of its own")
        rasters: list[Raster] = []
        planes, marks = [], []
        pairs = zip(inputs.images, read_scribbles(inputs.masks), strict=True)
        for index, (image, own) in enumerate(pairs):
            with naming(name_of(image, index)):
                raster = raster_of(reader.read(image), reader.bands)
                if own.shape != raster.shape:
                    raise ImageError(f"is {raster.shape}, but its scribbles are {own.shape}")
                if own.any():
                    rasters.append(raster)
                    planes.append(read_planes(raster, raster.whole, threads))
                    marks.append(own)
                    first = rasters[0]
                    _require_alike(raster, len(planes[-1]), first.bands, len(planes[0]))
                    _require_units(raster, first.values.dtype.name, first.peaks.max())
        return rasters, planes, marks

    def _for_each(self, images: Any, answer: Callable[[Raster, int], np.ndarray]) -> Any:
        check_is_fitted(self)
        threads, bands = thread_count(self.n_jobs), self.bands_ > 0
        if is_array(images) and not Layout(self.channel_axis, bands).is_stack(tuple(images.shape)):
            return answer(open_raster(images, self.channel_axis, bands and "bands"), threads)
        reader, inputs = open_images(images, channel_axis=self.channel_axis, bands=bands)
        items = inputs.listed().fetched().images
        across = threads_across(len(items), threads)

        def read_and_answer(index: int) -> np.ndarray:
            with naming(name_of(items[index], index)):
                return answer(raster_of(reader.read(items[index]), bands), threads // across)

        answers = thread_map(read_and_answer, range(len(items)), across)
        return answers[0] if inputs.single else np.array(answers) if is_array(images) else answers

    def _blocks(
        self, raster: Raster, threads: int
    ) -> Iterator[tuple[Box, Box, tuple[int, ...], np.ndarray]]:
        """Each block, its place in what was read, the shape of that, and the classes' shares."""
        _require_units(raster, self.dtype_, self.peak_)
        mixing, regions = Mixing(*self.mixing_), self.smooth_ == "regions"
        unit = self.cell_ if regions else 1
        smoothing = 0.0 if regions else float(self.smooth_)
        halo = _HALO_CELLS * unit if regions else pixel_model.HALO + math.ceil(REACH * smoothing)
        longest = _BLOCK * max(1, unit // 4)
        sides = [-(-side // (-(-side // longest) * unit)) * unit for side in raster.shape]
        for box in cut(raster.whole, sides):
            read = grown(box, (halo, halo), raster.shape)
            planes = read_planes(raster, read, threads)
            if len(planes) == 1 and len(mixing.centre) == 3 and not raster.bands:
                planes = np.pad(planes, [(0, 2), (0, 0), (0, 0)])  # Grey has no opponent colours.
            if len(planes) == 3 and len(mixing.centre) == 1 and not raster.bands:
                planes = planes[:1]
            _require_alike(raster, len(planes), self.bands_, len(mixing.centre))
            channels = mixing.apply(planes)
            if regions:
                described = cells.describe(channels, mixing.textured, unit, self.bank_, threads)
                shares = textures.votes(described, textures.Textures(*self.arrays_), threads)
            else:
                network = Perceptron(*self.arrays_)
                shares = pixel_model.probabilities(channels, network, smoothing, threads)
            yield box, within(box, read), channels.shape[1:], shares

    def _check_state(self) -> None:
        count = len(stored_array(self, "classes_", None, None))
        require(
            self.classes_.dtype.kind in "iu" and 2 <= count <= MOST_CLASSES, "classes_ is wrong"
        )
        side, bands = stored_integer(self, "cell_", 1), stored_integer(self, "bands_", 0)
        require(side in (1, 2) or (side % 4 == 0 and side <= 1024), "cell_ is no cell's side")
        require(_is_smoothing(self.smooth_), "smooth_ is no smoothing")
        require(isinstance(self.dtype_, str) and isinstance(self.peak_, float), "it has no units")
        require(isinstance(self.bank_, GaborBank), "bank_ is no bank")
        channels, planes = np.shape(Mixing(*self.mixing_).matrix)
        require(planes in ((bands,) if bands else (1, 3)), "mixing_ does not fit bands_")
        _require_arrays(self.mixing_, ("f4", planes), ("f4", channels, planes), ("?", channels))
        textured = self.mixing_[2]
        require(channels and textured[0], "mixing_ has no textured channel")
        if self.smooth_ != "regions":
            _require_arrays(
                self.arrays_,
                *(
                    ("f4", *shape)
                    for shape in Perceptron.shapes(pixel_model.feature_count(channels), count)
                ),
            )
            return
        kinds = len(classes := self.arrays_[-1])
        sizes = cells.feature_counts(textured, side, self.bank_)
        _require_arrays(self.arrays_, *(("f4", kinds, n, n + 1) for n in sizes), ("i8", kinds))
        rising = set(np.diff(classes, prepend=-1).tolist()) <= {0, 1} and classes[0] == 0
        require(rising and classes[-1] == count - 1, "its textures do not fit classes_")


def _is_smoothing(value: object) -> bool:
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return 0 <= float(value) <= _WIDEST
    return isinstance(value, str) and value == "regions"


def _is_one(scribbles: Any) -> bool:
    return not isinstance(scribbles, Iterator) and is_shared(scribbles, resolve(scribbles))


def _classes_in(marks: list[np.ndarray]) -> np.ndarray:
    classes = np.unique(np.concatenate([own[own != 0] for own in marks] or [[]]))
    if len(classes) < 2:
        found = f"only the class {classes[0]}" if len(classes) else "only 0, which is unlabelled"
        raise ValueError(
            f"the scribbles hold {found}; mark two or more classes, the background too"
        )
    if len(classes) > MOST_CLASSES:
        raise ValueError(
            f"the scribbles hold {len(classes):,} different values, but {MOST_CLASSES} classes are "
            "the most; draw them with a hard brush on an empty layer, and save it as PNG or TIFF"
        )
    return classes


def _require_alike(raster: Raster, planes: int, bands: int, expected: int) -> None:
    if (raster.bands, planes) != (bands, expected):
        kinds = (
            f"{n} bands" if n else "grey" if p == 1 else "colour"
            for n, p in ((raster.bands, planes), (bands, expected))
        )
        raise ImageError("it holds {}, but the first scribbled image holds {}".format(*kinds))


def _require_units(raster: Raster, dtype: str, peak: float) -> None:
    """Textures differ in brightness and contrast too, so the images' scale must stay the same."""
    own = np.dtype(raster.values.dtype).name
    top = 0 if own == dtype and "float" not in own else raster.peaks.max()
    if own == dtype and (top <= 1) == (peak <= 1):  # Floats run to 1 or to the integers' white.
        return
    if top and not peak / _OTHER_UNITS < top < peak * _OTHER_UNITS:
        raise ImageError(
            f"it holds {own} up to {top:g}, but the scribbled images hold {dtype} up to "
            f"{peak:g}; bring it to their scale"
        )


def _require_arrays(arrays: list[np.ndarray], *forms: tuple[Any, ...]) -> None:
    """Each form is a dtype and a shape."""
    found = [(array.dtype, *array.shape) for array in arrays if isinstance(array, np.ndarray)]
    fit = found == [(np.dtype(dtype), *shape) for dtype, *shape in forms]
    require(fit and all(np.isfinite(array).all() for array in arrays), "its arrays do not fit")
