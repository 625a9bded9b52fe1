"""Measure the direction and order of fibres or ridges.

The table has a row for each image, or for each region of --labels.
ridge_degrees is the direction of the fibres as in OrientationJ: anticlockwise
from horizontal, from -90 to 90. order is 0 for no preferred direction and 1
for parallel fibres. wavelength is empty if most ridges lie beyond the range.
The angle in --maps is the wave's, across the fibres: in radians, clockwise.
With --volume, a row has the fibres' mean axis instead.

  fastgabor orientation collagen.png --pictures angles.png
  fastgabor orientation wells/ -o all.csv --histograms bins.csv --pictures out/
  fastgabor orientation actin.tif --labels cells.tif -o cells.parquet
  fastgabor orientation composite.tif --volume --maps axes.tif
"""

import argparse
import contextlib
import dataclasses
import math
import sys
from typing import TYPE_CHECKING

import numpy as np

from fastgabor.cli import inputs, options, rasters
from fastgabor.io.words import counted

if TYPE_CHECKING:
    from fastgabor.filters.bank import GaborBank
    from fastgabor.images.raster import Raster

Table = dict[str, np.ndarray]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_inputs(parser)
    add = parser.add_argument
    add("-o", "--output", help="a .csv or .parquet to write (default: CSV to standard output)")
    add("--labels", metavar="INPUT", help="one label image, or one for each image")
    add("--histograms", metavar="TABLE", help="a .csv or .parquet with a row for each bin")
    add("--bins", type=int, default=36, metavar="N", help="in a histogram (default: 36)")
    add("--pictures", metavar="NAME", help="a .png, .jpg or folder: angle as hue, and histogram")
    add("--maps", metavar="NAME", help="a file or folder for the fields at each pixel")
    add("--format", choices=rasters.FORMATS, help="of maps in a folder (default: tif)")
    add("--slice-axis", type=int, metavar="A", help="measure a volume's slices across this axis")
    add("--volume", action="store_true", help="read volumes, and find directions in 3-D")
    add_ridge_options(parser)


def add_ridge_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `orientation` and `enhance` share."""
    add = parser.add_argument
    text = "to look for, at most 1.7 times apart (default: 3 to 40 pixels)"
    add("--wavelength", type=options.numbers, metavar="L,...", help=text)
    add("--smooth", type=float, metavar="S", help="average directions over so many wavelengths")
    add("--band", metavar="NAME|N", help="the channel with the ridges: actin, green, or 0, 1, ...")
    rasters.add_mask(parser)
    rasters.add_spacing(parser)
    rasters.add_shared(parser)


def chosen_bank(arguments: argparse.Namespace) -> "GaborBank | None":
    from fastgabor.dense.orientations.tuning import bank_for
    from fastgabor.dense.orientations.volumes import volume_bank_for

    make = volume_bank_for if vars(arguments).get("volume") else bank_for
    with options.as_misuse(arguments):
        return make(tuple(arguments.wavelength)) if arguments.wavelength else None


def chosen_band(raster: "Raster", band: str | None) -> "Raster":
    """The image, or the one channel of it that --band names."""
    from fastgabor.images.formats.described import LazyPixels

    if band is None and raster.bands < 2:
        return raster
    plain = dataclasses.replace(raster, mask=None)
    pixel = plain.read((range(1),) * len(raster.shape))
    numbers = [str(number) for number in range(pixel.size)]
    colours = ("red", "green", "blue") if pixel.size > 2 and not raster.bands else ()
    words = raster.band_names or colours
    names = words if band in words else numbers
    if band not in names:
        choices = ", ".join(words or numbers)
        raise raster.error(f"choose the channel that shows the ridges with --band: {choices}")

    def read(key: tuple[slice, ...]) -> np.ndarray:
        box = tuple(span[part] for span, part in zip(raster.whole, key, strict=True))
        return plain.read(box).take([names.index(str(band))], axis=-1)

    values = LazyPixels((*raster.shape, 1), pixel.dtype, (*raster.shape, 1), read)
    return dataclasses.replace(
        raster, values=values, channel_axis=-1, index=(), bands=0, band_names=()
    )


def run(arguments: argparse.Namespace) -> int:
    from fastgabor.cli.outputs import save_picture
    from fastgabor.dense.orientations import histograms, volumes
    from fastgabor.dense.orientations.field import plan_for
    from fastgabor.dense.orientations.survey import Survey
    from fastgabor.pictures.orientations import draw_angles
    from fastgabor.storage import tables
    from fastgabor.storage.arrays import ENDINGS, sidecars_of

    if arguments.volume and (arguments.histograms or arguments.pictures):
        arguments.misuse("--histograms and --pictures show angles in a plane; use --slice-axis")
    with options.as_misuse(arguments):
        histograms.check_bins(arguments.bins)
    named = [name for name in (arguments.output, arguments.histograms) if name]
    for name in named:
        tables.check_table(name)
    bank, images = chosen_bank(arguments), rasters.Images(arguments, arguments.labels)
    maps = images.outputs(ENDINGS, ".tif", "maps") if arguments.maps else []
    pictures = images.outputs((".png", ".jpg"), ".png", "pictures") if arguments.pictures else []
    images.check([*named, *pictures, *(own for name in maps for own in (name, *sidecars_of(name)))])
    chosen = {name: vars(arguments)[name] for name in ("spacing", "smooth", "slice_axis", "volume")}

    def measure(place: int, raster: "Raster", labels: "Raster | None", threads: int) -> list[Table]:
        raster = chosen_band(raster, arguments.band)
        plan = plan_for(raster, bank, border="mirror", **chosen)
        survey = Survey(plan, raster, labels, arguments.bins, sample=bool(pictures))
        if maps:
            images.write_maps(survey, raster, plan.names, maps[place], threads)
        else:
            survey.run(raster, threads)
        keys = {"image": np.full(len(survey.areas), images.names[place], object)}
        areas = survey.areas * math.prod(raster.spacing(arguments.spacing))
        keys |= {} if labels is None else {"label": survey.labels}
        if arguments.volume:
            axes, order = volumes.main_axes(survey.sums)
            columns = dict(zip(plan.names, axes.T, strict=False))
            return [keys | {"area": areas, **columns, "order": order}]
        if pictures:
            whole = histograms.summarised(survey.sums.sum(axis=0)[None], arguments.bins)
            save_picture(draw_angles(survey.sample, whole, images.names[place]), pictures[place])
        shares, angle, *rest = histograms.summarised(survey.sums, arguments.bins)
        row = keys | {"area": areas, "ridge_degrees": 90 - np.degrees(angle)}
        row |= dict(zip(("order", "wavelength", "coherence"), rest, strict=True))
        middles = (np.arange(arguments.bins) + 0.5) * 180 / arguments.bins - 90
        bins = {name: column.repeat(arguments.bins) for name, column in keys.items()}
        bins |= {"ridge_degrees": np.tile(middles, len(shares)), "share": shares[:, ::-1].ravel()}
        return [row, bins]

    rows = 0
    with contextlib.ExitStack() as stack:
        writers = [] if arguments.output else [tables.csv_writer(sys.stdout.buffer)]
        appends = [stack.enter_context(own) for own in (*writers, *map(tables.table_writer, named))]
        for results in images.each(measure, progress=len(images) > 1):
            for append, table in zip(appends, results, strict=False):
                append(table | {"image": table["image"].tolist()})
            rows += len(results[0]["area"])
    if arguments.output and not arguments.quiet:
        done = counted(len(images) - images.skipped, "image")
        print(f"{arguments.output}: {counted(rows, 'row')} for {done}")
    return images.status()
