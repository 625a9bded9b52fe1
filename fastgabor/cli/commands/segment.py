"""Divide images into regions by texture and colour.

Each image gets a label image, and beside it NAME.overlay.jpg to look at. With
-n, classes are found in each image by itself. With --scribbles, they are
learnt from strokes of one value or colour for each class, on 0, black or a
transparent layer, and are the same in all images.

  fastgabor segment rock.jpg -n 4 -o labels.png
  fastgabor segment slices/ --scribbles strokes/ -o labels/ --save my.model
  fastgabor segment more/ --model my.model -o labels/
"""

import argparse
from pathlib import PurePath
from typing import TYPE_CHECKING

import numpy as np

import fastgabor
from fastgabor.cli import inputs, options, rasters
from fastgabor.io.inputs import Images, Inputs
from fastgabor.io.masks import pair_masks
from fastgabor.io.resolve import resolve
from fastgabor.io.words import counted
from fastgabor.storage.atomic import replacing

if TYPE_CHECKING:
    from fastgabor import GaborBank, PixelClassifier
    from fastgabor.images.raster import Raster

_ENDINGS = (".png", ".tif", ".tiff", ".npy")
_OVERLAY_SIDE = 2048


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_inputs(parser)
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("-n", type=int, help="the number of classes to find")
    add("--scribbles", metavar="INPUT", help="strokes on some or all of the images, paired by name")
    add("--model", help="a model from --save, or a saved PixelClassifier")
    add = parser.add_argument
    add("-o", "--output", required=True, help="a name that ends in .png, .tif or .npy; or a folder")
    add("--format", choices=("png", "tif", "npy"), default="png", help="in a folder (default: png)")
    add("--overlay", metavar="NAME", help="another name for one image's overlay")
    add("--no-overlay", action="store_true", help="write only the labels")
    add("--scribbled", metavar="INPUT", help="the images that the scribbles are on, if not these")
    add("--save", metavar="MODEL", help="keep what was learnt from the scribbles")
    rasters.add_shared(parser)
    options.add_bank(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastgabor.dense.segmentation.unsupervised import segment_raster

    bank = options.chosen_bank(arguments)
    if (arguments.save or arguments.scribbled) and not arguments.scribbles:
        arguments.misuse("--save and --scribbled go with --scribbles")
    model = _loaded(arguments, bank) if arguments.model else None
    images = rasters.Images(arguments)
    outputs = images.outputs(_ENDINGS, f".{arguments.format}")
    overlays = _overlay_names(arguments, outputs)
    read = arguments.scribbles, arguments.scribbled, arguments.model
    if arguments.scribbles:
        scribbled, scribbles = _examples(arguments, images)
        read = *read, *scribbled.names(), *scribbles.names()
    images.check([*outputs, *overlays, *filter(None, [arguments.save])], *read)
    if arguments.scribbles:
        reading = {"channel_axis": arguments.channel_axis, "color": arguments.bands and "bands"}
        model = fastgabor.PixelClassifier(bank, n_jobs=arguments.jobs, **reading).fit(
            scribbled, scribbles
        )
        if arguments.save:
            fastgabor.save(model.set_params(n_jobs=None), arguments.save)

    def write(place: int, raster: "Raster", _: None, threads: int) -> None:
        labels = (
            model._labels(raster, threads)
            if model
            else segment_raster(raster, arguments.n, bank, threads)
        )
        classes = model.classes_ if model else np.arange(1, arguments.n + 1)
        _write_labels(labels, int(classes[0]), int(classes[-1]), outputs[place])
        if overlays:
            _write_overlay(raster, labels, classes, overlays[place])

    done = len(list(images.each(write, progress=len(images) > 1)))
    if done and not arguments.quiet:
        classes = len(model.classes_) if model else arguments.n
        where = f"each of {done:,} images" if len(images) > 1 else images.names[0]
        overlay = f"; see {overlays[0]}" if len(overlays) == 1 else ""
        print(f"{arguments.output}: {counted(classes, 'class')} in {where}{overlay}")
    return images.status()


def _loaded(arguments: argparse.Namespace, bank: "GaborBank | None") -> "PixelClassifier":
    if bank is not None:
        arguments.misuse("a model has its own filters")
    model = fastgabor.load(arguments.model)
    if not isinstance(model, fastgabor.PixelClassifier) or not hasattr(model, "classes_"):
        raise ValueError(f"{arguments.model}: is no fitted PixelClassifier; --save makes one")
    arguments.bands = model.bands_ > 0
    if arguments.channel_axis is None:
        arguments.channel_axis = model.channel_axis
    return model


def _overlay_names(arguments: argparse.Namespace, outputs: list[str]) -> list[str]:
    if arguments.overlay is None:
        stems = [name.removesuffix(PurePath(name).suffix) for name in outputs]
        return [] if arguments.no_overlay else [f"{stem}.overlay.jpg" for stem in stems]
    if len(outputs) > 1 or arguments.no_overlay or arguments.overlay in outputs:
        arguments.misuse("--overlay names a further file, for one image")
    if not arguments.overlay.lower().endswith((".png", ".jpg", ".jpeg")):
        arguments.misuse("--overlay must end in .png or .jpg")
    return [arguments.overlay]


def _examples(arguments: argparse.Namespace, images: rasters.Images) -> tuple[Inputs, Inputs]:
    """The scribbled images and their scribbles, as `Inputs` in the same order."""
    from fastgabor.images.reader import open_images

    def opened(names: list[str]) -> Images:
        return rasters.stored_array(names[0]) if rasters.is_zarr(names[0]) else names

    scribbles, pool = resolve(opened([arguments.scribbles])), images.inputs
    if arguments.scribbled or not images.reader:
        given = [arguments.scribbled] if arguments.scribbled else arguments.inputs
        pool = open_images(opened(given), None, arguments.channel_axis, arguments.bands)[1]
    if len(scribbles) == len(pool):
        return Inputs(pool.images), Inputs(pair_masks(pool, arguments.scribbles, scribbles).masks)
    try:  # Only some images have scribbles, so each of those looks for its image.
        if len(pool) > 1:
            return Inputs(pair_masks(scribbles, ".", pool).masks), scribbles
    except ValueError:
        pass
    raise ValueError(
        f"the names do not tell which of the {len(pool)} images the scribbles in "
        f"{arguments.scribbles} are on; name them alike, or give those images as --scribbled"
    )


def _write_labels(labels: np.ndarray, least: int, most: int, name: str) -> None:
    """Write them in the narrowest type that holds all classes. In a PNG, large ones are colours."""
    import tifffile
    from PIL import Image

    labels = labels.astype(np.min_scalar_type(min(least, -most - 1) if least < 0 else most))
    with replacing(name) as file:
        if name.lower().endswith(".npy"):
            np.save(file, labels)
        elif not name.lower().endswith(".png"):
            tifffile.imwrite(file, labels, compression="zlib", maxworkers=1)
        elif least < 0 or most >= 1 << 24:
            raise ValueError(f"{name}: a PNG cannot hold these labels; write a .tif")
        elif labels.itemsize > 2:
            colours = np.dstack([labels >> 16, labels >> 8, labels]).astype(np.uint8)
            Image.fromarray(colours).save(file, "PNG")
        else:
            Image.fromarray(labels).save(file, "PNG")


def _write_overlay(raster: "Raster", labels: np.ndarray, classes: np.ndarray, name: str) -> None:
    from fastgabor.pictures.segments import draw_segments

    pixels = raster.read(raster.whole)
    pixels = pixels.mean(axis=2, keepdims=True) if raster.bands else pixels
    with replacing(name) as file:
        picture = draw_segments(
            pixels, labels, classes, min(max(*labels.shape, 256), _OVERLAY_SIDE)
        )
        picture.save(file, "PNG" if name.lower().endswith(".png") else "JPEG", quality=90)
