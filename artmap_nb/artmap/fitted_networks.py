"""The two forms of fitted networks: plain arrays to inspect and store, networks to compute with."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from artmap_nb import validation
from artmap_nb.artmap.networks import Network
from artmap_nb.artmap.scaling import scaling_for, spans_are_finite
from artmap_nb.validation import as_kernel_input, require, stored_array


class Fitted(BaseEstimator):
    """Either form is derived from the other on first use, so learning one row copies nothing."""

    # The attributes that are derived from the networks: those that are stored, and the others.
    _STORED: ClassVar[tuple[str, ...]] = ("lower_", "upper_", "category_counts_")
    _DERIVED: ClassVar[tuple[str, ...]] = ()

    range_: np.ndarray
    n_samples_seen_: int

    @cached_property
    def lower_(self) -> np.ndarray:
        return self._joined("lower")

    @cached_property
    def upper_(self) -> np.ndarray:
        return self._joined("upper")

    @cached_property
    def category_counts_(self) -> np.ndarray:
        return self._joined("counts")

    @cached_property
    def _networks(self) -> list[Network]:
        self._check_state()
        self.range_ = as_kernel_input(np.asarray(self.range_), np.float64)
        classes, sizes = self._stored_networks()
        arrays = map(np.asarray, (self.lower_, self.upper_, classes, self.category_counts_))
        ready = [as_kernel_input(array, array.dtype) for array in arrays]
        scaling, ends = scaling_for(self.range_), np.cumsum(sizes)
        # They have no room to grow, so learning moves them and never writes to the stored arrays.
        return [
            Network([array[start:end] for array in ready], scaling)
            for start, end in zip(ends - sizes, ends, strict=True)
        ]

    def _stored_networks(self) -> tuple[np.ndarray, np.ndarray]:
        """Each stored category's class, and how many categories each network has."""
        raise NotImplementedError

    def _live_networks(self) -> list[Network]:
        if "_networks" not in vars(self):
            raise AttributeError(f"This {type(self).__name__} has no categories: call fit first.")
        return self._networks

    def _joined(self, field: str) -> np.ndarray:
        networks = self._live_networks()
        return np.concatenate([getattr(one.arrays, field)[: one.count] for one in networks])

    def _forget_arrays(self) -> None:
        """Call when the networks change."""
        for name in self._STORED + self._DERIVED:
            self.__dict__.pop(name, None)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if state.pop("_networks", None):
            for name in set(self._STORED) - state.keys():
                state[name] = getattr(type(self), name).func(self)
        for name in self._DERIVED:
            state.pop(name, None)
        return dict(sorted(state.items()))

    def _check_state(self) -> None:
        """Raise ValueError unless the fitted attributes are safe for kernels and make sense."""
        columns = validation.stored_columns(self)
        seen = validation.stored_integer(self, "n_samples_seen_", 0)
        limits = stored_array(self, "range_", np.float64, 2, columns)
        require(spans_are_finite(as_kernel_input(limits, np.float64)), "range_ is not a range")
        lower = stored_array(self, "lower_", np.float64, None, columns)
        upper = stored_array(self, "upper_", np.float64, *lower.shape)
        require((lower <= upper).all(), "lower_ and upper_ are not boxes")
        validation.stored_indices(self, "category_counts_", len(lower), 2**62)
        if "first_rows_" in vars(self):
            stored_array(self, "first_rows_", np.float64, seen, columns)
