"""Classify images with a model from `train`.

Answers appear as they are ready, in the order of the inputs. A score runs
from 0 to 1, and an image's scores over all classes sum to 1. The default
recogniser also gives each image's familiarity: about 5 % of the images of the
known classes fall below 0.05. An expert model names the remembered image that
matches best.

  fastgabor predict pets.model new/
  fastgabor predict pets.model 'shots/*.jpg' more.zip -o answers.csv --top 3
  fastgabor predict pets.model new/ --min-familiarity 0.05
  find /data -name '*.jpg' | fastgabor predict pets.model - --format jsonl

OUTPUT appears only when it is complete. If a bad file, Ctrl-C or SIGTERM stops
the job, the answers so far are in OUTPUT.partial.
"""

import argparse
import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from fastgabor.cli import options
from fastgabor.cli.arguments import Arguments
from fastgabor.cli.models import UNKNOWN, load_recognizer
from fastgabor.cli.outputs import check_outputs
from fastgabor.features.options import given_options
from fastgabor.storage.atomic import replacing

if TYPE_CHECKING:
    from fastgabor.extraction.results import Batch

_SUFFIXES = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".txt": "table"}
_FAMILIAR = "familiar"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file from `fastgabor train` or `fastgabor.save`")
    options.add_inputs(parser)
    add("-o", "--output", help="a name that ends in .csv or .jsonl (default: the screen)")
    add("--format", choices=("table", "csv", "jsonl"), help="default: by OUTPUT, or else table")
    add("--top", type=int, default=1, metavar="K", help="give the K likeliest classes")
    add(
        "--min-familiarity",
        type=float,
        metavar="P",
        help="give less familiar images no class (default: the model's; 0.05 if it has no labels)",
    )
    add("--unknown-label", metavar="TEXT", help=f"their label (default: {UNKNOWN})")
    add("--overwrite", action="store_true", help="replace OUTPUT if it exists")
    options.add_feature_options(parser, ["channel_axis", "alpha"])
    options.add_running(parser)


def run(arguments: Arguments) -> None:
    from fastgabor.cli.records import write_records
    from fastgabor.cli.streams import feature_stream

    form = _chosen_format(arguments)
    if arguments.top < 1:
        arguments.misuse(f"--top must be at least 1, not {arguments.top}")
    if (least := arguments.min_familiarity) is not None and not 0 <= least <= 1:
        arguments.misuse(f"--min-familiarity must be from 0 to 1, not {least:g}")
    given = [arguments.model, *arguments.inputs]
    check_outputs([arguments.output], given, overwrite=arguments.overwrite)
    if not arguments.output and sys.stdout.isatty():
        arguments.quiet = True  # The rows show the progress, and a bar would cut into them.
    model = load_recognizer(arguments.model).set_params(n_jobs=arguments.jobs)
    _set_rejection(model, arguments)
    # --channel-axis and --alpha describe these inputs, so they override the model's own settings.
    reading = given_options(arguments.given("channel_axis", "alpha"))
    features, images = dataclasses.replace(model.features_, **reading).open(arguments.inputs)
    top = 0 if model.classes_ is None else min(arguments.top, len(model.classes_))
    batches = feature_stream(arguments, arguments.output)(images, features)
    answers = (_answers(model, batch, top) for batch in batches if batch.names)
    possible = _possible_values(model, images.names(), top) if form == "table" else {}
    with _opened(arguments.output) as file, contextlib.closing(batches):
        write_records(file, form, answers, possible)


def _set_rejection(model: Any, arguments: Arguments) -> None:
    given = arguments.given("min_familiarity", "unknown_label")
    if hasattr(model, "assess"):
        if model.unknown_label == -1:  # Python's default, which would be confusing in a table.
            model.set_params(unknown_label=UNKNOWN)
        model.set_params(**given)
        rejects = model.min_familiarity is not None and model.classes_ is not None
        if rejects and str(model.unknown_label) in map(str, model.classes_):
            raise ValueError(f"{model.unknown_label!r} is a class; give another --unknown-label")
    elif given:
        name = type(model).__name__
        raise ValueError(f"{arguments.model}: {name} has no familiarity; train with -r best")


def _chosen_format(arguments: Arguments) -> str:
    if arguments.format or not arguments.output:
        return arguments.format or "table"
    if (suffix := Path(arguments.output).suffix.lower()) not in _SUFFIXES:
        arguments.misuse(f"{arguments.output} must end in .csv or .jsonl, or else give --format")
    return _SUFFIXES[suffix]


@contextlib.contextmanager
def _opened(output: str | None) -> Iterator[IO[str]]:
    if not output:
        yield sys.stdout
        return
    partial = Path(f"{output}.partial")
    with replacing(output, "t", salvage=partial, encoding="utf-8", newline="") as file:
        yield file


def _possible_values(model: Any, paths: list[str], top: int) -> dict[str, list[Any]]:
    """What the columns of text may hold."""
    possible = {_headings(rank)[0]: list(model.classes_) for rank in range(top)}
    if hasattr(model, "assess"):
        possible["label"] = [*possible.get("label", [_FAMILIAR]), model.unknown_label]
    elif hasattr(model, "match_features"):
        possible["match"] = list(model.exemplar_names_)
    return possible | {"path": paths}


def _answers(model: Any, batch: "Batch", top: int) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {"path": batch.names}
    assessed = model.assess_features(batch.features) if hasattr(model, "assess") else None
    if top:
        scores = assessed[1] if assessed else model.predict_proba_features(batch.features)
        others = scores < scores.max(axis=1, keepdims=True)
        if (~others).sum() > len(scores):  # Where scores tie, the label of `predict` comes first.
            others = model.predict_features(batch.features)[:, None] != model.classes_
        for rank, classes in enumerate(np.lexsort((-scores, others))[:, :top].T):
            label, score = _headings(rank)
            columns[label] = model.classes_[classes].tolist()
            columns[score] = scores[np.arange(len(scores)), classes].tolist()
    if assessed:
        unknown = model.unknown_label
        columns["label"] = [
            label if top or label == unknown else _FAMILIAR for label in assessed.labels.tolist()
        ]
        columns["familiarity"] = assessed.familiarity.tolist()
    elif hasattr(model, "match_features"):
        matches = model.match_features(batch.features)
        columns["match"] = model.exemplar_names_[matches.exemplars[:, 0]].tolist()
        columns["cluster"] = matches.clusters.tolist()
        columns["distance"] = matches.distances[:, 0].tolist()
    return columns


def _headings(rank: int) -> tuple[str, str]:
    return (f"label_{rank + 1}", f"score_{rank + 1}") if rank else ("label", "score")
