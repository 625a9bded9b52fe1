"""Divide images into regions by texture and colour.

Each image gets a label image, and beside it NAME.overlay.jpg to look at. With
-n, classes are found in each image by itself. With --scribbles, they are
learnt from strokes of one value or colour for each class, on 0, black or a
transparent layer, and are the same in all images. Missing and masked pixels
get label 0. Labels keep the image's coordinates, unless they go to a PNG.

  fastgabor segment rock.jpg -n 4 -o labels.png
  fastgabor segment slices/ --scribbles strokes/ -o labels/ --save my.model
  fastgabor segment more/ --model my.model -o labels/
  fastgabor segment mri.nii.gz --scribbles strokes.nrrd --volume -o labels.nii.gz
"""

import argparse
import contextlib
import re
from typing import TYPE_CHECKING

import numpy as np

import fastgabor
from fastgabor.cli import options
from fastgabor.cli.arguments import Arguments
from fastgabor.cli.models import load_fitted
from fastgabor.cli.outputs import save_picture
from fastgabor.io.inputs import Inputs
from fastgabor.io.masks import pair_masks, places_by_name
from fastgabor.io.words import counted

if TYPE_CHECKING:
    from fastgabor import GaborBank, PixelClassifier
    from fastgabor.cli.rasters import RasterJob
    from fastgabor.dense.inputs import RasterInputs
    from fastgabor.images.raster import Raster

_FORMATS = ("png", "tif", "npy", "nii.gz", "nii", "nrrd")
_ENDINGS = (*(f".{name}" for name in _FORMATS), ".tiff")
_OVERLAY_SIDE = 2048


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_inputs(parser)
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("-n", type=int, help="the number of classes to find")
    add("--scribbles", metavar="INPUT", help="strokes on some or all of the images, paired by name")
    add("--model", help="a model from --save, or a saved PixelClassifier")
    add = parser.add_argument
    add("-o", "--output", required=True, help="a name with an ending of --format's; or a folder")
    add(
        "--format",
        choices=_FORMATS,
        help="in a folder (default: png, unless geometry would be lost)",
    )
    add("--overlay", metavar="NAME", help="another name for one image's overlay")
    add("--no-overlay", action="store_true", help="write only the labels")
    add("--scribbled", metavar="INPUT", help="the images that the scribbles are on, if not these")
    add("--save", metavar="MODEL", help="keep what was learnt from the scribbles")
    options.add_rasters(parser)
    options.add_mask_and_spacing(parser)
    options.add_volume(parser)
    options.add_bank(parser)


def run(arguments: Arguments) -> None:
    from fastgabor.cli.rasters import RasterJob
    from fastgabor.dense.segmentation.unsupervised import segment_raster
    from fastgabor.storage.arrays import write_labels

    bank = options.chosen_bank(arguments)
    if (arguments.save or arguments.scribbled) and not arguments.scribbles:
        arguments.misuse("--save and --scribbled go with --scribbles")
    model = _loaded(arguments, bank) if arguments.model else None
    images = RasterJob(arguments)
    examples = _examples(arguments, images) if arguments.scribbles else None
    outputs = images.outputs(_ENDINGS, ".png")
    overlays = _overlay_names(arguments, outputs)
    read = [arguments.scribbles, arguments.scribbled, arguments.model]
    read += [examples.names, examples.labels] if examples else []
    images.check([*outputs, *overlays, arguments.save], *read)
    if examples:
        reading = {"channel_axis": arguments.channel_axis, "color": arguments.bands and "bands"}
        reading |= {"volume": arguments.volume, "spacing": arguments.spacing}
        model = fastgabor.PixelClassifier(bank, n_jobs=arguments.jobs, **reading)
        model.fit_inputs(examples)
        if arguments.save:
            fastgabor.save(model.set_params(n_jobs=None), arguments.save)

    def write(place: int, raster: "Raster", _: None, threads: int) -> None:
        if model:
            labels, classes = model.predict_raster(raster, threads), model.classes_
        else:
            labels = segment_raster(raster, arguments.n, bank, threads, arguments.spacing)
            classes = np.arange(1, arguments.n + 1)
        # All images get the narrowest type that holds all classes.
        least, most = int(classes[0]), int(classes[-1])
        dtype = np.min_scalar_type(min(least, -most - 1) if least < 0 else most)
        write_labels(outputs[place], labels.astype(dtype), raster.geometry)
        if overlays:
            _write_overlay(raster, labels, classes, overlays[place])

    if list(images.each(write)):
        classes = len(model.classes_) if model else arguments.n
        where = f"each of {images.done:,} images" if len(images) > 1 else images.names[0]
        overlay = f"; see {overlays[0]}" if len(overlays) == 1 else ""
        arguments.summarise(f"{counted(classes, 'class')} in {where}{overlay}")


def _loaded(arguments: Arguments, bank: "GaborBank | None") -> "PixelClassifier":
    if bank is not None:
        arguments.misuse("a model has its own filters")
    model = load_fitted(arguments, fastgabor.PixelClassifier, "classes_")
    if arguments.volume and model.bank_.ndim == 2:
        arguments.misuse(f"{arguments.model} was learnt without --volume")
    arguments.bands, arguments.volume = model.bands_ > 0, model.bank_.ndim == 3
    if arguments.spacing is not None:
        model.set_params(spacing=arguments.spacing)
    return model


def _overlay_names(arguments: Arguments, outputs: list[str]) -> list[str]:
    if arguments.overlay is None:
        stems = [re.sub(r"\.\w+(\.gz)?$", "", name) for name in outputs]
        return [] if arguments.no_overlay else [f"{stem}.overlay.jpg" for stem in stems]
    if len(outputs) > 1 or arguments.no_overlay or arguments.overlay in outputs:
        arguments.misuse("--overlay names a further file, for one image")
    if not arguments.overlay.lower().endswith((".png", ".jpg", ".jpeg")):
        arguments.misuse("--overlay must end in .png or .jpg")
    return [arguments.overlay]


def _examples(arguments: Arguments, images: "RasterJob") -> "RasterInputs":
    """The scribbled images, with their scribbles as labels. Scribbles leave `images` too."""
    from fastgabor.dense.inputs import RasterInputs

    pool = images.inputs
    if arguments.scribbled:
        color = pool.bands and "bands"
        pool = RasterInputs(arguments.scribbled, pool.channel_axis, color, pool.volume)
    scribbles = pool.set_aside(arguments.scribbles)
    if len(scribbles) == len(pool):
        paired = pair_masks(Inputs(pool.items), arguments.scribbles, scribbles).masks
        return pool.labelled(range(len(pool)), paired)
    with contextlib.suppress(ValueError):
        if len(pool) > 1:  # Only some images have scribbles, so each of those looks for its image.
            places = places_by_name(scribbles.names(), pool.names)
            return pool.labelled([at for at in places if at is not None], scribbles.images)
    raise ValueError(
        f"the names do not tell which of the {len(pool)} images the scribbles in "
        f"{arguments.scribbles} are on; name them alike, or give those images as --scribbled"
    )


def _write_overlay(raster: "Raster", labels: np.ndarray, classes: np.ndarray, name: str) -> None:
    """A volume is shown by the slice that has the most of its rarest class."""
    from fastgabor.pictures.segments import draw_segments

    box, step = list(raster.whole), max(1, max(labels.shape) // _OVERLAY_SIDE)
    if labels.ndim == 3:
        slices = np.moveaxis(labels, axis := raster.coarsest_axis, 0)
        counts = [(slices == own).sum(axis=(1, 2)) for own in classes]
        at = int(min(counts, key=lambda own: own.sum() or np.inf).argmax())
        box[axis], labels = range(at, at + 1), slices[at]
        pixels = raster.read(tuple(box)).squeeze(axis)
    else:  # By strips, since the image may be larger than memory.
        strips = (box[0][top : top + 256 * step] for top in box[0][:: 256 * step])
        pixels = np.vstack([raster.read((rows, box[1]))[::step, ::step].copy() for rows in strips])
    pixels = pixels.mean(axis=2, keepdims=True) if raster.bands else pixels
    side = min(max(*labels.shape, 256), _OVERLAY_SIDE)
    save_picture(draw_segments(pixels, labels, classes.tolist(), side), name)
