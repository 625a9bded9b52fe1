"""Checks of stored state, for the classes that have no `_check_state` of their own."""

import numpy as np
from sklearn.base import BaseEstimator

from artmap_nb.validation import require, stored_array, stored_classes, stored_columns


def check_fitted(name: str, estimator: BaseEstimator) -> None:
    """Raise ValueError unless an estimator's fitted attributes fit together."""
    if name == "StandardScaler":
        columns = stored_columns(estimator)
        for attribute, used in (("mean_", estimator.with_mean), ("scale_", estimator.with_std)):
            if used:
                stored_array(estimator, attribute, None, columns)
    elif name == "PCA":
        columns = stored_columns(estimator)
        count = len(stored_array(estimator, "components_", None, None, columns))
        stored_array(estimator, "mean_", None, columns)
        stored_array(estimator, "explained_variance_", None, count)
    elif name in ("LinearSVC", "LogisticRegression"):
        if getattr(getattr(estimator, "classes_", None), "dtype", None) == "O":
            estimator.classes_ = estimator.classes_.astype(str)
        count = len(stored_classes(estimator))
        rows = 1 if count == 2 else count
        stored_array(estimator, "coef_", None, rows, stored_columns(estimator))
        require(np.size(estimator.intercept_) in (1, rows), "intercept_ does not fit coef_")
    else:
        estimator._check_state()


def check_pipeline(pipeline: BaseEstimator) -> None:
    """Refuse a cache folder: it holds pickles, so a file that names one could run code."""
    require(pipeline.memory is None, "a Pipeline names a cache")
    require(all(isinstance(name, str) for name, _ in pipeline.steps), "a step has no name")


def check_bank_state(state: dict[str, np.ndarray]) -> None:
    """Raise ValueError unless the arrays of a `GaborBank` fit together."""
    if "recipes" in state:  # The bank checks the numbers themselves.
        require(state.keys() == {"recipes", "parameters"}, "a bank has parts of another kind")
        count = len(state["recipes"])
        for name, widths in (("recipes", (7, 10)), ("parameters", (5,))):  # 3-D recipes have 10.
            allowed = [(count, width) for width in widths]
            fits = state[name].dtype == np.float64 and state[name].shape in allowed
            require(count and fits, f"a bank's {name} do not fit")
        return
    shapes, values = state["shapes"], state["values"]
    table = shapes.dtype == np.int64 and shapes.shape[1:] == (2,) and len(shapes)
    require(table and shapes.min() > 0, "a bank's shapes are not shapes")
    total = sum(height * width for height, width in shapes.tolist())
    require(values.shape == (total,), "a bank's values do not fit its shapes")
    require(state["parameters"].shape[:-1] == (len(shapes),), "a bank's parameters do not fit")
