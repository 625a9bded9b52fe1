"""Write Gabor magnitudes, or signed responses, at each pixel.

The output is (map, row, column), or (map, slice, row, column) for a volume.
It keeps the input's coordinates or pixel size, and NaN marks missing pixels.
The maps' names are those of its bands or channels, or are in OUTPUT.json.
A tiled TIFF, .npy or Zarr input may be larger than memory.
Compressing a .nii.gz takes longer than making its maps; a .nii is far quicker.

  fastgabor maps scene.tif -o maps.tif --pool mean --smooth 1
  fastgabor maps slide.zarr -o maps.zarr --wavelength 4,8,16 --stride 4
  fastgabor maps ct/ -o maps.nii.gz --volume --wavelength 6 --mask liver.nrrd
  fastgabor maps retina.png -o dark.tif --response real --pool min
"""

import argparse

from fastgabor.cli import options
from fastgabor.cli.arguments import Arguments
from fastgabor.io.words import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_inputs(parser)
    add = parser.add_argument
    add("-o", "--output", required=True, help="a name with an ending of --format's; or a folder")
    add(
        "--format", choices=options.MAP_FORMATS, help="in a folder (default: tif, or a medical one)"
    )
    options.add_maps(parser)
    add("--stride", type=options.integers, default=1, metavar="N", help="keep every Nth pixel")
    responses = ("magnitude", "real", "imag")
    add("--response", choices=responses, default="magnitude", help="default: magnitude")


def run(arguments: Arguments) -> None:
    from fastgabor.cli.rasters import RasterJob
    from fastgabor.dense.maps.plan import MapPlan
    from fastgabor.images.raster import Raster
    from fastgabor.storage.arrays import ENDINGS

    bank, job = options.chosen_bank(arguments), RasterJob(arguments)
    job.check(maps=(outputs := job.outputs(ENDINGS, ".tif")))
    chosen = options.chosen_maps(arguments)
    chosen |= {"stride": arguments.stride, "output": arguments.response}

    def write(place: int, raster: Raster, _: None, threads: int) -> tuple[int, ...]:
        plan = MapPlan(raster, bank, **chosen)
        return job.write_maps(plan, raster, plan.names, outputs[place], threads)

    if shapes := list(job.each(write)):
        count, *sides = shapes[0]
        size = "x".join(map(str, sides))
        each = f"of {size}" if len(job) == 1 else f"for each of {job.done:,} images"
        arguments.summarise(f"{counted(count, 'map')} {each}")
