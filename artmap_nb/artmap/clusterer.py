"""Fuzzy ART as a scikit-learn clusterer."""

import dataclasses
import math
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin

from artmap_nb import validation
from artmap_nb.artmap.base import ArtEstimator
from artmap_nb.artmap.networks import BoxNetwork, familiarity, teach
from artmap_nb.artmap.scaling import Bounds, scaling_for
from artmap_nb.artmap.search import Rule
from artmap_nb.runtime.cores import check_n_jobs
from artmap_nb.validation import check_count, check_number


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class FuzzyART(ClusterMixin, ArtEstimator):
    """An incremental clusterer that covers the rows with boxes (Carpenter, Grossberg, Rosen 1991).

    A row joins the box with the highest choice, `|A ∧ w| / (α + |w|)`, among those that can take
    it and stay small enough. If none can, it starts a box. Rows are taken as they come, and are
    scaled as in `FuzzyARTMAP`. M is the number of columns.

    Parameters
    ----------
    vigilance : float
        From 0 to 1. A box's scaled sides add up to at most (1 − vigilance) M, so a higher value
        gives more clusters.
    alpha : float
        The choice parameter, at least 0. A higher value favours smaller boxes.
    beta : float
        The learning rate; 1 is fast learning.
    epochs : int
        Passes that `fit` makes over the data.
    scaling : {"column", "common"}
        Whether each column has its own range, or all have the same.
    bounds : (low, high), optional
        A fixed range, as numbers or one for each column. Overrides `scaling`.
    n_jobs : int, optional
        Threads for answering; None is this process's share of the cores.

    Attributes
    ----------
    labels_ : (rows,) array
        The cluster that took each row of the last call of `fit` or `partial_fit`. Later rows
        change the boxes, so `predict` may choose another.
    n_clusters_ : int
        The number of boxes. They are numbered in the order of their making.
    lower_, upper_, cluster_centers_ : (clusters, M) array
        The corners and middles of the boxes, in the units of X.
    category_counts_ : (clusters,) array
        How many times each box took a row.
    range_ : (2, M) array
        The values that scale to 0 and to 1.

    Examples
    --------
    >>> model = FuzzyART(vigilance=0.7)
    >>> model.fit_predict([[0], [2], [10], [9]]).tolist()
    [0, 0, 1, 1]
    >>> model.partial_fit([[5.5]]).labels_.tolist(), model.cluster_centers_.tolist()
    ([2], [[1.0], [9.5], [5.5]])
    >>> model.predict([[1], [6]]).tolist()
    [0, 2]
    """

    _DERIVED = ("n_clusters_", "cluster_centers_")

    vigilance: float = 0.6
    alpha: float = 0.001
    beta: float = 1.0
    epochs: int = 1
    scaling: Literal["column", "common"] = "column"
    bounds: Bounds | None = None
    n_jobs: int | None = None

    @cached_property
    def n_clusters_(self) -> int:
        return self._networks[0].count if "_networks" in vars(self) else len(self.lower_)

    @cached_property
    def cluster_centers_(self) -> np.ndarray:
        return self.lower_ / 2 + self.upper_ / 2

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Forget everything, then learn the rows of X for `epochs` epochs. `y` is ignored."""
        return self._start(X, check_count("epochs", self.epochs), stream=False)

    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn the rows of X once, on top of what is known. `y` is ignored.

        Without `bounds` the range grows to hold X, and the boxes keep their place and number. But
        if one of a stream's first 64 rows proves wild, those rows are clustered afresh.
        """
        if "n_features_in_" not in vars(self):
            return self._start(X, 1, stream=True)
        rule, table = self._rule(), validation.check_queries(self, X)
        self.labels_ = _learn(self._networks, rule, self._prepare_for(table))[-len(table) :]
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The cluster with the highest choice for each row, however far away it is."""
        return self._ask(X, lambda answers: answers.winners[0])

    def familiarity(self, X: ArrayLike) -> np.ndarray:
        """1 inside the predicted box, less its scaled distance per column; at least 0."""
        return self._ask(X, lambda answers: familiarity(self._networks, answers))

    def _start(self, X: ArrayLike, epochs: int, stream: bool) -> Self:
        rule, table = self._rule(), validation.check_table(X)
        limits = self._first_range(table)
        networks = [BoxNetwork.empty(scaling_for(limits), len(table))]
        for _ in range(epochs):
            labels = _learn(networks, rule, table)
        validation.record_columns(self, X, table)
        self._start_with(networks, limits, table, stream)
        self.labels_ = labels
        return self

    def _rule(self) -> Rule:
        check_n_jobs(self.n_jobs)
        return Rule(
            vigilance=check_number("vigilance", self.vigilance, 0, 1),
            alpha=max(check_number("alpha", self.alpha, 0, 1e9), 1e-30),  # So that 0 / 0 is 0.
            beta=check_number("beta", self.beta, 0, 1, above=True),
            epsilon=0.0,
            ceiling=math.inf,
            weber=True,
            uncommitted=False,
            power=0,
        )

    def _stored_networks(self) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(len(self.lower_), np.int64), np.array([len(self.lower_)])

    def _check_state(self) -> None:
        super()._check_state()
        validation.stored_indices(self, "labels_", None, len(self.lower_))


def _learn(networks: list[BoxNetwork], rule: Rule, rows: np.ndarray) -> np.ndarray:
    """Fuzzy ART is Fuzzy ARTMAP with one class. Returns the category that took each row."""
    takers = np.empty(len(rows), np.int64)
    teach(networks, [None], [rule], rows, np.zeros(len(rows), np.int64), 1, takers)
    return takers
