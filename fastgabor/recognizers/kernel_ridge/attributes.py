"""A `Memory` as the flat attributes that model files and pickles hold, and back."""

import dataclasses
import types
from typing import Any

import numpy as np

from artmap_nb import validation
from artmap_nb.runtime.libraries import serial_libraries
from artmap_nb.validation import require, stored_array, stored_indices
from fastgabor.features.signature import BLOCKS, Signature
from fastgabor.recognizers.kernel_ridge.examples import Examples, Given, first_copies
from fastgabor.recognizers.kernel_ridge.growing_array import Growing
from fastgabor.recognizers.kernel_ridge.model import Memory
from fastgabor.recognizers.kernel_ridge.posterior import Posterior
from fastgabor.recognizers.kernel_ridge.similarity import Similarity, appendix, as_bytes
from fastgabor.recognizers.kernel_ridge.weighting import choose_similarity


def state_of(memory: Memory) -> dict[str, Any]:
    """Arrays and numbers, by name."""
    examples, similarity, posterior = memory.examples, memory.similarity, memory.posterior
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
        "own_": memory.own,
        "penalty_": memory.penalty,
        "typical_weight_": memory.typical_weight,
        "centres_": memory.centres,
        "whitening_": posterior.whitening.values,
        "precisions_": posterior.precisions,
        "coefficients_": posterior.coefficients,
        "errors_": posterior.errors,
        "sharpness_": memory.sharpness,
        "biases_": memory.biases,
        "changes_": memory.changes,
        "coef_": memory.format_1 and memory.format_1[0],
        "intercept_": memory.format_1 and memory.format_1[1],
    }


def memory_of(state: dict[str, Any], features: Signature, n_jobs: int | None) -> Memory:
    """The memory of which `state_of` made the state, or that of a model of format 1.

    Raises ValueError unless the arrays are safe for kernels and make sense.
    """
    stored, old = types.SimpleNamespace(**state), state.keys() <= _FORMAT_1
    width = as_bytes(np.zeros((0, features.count))).shape[1]
    count = len(rows := stored_array(stored, "examples_", np.int8, None, width))
    rows = validation.as_kernel_input(rows, np.int8)
    require(np.isfinite(appendix(rows)).all(), "examples_ is not finite")
    named = stored if old else types.SimpleNamespace(classes_=state.get("example_classes_"))
    classes = validation.stored_classes(named)
    labels = stored_indices(stored, "labels_", count, len(classes))
    require(len(np.unique(labels)) == len(classes), "a class has no example")
    centres = stored_indices(stored, "centres_", None, count)
    require((np.diff(centres) > 0).all(), "centres_ is not sorted")
    for name in ("rates_", "weights_"):
        values = stored_array(stored, name, np.float64, len(BLOCKS))
        require(((values >= 0) & (values <= 1)).all(), f"{name} is out of range")
    similarity = Similarity(stored.rates_, stored.weights_, _number(stored, "mirror_", 0, 1))

    def table(name: str, *shape: int, dtype: Any = np.float64, positive: bool = False) -> Any:
        values = stored_array(stored, name, dtype, *shape)
        require(not positive or values.min() > 0, f"{name} is out of range")
        return validation.as_kernel_input(values, dtype)

    shape, format_1 = (len(centres), len(classes)), None
    if old or state.get("coef_", ()) is not None or state.get("intercept_", ()) is not None:
        format_1 = table("coef_", *shape), table("intercept_", len(classes))
    if old:
        given = Given(rows, classes[labels], np.ones(count), np.full(count, None), np.arange(count))
        return _from_format_1(given, similarity, centres, format_1, n_jobs)

    names = stored_array(stored, "exemplar_names_", object, count)
    weights = table("sample_weights_", count, positive=True)
    posterior = Posterior(
        Growing(table("whitening_", len(centres) * (len(centres) + 1) // 2, dtype=np.float32)),
        table("precisions_", len(centres), positive=True),
        table("coefficients_", *shape),
        table("errors_", *shape),
    )
    require(all(isinstance(name, str) for name in names), "exemplar_names_ is not text")
    given = Given(rows, classes[labels], weights, names, np.arange(count))
    return Memory(
        Examples.of(given, validation.stored_integer(stored, "numbered_", 0)),
        similarity,
        table("own_", count, dtype=np.float32),
        _number(stored, "penalty_", 1e-9, 1e3),
        _number(stored, "typical_weight_", 1e-300, 1e300),
        centres,
        posterior,
        _number(stored, "sharpness_", 0, 1e9),
        table("biases_", len(classes)),
        validation.stored_integer(stored, "changes_", 0),
        format_1,
    )


def labelling_of(state: dict[str, Any], memory: Memory) -> tuple[bool, np.ndarray | None]:
    """Whether a model has labels, and the classes that were declared to it."""
    if state.keys() <= _FORMAT_1:
        return True, None
    require(isinstance(state.get("labelled_"), bool), "labelled_ is missing or invalid")
    if (declared := state.get("declared_", ())) is not None:
        validation.stored_classes(types.SimpleNamespace(classes_=declared))
        validation.merge_classes(memory.examples.classes, declared)
    return state["labelled_"], declared


_FORMAT_1 = {
    *("classes_", "examples_", "labels_", "centres_", "coef_", "intercept_"),
    *("rates_", "weights_", "mirror_"),
}


def _number(stored: Any, name: str, low: float, high: float) -> float:
    value = getattr(stored, name, None)
    require(isinstance(value, float) and low <= value <= high, f"{name} is missing or invalid")
    return getattr(stored, name)


@serial_libraries()
def _from_format_1(
    given: Given, similarity: Similarity, centres: np.ndarray, logits: Any, n_jobs: int | None
) -> Memory:
    """Format 1 kept only what gives the logits, so the regression is solved again.

    It also counted an image each time that it was given, which would make every example seem to
    have a twin. Copies become one example, whose coefficients are their sum.
    """
    firsts = first_copies(given.rows, given.rows)
    # An image with two labels stays twice, since the logits need every class.
    pairs = np.c_[firsts, np.unique(given.labels, return_inverse=True)[1]]
    _, kept, groups = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
    kept, places = np.unique(kept[groups.ravel()], return_inverse=True)
    examples = Examples.of(given.take(kept))
    centres, merged = np.unique(places[centres], return_inverse=True)
    coefficients = np.zeros((len(centres), len(examples.classes)))
    np.add.at(coefficients, merged, logits[0])
    penalty = choose_similarity(examples.rows.values, examples.labels, examples.weights, n_jobs)[1]
    memory = Memory.solved(examples, similarity, penalty, centres.astype(np.int64), n_jobs)
    return dataclasses.replace(memory, format_1=(coefficients, logits[1]))
