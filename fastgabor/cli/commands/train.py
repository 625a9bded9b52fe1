"""Train a recogniser on labelled images, and save it for `predict`.

IMAGES is a folder or archive with one subfolder for each class, or a CSV file
of paths and labels. Of a set with train, val and test parts, only the first is
learnt. With --no-labels, IMAGES is any input of `extract`: good parts, say,
so that `predict` flags the others.

  fastgabor train pets/ -o pets.model
  fastgabor train more/ -o pets.model --update    # more/rabbit/ ...
  fastgabor train blurred/ -o pets.model --remove
  fastgabor train good/ -o tiles.model --no-labels
  fastgabor train labels.csv -o pets.model --recognizer artmap --set n_voters=5
"""

import argparse
import ast
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import fastgabor
from fastgabor.cli import options
from fastgabor.cli.arguments import Arguments
from fastgabor.cli.models import UNKNOWN, load_recognizer
from fastgabor.cli.outputs import check_outputs
from fastgabor.io.words import counted, listed
from fastgabor.recognizers import DEFAULT, RECOGNIZERS, make_recognizer
from fastgabor.storage.atomic import updating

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
    add("--no-labels", action="store_true", help="learn the images as one class (best, expert)")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--update", action="store_true", help="teach MODEL further images and classes")
    add("--remove", action="store_true", help="make MODEL forget these images (best)")
    add("--overwrite", action="store_true", help="replace MODEL if it exists")
    options.add_running(parser)
    options.add_features(parser)


def run(arguments: Arguments) -> None:
    started, output = time.monotonic(), arguments.output
    from fastgabor.cli.streams import feature_stream

    with arguments.as_misuse():
        model = _new_model(arguments)
    overwrite = arguments.overwrite or not model
    check_outputs([output], [arguments.images], overwrite=overwrite)
    with updating(output, lambda: arguments.note(f"waiting for another writer of {output}")):
        check_outputs([output], [], overwrite=overwrite)  # That writer may have made it.
        model = model or load_recognizer(output)
        usual_jobs, before = model.n_jobs, _example_labels(model)
        model.set_params(n_jobs=arguments.jobs)
        stream = feature_stream(arguments, output)
        if not arguments.remove:
            learn = model.partial_fit_with if arguments.update else model.fit_with
            learn(stream, *_examples(arguments, model))
        elif hasattr(model, "remove_with"):
            model.remove_with(stream, _named_images(arguments.images))
        else:
            raise ValueError(f"{output}: {type(model).__name__} cannot forget; train it anew")
        fastgabor.save(model.set_params(n_jobs=usual_jobs), output)
    work = f"{_what_was_learnt(arguments, model, before)} in {time.monotonic() - started:.1f} s"
    if model.classes_ is not None:
        work += f"; its classes {listed(model.classes_, _CLASSES_SHOWN)}"
    arguments.summarise(f"{type(model).__name__} {work}")


def setting(text: str) -> tuple[str, object]:
    name, value = text.split("=", 1)
    try:
        return name.replace("-", "_"), ast.literal_eval(value)
    except (ValueError, SyntaxError):  # A bare word, such as ica.
        return name.replace("-", "_"), value


def _new_model(arguments: Arguments) -> Any:
    """The recogniser that the command line asks for; None if it is to come from MODEL."""
    given = options.chosen_features(arguments) | dict(arguments.set)
    if arguments.update or arguments.remove:
        if given or arguments.recognizer:
            option = "--update" if arguments.update else "--remove"
            raise ValueError(f"{option} keeps the model's recogniser and settings")
        return None
    model = make_recognizer(name := arguments.recognizer or DEFAULT)
    for parameter in given.keys() - (known := model.get_params()):
        raise ValueError(f"the recogniser {name} has no {parameter}, only {', '.join(known)}")
    model.set_params(**given).make_features()
    return model


def _named_images(given: str) -> str | list[str]:
    """Any input of `extract`, or the images of a table, whatever their labels."""
    from fastgabor.io.labelled import read_labelled_set

    return read_labelled_set(given).items if given.lower().endswith(".csv") else given


def _examples(arguments: Arguments, model: Any) -> tuple[str | list[str], Sequence[object] | None]:
    from fastgabor.io.labelled import read_labelled_set

    if arguments.update and arguments.no_labels != (model.classes_ is None):
        advice = "no classes, so add" if model.classes_ is None else "classes, so leave out"
        raise ValueError(f"{arguments.output} has {advice} --no-labels")
    if arguments.no_labels:
        if model.__sklearn_tags__().target_tags.required:
            arguments.misuse("--no-labels needs --recognizer best or expert")
        if not arguments.images.lower().endswith(".csv"):
            return _training_folder(arguments), None
    whole = read_labelled_set(arguments.images)
    check_outputs([arguments.output], whole.items, overwrite=True)  # Also those not for training.
    paths, labels, *_ = whole.training()
    if others := sorted({*(whole.parts or ())} - {"train"}):
        share = f"{len(paths):,} of {len(whole.items):,} images"
        arguments.note(f"using only the training part ({share}), not {' or '.join(others)}")
    if UNKNOWN in labels and _marks_unfamiliar_images(arguments, model):
        arguments.note(
            f"leaving out the images that are still {UNKNOWN} ({labels.count(UNKNOWN):,})",
        )
        paths = [path for path, label in zip(paths, labels, strict=True) if label != UNKNOWN]
        labels = [label for label in labels if label != UNKNOWN]
    if arguments.no_labels:
        return paths, None
    if arguments.update:
        return paths, _spelt_as_known(labels, model.classes_)
    if len(set(labels)) == 1:  # Most often the folder is one level too high.
        problem = f"its only class is {labels[0]!r}; two are needed, or else --no-labels"
        raise ValueError(f"{arguments.images}: {problem}")
    return paths, labels


def _marks_unfamiliar_images(arguments: Arguments, model: Any) -> bool:
    """Whether IMAGES is a table from `predict`, in which `UNKNOWN` is no class."""
    classes, table = model.classes_ if arguments.update else None, Path(arguments.images)
    if table.suffix.lower() != ".csv" or not table.is_file():
        return False
    with table.open("rb") as file:
        return b"familiarity" in file.readline() and (
            classes is None or UNKNOWN not in classes.tolist()
        )


def _training_folder(arguments: Arguments) -> str:
    """Sets for inspection come as train/ and test/, and their flawed parts must not be learnt."""
    from fastgabor.io.labelled import part_named

    folder = Path(arguments.images)
    names = [path.name for path in folder.iterdir() if path.is_dir()] if folder.is_dir() else []
    parts = {part: name for name in names if (part := part_named(name))}
    if "train" not in parts or len(parts) == 1:
        return arguments.images
    arguments.note(f"using only the training part, {folder / parts['train']}")
    return str(folder / parts["train"])


def _spelt_as_known(labels: list[str], classes: Any) -> Sequence[object]:
    """Folders and tables hold text, but a model from Python may have numbers for classes."""
    from fastgabor.io.labels import check_spelling

    if classes.dtype.kind not in "biuf":
        check_spelling([("the new images", label) for label in labels], map(str, classes))
        return labels
    known = {str(label): label for label in classes.tolist()}
    try:
        return [known[label] if label in known else int(label) for label in labels]
    except ValueError:
        raise ValueError("the model's classes are numbers, so the labels must be too") from None


def _example_labels(model: Any) -> list[object] | None:
    """The label of each example that the model keeps, or None if it does not keep them."""
    if not hasattr(model, "examples_"):
        return None
    labels = model.exemplar_labels_
    return [None] * len(model.examples_) if labels is None else labels.tolist()


def _what_was_learnt(arguments: Arguments, model: Any, before: list[object] | None) -> str:
    """How many of the images that were read were new, corrected, repeated or forgotten."""
    read = arguments.total - arguments.skipped
    before, after = before or [], _example_labels(model)
    count = read if after is None else abs(len(after) - len(before))
    images = counted(count, "more image" if arguments.update else "image")
    if arguments.remove:
        return f"forgot {images}"
    corrected = sum(old != new for old, new in zip(before, after or (), strict=False))
    counts = {"corrected": corrected, "repeated": read - count - corrected}
    rest = ", ".join(f"{number:,} {what}" for what, number in counts.items() if number)
    return f"learnt {images}" + f" ({rest})" * bool(rest)
