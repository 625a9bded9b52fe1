"""Clean the ridges of fingerprints and like patterns.

Each pixel is filtered at its own angle and wavelength. The output is above 0
on bright ridges, below 0 on dark ones, and 0 in the background. A .png shows
this about mid-grey; the other formats hold the values, in the input's units.

  fastgabor enhance print.png -o ridges.png
  fastgabor enhance prints/ -o ridges/ --format tif
"""

import argparse

from fastgabor.cli import options
from fastgabor.cli.arguments import Arguments
from fastgabor.io.words import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_inputs(parser)
    add = parser.add_argument
    add("-o", "--output", required=True, help="a name with an ending of --format's; or a folder")
    text = "in a folder (default: png, or tif for files with a place or scale)"
    add("--format", choices=("png", *options.MAP_FORMATS), help=text)
    options.add_ridges(parser)


def run(arguments: Arguments) -> None:
    from fastgabor.cli.outputs import save_picture
    from fastgabor.cli.rasters import RasterJob
    from fastgabor.cli.ridges import chosen_band, chosen_bank
    from fastgabor.dense.orientations.enhancement import SMOOTH, RidgePlan
    from fastgabor.filters import blocks
    from fastgabor.images.raster import Raster
    from fastgabor.pictures.orientations import draw_ridges
    from fastgabor.storage.arrays import ENDINGS

    bank, job = chosen_bank(arguments), RasterJob(arguments)
    job.check(maps=(outputs := job.outputs((".png", *ENDINGS), ".png")))
    smooth = SMOOTH if arguments.smooth is None else arguments.smooth

    def write(place: int, raster: Raster, _: None, threads: int) -> None:
        raster = chosen_band(raster, arguments.band)
        plan = RidgePlan(raster, bank, arguments.spacing, smooth, threads)
        if outputs[place].lower().endswith(".png"):
            save_picture(draw_ridges(blocks.run(plan, raster, None, threads)[0]), outputs[place])
        else:
            job.write_maps(plan, raster, ["ridges"], outputs[place], threads)

    if list(job.each(write)):
        arguments.summarise(f"the ridges of {counted(job.done, 'image')}")
