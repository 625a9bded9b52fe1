"""Train a recogniser on labelled images, and save it for `predict`.

IMAGES is a folder with one subfolder for each class, or a CSV file of paths
and labels.

  fastgabor train pets/ -o pets.model
  fastgabor train labels.csv -o pets.model --recognizer artmap --set n_voters=5
  fastgabor train more/ -o pets.model --update    # more/rabbit/ ...
  fastgabor train faces/ -o faces.model --recognizer expert --no-labels

Exit status: 0 done, 1 failed, 2 misuse, 3 done but files were skipped,
130 interrupted.
"""

import argparse
import ast
import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fastgabor.cli import inputs, options
from fastgabor.cli.models import load_recognizer
from fastgabor.cli.outputs import check_output
from fastgabor.cli.records import encodable, printable
from fastgabor.recognizers import DEFAULT, RECOGNIZERS, make_recognizer

if TYPE_CHECKING:
    from fastgabor.recognizers.base import ImageClassifier

_CLASSES_SHOWN = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("images", metavar="IMAGES", help="a folder of class folders, or a CSV of paths and labels")
    add("-o", "--output", required=True, metavar="MODEL", help="the file to write")
    add("-r", "--recognizer", choices=RECOGNIZERS, help=f"default: {DEFAULT}")
    add(
        "--set",
        type=setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a parameter of the recogniser's Python class; may be repeated",
    )
    add("--no-labels", action="store_true", help="only remember the images (expert)")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--update", action="store_true", help="teach MODEL further images and classes")
    add("--overwrite", action="store_true", help="replace MODEL if it exists")
    inputs.add_reading(parser)
    options.add_jobs(parser)
    options.add_features(parser)
    parser.set_defaults(kind=None, misuse=parser.error)  # Each recogniser has its own kind.


def run(arguments: argparse.Namespace) -> int:
    from fastgabor.storage.files import save

    started = time.monotonic()
    try:
        model = _new_model(arguments)
    except (ValueError, TypeError) as error:
        arguments.misuse(str(error))
    check_output(arguments.output, overwrite=arguments.overwrite or arguments.update)
    model = model or load_recognizer(arguments.output)
    items, labels = _examples(arguments, model)
    reader, usual_jobs = inputs.Reader(arguments), model.n_jobs
    model.set_params(n_jobs=arguments.jobs)
    (model.partial_fit_with if arguments.update else model.fit_with)(reader.batches, items, labels)
    save(model.set_params(n_jobs=usual_jobs), arguments.output)
    if not arguments.quiet:
        count = reader.total - len(reader.failures)
        learnt = f"learnt {count:,} {'more ' * arguments.update}image{'s' * (count != 1)}"
        work = f"{type(model).__name__} {learnt} in {time.monotonic() - started:.1f} s"
        print(encodable(f"{arguments.output}: {work}{_known_classes(model)}", sys.stdout))
    return reader.status()


def setting(text: str) -> tuple[str, Any]:
    name, value = text.split("=", 1)
    try:
        return name.replace("-", "_"), ast.literal_eval(value)
    except (ValueError, SyntaxError):  # A bare word, such as ica.
        return name.replace("-", "_"), value


def _new_model(arguments: argparse.Namespace) -> "ImageClassifier | None":
    """The recogniser that the command line asks for; None if it is to come from MODEL."""
    from artmap_nb.runtime.threads import check_n_jobs

    check_n_jobs(arguments.jobs)
    chosen = options.chosen_features(arguments).items()
    given = {name: value for name, value in chosen if value is not None and value is not False}
    given |= dict(arguments.set)
    if arguments.update:
        if given or arguments.recognizer:
            raise ValueError("--update keeps the model's recogniser and settings")
        return None
    model = make_recognizer(name := arguments.recognizer or DEFAULT)
    for parameter in given.keys() - (known := model.get_params()):
        raise ValueError(f"the recogniser {name} has no {parameter}, only {', '.join(known)}")
    model.set_params(**given).make_features()
    return model


def _examples(
    arguments: argparse.Namespace, model: "ImageClassifier"
) -> tuple[Sequence[Any], Sequence[Any] | None]:
    from fastgabor.batch.inputs import expand
    from fastgabor.images.labelled import read_labelled

    if arguments.update and arguments.no_labels != (model.classes_ is None):
        advice = "no classes, so add" if model.classes_ is None else "classes, so leave out"
        raise ValueError(f"{arguments.output} has {advice} --no-labels")
    if arguments.no_labels:
        if model.__sklearn_tags__().target_tags.required:
            arguments.misuse("--no-labels needs --recognizer expert")
        return list(expand(arguments.images)), None
    paths, labels = read_labelled(arguments.images)
    if arguments.update:
        return paths, _spelt_as_known(labels, model.classes_)
    if len(set(labels)) == 1:  # Most often the folder is one level too high.
        raise ValueError(f"{arguments.images}: its only class is {labels[0]!r}; two are needed")
    return paths, labels


def _spelt_as_known(labels: list[str], classes: Any) -> Sequence[Any]:
    """Folders and tables hold text, but a model from Python may have numbers for classes."""
    from fastgabor.images.labelled import check_spelling

    if classes.dtype.kind not in "iuf":
        check_spelling([("the new images", label) for label in labels], map(str, classes))
        return labels
    try:
        return list(map(int, labels))
    except ValueError:
        raise ValueError("the model's classes are numbers, so the labels must be too") from None


def _known_classes(model: "ImageClassifier") -> str:
    if model.classes_ is None:
        return ""
    names = [printable(str(label)) for label in model.classes_[:_CLASSES_SHOWN]]
    more = " ..." * (len(model.classes_) > _CLASSES_SHOWN)
    return f"; its classes ({len(model.classes_):,}): {', '.join(names)}{more}"
