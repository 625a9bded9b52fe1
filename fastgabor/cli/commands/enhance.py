"""Clean the ridges of fingerprints and like patterns.

Each pixel is filtered at its own angle and wavelength. The output is above 0
on bright ridges, below 0 on dark ones, and 0 in the background. A .png shows
this about mid-grey; the other formats hold the values, in the input's units.

  fastgabor enhance print.png -o ridges.png
  fastgabor enhance prints/ -o ridges/ --format tif
"""

import argparse

from fastgabor.cli import inputs, rasters
from fastgabor.cli.commands.orientation import add_ridge_options, chosen_band, chosen_bank
from fastgabor.io.words import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_inputs(parser)
    add = parser.add_argument
    add("-o", "--output", required=True, help="a name with an ending of --format's; or a folder")
    text = "in a folder (default: png, or tif for files with a place or scale)"
    add("--format", choices=("png", *rasters.FORMATS), help=text)
    add_ridge_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastgabor.cli.outputs import save_picture
    from fastgabor.dense.orientations.enhancement import SMOOTH, RidgePlan
    from fastgabor.filters import blocks
    from fastgabor.images.raster import Raster
    from fastgabor.pictures.orientations import draw_ridges
    from fastgabor.storage.arrays import ENDINGS, sidecars_of

    bank, images = chosen_bank(arguments), rasters.Images(arguments)
    outputs = images.outputs((".png", *ENDINGS), ".png")
    images.check([name for output in outputs for name in (output, *sidecars_of(output))])
    smooth = SMOOTH if arguments.smooth is None else arguments.smooth

    def write(place: int, raster: Raster, _: None, threads: int) -> None:
        raster = chosen_band(raster, arguments.band)
        plan = RidgePlan(raster, bank, arguments.spacing, smooth, threads)
        if outputs[place].lower().endswith(".png"):
            save_picture(draw_ridges(blocks.run(plan, raster, None, threads)[0]), outputs[place])
        else:
            images.write_maps(plan, raster, ["ridges"], outputs[place], threads)

    done = len(list(images.each(write, progress=len(images) > 1)))
    if done and not arguments.quiet:
        print(f"{arguments.output}: the ridges of {counted(done, 'image')}")
    return images.status()
