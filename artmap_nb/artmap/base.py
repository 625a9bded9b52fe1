"""What Fuzzy ART and Fuzzy ARTMAP share: keeping the range while their networks learn."""

from collections.abc import Callable
from typing import Any

import numpy as np

from artmap_nb.artmap.fitted_networks import Fitted
from artmap_nb.artmap.networks import Answers, Network, ask
from artmap_nb.artmap.outliers import first_range, grown_range
from artmap_nb.artmap.scaling import contains, fixed_range, scaling_for
from artmap_nb.artmap.search import Rule
from artmap_nb.validation import check_option, check_queries

_FIRST_ROWS = 64  # A stream keeps its rows until it has so many, since one may yet prove wild.


class Resonator(Fitted):
    """Networks of boxes over one range."""

    scaling: Any
    bounds: Any
    n_jobs: int | None
    first_rows_: np.ndarray

    def _rule(self) -> Rule:
        """The parameters, checked."""
        raise NotImplementedError

    def _common(self) -> bool:
        return check_option("scaling", self.scaling, ("column", "common")) == "common"

    def _first_range(self, table: np.ndarray) -> np.ndarray:
        common = self._common()
        if self.bounds is None:
            return first_range(table, common)
        return fixed_range(None, table, self.bounds)

    def _adopt(
        self, networks: list[Network], limits: np.ndarray, table: np.ndarray, stream: bool
    ) -> None:
        """Forget everything, for networks that have learnt `table` alone."""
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
            if not contains(limits, self.range_):
                rows = first
                networks[:] = [Network.empty(scaling_for(limits), len(rows)) for _ in networks]
            if len(first) < _FIRST_ROWS:
                self.first_rows_ = first

        self._forget_arrays()
        if moved:
            networks[0].doubt_outliers()
        if limits is not self.range_ and not np.array_equal(limits, self.range_):
            self.range_, scaling = limits, scaling_for(limits)
            for network in networks:
                network.rescale(scaling)
        self.n_samples_seen_ += len(table)
        return rows

    def _ask(self, X: Any, keep: Callable[[Answers], np.ndarray], classes: int = 0) -> np.ndarray:
        """What `keep` takes from the answers, which hold votes for so many classes."""
        table = check_queries(self, X)
        return ask(self._networks, self._rule(), table, classes, keep, self.n_jobs)
