"""Write a table with a row for each region of each label image.

A row has the image's name, the region's label and area, and the mean and
deviation of each map over it. Label 0 is no region. A folder of label images
is paired with the images by name.

  fastgabor regions cells.tif --labels nuclei.tif -o nuclei.csv
  fastgabor regions images/ --labels masks/ -o all.parquet --pool mean
  fastgabor regions ct.npy --labels tumours.npy -o t.csv --slice-axis 0,1,2
"""

import argparse
import contextlib
import sys
from typing import Any

from fastgabor.cli import inputs, options, rasters
from fastgabor.io.words import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_inputs(parser)
    add = parser.add_argument
    add("--labels", required=True, metavar="INPUT", help="one label image, or one for each image")
    add("-o", "--output", help="a .csv or .parquet to write (default: CSV to standard output)")
    rasters.add_shared(parser)
    rasters.add_map_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastgabor.dense.labels import open_labels
    from fastgabor.dense.regions.region_features import measure_regions
    from fastgabor.images.raster import Raster
    from fastgabor.io.errors import ImageError
    from fastgabor.storage import tables

    bank, images = options.chosen_bank(arguments), rasters.Images(arguments, arguments.labels)
    writer: contextlib.AbstractContextManager[Any] = tables.csv_writer(sys.stdout.buffer)
    if arguments.output:
        tables.check_table(arguments.output)
        images.check([arguments.output], arguments.labels)
        writer = tables.table_writer(arguments.output)

    def measure(place: int, raster: Raster, labels: Any, threads: int) -> dict[str, Any]:
        regions = open_labels(labels, "labels", images.volume)
        table = measure_regions(
            raster, regions, bank, rasters.chosen_map_options(arguments), threads
        )
        if table["label"].dtype != "u8":  # One type serves all images.
            table["label"] = table["label"].astype("i8")
        return {"image": [images.names[place]] * len(table["label"])} | table

    rows, titles = 0, None
    with writer as append:
        for table in images.each(measure):
            if list(table) != (titles := titles or list(table)):
                raise ImageError("the images have different numbers of bands, so no one table fits")
            append(table)
            rows += len(table["label"])
    if arguments.output and not arguments.quiet:
        done = len(images) - images.skipped
        counts = f"{counted(rows, 'region')} of {counted(done, 'image')}"
        print(f"{arguments.output}: {counts}")
    return images.status()
