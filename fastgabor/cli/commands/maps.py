"""Write Gabor magnitudes, or signed responses, at each pixel.

The output is (map, row, column), or (map, slice, row, column) for a volume.
It keeps the input's coordinates or pixel size, and NaN marks missing pixels.
The maps' names are those of its bands or channels, or are in OUTPUT.json.
A tiled TIFF, .npy or Zarr input may be larger than memory.

  fastgabor maps scene.tif -o maps.tif --pool mean --smooth 1
  fastgabor maps slide.zarr -o maps.zarr --wavelength 4,8,16 --stride 4
  fastgabor maps ct/ -o maps.nii.gz --volume --wavelength 6 --mask liver.nrrd
  fastgabor maps retina.png -o dark.tif --response real --pool min
"""

import argparse

from fastgabor.cli import inputs, rasters
from fastgabor.io.words import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_inputs(parser)
    add = parser.add_argument
    add("-o", "--output", required=True, help="a name with an ending of --format's; or a folder")
    add("--format", choices=rasters.FORMATS, help="in a folder (default: tif, or a medical one)")
    rasters.add_shared(parser)
    rasters.add_map_options(parser)
    add("--stride", type=rasters.axes, default=1, metavar="N", help="keep every Nth pixel")
    responses = ("magnitude", "real", "imag")
    add("--response", choices=responses, default="magnitude", help="default: magnitude")


def run(arguments: argparse.Namespace) -> int:
    from fastgabor.dense.maps.plan import MapPlan
    from fastgabor.images.raster import Raster
    from fastgabor.storage.arrays import ENDINGS, sidecars_of

    bank, images = rasters.chosen_bank(arguments), rasters.Images(arguments)
    outputs = images.outputs(ENDINGS, ".tif")
    images.check([name for output in outputs for name in (output, *sidecars_of(output))])
    chosen = rasters.chosen_map_options(arguments)
    chosen |= {"stride": arguments.stride, "output": arguments.response}

    def write(place: int, raster: Raster, _: None, threads: int) -> tuple[int, ...]:
        plan = MapPlan(raster, bank, **chosen)
        return images.write_maps(plan, raster, plan.names, outputs[place], threads)

    shapes = list(images.each(write, progress=len(images) > 1))
    if shapes and not arguments.quiet:
        count, *sides = shapes[0]
        size = "x".join(map(str, sides))
        each = f"of {size}" if len(images) == 1 else f"for each of {len(shapes):,} images"
        print(f"{arguments.output}: {counted(count, 'map')} {each}")
    return images.status()
