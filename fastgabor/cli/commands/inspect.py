"""Find flaws in images, after learning from good ones.

The table has a row for each image, with its score (higher is odder) and its
verdict. A folder gets it as images.csv, the boxes as flaws.csv, and
NAME.overlay.jpg for each image.

A folder in MVTec's layout needs no --good: train/good is learnt, and test is
inspected. Wherever images lie in such a test folder, the AUCs and the share
that was caught are reported, with the masks in ground_truth.

  fastgabor inspect new/ --good good/ -o report/ --save parts.model
  fastgabor inspect more/ --model parts.model -o verdicts.csv
  fastgabor inspect mvtec/carpet -o report/
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from fastgabor.cli import findings
from fastgabor.io.words import counted

if TYPE_CHECKING:
    from fastgabor.images.raster import Raster
    from fastgabor.storage.tables import Columns


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--good", nargs="+", metavar="INPUT", help="five or more images without flaws")
    text = "the share of good images that may be rejected (default: 0.05)"
    add("--false-alarms", type=float, metavar="SHARE", help=text)
    text = "whether parts lie in the same place in every image (default: find out)"
    add("--aligned", action=argparse.BooleanOptionalAction, help=text)
    findings.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    _expand_layout(arguments)
    parameters = {"false_alarms": arguments.false_alarms, "aligned": arguments.aligned}
    if bool(arguments.good) == bool(arguments.model):
        arguments.misuse("give --good or --model, or one folder in MVTec's layout")
    if arguments.model and (arguments.save or set(parameters.values()) != {None}):
        arguments.misuse("--false-alarms, --aligned and --save go with learning, not with --model")
    from fastgabor.flaws.inspector import Inspector, flaws_in
    from fastgabor.flaws.truth import Truth

    lessons = [] if arguments.model else [arguments.good]
    job = findings.Job(arguments, Inspector, lessons, ["images.csv", "flaws.csv"])
    truth = Truth([] if job.images is None else job.images.names)
    job.prepare(parameters, truth.masks)
    if (images := job.images) is None:
        return job.status()
    threshold, verdicts = job.model.threshold_, []

    def inspect(place: int, raster: "Raster", _: None, threads: int) -> list["Columns"]:
        flaw_map = job.model.map_of_raster(raster, threads)
        truth.add(place, raster, flaw_map)
        flaws, name = flaws_in(flaw_map, threshold), [images.names[place]]
        job.draw(place, raster, flaws, flaw_map / threshold)
        count = len(flaws["score"])
        verdicts.append(verdict := "flawed" if count else "good")
        row = {"score": [float(flaw_map.max())], "verdict": [verdict], "flaws": [count]}
        return [{"image": name, **row}, {"image": name * count, **flaws}]  # type: ignore[dict-item]

    job.write(images.each(inspect, progress=len(images) > 1))
    flawed = f"{verdicts.count('flawed'):,} of {counted(len(verdicts), 'image')} flawed"
    job.say("\n".join([f"{flawed}, with scores above {threshold:.3f}", *truth.report(threshold)]))
    return job.status()


def _expand_layout(arguments: argparse.Namespace) -> None:
    """Take one folder in MVTec's layout for its `test` and, if need be, its `train/good`."""
    if len(arguments.inputs) == 1:
        test, good = Path(arguments.inputs[0], "test"), Path(arguments.inputs[0], "train", "good")
        if test.is_dir() and (good.is_dir() or test.with_name("ground_truth").is_dir()):
            arguments.inputs = [str(test)]
            if good.is_dir() and not (arguments.good or arguments.model):
                arguments.good = [str(good)]
