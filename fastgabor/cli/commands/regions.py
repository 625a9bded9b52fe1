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
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from fastgabor.cli import options
from fastgabor.cli.arguments import Arguments
from fastgabor.io.errors import ImageError, naming
from fastgabor.io.words import counted

if TYPE_CHECKING:
    from fastgabor.storage.tables import Columns

_STATISTICS = ("mean", "std", "min", "max", "skewness", "kurtosis")


class _Measured(NamedTuple):
    image: str
    band_names: tuple[str, ...]
    table: "Columns"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_inputs(parser)
    add = parser.add_argument
    add("--labels", required=True, metavar="INPUT", help="one label image, or one for each image")
    add("-o", "--output", help="a .csv or .parquet to write (default: CSV to standard output)")
    options.add_maps(parser)
    add(
        "--statistics",
        type=lambda text: _STATISTICS if text == "all" else tuple(text.split(",")),
        nargs="?",
        const=_STATISTICS,
        default=_STATISTICS[:2],
        metavar="NAME,...",
        help=f"all, or some of {', '.join(_STATISTICS)} (default: mean,std)",
    )


def run(arguments: Arguments) -> None:
    from fastgabor.cli.rasters import RasterJob, write_tables
    from fastgabor.dense.regions.region_features import measure_regions
    from fastgabor.images.raster import Raster
    from fastgabor.storage.tables import check_table

    if unknown := set(arguments.statistics) - set(_STATISTICS):
        arguments.misuse(f"--statistics has no {min(unknown)!r}; it has {', '.join(_STATISTICS)}")
    if arguments.output:
        check_table(arguments.output)
    bank, job = options.chosen_bank(arguments), RasterJob(arguments, arguments.labels)
    job.check([arguments.output])
    chosen = options.chosen_maps(arguments)

    def measure(place: int, raster: Raster, labels: Raster, threads: int) -> _Measured:
        table = measure_regions(raster, labels, bank, chosen, threads, arguments.statistics)
        if table["label"].dtype != "u8":  # One type serves all images.
            table["label"] = table["label"].astype("i8")
        return _Measured(job.names[place], raster.band_names, job.rows_of(place, table))

    rows = write_tables([arguments.output], _in_one_order(job.each(measure)))
    arguments.summarise(f"{counted(rows, 'region')} of {counted(job.done, 'image')}")


def _in_one_order(results: Iterable[_Measured]) -> Iterator[list["Columns"]]:
    """Each image's table under the first image's titles, with their bands matched by name."""
    from fastgabor.images.bands import band_order

    first = None
    for own in results:
        first = first or own
        image, label, area, *columns = own.table.values()
        with naming(own.image):
            if len(own.table) != len(first.table):
                problem = f"has another number of bands than {first.image}"
                raise ImageError(f"{problem}, so no one table fits")
            if order := band_order(own.band_names, first.band_names):
                each = len(columns) // len(order)
                columns = [columns[band * each + at] for band in order for at in range(each)]
        yield [dict(zip(first.table, [image, label, area, *columns], strict=True))]
