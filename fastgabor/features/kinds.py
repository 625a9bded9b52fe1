"""The kinds of feature, by name."""

import functools
from typing import Any

import numpy as np

from fastgabor.features.base import Features
from fastgabor.features.c1 import C1
from fastgabor.features.edges import Edges
from fastgabor.features.energy import Energy
from fastgabor.features.linear import Linear
from fastgabor.features.options import OPTIONS, given_options
from fastgabor.features.texture import Texture

KINDS: dict[str, type[Features]] = {
    kind.kind: kind for kind in (Linear, Energy, Edges, C1, Texture)
}
_NAME_ORDER = {"channel": 0, "band": 0, "level": 1, "filter": 2, "wavelength": 3, "angle": 4}


def make_features(kind: str | None = None, **options: Any) -> Features:
    """A kind with its settings checked. An option that is None takes its default."""
    try:
        hash((kind, *options.values()))
    except TypeError:
        return _made.__wrapped__(kind, **options)
    return _made(kind, **options)


@functools.lru_cache(16, typed=True)  # Checking the settings takes as long as a small image.
def _made(kind: str | None, **options: Any) -> Features:
    if (kind := "linear" if kind is None else kind) not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(KINDS)}; not {kind!r}")
    for name in options.keys() - OPTIONS.keys() - {"bands", "band_names"}:
        raise TypeError(f"there is no option {name!r}; features have {', '.join(OPTIONS)}")
    given = given_options(options)
    for name in given.keys() - KINDS[kind].__dataclass_fields__.keys():
        raise ValueError(f"{name} does not apply to kind={kind!r}")
    return KINDS[kind](**given)


def features_of(estimator: Any) -> Features:
    """The features of an estimator that inherits `FeatureOptions`, with the bands that it saw."""
    options = {name: getattr(estimator, name) for name in OPTIONS}
    if bands := vars(estimator).get("bands_"):
        options |= {"color": "bands", "bands": bands}
        options["band_names"] = tuple(vars(estimator).get("band_names_", ()))
    return make_features(**options)


def feature_index(kind: str = "linear", **options: Any) -> np.recarray:
    """Say what each column of `extract(images, kind=kind, **options)` is.

    Parameters
    ----------
    kind, **options
        As for `extract`. With `color="bands"`, also give their number, as in `bands=6`.

    Returns
    -------
    recarray
        One record for each feature, which `pandas.DataFrame` takes as it is. Its fields are those
        of the following that apply.

        - `filter` is the row of `bank.parameters`.
        - `wavelength` is in pixels of the resized image, and `angle` in degrees clockwise from
          vertical stripes. A bank from `from_kernels` has neither.
        - `channel` comes with `color=True`, and `band` with `color="bands"`.
        - `row` and `column` are the place in a map, and `level` is the level of the pyramid.
        - `part` is "real" or "imaginary", and `statistic` is "mean" or "deviation".
        - `scale` and `harmonic` replace `filter` if `rotation_invariant` is set.
        - C1 has an `orientation`, and a `band` for its pair of filter sizes. The latter is called
          `scale_band` if the image has bands too.

    Examples
    --------
    >>> index = feature_index()
    >>> index.dtype.names, index[1132].item()[:3]
    (('filter', 'row', 'column', 'wavelength', 'angle'), (1, 7, 22))
    """
    return make_features(kind, **options).index()


def feature_names(features: Features) -> np.ndarray:
    """A name for each column, such as `band2_wavelength5.1_angle45_mean`. No two are alike."""
    index = features.index()
    fields = sorted(index.dtype.names or (), key=lambda name: _NAME_ORDER.get(name, 9))
    parts = {name: _spelt(name, index[name]) for name in fields}
    if features.band_names:
        parts["band"] = [features.band_names[band] for band in index["band"].tolist()]
    # A filter's number is needed only where its wavelength and angle do not tell it from others.
    for needless in (("filter", "scale", "orientation"), ()):
        columns = [part for name, part in parts.items() if name not in needless]
        names = list(map("_".join, zip(*columns, strict=True)))
        if "wavelength" in parts and len(set(names)) == len(names):
            break
    return np.array(names, object)


def _spelt(field: str, values: np.ndarray) -> list[str]:
    distinct, places = np.unique(values, return_inverse=True)
    form = {"U": "{}", "f": field + "{:.4g}"}.get(values.dtype.kind, field + "{}")
    return np.array([form.format(value) for value in distinct.tolist()], object)[places].tolist()
