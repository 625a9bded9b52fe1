"""Models that are trained already, and that `evaluate` scores as they are."""

import os
from collections.abc import Iterator, Mapping

import numpy as np

from fastgabor.experiments.methods import Method, Rows
from fastgabor.io.items import is_path
from fastgabor.io.labels import check_spelling
from fastgabor.io.words import listed
from fastgabor.recognizers.base import ImageClassifier, check_trained
from fastgabor.recognizers.kernel_ridge.examples import first_copies
from fastgabor.recognizers.kernel_ridge.recognizer import Recognizer
from fastgabor.recognizers.kernel_ridge.similarity import as_bytes
from fastgabor.storage.files import load

Saved = ImageClassifier | str | os.PathLike[str]
SavedModels = Saved | list[Saved] | tuple[Saved, ...] | Mapping[str, Saved] | None


def as_methods(models: SavedModels) -> dict[str, Method]:
    """A trained recogniser or its file, or several. Each goes by its file's name, or its key."""
    if models is None:
        return {}
    if not isinstance(models, Mapping):
        named = enumerate(models, 1) if isinstance(models, list | tuple) else [("", models)]
        models = {
            os.fspath(m) if isinstance(m, str | os.PathLike) else f"model {n}".strip(): m
            for n, m in named
        }
    methods = {}
    for name, given in models.items():
        model = check_trained(load(given) if is_path(given) else given, name)
        if model.classes_ is None:
            raise ValueError(f"{name}: this {type(model).__name__} has learnt no labels")
        methods[str(name)] = Method(model.features_, model, trained=True)
    return methods


def as_labels(
    answers: np.ndarray, labels: np.ndarray, test: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """A saved model's answers as the images' labels: a folder's "3" is the model's 3.

    Turning an image away counts as right if the model never learnt its class.
    """
    spelt = {str(label): label for label in np.unique(labels).tolist()}
    classes, given = set(map(str, known.tolist())), []
    for answer, truth in zip(answers.tolist(), labels[test].tolist(), strict=True):
        if str(answer) in classes:
            given.append(spelt.get(str(answer), answer))
        else:
            given.append("(turned away)" if str(truth) in classes else truth)
    return np.array(given, object)


def unknown_classes(name: str, model: ImageClassifier, labels: np.ndarray) -> Iterator[str]:
    """A note on the labels that a saved model cannot give. It refuses what looks like a typo."""
    known, given = model.classes_.astype(str), np.unique(labels).astype(str)
    check_spelling((("the images", label) for label in given.tolist()), known.tolist())
    unknown, rejects = np.setdiff1d(given, known), getattr(model, "min_familiarity", None)
    if len(unknown) == len(given) and not rejects:
        raise ValueError(f"{name} knows none of the images' classes, but only {listed(known)}")
    if len(unknown):
        verdict = "right if it turns them away" if rejects else "wrong"
        yield f"Classes that {name} never learnt {listed(unknown)}. They count as {verdict}."


def learnt_already(
    name: str, model: ImageClassifier, rows: Rows, part: str | None
) -> Iterator[str]:
    """A note on the scored images that a saved model was trained on. Only a `Recognizer` knows."""
    if isinstance(model, Recognizer):
        if count := int((first_copies(as_bytes(np.asarray(rows)), model.examples_) >= 0).sum()):
            yield f"{name} has learnt {count:,} of the scored images, which flatters it."
    elif part == "all":
        yield f"Any of these images that {name} has learnt flatters it."
