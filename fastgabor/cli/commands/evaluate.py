"""Compare the recognisers and baselines on your own labelled images.

IMAGES is a folder with one subfolder for each class, or a CSV file of paths
and labels. If it has train, val and test folders or a split column, every
method learns the train part and is scored on the test part. Otherwise all get
the same seeded random splits, which keep the rows of a group column together.

The result is each method's accuracy and time, whether the gaps are
significant, a confusion matrix and the mistakes, which --report shows with
plots and pictures.

The recognisers are best (this project's own), artmap (Hamilton's) and expert
(Draper's). The baselines are hog, lbp, correlation (of pixels), pca (of pixels,
then the nearest neighbour) and svm (linear, on Hamilton's features). Any other
method is a pretrained network's name on the Hugging Face hub, and needs PyTorch.

  fastgabor evaluate pets/ --report pets.html
  fastgabor evaluate pets/ --shots 1,5,15 --methods best,facebook/dinov2-small
  fastgabor evaluate labels.csv --test new/ -o results.csv
  fastgabor evaluate new/ --model pets.model
"""

import argparse
import sys

from fastgabor.cli import options, reports
from fastgabor.cli.arguments import Arguments
from fastgabor.cli.outputs import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("images", metavar="IMAGES", help="a folder of class folders, or a CSV of paths and labels")
    add("--methods", type=names, metavar="NAME,...", help="default: all, or none with --model")
    add("--model", action="append", metavar="FILE", help="score a saved model; may be repeated")
    add("--test", metavar="INPUT", help="train on IMAGES, and score these labelled images")
    add("--part", choices=("test", "val"), help="the part to score (default: test, or else val)")
    add("--splits", type=int, metavar="N", help="random splits or draws (default: 10)")
    add(
        "--train",
        type=amount,
        metavar="SIZE",
        help="the share of each class to train on, or a number of its images "
        "(default: 0.8, or the whole train part)",
    )
    add(
        "--shots",
        type=options.integers,
        metavar="N,...",
        help="also train on so many images a class",
    )
    add("-o", "--output", metavar="FILE", help="also write the figures to a .csv or .json file")
    add("--format", choices=("text", "csv", "json"), default="text", help="of standard output")
    options.add_feature_options(parser, ["channel_axis", "alpha"])
    reports.add_reporting(parser)


def run(arguments: Arguments) -> None:
    from fastgabor.cli.streams import feature_stream
    from fastgabor.experiments import methods, saved_models
    from fastgabor.experiments.comparison import result_format, write_results
    from fastgabor.experiments.evaluation import evaluate_set
    from fastgabor.experiments.labelled_images import labelled_images
    from fastgabor.experiments.split_plan import SplitPlan
    from fastgabor.experiments.summary import summarise

    with arguments.as_misuse():
        plan = SplitPlan(
            arguments.splits, arguments.train, arguments.shots, arguments.part, arguments.seed
        )
        for name in arguments.methods or ():
            methods.standard_method(name)
        if arguments.output is not None:
            result_format(arguments.output)
    outputs = [arguments.output, arguments.report]
    given = [arguments.images, arguments.test, arguments.model]
    check_outputs(outputs, given, overwrite=arguments.overwrite)
    chosen = methods.chosen_methods(
        arguments.methods, None, saved_models.as_methods(arguments.model)
    )
    reading = methods.reading_options(chosen, arguments.channel_axis, arguments.alpha)
    data = labelled_images(arguments.images, test=arguments.test, reading=reading)
    check_outputs(outputs, data.items, overwrite=arguments.overwrite)
    stream, progress = feature_stream(arguments), not arguments.quiet
    comparison = evaluate_set(
        data, chosen, plan, stream, reading, n_jobs=arguments.jobs, progress=progress
    )
    if arguments.output:
        comparison.save_results(arguments.output)
    if arguments.format == "text":
        reports.deliver(summarise(comparison), arguments)
    else:
        if arguments.report:
            comparison.save_report(arguments.report)
        write_results(comparison, sys.stdout.buffer, arguments.format)


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def amount(text: str) -> float:
    return int(text) if text.isdigit() else float(text)
