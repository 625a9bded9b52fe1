"""What is done to each image: from a caller's options to an `Extractor`, and on to a record."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastgabor.extraction.extractor import Extractor
from fastgabor.extraction.results import OnError
from fastgabor.features.base import Features
from fastgabor.features.kinds import feature_names, make_features
from fastgabor.features.options import given_options
from fastgabor.filters.bank import GaborBank
from fastgabor.io.inputs import Images, Inputs

# Format 1 records these always. Others are left out at their defaults, so its outputs still match.
_ALWAYS_RECORDED = (
    "kind",
    "bank",
    "size",
    "grid",
    "color",
    "levels",
    "rotation_invariant",
    "engine",
)
_READING_OPTIONS = ("channel_axis", "alpha")


def make_extractor(
    options: dict[str, Any], pca: object, mask: Images | None, on_error: OnError, n_jobs: int | None
) -> Extractor:
    """The extractor that these options describe. Faulty options are refused."""
    features, projection = (
        (make_features(**options), None) if pca is None else _features_and_projection(pca, options)
    )
    features.check_mask(mask)
    extractor = Extractor(features, projection, on_error, n_jobs)
    if features.color != "bands" and features.channel_axis is None:  # The width is known already.
        _check_projection(extractor)
    return extractor


def with_inputs(
    extractor: Extractor, images: Images, mask: Images | None
) -> tuple[Extractor, Inputs]:
    """The extractor with its number of bands settled, and the inputs."""
    features, inputs = extractor.features.open(images, mask, extractor.on_error == "skip")
    _check_projection(extractor := dataclasses.replace(extractor, features=features))
    return extractor, inputs


def row_length(extractor: Extractor) -> int:
    return getattr(extractor.transform, "count", extractor.features.count)


def column_names(extractor: Extractor) -> Sequence[str]:
    if extractor.transform:
        return [f"pca{index}" for index in range(row_length(extractor))]
    return feature_names(extractor.features).tolist()


def described(extractor: Extractor) -> dict[str, Any]:
    """The settings as plain values, for an output's record."""
    defaults = {field.name: field.default for field in dataclasses.fields(extractor.features)}
    settings = {
        name: _described_bank(value) if name == "bank" else np.asarray(value).tolist()
        for name, value in extractor.features.options().items()
        if name in _ALWAYS_RECORDED or value != defaults[name]
    }
    projection: Any = extractor.transform
    return settings | {"pca": projection and projection.described()}


def _described_bank(bank: GaborBank) -> dict[str, Any]:
    # Rounded, because exp and cos differ in the last bit between the machines that share a job.
    digest = hashlib.sha256()
    for kernel in map(bank.kernel, range(len(bank))):
        scale = abs(kernel).max() or 1
        digest.update(f"{kernel.shape} {scale:.7g}".encode())
        digest.update(np.rint(kernel.view(float) * (1e7 / scale)).astype("<i4").data)
    known = {
        name: [float(f"{value:.10g}") for value in bank.parameters[name]]
        for name in bank.parameters.dtype.names or ()
        if not np.isnan(bank.parameters[name]).any()
    }
    return {"filters": len(bank), "complex": bank.is_complex, "sha256": digest.hexdigest(), **known}


def _features_and_projection(pca: object, options: dict[str, Any]) -> tuple[Features, Any]:
    """The features that a PCA was fitted on, if it knows them, or else those of the options."""
    from fastgabor.batch.projection import Projection  # Other jobs do without scikit-learn.

    if (projection := Projection(pca)).features is None:
        return make_features(**options), projection
    fitted, given = projection.features.options(), given_options(options)
    reading = {name: given.pop(name) for name in _READING_OPTIONS if name in given}
    for name, value in given.items():
        if value != fitted.get(name):
            raise ValueError(f"pca was fitted with {name}={fitted.get(name)!r}, not {value!r}")
    return dataclasses.replace(projection.features, **reading), projection


def _check_projection(extractor: Extractor) -> None:
    projection: Any = extractor.transform
    if projection and (length := len(projection.mean)) != (count := extractor.features.count):
        raise ValueError(
            f"pca was fitted on {length:,} features, but these settings give {count:,}"
        )
