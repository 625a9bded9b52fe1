"""Repeat the papers' experiments, and print our figures beside theirs.

  hamilton  Tables 2 and 3 of Hamilton (2013), on Caltech-101
  draper    Table 1 of Draper, Baek and Boody (2002), on cats and dogs
  studies   Hamilton's open questions: the number of examples, the share of
            negatives, and pooling, on Caltech-101

  fastgabor reproduce hamilton --data caltech-101/ --report hamilton.html

Without --data, it says what the experiment needs and where to get it.
"""

import argparse
import importlib

from fastgabor.cli import reports
from fastgabor.cli.arguments import Arguments
from fastgabor.cli.outputs import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", choices=("hamilton", "draper", "studies"))
    add("--data", metavar="DIR", help="the folder of the experiment's images")
    add("--runs", type=int, metavar="N", help="random splits (default: 10, 25 and 5)")
    reports.add_reporting(parser)


def run(arguments: Arguments) -> None:
    from fastgabor.cli.streams import feature_stream
    from fastgabor.experiments.papers.protocol import Setup
    from fastgabor.experiments.splits import MAX_SPLITS, check_seed

    experiment = importlib.import_module(f"fastgabor.experiments.papers.{arguments.experiment}")
    if not arguments.data:
        arguments.misuse(f"--data must name {experiment.DATA.expected}. {experiment.DATA.source}")
    if arguments.runs is not None and not 1 <= arguments.runs <= MAX_SPLITS:
        arguments.misuse(f"--runs must be from 1 to {MAX_SPLITS:,}, not {arguments.runs}")
    with arguments.as_misuse():
        check_seed(arguments.seed)
    check_outputs([arguments.report], [arguments.data], overwrite=arguments.overwrite)
    stream, runs = feature_stream(arguments, arguments.report), arguments.runs or experiment.RUNS
    setup = Setup(arguments.data, stream, runs, arguments.seed, arguments.jobs, not arguments.quiet)
    reports.deliver(experiment.reproduce(setup), arguments)
