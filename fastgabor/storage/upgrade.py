"""Migrations: from the state that an earlier release stored to the state that this one stores.

A state holds an estimator's parameters and fitted attributes by name. `load` upgrades the states in
a model file, and a class's `__setstate__` upgrades that of a pickle. Pickles carry no version, so a
migration recognises an old state by what it holds, and returns any other unchanged.

Estimators import this module, so a migration imports what it needs only when it runs.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

State = dict[str, Any]


def upgraded(name: str, state: State) -> State:
    """The state of an estimator of the class `name`, as this release would have stored it."""
    return MIGRATIONS[name](state) if name in MIGRATIONS else state


def _recognizer(state: State) -> State:
    """Formats 1 and 2 have `coef_`. In format 2 it is None, unless the model came from format 1."""
    if "coef_" not in state:
        return state
    state = _recognizer_from_2(state) if state["coef_"] is None else _recognizer_from_1(state)
    old = ("classes_", "coef_", "intercept_", "typical_weight_")
    return _with_old_scores({name: value for name, value in state.items() if name not in old})


def _recognizer_from_2(state: State) -> State:
    """Format 2 had no compression and no bounds on weights."""
    new = dict.fromkeys(("code_mean_", "code_axes_", "code_steps_"))
    return state | new | {"relative_weights_": state["sample_weights_"] / state["typical_weight_"]}


def _with_old_scores(state: State) -> State:
    """Earlier releases scored the examples by shortcuts, which the model keeps until it learns."""
    from fastgabor.recognizers.kernel_ridge import attributes, calibration
    from fastgabor.recognizers.kernel_ridge.layout import COLUMNS

    count, has_extremes = len(state["centres_"]), state["examples_"].shape[1] > COLUMNS
    state |= {
        "whole_scores_": np.zeros(count),
        "oddities_": np.zeros(count) if has_extremes else None,
    }
    model = attributes.model_of(SimpleNamespace(**state))
    (means, variances), labels = model.left_out(), model.examples.labels[model.centres]
    means[np.arange(count), labels] *= calibration.shortfalls(np.bincount(labels))[labels]
    state["whole_scores_"] = model.scorer.left_out_scores(means, np.log(variances), labels)
    if extremes := model.extremes:
        others = (count * extremes.variances - extremes.residuals**2) / max(1, count - 1)
        state["oddities_"] = extremes.worst(extremes.residuals, others)
        state["changes_"] = count  # So that it is fitted afresh when it next learns.
    return state


def _recognizer_from_1(state: State) -> State:
    """Format 1 kept only what gives the logits: `kernel @ coef_ + intercept_`.

    The regression is solved anew for what familiarity needs, and then given coefficients with the
    old logits.
    """
    from artmap_nb.validation import stored_array
    from fastgabor.recognizers.kernel_ridge import attributes, ridge
    from fastgabor.recognizers.kernel_ridge.examples import Examples, first_copies
    from fastgabor.recognizers.kernel_ridge.model import RidgeModel

    old = SimpleNamespace(**{"example_classes_": state.get("classes_")} | state)
    images, similarity, centres = attributes.stored_examples(old)
    classes, labels = np.unique(images.labels, return_inverse=True)
    slopes = stored_array(old, "coef_", np.float64, len(centres), len(classes))
    intercepts = stored_array(old, "intercept_", np.float64, len(classes))

    # Format 1 counted an image each time that it was given. Now the copies become one example, with
    # their last label. But the logits need every class, so a class never loses its last example.
    firsts = first_copies(images.rows, images.rows)
    latest = labels.copy()
    latest[firsts] = labels
    lost = ~np.isin(labels, latest[firsts])
    pairs = np.c_[firsts, np.where(lost, labels, latest[firsts])]
    _, kept, groups = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
    kept, places = np.unique(kept[groups.ravel()], return_inverse=True)
    examples = Examples.of(images._replace(labels=classes[pairs[:, 1]]).take(kept))
    centres, merged = np.unique(places[centres], return_inverse=True)
    np.add.at(summed := np.zeros((len(centres), len(classes))), merged, slopes)

    model = RidgeModel.solved(examples, state.get("n_jobs"), similarity, centres)
    solved, coefficients = model.posterior.coefficients, summed / model.gains
    ratio = np.linalg.norm(coefficients) / np.linalg.norm(solved) or 1.0
    new = attributes.state_of(model) | {
        "coefficients_": coefficients / ratio,
        "sharpness_": float(model.sharpness * ratio),
        "biases_": intercepts - ridge.OFFSET * summed.sum(axis=0),
        "changes_": len(labels),  # So that it is fitted afresh when it next learns.
    }
    return {"labelled_": True, "declared_": None} | state | new


def _pixel_classifier(state: State) -> State:
    """Format 2 had fewer parameters, knew its images' values by their peak, and had fewer features.

    Its network's features are all among those of today, given its own bank and no square roots.
    """
    state = {"class_weight": None, "volume": False, "spacing": None} | state
    if "peak_" not in state:
        return state
    from fastgabor.dense.maps.scales import gain_of
    from fastgabor.filters.bank import GaborBank

    peak, bands, (centre, matrix, _) = state.pop("peak_"), state["bands_"], state["mixing_"]
    centre = centre[: bands or 1].astype(float)
    state |= {"offsets_": np.zeros(bands or 1), "spacing_": np.ones(2), "band_names_": []}
    state |= {"medical_": False, "takes_roots_": False, "strokes_": {}}
    state |= {"range_": np.array([0 * centre - peak, 0 * centre + peak, abs(centre)])}
    state["range_"][0, centre > peak / 100] = 0  # Such values were hardly negative.
    if state["smooth_"] == "regions":
        biases = np.zeros(len(state["classes_"]), np.float32)
        return state | {"arrays_": [*state["arrays_"], biases]}

    (old, output), blurs = state["arrays_"], 6 * len(matrix)
    bank = GaborBank([5, 10, 20], orientations=6, bandwidth=2, phase=0, zero_mean=True)
    gains = np.array([[gain_of(bank.subset([first]))] for first in (0, 6, 12)])
    pooled = blurs + 5 * len(matrix)  # Where the bank's five maps for each wavelength start.
    hidden = np.zeros((pooled + 15 + 4 + len(matrix) + 1, old.shape[1]), np.float32)
    bright, texture = pooled + 5 * np.arange(3), pooled + 15
    hidden[:blurs], hidden[-1] = old[:blurs], old[-1]
    hidden[bright], hidden[bright + 1] = old[blurs:-2:2] / gains, -old[blurs + 1 : -2 : 2] / gains
    hidden[texture], hidden[texture + 1] = old[-2] / gains[0], -old[-2] / gains[0]
    limits = np.outer([-1e30, 1e30], np.ones(len(hidden) - 1)).astype(np.float32)
    limits[0, bright] = limits[1, bright + 1] = 0
    return state | {"arrays_": [limits, hidden, output], "bank_": bank}


MIGRATIONS: dict[str, Callable[[State], State]] = {
    "Recognizer": _recognizer,
    "PixelClassifier": _pixel_classifier,
}
