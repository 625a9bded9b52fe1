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

from fastgabor.cli import options
from fastgabor.cli.arguments import Arguments
from fastgabor.io.words import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--good", nargs="+", metavar="INPUT", help="five or more images without flaws")
    text = "the share of good images that may be rejected (default: 0.05)"
    add("--false-alarms", type=float, metavar="SHARE", help=text)
    text = "whether parts lie in the same place in every image (default: find out)"
    add("--aligned", action=argparse.BooleanOptionalAction, help=text)
    options.add_findings(parser)


def run(arguments: Arguments) -> None:
    _expand_layout(arguments)
    parameters = arguments.given("false_alarms", "aligned")
    if bool(arguments.good) == bool(arguments.model):
        arguments.misuse("give --good or --model, or one folder in MVTec's layout")
    if arguments.model and (arguments.save or parameters):
        arguments.misuse("--false-alarms, --aligned and --save go with learning, not with --model")
    from fastgabor.cli.findings import Search
    from fastgabor.cli.rasters import write_tables
    from fastgabor.flaws.inspector import Inspector, flaws_in
    from fastgabor.flaws.truth import Truth
    from fastgabor.images.raster import Raster
    from fastgabor.storage.tables import Columns

    lessons = [] if arguments.model else [arguments.good]
    search = Search(arguments, Inspector, lessons, ["images.csv", "flaws.csv"])
    truth = Truth([] if search.job is None else search.job.names)
    search.prepare(parameters, truth.masks)
    if (job := search.job) is None:
        return
    threshold, verdicts = search.model.threshold_, []

    def inspect(place: int, raster: Raster, _: None, threads: int) -> list[Columns]:
        flaw_map = search.model.map_of_raster(raster, threads)
        truth.add(place, raster, flaw_map)
        flaws = flaws_in(flaw_map, threshold)
        search.draw(place, raster, flaws, flaw_map / threshold)
        count = len(flaws["score"])
        verdicts.append(verdict := "flawed" if count else "good")
        row: Columns = {"score": [float(flaw_map.max())], "verdict": [verdict], "flaws": [count]}
        return [job.rows_of(place, row), job.rows_of(place, flaws)]

    write_tables(search.tables, job.each(inspect))
    flawed = f"{verdicts.count('flawed'):,} of {counted(job.done, 'image')} flawed"
    arguments.summarise(f"{flawed}, with scores above {threshold:.3f}", *truth.report(threshold))


def _expand_layout(arguments: Arguments) -> None:
    """Take one folder in MVTec's layout for its `test` and, if need be, its `train/good`."""
    if len(arguments.inputs) == 1:
        test, good = Path(arguments.inputs[0], "test"), Path(arguments.inputs[0], "train", "good")
        if test.is_dir() and (good.is_dir() or test.with_name("ground_truth").is_dir()):
            arguments.inputs = [str(test)]
            if good.is_dir() and not (arguments.good or arguments.model):
                arguments.good = [str(good)]
