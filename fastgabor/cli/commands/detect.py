"""Find an object in images, after learning it from a few crops.

The table has a row for each box: the image, top, left, bottom, right and
score. A folder gets it as boxes.csv, and NAME.overlay.jpg for each image.

  fastgabor detect streets/ --examples cars/ --backgrounds empty/ -o found/
  fastgabor detect --examples cars/ --backgrounds empty/ --save cars.model
  fastgabor detect more/ --model cars.model --scales 0.5,3 -o boxes.csv
"""

import argparse
from typing import TYPE_CHECKING

from fastgabor.cli import findings, options
from fastgabor.io.words import counted

if TYPE_CHECKING:
    from fastgabor.images.raster import Raster
    from fastgabor.storage.tables import Columns


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--examples", nargs="+", metavar="INPUT", help="crops of the object")
    add("--backgrounds", nargs="+", metavar="INPUT", help="images without it")
    text = "the sizes to look for, relative to the examples' (default: 0.85,2.1)"
    add("--scales", type=options.numbers, metavar="LOW,HIGH", help=text)
    add("--no-mirror", action="store_true", help="mirror images do not count")
    add("--threshold", type=float, help="the least score (default: chosen from the backgrounds)")
    findings.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    lessons = [own for own in (arguments.examples, arguments.backgrounds) if own]
    if len(lessons) != (0 if arguments.model else 2):
        arguments.misuse("give --examples and --backgrounds, or else --model")
    if arguments.model and (arguments.no_mirror or arguments.save):
        arguments.misuse("--no-mirror and --save go with learning, not with --model")
    from fastgabor.objects.detector import Detector

    job = findings.Job(arguments, Detector, lessons, ["boxes.csv"])
    job.prepare({"scales": arguments.scales, "mirror": False if arguments.no_mirror else None})
    if (images := job.images) is None:
        return job.status()
    counts = []

    def detect(place: int, raster: "Raster", _: None, threads: int) -> list["Columns"]:
        boxes = job.model.detect_in_raster(raster, arguments.threshold, threads)
        job.draw(place, raster, boxes)
        counts.append(count := len(boxes["score"]))
        return [{"image": [images.names[place]] * count} | boxes]

    job.write(images.each(detect, progress=len(images) > 1))
    job.say(f"{counted(sum(counts), 'object')} in {counted(len(counts), 'image')}")
    return job.status()
