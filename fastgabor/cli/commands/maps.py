"""Write Gabor magnitudes at each pixel to a TIFF, .npy or Zarr array.

The output is (map, row, column), or (map, slice, row, column) for a volume.
The maps' names are the TIFF's channel names, the Zarr array's attribute
"names", or in OUTPUT.json. A .npy or Zarr input may be larger than memory.

  fastgabor maps scan.png -o maps.tif --pool mean --smooth 1
  fastgabor maps slide.zarr -o maps.zarr --wavelength 4,8,16 --stride 4
  fastgabor maps ct/ -o maps/ --format npy --slice-axis 0 --spacing 2,0.7,0.7
"""

import argparse

from fastgabor.cli import inputs, options, rasters
from fastgabor.io.words import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_inputs(parser)
    add = parser.add_argument
    add("-o", "--output", required=True, help="a .tif, .npy or .zarr to write; or a folder")
    add("--format", choices=("tif", "npy", "zarr"), default="tif", help="default: tif")
    rasters.add_shared(parser)
    rasters.add_map_options(parser)
    add("--stride", type=rasters.axes, default=1, metavar="N", help="keep every Nth pixel")


def run(arguments: argparse.Namespace) -> int:
    from fastgabor.dense.maps.plan import MapPlan
    from fastgabor.dense.maps.scales import map_names
    from fastgabor.extraction.progress import Progress
    from fastgabor.filters import blocks
    from fastgabor.images.raster import Raster
    from fastgabor.storage.arrays import ENDINGS, new_maps

    bank, images = options.chosen_bank(arguments), rasters.Images(arguments)
    outputs = images.outputs(ENDINGS, f".{arguments.format}")
    images.check([*outputs, *(f"{name}.json" for name in outputs if name.lower().endswith(".npy"))])

    def write(place: int, raster: Raster, _: None, threads: int) -> tuple[int, ...]:
        plan = MapPlan(
            raster, bank, stride=arguments.stride, **rasters.chosen_map_options(arguments)
        )
        shape = blocks.result_shape(plan, raster.shape)
        names = map_names(bank, pool=arguments.pool, bands=raster.bands)
        with new_maps(outputs[place], shape, names) as out:
            count = len(blocks.blocks_for(plan, raster, out))
            show = len(images) == 1 and count > 1 and not arguments.quiet
            with Progress(count, show=show, unit="blocks") as progress:
                blocks.fill_by_blocks(plan, raster, out, threads, advance=progress.advance)
        return shape

    shapes = list(images.each(write, progress=len(images) > 1))
    if shapes and not arguments.quiet:
        count, *sides = shapes[0]
        size = "x".join(map(str, sides))
        each = f"of {size}" if len(images) == 1 else f"for each of {len(shapes):,} images"
        print(f"{arguments.output}: {counted(count, 'map')} {each}")
    return images.status()
