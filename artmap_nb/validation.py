"""Checks of tables, labels, parameters and stored state.

scikit-learn's checks take longer than answering a query, so input that is already in order skips
them. Everything else goes through them and gets their messages.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite, check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

_INTEGERS = (int, np.integer)
_NUMBERS = (float, np.floating, *_INTEGERS)


def check_table(table: ArrayLike, name: str = "X") -> np.ndarray:
    """A 2-D array of numbers, uncopied if it was one. Kernels find NaN, as they read it anyway."""
    if type(table) is np.ndarray and table.ndim == 2 and table.size and table.dtype.kind in "fiub":
        return table
    if np.ma.is_masked(table):
        raise ValueError(f"Input {name} contains masked values.")
    dtypes = [np.float64, np.float32]
    return check_array(table, dtype=dtypes, ensure_all_finite=False, input_name=name)


def check_queries(estimator: BaseEstimator, X: ArrayLike) -> np.ndarray:
    """As `check_table`, for a table that must have the columns of the training data."""
    state = vars(estimator)
    if "n_features_in_" not in state:
        check_is_fitted(estimator, "n_features_in_")
    table = check_table(X)
    if table is not X or table.shape[1] != state["n_features_in_"] or "feature_names_in_" in state:
        validate_data(estimator, X, reset=False, skip_check_array=True)
    return table


def record_columns(estimator: BaseEstimator, X: ArrayLike, table: np.ndarray) -> None:
    """Set `n_features_in_` and, for a data frame, `feature_names_in_`."""
    vars(estimator).pop("feature_names_in_", None)
    if table is not X:
        validate_data(estimator, X, skip_check_array=True)
    estimator.n_features_in_ = table.shape[1]


def not_finite(table: np.ndarray, name: str = "X") -> ValueError:
    """The error for a table from which a kernel computed something that is not finite."""
    if len(places := np.argwhere(~np.isfinite(table))):
        row, column = places[0]
        kind = "NaN" if np.isnan(table[row, column]) else "infinity"
        return ValueError(f"Input {name} contains {kind}, first in row {row}, column {column}.")
    return ValueError(f"Input {name} contains values so large that distances overflow.")


def as_kernel_input(table: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """The one layout that kernels are compiled for. They do not write to it."""
    if table.dtype == dtype and table.flags.carray:
        return table
    return np.array(table, dtype, order="C")


def check_labels(y: ArrayLike | None, rows: int | None = None) -> np.ndarray:
    """A 1-D array of class labels, never of Python objects."""
    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    labels = np.asarray(y)
    if labels.dtype == object or (labels.dtype.kind == "U" and labels is not y):
        _check_none_missing(np.asarray(y, object))  # Among strings, NumPy makes "nan" of NaN.
    if labels.ndim != 1 or labels.dtype.kind not in "iubU":
        labels = column_or_1d(labels, warn=True)
        assert_all_finite(labels, input_name="y")
        if labels.dtype == object and all(isinstance(label, str) for label in labels):
            labels = labels.astype(str)
        else:
            check_classification_targets(labels)
            if labels.dtype == object:
                raise ValueError("Labels must be all strings or all numbers.")
    if rows is not None and len(labels) != rows:
        raise ValueError(f"X has {rows} rows, but y has {len(labels)} labels.")
    return labels


def _check_none_missing(labels: np.ndarray) -> None:
    for row, label in enumerate(labels.flat):
        if not isinstance(label, str) and str(label) in ("nan", "None", "<NA>"):
            raise ValueError(f"Input y contains NaN or a missing label, first in row {row}.")


def merge_classes(classes: np.ndarray | None, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes with any new labels among them, and each label's index there."""
    if classes is None and labels.dtype.kind == "i" and 0 <= labels.min() <= labels.max() < 2**12:
        present = np.bincount(labels) > 0  # Sorting the labels can take as long as learning them.
        return np.flatnonzero(present).astype(labels.dtype), (present.cumsum() - 1)[labels]
    if classes is None:
        classes = np.unique(labels)
    elif (classes.dtype.kind == "U") != (labels.dtype.kind == "U"):
        raise ValueError(f"Labels mix strings and numbers: {labels[0]} after {classes[0]}.")
    indices = classes.searchsorted(labels)
    if (classes.take(indices, mode="clip") == labels).all():
        return classes, indices
    classes = np.union1d(classes, labels)
    return classes, classes.searchsorted(labels)


def with_unknown(classes: np.ndarray, unknown: object) -> np.ndarray:
    """The classes and then `unknown`, in a dtype that changes none of them."""
    if unknown in classes.tolist():
        raise ValueError(f"unknown_label={unknown!r} is one of the classes; choose another.")
    kinds = {classes.dtype.kind, np.asarray(unknown).dtype.kind}
    if kinds == {"U"} or kinds <= set("iuf"):
        return np.append(classes, np.asarray(unknown))
    return np.array([*classes.tolist(), unknown], object)


def accuracy(predicted: np.ndarray, y: ArrayLike, sample_weight: ArrayLike | None) -> float:
    """The share of right answers. Unlike scikit-learn's, it allows a number among strings."""
    labels = column_or_1d(np.asarray(y, object))
    if len(labels) != len(predicted):
        raise ValueError(f"X has {len(predicted)} rows, but y has {len(labels)} labels.")
    weights = None if sample_weight is None else np.asarray(sample_weight)
    return float(np.average(predicted == labels, weights=weights))


def check_count(name: str, value: object, limit: int = 2**31) -> int:
    """A whole number from 1 to `limit`."""
    if not isinstance(value, _INTEGERS) or not 1 <= value <= limit:
        raise ValueError(f"{name} must be a whole number from 1 to {limit:,}, not {value!r}")
    return int(value)


def check_number(
    name: str, value: object, low: float, high: float, *, above: bool = False
) -> float:
    """A number from `low` to `high`; with `above`, not `low` itself."""
    if not isinstance(value, _NUMBERS) or not low <= value <= high or (above and value == low):
        interval = f"{'(' if above else '['}{low:g}, {high:g}]"
        raise ValueError(f"{name} must be a number in {interval}, not {value!r}")
    return float(value)


def check_option(name: str, value: object, options: Collection[str]) -> str:
    """One of a few words."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value


def draw_seed(random_state: int | np.random.RandomState | None) -> int:
    """The seed that `random_state` stands for."""
    if isinstance(random_state, _INTEGERS) and 0 <= random_state < 2**32:
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def require(condition: object, problem: str) -> None:
    """Refuse a stored model unless `condition` holds."""
    if not condition:
        raise ValueError(f"The model is damaged: {problem}.")


def stored_integer(estimator: object, name: str, low: int) -> int:
    """The attribute `name`, which must be an integer of at least `low`."""
    value = getattr(estimator, name, None)
    require(isinstance(value, _INTEGERS) and low <= value < 2**63, f"{name} is missing or invalid")
    return int(getattr(estimator, name))


def stored_array(
    estimator: object, name: str, dtype: DTypeLike | None, *shape: int | None
) -> np.ndarray:
    """The attribute `name`, which must be a finite array. None stands for any length but 0."""
    array: Any = getattr(estimator, name, None)
    require(isinstance(array, np.ndarray), f"{name} is missing or not an array")
    require(dtype is None or array.dtype == dtype, f"{name} has the dtype {array.dtype}")
    sizes_fit = (wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True))
    fits = array.ndim == len(shape) and array.size and all(sizes_fit)
    require(fits, f"{name} has the shape {array.shape}")
    require(array.dtype.kind != "f" or np.isfinite(array).all(), f"{name} is not finite")
    return array


def stored_indices(estimator: object, name: str, length: int | None, limit: int) -> np.ndarray:
    """The attribute `name`, which must hold indices below `limit`."""
    indices = stored_array(estimator, name, np.int64, length)
    require(indices.min() >= 0 and indices.max() < limit, f"{name} is out of range")
    return indices


def stored_classes(estimator: object, name: str = "classes_") -> np.ndarray:
    """The attribute `name`, which must hold sorted, distinct labels."""
    classes = stored_array(estimator, name, None, None)
    require(classes.dtype.kind in "iubfU", f"{name} has the dtype {classes.dtype}")
    require((classes[:-1] < classes[1:]).all(), f"{name} is not sorted")
    return classes


def stored_columns(estimator: object) -> int:
    """The attribute `n_features_in_`, which any column names must agree with."""
    columns = stored_integer(estimator, "n_features_in_", 1)
    if hasattr(estimator, "feature_names_in_"):
        stored_array(estimator, "feature_names_in_", None, columns)
    return columns
