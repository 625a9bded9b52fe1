"""The kinds of feature, by name."""

import dataclasses
from typing import Any

import numpy as np

from fastgabor.features.base import Features
from fastgabor.features.c1 import C1
from fastgabor.features.edges import Edges
from fastgabor.features.energy import Energy
from fastgabor.features.linear import Linear
from fastgabor.features.texture import Texture

KINDS: dict[str, type[Features]] = {
    kind.kind: kind for kind in (Linear, Energy, Edges, C1, Texture)
}
OPTIONS = ("kind", "bank", "size", "grid", "color", "levels", "rotation_invariant", "engine")


def make_features(kind: str = "linear", **options: Any) -> Features:
    """A kind with its settings checked. An option that is None or False takes its default."""
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(KINDS)}; not {kind!r}")
    given = {
        name: value for name, value in options.items() if value is not None and value is not False
    }
    for name in given.keys() - {field.name for field in dataclasses.fields(KINDS[kind])}:
        raise ValueError(f"{name} does not apply to kind={kind!r}")
    return KINDS[kind](**given)


def features_of(estimator: Any) -> Features:
    """The features of an object that has each of `OPTIONS` as an attribute."""
    return make_features(**{name: getattr(estimator, name) for name in OPTIONS})


def feature_index(kind: str = "linear", **options: Any) -> np.recarray:
    """Say what each column of `extract(images, kind=kind, **options)` is.

    Returns a record array with one record a feature, which `pandas.DataFrame` takes as it is.
    `bank.parameters[filter]` describes a filter.

    >>> index = feature_index()
    >>> index.dtype.names, index[1132].item()
    (('filter', 'row', 'column'), (1, 7, 22))
    """
    return make_features(kind, **options).index()
