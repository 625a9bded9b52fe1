"""A `RidgeModel` as the flat attributes that model files and pickles hold, and back."""

import dataclasses
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from artmap_nb import validation
from artmap_nb.validation import require, stored_array, stored_indices
from fastgabor.features.signature import BLOCKS, Signature
from fastgabor.recognizers.kernel_ridge.compression import STEP, Compression
from fastgabor.recognizers.kernel_ridge.examples import Examples, TrainingImages
from fastgabor.recognizers.kernel_ridge.growing_array import GrowingArray
from fastgabor.recognizers.kernel_ridge.layout import COLUMNS
from fastgabor.recognizers.kernel_ridge.model import RidgeModel
from fastgabor.recognizers.kernel_ridge.posterior import Posterior
from fastgabor.recognizers.kernel_ridge.similarity import Similarity, as_bytes, extra_values


def state_of(model: RidgeModel) -> dict[str, Any]:
    """Arrays and numbers, by name."""
    examples, similarity, posterior = model.examples, model.similarity, model.posterior
    compression = similarity.compression
    return {
        "examples_": examples.rows.values,
        "example_classes_": examples.classes,
        "labels_": examples.labels,
        "sample_weights_": examples.weights,
        "exemplar_names_": examples.names,
        "numbered_": examples.numbered,
        "rates_": similarity.rates,
        "weights_": similarity.weights,
        "mirror_": similarity.mirror,
        "own_": model.self_similarities,
        "penalty_": model.penalty,
        "relative_weights_": model.weights,
        "centres_": model.centres,
        "whitening_": posterior.whitening.values,
        "precisions_": posterior.precisions,
        "coefficients_": posterior.coefficients,
        "errors_": posterior.errors,
        "sharpness_": model.sharpness,
        "biases_": model.biases,
        "changes_": model.changes,
        "oddities_": model.oddities,
        "whole_scores_": model.whole_scores,
        "code_mean_": compression and compression.mean,
        "code_axes_": compression and [axes.astype(np.int16) for axes in compression.axes],
        "code_steps_": compression and compression.steps,
    }


def stored_examples(stored: SimpleNamespace) -> tuple[TrainingImages, Similarity, np.ndarray]:
    """The examples, their similarity and the centres' indices, checked. Every format has these."""
    require(isinstance(getattr(stored, "features_", None), Signature), "features_ is missing")
    width = as_bytes(np.zeros((0, stored.features_.count))).shape[1]
    rows = validation.as_kernel_input(
        stored_array(stored, "examples_", np.int8, None, width), np.int8
    )
    require(np.isfinite(extra_values(rows)).all(), "examples_ is not finite")
    count, classes = len(rows), validation.stored_classes(stored, "example_classes_")
    labels = stored_indices(stored, "labels_", count, len(classes))
    require(len(np.unique(labels)) == len(classes), "a class has no example")
    centres = stored_indices(stored, "centres_", None, count)
    require((np.diff(centres) > 0).all(), "centres_ is not sorted")
    for name in ("rates_", "weights_"):
        values = stored_array(stored, name, np.float64, len(BLOCKS))
        require(((values >= 0) & (values <= 1)).all(), f"{name} is out of range")
    names = np.full(count, None)
    if hasattr(stored, "numbered_"):
        names = stored_array(stored, "exemplar_names_", object, count)
        require(all(isinstance(name, str) for name in names), "exemplar_names_ is not text")
    images = TrainingImages(rows, classes[labels], np.ones(count), names, np.arange(count))
    mirror = _number(stored, "mirror_", 0, 1)
    return images, Similarity(stored.rates_, stored.weights_, mirror), centres


def model_of(stored: SimpleNamespace) -> RidgeModel:
    """The inverse of `state_of`. Raises ValueError unless the arrays are safe and make sense."""

    def table(
        name: str, *shape: int, dtype: DTypeLike = float, above: float = -np.inf
    ) -> np.ndarray:
        values = stored_array(stored, name, dtype, *shape)
        require(values.min() > above, f"{name} is out of range")
        return validation.as_kernel_input(values, dtype)

    images, similarity, centres = stored_examples(stored)
    images = images._replace(weights=table("sample_weights_", len(images.rows), above=0))
    examples = Examples.of(images, validation.stored_integer(stored, "numbered_", 0))
    shape = len(centres), len(examples.classes)
    posterior = Posterior(
        GrowingArray(table("whitening_", len(centres) * (len(centres) + 1) // 2, dtype=np.float32)),
        table("precisions_", len(centres), above=0),
        table("coefficients_", *shape),
        table("errors_", *shape),
    )
    similarity = dataclasses.replace(similarity, compression=_compression(stored))
    coded, has_extremes = similarity.coded(images.rows), extra_values(images.rows).size
    require(has_extremes or getattr(stored, "oddities_", ()) is None, "oddities_ is invalid")
    return RidgeModel(
        examples=examples,
        weights=table("relative_weights_", len(examples), above=0),
        similarity=similarity,
        codes=GrowingArray(coded.rows) if similarity.compression else examples.rows,
        norms=GrowingArray(coded.norms),
        self_similarities=table("own_", len(examples), dtype=np.float32),
        penalty=_number(stored, "penalty_", 1e-9, 1e3),
        centres=centres,
        posterior=posterior,
        sharpness=_number(stored, "sharpness_", 0, 1e9),
        biases=table("biases_", shape[1]),
        oddities=table("oddities_", len(centres)) if has_extremes else None,
        whole_scores=table("whole_scores_", len(centres)),
        changes=validation.stored_integer(stored, "changes_", 0),
    )


def _compression(stored: SimpleNamespace) -> Compression | None:
    if all(getattr(stored, f"code_{part}_", ()) is None for part in ("mean", "axes", "steps")):
        return None
    axes, listed = [], getattr(stored, "code_axes_", ())
    require(isinstance(listed, list) and len(listed) == len(BLOCKS), "code_axes_ is invalid")
    for block, given in zip(BLOCKS, listed, strict=True):
        one = stored_array(
            SimpleNamespace(code_axes_=given), "code_axes_", np.int16, block.entries, None
        )
        require(one.shape[1] % STEP == 0 and one.shape[1] <= len(one), "code_axes_ do not fit")
        axes.append(one.astype(np.float32))
    steps = stored_array(stored, "code_steps_", np.float64, len(BLOCKS))
    require(1 <= steps.min() <= steps.max() < 1e4, "code_steps_ is out of range")
    return Compression(stored_array(stored, "code_mean_", np.int8, COLUMNS), axes, steps)


def _number(stored: SimpleNamespace, name: str, low: float, high: float) -> float:
    value = getattr(stored, name, None)
    require(isinstance(value, float) and low <= value <= high, f"{name} is missing or invalid")
    return getattr(stored, name)
