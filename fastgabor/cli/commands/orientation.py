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
import math
from collections.abc import Sequence

import numpy as np

from fastgabor.cli import options
from fastgabor.cli.arguments import Arguments
from fastgabor.io.words import counted

Table = dict[str, np.ndarray]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_inputs(parser)
    add = parser.add_argument
    add("-o", "--output", help="a .csv or .parquet to write (default: CSV to standard output)")
    add("--labels", metavar="INPUT", help="one label image, or one for each image")
    add("--histograms", metavar="TABLE", help="a .csv or .parquet with a row for each bin")
    add("--bins", type=int, default=36, metavar="N", help="in a histogram (default: 36)")
    add("--pictures", metavar="NAME", help="a .png, .jpg or folder: angle as hue, and histogram")
    add("--maps", metavar="NAME", help="a file or folder for the fields at each pixel")
    add("--format", choices=options.MAP_FORMATS, help="of maps in a folder (default: tif)")
    add("--slice-axis", type=int, metavar="A", help="measure a volume's slices across this axis")
    add("--volume", action="store_true", help="read volumes, and find directions in 3-D")
    options.add_ridges(parser)


def run(arguments: Arguments) -> None:
    from fastgabor.cli.outputs import save_picture
    from fastgabor.cli.rasters import RasterJob, write_tables
    from fastgabor.cli.ridges import chosen_band, chosen_bank
    from fastgabor.dense.orientations import histograms, volumes
    from fastgabor.dense.orientations.field import plan_for
    from fastgabor.dense.orientations.survey import Survey
    from fastgabor.images.raster import Raster
    from fastgabor.storage.arrays import ENDINGS
    from fastgabor.storage.tables import Columns, check_table

    if arguments.volume and (arguments.histograms or arguments.pictures):
        arguments.misuse("--histograms and --pictures show angles in a plane; use --slice-axis")
    with arguments.as_misuse():
        histograms.check_bins(arguments.bins)
    for name in filter(None, tables := [arguments.output, arguments.histograms]):
        check_table(name)
    bank, job = chosen_bank(arguments), RasterJob(arguments, arguments.labels)
    maps = job.outputs(ENDINGS, ".tif", "maps") if arguments.maps else []
    pictures = job.outputs((".png", ".jpg"), ".png", "pictures") if arguments.pictures else []
    job.check([*tables, *pictures], maps=maps)
    chosen = {name: vars(arguments)[name] for name in ("spacing", "smooth", "slice_axis", "volume")}

    def measure(place: int, raster: Raster, labels: Raster | None, threads: int) -> list[Columns]:
        raster = chosen_band(raster, arguments.band)
        plan = plan_for(raster, bank, border="mirror", **chosen)
        survey = Survey(plan, raster, labels, arguments.bins, sample=bool(pictures))
        if maps:
            job.write_maps(survey, raster, plan.names, maps[place], threads)
        else:
            survey.run(raster, threads)
        if pictures:
            from fastgabor.pictures.orientations import draw_angles  # Tables need no Pillow.

            whole = histograms.summarised(survey.sums.sum(axis=0)[None], arguments.bins)
            save_picture(draw_angles(survey.sample, whole, job.names[place]), pictures[place])
        keys = {} if labels is None else {"label": survey.labels}
        regions = keys | {"area": survey.areas * math.prod(raster.spacing(arguments.spacing))}
        if arguments.volume:
            axes, order = volumes.main_axes(survey.sums)
            regions |= dict(zip(plan.names, axes.T, strict=False)) | {"order": order}
            return [job.rows_of(place, regions)]
        shares, *figures = histograms.summarised(survey.sums, arguments.bins)
        parts = regions | _directions(figures), _bins(keys, shares)
        return [job.rows_of(place, part) for part in parts]

    rows = write_tables(tables, job.each(measure))
    arguments.summarise(f"{counted(rows, 'row')} for {counted(job.done, 'image')}")


def _directions(figures: Sequence[np.ndarray]) -> Table:
    """Each region's figures. Its angle is the wave's, which runs across the ridges."""
    angle, order, wavelength, coherence = figures
    degrees = 90 - np.degrees(angle)
    return {
        "ridge_degrees": degrees,
        "order": order,
        "wavelength": wavelength,
        "coherence": coherence,
    }


def _bins(keys: Table, shares: np.ndarray) -> Table:
    """A row for each of the (region, bin) `shares`, in rising order of the ridges' direction."""
    regions, bins = shares.shape
    middles = (np.arange(bins) + 0.5) * 180 / bins - 90
    table = {name: column.repeat(bins) for name, column in keys.items()}
    return table | {"ridge_degrees": np.tile(middles, regions), "share": shares[:, ::-1].ravel()}
