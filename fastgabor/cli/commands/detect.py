"""Find an object in images, after learning it from a few crops.

The table has a row for each box: the image, top, left, bottom, right and
score. A folder gets it as boxes.csv, and NAME.overlay.jpg for each image.

  fastgabor detect streets/ --examples cars/ --backgrounds empty/ -o found/
  fastgabor detect --examples cars/ --backgrounds empty/ --save cars.model
  fastgabor detect more/ --model cars.model --scales 0.5,3 -o boxes.csv
"""

import argparse

from fastgabor.cli import options
from fastgabor.cli.arguments import Arguments
from fastgabor.io.words import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--examples", nargs="+", metavar="INPUT", help="crops of the object")
    add("--backgrounds", nargs="+", metavar="INPUT", help="images without it")
    text = "the sizes to look for, relative to the examples' (default: 0.85,2.1)"
    add("--scales", type=options.numbers, metavar="LOW,HIGH", help=text)
    text = "mirror images do not count"
    add("--no-mirror", dest="mirror", action="store_const", const=False, help=text)
    add("--threshold", type=float, help="the least score (default: chosen from the backgrounds)")
    options.add_findings(parser)


def run(arguments: Arguments) -> None:
    lessons = [own for own in (arguments.examples, arguments.backgrounds) if own]
    if len(lessons) != (0 if arguments.model else 2):
        arguments.misuse("give --examples and --backgrounds, or else --model")
    if arguments.model and (arguments.given("mirror") or arguments.save):
        arguments.misuse("--no-mirror and --save go with learning, not with --model")
    from fastgabor.cli.findings import Search
    from fastgabor.cli.rasters import write_tables
    from fastgabor.images.raster import Raster
    from fastgabor.objects.detector import Detector
    from fastgabor.storage.tables import Columns

    search = Search(arguments, Detector, lessons, ["boxes.csv"])
    search.prepare(arguments.given("scales", "mirror"))
    if (job := search.job) is None:
        return

    def detect(place: int, raster: Raster, _: None, threads: int) -> list[Columns]:
        boxes = search.model.detect_in_raster(raster, arguments.threshold, threads)
        search.draw(place, raster, boxes)
        return [job.rows_of(place, boxes)]

    count = write_tables(search.tables, job.each(detect))
    arguments.summarise(f"{counted(count, 'object')} in {counted(job.done, 'image')}")
