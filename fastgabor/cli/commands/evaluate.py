"""Compare the recognisers and simple baselines on your own labelled images.

IMAGES is a folder with one subfolder for each class, or a CSV file of paths
and labels. Every method gets the same seeded random splits. The result is
each one's accuracy and time, whether the gaps are significant, a confusion
matrix and the mistakes, which --report shows as pictures.

The recognisers are best (this project's own), artmap (Hamilton's) and expert
(Draper's). The baselines are correlation (of pixels), pca (of pixels, then the
nearest neighbour) and svm (linear, on Hamilton's features).

  fastgabor evaluate pets/ --report pets.html
  fastgabor evaluate labels.csv --train 5 --splits 20 --methods best,correlation

Exit status: 0 done, 1 failed, 2 misuse, 3 done but files were skipped,
130 interrupted.
"""

import argparse

from fastgabor.cli import inputs, options, reports


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("images", metavar="IMAGES", help="a folder of class folders, or a CSV of paths and labels")
    add("--methods", type=names, metavar="NAME,...", help="default: all")
    add("--splits", type=int, default=10, metavar="N", help="default: 10")
    add(
        "--train",
        type=amount,
        default=0.8,
        metavar="SIZE",
        help="the share of each class to train on, or a number of its images (default: 0.8)",
    )
    reports.add_reporting(parser)
    inputs.add_reading(parser)
    options.add_jobs(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastgabor.experiments.evaluation import evaluate_items
    from fastgabor.experiments.methods import standard_methods
    from fastgabor.experiments.splits import check_plan
    from fastgabor.experiments.summary import summarise
    from fastgabor.images.labelled import read_labelled

    try:
        check_plan(arguments.train, arguments.splits)
        methods = standard_methods(arguments.methods)
    except ValueError as error:
        arguments.misuse(str(error))
    reports.check_reporting(arguments)
    paths, labels = read_labelled(arguments.images)
    reader = inputs.Reader(arguments)
    comparison = evaluate_items(
        paths,
        labels,
        methods,
        reader.batches,
        splits=arguments.splits,
        train_size=arguments.train,
        seed=arguments.seed,
        n_jobs=arguments.jobs,
        progress=not arguments.quiet,
    )
    reports.deliver(summarise(comparison), arguments)
    return reader.status()


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def amount(text: str) -> float:
    return int(text) if text.isdigit() else float(text)
