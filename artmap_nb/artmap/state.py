"""The two forms of a fitted ARTMAP: plain arrays to inspect and store, networks to compute with."""

from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from artmap_nb import validation
from artmap_nb.artmap.networks import Network
from artmap_nb.artmap.scaling import scaling_for, spans_are_finite
from artmap_nb.validation import as_kernel_input, require, stored_array

_STORED = ("lower_", "upper_", "category_classes_", "category_counts_")
_DERIVED = (*_STORED, "n_categories_", "category_labels_", "category_voters_")


class Fitted(BaseEstimator):
    """Either form is derived from the other on first use, so learning one row copies nothing."""

    classes_: np.ndarray
    range_: np.ndarray

    @cached_property
    def lower_(self) -> np.ndarray:
        return self._joined(0)

    @cached_property
    def upper_(self) -> np.ndarray:
        return self._joined(1)

    @cached_property
    def category_classes_(self) -> np.ndarray:
        return self._joined(2)

    @cached_property
    def category_counts_(self) -> np.ndarray:
        return self._joined(3)

    @cached_property
    def n_categories_(self) -> np.ndarray:
        return np.array([network.count for network in self._live_networks()], np.int64)

    @cached_property
    def category_labels_(self) -> np.ndarray:
        return self.classes_[self.category_classes_]

    @cached_property
    def category_voters_(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.n_categories_)), self.n_categories_)

    @cached_property
    def _networks(self) -> list[Network]:
        self._check_state()
        scaling = scaling_for(as_kernel_input(self.range_, np.float64))
        arrays = [np.asarray(getattr(self, name)) for name in _STORED]
        arrays = [as_kernel_input(array, array.dtype) for array in arrays]
        ends = np.cumsum(self.n_categories_)
        # They have no room to grow, so learning moves them and never writes to the stored arrays.
        return [
            Network([array[start:end] for array in arrays], scaling)
            for start, end in zip(ends - self.n_categories_, ends, strict=True)
        ]

    def _live_networks(self) -> list[Network]:
        if "_networks" not in vars(self):
            raise AttributeError(f"This {type(self).__name__} has no categories: call fit first.")
        return self._networks

    def _joined(self, field: int) -> np.ndarray:
        parts = [network.arrays[field][: network.count] for network in self._live_networks()]
        return np.concatenate(parts)

    def _forget_arrays(self) -> None:
        """Call when the networks change."""
        for name in _DERIVED:
            self.__dict__.pop(name, None)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if state.pop("_networks", None):
            for field, name in enumerate(_STORED):
                state[name] = state[name] if name in state else self._joined(field)
            state["n_categories_"] = self.n_categories_
        state.pop("category_labels_", None)
        state.pop("category_voters_", None)
        return dict(sorted(state.items()))

    def _check_state(self) -> None:
        """Raise ValueError unless the fitted attributes are safe for kernels and make sense."""
        columns = validation.stored_columns(self)
        validation.stored_integer(self, "seed_", 0)
        validation.stored_integer(self, "n_samples_seen_", 0)
        limits = stored_array(self, "range_", np.float64, 2, columns)
        require(spans_are_finite(as_kernel_input(limits, np.float64)), "range_ is not a range")
        lower = stored_array(self, "lower_", np.float64, None, columns)
        upper = stored_array(self, "upper_", np.float64, *lower.shape)
        ordered = (limits[0] <= lower) & (lower <= upper) & (upper <= limits[1])
        require(ordered.all(), "lower_ and upper_ are not boxes within range_")
        classes = len(validation.stored_classes(self))
        validation.stored_indices(self, "category_classes_", len(lower), classes)
        validation.stored_indices(self, "category_counts_", len(lower), 2**62)
        sizes = validation.stored_indices(self, "n_categories_", None, len(lower) + 1)
        require(sizes.min() > 0 and sizes.sum() == len(lower), "n_categories_ does not add up")
