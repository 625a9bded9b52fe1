"""What a `Recognizer` answers with."""

from typing import NamedTuple, TypeVar

import numpy as np

Columns = TypeVar("Columns", bound=NamedTuple)


class Neighbors(NamedTuple):
    """What `Recognizer.match` finds: (images, k) arrays, nearest first.

    Attributes
    ----------
    exemplars : ndarray
        Indices into the model's `exemplar_names_`.
    names : ndarray
        The examples' paths, or "image 7" for the eighth image given if it had none.
    labels : ndarray or None
        Their classes; None for a model without labels.
    distances : ndarray
        0 for the same image, and 1 or more for unrelated ones.
    """

    exemplars: np.ndarray
    names: np.ndarray
    labels: np.ndarray | None
    distances: np.ndarray


class Assessment(NamedTuple):
    """What `Recognizer.assess` finds, with a row for each image.

    Attributes
    ----------
    labels : ndarray
        As from `Recognizer.predict`.
    probabilities : ndarray or None
        As from `Recognizer.predict_proba`; None for a model without labels.
    familiarity : ndarray
        As from `Recognizer.familiarity`.
    """

    labels: np.ndarray
    probabilities: np.ndarray | None
    familiarity: np.ndarray


def joined(parts: list[Columns]) -> Columns:
    """Several named tuples of arrays as one, with the arrays of each field concatenated."""
    columns = zip(*parts, strict=True)
    return parts[0]._make(None if part[0] is None else np.concatenate(part) for part in columns)
