"""What Fuzzy ART and Fuzzy ARTMAP share: their networks, and the range that scales the data."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from artmap_nb import validation
from artmap_nb.artmap.networks import Ballot, BoxNetwork, ask
from artmap_nb.artmap.outliers import first_range, grown_range
from artmap_nb.artmap.scaling import Bounds, fixed_range, holds, scaling_for, spans_are_finite
from artmap_nb.artmap.search import Rule
from artmap_nb.validation import as_kernel_input, check_option, check_queries, require, stored_array

_FIRST_ROWS = 64  # A stream keeps its rows until it has this many, since one may yet prove wild.


class ArtEstimator(BaseEstimator):
    """Networks of boxes over one range.

    The boxes have two forms: plain arrays to inspect and store, and networks to compute with.
    Either is derived from the other on first use, so learning one row copies nothing.
    """

    # The attributes that are derived from the networks: those that are stored, and the others.
    _STORED: ClassVar[tuple[str, ...]] = ("lower_", "upper_", "category_counts_")
    _DERIVED: ClassVar[tuple[str, ...]] = ()

    scaling: str
    bounds: Bounds | None
    n_jobs: int | None
    range_: np.ndarray
    n_samples_seen_: int
    first_rows_: np.ndarray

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
    def _networks(self) -> list[BoxNetwork]:
        self._check_state()
        self.range_ = as_kernel_input(np.asarray(self.range_), np.float64)
        classes, sizes = self._stored_networks()
        arrays = map(np.asarray, (self.lower_, self.upper_, classes, self.category_counts_))
        ready = [as_kernel_input(array, array.dtype) for array in arrays]
        scaling, ends = scaling_for(self.range_), np.cumsum(sizes)
        # They have no room to grow, so learning moves them and never writes to the stored arrays.
        return [
            BoxNetwork([array[start:end] for array in ready], scaling)
            for start, end in zip(ends - sizes, ends, strict=True)
        ]

    def _stored_networks(self) -> tuple[np.ndarray, np.ndarray]:
        """Each stored category's class, and how many categories each network has."""
        raise NotImplementedError

    def _live_networks(self) -> list[BoxNetwork]:
        if "_networks" not in vars(self):
            raise AttributeError(f"This {type(self).__name__} has no categories: call fit first.")
        return self._networks

    def _joined(self, field: str) -> np.ndarray:
        networks = self._live_networks()
        return np.concatenate([getattr(one.arrays, field)[: one.count] for one in networks])

    def _forget_arrays(self) -> None:
        """Drop the plain arrays, which are out of date once the networks change."""
        for name in self._STORED + self._DERIVED:
            self.__dict__.pop(name, None)

    def _rule(self) -> Rule:
        """Check the parameters, and return those that kernels need."""
        raise NotImplementedError

    def _common(self) -> bool:
        return check_option("scaling", self.scaling, ("column", "common")) == "common"

    def _first_range(self, table: np.ndarray) -> np.ndarray:
        common = self._common()
        if self.bounds is None:
            return first_range(table, common)
        return fixed_range(None, table, self.bounds)

    def _start_with(
        self, networks: list[BoxNetwork], limits: np.ndarray, table: np.ndarray, stream: bool
    ) -> None:
        """Replace all that was learnt by these networks, which have learnt only `table`."""
        self._forget_arrays()
        for name in ("first_rows_", "first_classes_"):
            self.__dict__.pop(name, None)
        self._networks, self.range_, self.n_samples_seen_ = networks, limits, len(table)
        if stream and self.bounds is None and len(table) < _FIRST_ROWS:
            self.first_rows_ = np.array(table, np.float64)

    def _prepare_for(self, table: np.ndarray) -> np.ndarray:
        """Fit the range to further rows and count them, or raise and change nothing.

        Returns the rows to learn. They begin with all earlier ones if the networks start afresh,
        because one of those has proved wild.
        """
        networks, common, rows, moved = self._networks, self._common(), table, False
        if self.bounds is not None:
            limits = fixed_range(self.range_, table, self.bounds)
        else:
            seen, outliers = self.n_samples_seen_, networks[0].outliers
            limits, moved = grown_range(self.range_, outliers, seen, table, common)
        if (first := self.__dict__.pop("first_rows_", None)) is not None and self.bounds is None:
            limits, moved = first_range(first := np.vstack([first, table]), common), True
            if not holds(limits, self.range_):
                rows = first
                networks[:] = [BoxNetwork.empty(scaling_for(limits), len(rows)) for _ in networks]
            if len(first) < _FIRST_ROWS:
                self.first_rows_ = first

        self._forget_arrays()
        if moved:
            networks[0].forget_outliers()
        if limits is not self.range_ and not np.array_equal(limits, self.range_):
            self.range_, scaling = limits, scaling_for(limits)
            for network in networks:
                network.rescale(scaling)
        self.n_samples_seen_ += len(table)
        return rows

    def _ask(
        self, X: ArrayLike, keep: Callable[[Ballot], np.ndarray], classes: int = 0
    ) -> np.ndarray:
        """Query the networks, with votes for this many classes, and return what `keep` picks."""
        table = check_queries(self, X)
        return ask(self._networks, self._rule(), table, classes, keep, self.n_jobs)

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
        require(spans_are_finite(limits), "range_ is not a range")
        lower = stored_array(self, "lower_", np.float64, None, columns)
        upper = stored_array(self, "upper_", np.float64, *lower.shape)
        require((lower <= upper).all(), "lower_ and upper_ are not boxes")
        validation.stored_indices(self, "category_counts_", len(lower), 2**62)
        if "first_rows_" in vars(self):
            stored_array(self, "first_rows_", np.float64, seen, columns)
