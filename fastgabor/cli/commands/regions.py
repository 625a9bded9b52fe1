"""Write a table with a row for each region of each label image.

A row has the image's name, the region's label and area, and the mean and
deviation of each map over it. Label 0 is no region. A folder of label images
is paired with the images by name. Labels with coordinates are laid over their
image by those.

  fastgabor regions cells.tif --labels nuclei.tif -o nuclei.csv
  fastgabor regions images/ --labels masks/ -o all.parquet --pool mean
  fastgabor regions mri.nii.gz --labels tumour.nrrd --volume --statistics all
"""

import argparse
import sys
from typing import NamedTuple

import numpy as np

from fastgabor.cli import inputs, rasters
from fastgabor.io.errors import ImageError, naming
from fastgabor.io.words import counted

_STATISTICS = ("mean", "std", "min", "max", "skewness", "kurtosis")


class _Measured(NamedTuple):
    image: str
    band_names: tuple[str, ...]
    table: dict[str, np.ndarray]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_inputs(parser)
    add = parser.add_argument
    add("--labels", required=True, metavar="INPUT", help="one label image, or one for each image")
    add("-o", "--output", help="a .csv or .parquet to write (default: CSV to standard output)")
    rasters.add_shared(parser)
    rasters.add_map_options(parser)
    add(
        "--statistics",
        type=lambda text: _STATISTICS if text == "all" else tuple(text.split(",")),
        nargs="?",
        const=_STATISTICS,
        default=_STATISTICS[:2],
        metavar="NAME,...",
        help=f"all, or some of {', '.join(_STATISTICS)} (default: mean,std)",
    )


def run(arguments: argparse.Namespace) -> int:
    from fastgabor.dense.regions.region_features import measure_regions
    from fastgabor.images.raster import Raster
    from fastgabor.storage import tables

    if unknown := set(arguments.statistics) - set(_STATISTICS):
        arguments.misuse(f"--statistics has no {min(unknown)!r}; it has {', '.join(_STATISTICS)}")
    bank, images = rasters.chosen_bank(arguments), rasters.Images(arguments, arguments.labels)
    chosen = rasters.chosen_map_options(arguments)
    if arguments.output:
        tables.check_table(arguments.output)
        images.check([arguments.output])
        writer = tables.table_writer(arguments.output)
    else:
        writer = tables.csv_writer(sys.stdout.buffer)

    def measure(place: int, raster: Raster, labels: Raster, threads: int) -> _Measured:
        table = measure_regions(raster, labels, bank, chosen, threads, arguments.statistics)
        if table["label"].dtype != "u8":  # One type serves all images.
            table["label"] = table["label"].astype("i8")
        return _Measured(images.names[place], raster.band_names, table)

    rows, first = 0, None
    with writer as append:
        for measured in images.each(measure):
            first = first or measured
            count = len(measured.table["label"])
            append({"image": [measured.image] * count} | _in_columns_of(first, measured))
            rows += count
    if arguments.output and not arguments.quiet:
        done = len(images) - images.skipped
        counts = f"{counted(rows, 'region')} of {counted(done, 'image')}"
        print(f"{arguments.output}: {counts}")
    return images.status()


def _in_columns_of(first: _Measured, own: _Measured) -> dict[str, np.ndarray]:
    """An image's table under the first image's titles, with their bands matched by name."""
    from fastgabor.images.bands import band_order

    label, area, *columns = own.table.values()
    with naming(own.image):
        if len(own.table) != len(first.table):
            raise ImageError(
                f"has another number of bands than {first.image}, so no one table fits"
            )
        if order := band_order(own.band_names, first.band_names):
            each = len(columns) // len(order)
            columns = [columns[band * each + at] for band in order for at in range(each)]
    return dict(zip(first.table, [label, area, *columns], strict=True))
