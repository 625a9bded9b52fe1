"""Fuzzy ARTMAP as a scikit-learn classifier."""

import dataclasses
import math
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from artmap_nb import validation
from artmap_nb.artmap.base import ArtEstimator
from artmap_nb.artmap.networks import Ballot, BoxNetwork, familiarity, teach
from artmap_nb.artmap.scaling import Bounds, scaling_for
from artmap_nb.artmap.search import Rule
from artmap_nb.runtime.cores import check_n_jobs
from artmap_nb.validation import check_count, check_number, check_option, require

MAX_VOTERS = 10_000
_SMALLEST_BOXES = 0.5  # In a stream: the last voter's largest box, as a share of the first voter's.


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class FuzzyARTMAP(ClassifierMixin, ArtEstimator):
    """An incremental classifier that covers each class with boxes (Carpenter et al. 1992).

    It scales the data itself, so any numeric table will do. M is the number of columns.

    Parameters
    ----------
    vigilance : float
        From 0 to 1. A box's scaled sides add up to at most (1 − vigilance) M.
    alpha : float
        The choice parameter: above 0, and below 1 for choice by difference.
    beta : float
        The learning rate; 1 is fast learning.
    epsilon : float
        Added to the match after a wrong label. Positive is MT+, negative is MT−.
    choice : {"difference", "weber"}
        `|A ∧ w| + (1 − α)(M − |w|)`, or `|A ∧ w| / (α + |w|)`.
    prediction : {"distributed", "winner"}
        Whether a voter shares its vote among its categories.
    power : int
        Shares go by `1 / (M − choice) ** power`, or `1 / (1 − choice) ** power` for "weber".
    epochs : int
        Passes that `fit` makes over the data.
    n_voters : int
        Networks, each trained on its own order of the rows.
    shuffle : bool
        If false, the first voter takes the rows as they come.
    scaling : {"column", "common"}
        Whether each column has its own range, or all have the same.
    bounds : (low, high), optional
        A fixed range, as numbers or one for each column. Overrides `scaling`.
    min_familiarity : float, optional
        `predict` gives `unknown_label` to rows of lower `familiarity`.
    unknown_label : label
        See `min_familiarity`. It must not be a class.
    random_state : int, RandomState or None
        Seeds the orders.
    n_jobs : int, optional
        Threads; None is this process's share of the cores. Results do not depend on it.

    Attributes
    ----------
    lower_, upper_ : (categories, M) array
        The corners of the boxes in the units of X, voter after voter.
    category_labels_, category_classes_ : (categories,) array
        Each category's label, and its index in `classes_`.
    category_counts_ : (categories,) array
        How many times each category took a sample.
    category_voters_ : (categories,) array
        The voter that each category belongs to.
    n_categories_ : (voters,) array
        How many categories each voter has.
    range_ : (2, M) array
        The values that scale to 0 and to 1. A few rows that lie far from all others do not
        widen it: their boxes lie outside it. A value is wild in this way if an empty stretch of
        half the others' span parts it from them, and there are at least 20 rows. A query beyond
        the range is answered as the nearest point within it, or within such a box.

    Examples
    --------
    >>> model = FuzzyARTMAP(vigilance=0.5, n_voters=1, shuffle=False)
    >>> model.fit([[0], [2], [10]], ["low", "low", "high"]).predict([[1], [12]]).tolist()
    ['low', 'high']
    >>> model.lower_.tolist(), model.upper_.tolist()
    ([[0.0], [10.0]], [[2.0], [10.0]])
    >>> model.partial_fit([[50]], ["huge"]).predict([[9], [40]]).tolist()
    ['high', 'huge']
    """

    _STORED = (*ArtEstimator._STORED, "category_classes_", "n_categories_")
    _DERIVED = ("category_labels_", "category_voters_")

    vigilance: float = 0.8
    alpha: float = 0.2
    beta: float = 1.0
    epsilon: float = -0.001
    choice: Literal["difference", "weber"] = "difference"
    prediction: Literal["distributed", "winner"] = "distributed"
    power: int = 8
    epochs: int = 1
    n_voters: int = 5
    shuffle: bool = True
    scaling: Literal["column", "common"] = "column"
    bounds: Bounds | None = None
    min_familiarity: float | None = None
    unknown_label: object = -1
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None

    if TYPE_CHECKING:
        classes_: np.ndarray = dataclasses.field(init=False)

    @cached_property
    def category_classes_(self) -> np.ndarray:
        return self._joined("labels")

    @cached_property
    def n_categories_(self) -> np.ndarray:
        return np.array([network.count for network in self._live_networks()], np.int64)

    @cached_property
    def category_labels_(self) -> np.ndarray:
        return self.classes_[self.category_classes_]

    @cached_property
    def category_voters_(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.n_categories_)), self.n_categories_)

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Forget everything, then learn the rows of X for `epochs` epochs."""
        return self._start(X, y, None, check_count("epochs", self.epochs), stream=False)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn the rows of X once, on top of what is known.

        New classes may come at any time; `classes` only reserves columns of `predict_proba`.
        Without `bounds` the range grows to hold X, and the boxes keep their place. A stream keeps
        its rows, in saved models too, until it has seen 64, and starts afresh if one proves wild.

        Shuffling a small batch cannot make the voters differ. So if X has fewer than half as many
        rows as came before, each voter has its own vigilance: from `vigilance` for the first to
        halfway between that and 1 for the last.
        """
        if "n_features_in_" not in vars(self):
            return self._start(X, y, classes, 1, stream=True)
        rule, table = self._rule(again=True), validation.check_queries(self, X)
        networks, seen = self._networks, self.n_samples_seen_
        if self.n_voters != len(networks):
            raise ValueError(f"n_voters was {len(networks)}; call fit to change it.")
        known, labels = _number_labels(self.classes_, classes, y, len(table))
        rows = self._prepare_for(table)

        first = self.__dict__.pop("first_classes_", None)
        if known is not self.classes_:
            moved = known.searchsorted(self.classes_)
            for network in networks:
                network.relabel(moved)
            self.classes_, first = known, None if first is None else moved[first]
        if first is not None:
            so_far = np.concatenate([first, labels])
            labels = so_far[-len(rows) :]
            if "first_rows_" in vars(self):
                self.first_classes_ = so_far
        rules = _varied(rule, len(networks)) if 2 * len(table) < seen else [rule] * len(networks)
        teach(networks, self._orders(len(rows), self.seed_, seen), rules, rows, labels, self.n_jobs)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class with the highest `predict_proba`, or `unknown_label` if rejection is on."""
        if (least := self.min_familiarity) is None:
            chosen = self._vote(X, self._choose, voting=not self._one_vote())
            return self.classes_[chosen]

        def choose_familiar(ballot: Ballot) -> np.ndarray:
            familiar = familiarity(self._networks, ballot) >= least
            return np.where(familiar, self._choose(ballot), -1)

        chosen = self._vote(X, choose_familiar)
        return validation.with_unknown(self.classes_, self.unknown_label)[chosen]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each class's share of the votes: (rows, classes)."""
        return self._vote(X, lambda ballot: ballot.votes / len(ballot.winners))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of rows that `predict` gets right. A rejection is right if y says so too."""
        if self.min_familiarity is None:
            return float(super().score(X, y, sample_weight))
        return validation.accuracy(self.predict(X), y, sample_weight)

    def apply(self, X: ArrayLike) -> np.ndarray:
        """Each voter's winning category, as an index into `lower_` and `upper_`: (rows, voters)."""
        winners = self._ask(X, lambda ballot: ballot.winners.T)
        return winners + (np.cumsum(self.n_categories_) - self.n_categories_)

    def familiarity(self, X: ArrayLike) -> np.ndarray:
        """1 inside the winning boxes, less their mean scaled distance per column; at least 0."""
        return self._ask(X, lambda ballot: familiarity(self._networks, ballot))

    def _start(
        self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None, epochs: int, stream: bool
    ) -> Self:
        rule, table = self._rule(), validation.check_table(X)
        voters = check_count("n_voters", self.n_voters, MAX_VOTERS)
        known, labels = _number_labels(None, classes, y, len(table))
        limits, seed = self._first_range(table), validation.draw_seed(self.random_state)
        scaling = scaling_for(limits)
        networks = [BoxNetwork.empty(scaling, len(table)) for _ in range(voters)]
        orders = self._orders(len(table), seed, 0)
        for epoch in range(epochs):
            rule = self._rule(again=True) if epoch == 1 else rule
            teach(networks, orders, [rule] * voters, table, labels, self.n_jobs)

        validation.record_columns(self, X, table)
        self._start_with(networks, limits, table, stream)
        self.classes_, self.seed_ = known, seed
        if "first_rows_" in vars(self):
            self.first_classes_ = labels
        return self

    def _rule(self, again: bool = False) -> Rule:
        """`again` is for passes after the first, in which a row may meet its own category.

        Where equal rows have different labels, MT+ raises the vigilance above 1 and makes a copy of
        that category each time. So from then on it stops at 1.
        """
        check_n_jobs(self.n_jobs)
        weber = check_option("choice", self.choice, ("difference", "weber")) == "weber"
        alpha = check_number("alpha", self.alpha, 0, 1e9, above=True)
        if not weber and alpha >= 1:
            raise ValueError(f"alpha must be below 1 unless choice='weber', not {self.alpha!r}")
        if not isinstance(self.shuffle, bool | np.bool_):
            raise ValueError(f"shuffle must be True or False, not {self.shuffle!r}")
        if self.min_familiarity is not None:
            check_number("min_familiarity", self.min_familiarity, 0, 1)
        winner = check_option("prediction", self.prediction, ("distributed", "winner")) == "winner"
        return Rule(
            check_number("vigilance", self.vigilance, 0, 1),
            alpha,
            check_number("beta", self.beta, 0, 1, above=True),
            check_number("epsilon", self.epsilon, -1, 1),
            1.0 if again else math.inf,
            weber,
            True,
            0 if winner else check_count("power", self.power, 1024),
        )

    def _orders(self, rows: int, seed: int, seen: int) -> list[np.ndarray | None]:
        orders: list[np.ndarray | None] = [None] * self.n_voters
        if rows > 1 and (shuffled := range(0 if self.shuffle else 1, self.n_voters)):
            generator, index = np.random.default_rng([seed, seen]), np.min_scalar_type(rows)
            for voter in shuffled:
                orders[voter] = generator.permutation(np.arange(rows, dtype=index))
        return orders

    def _vote(
        self, X: ArrayLike, keep: Callable[[Ballot], np.ndarray], voting: bool = True
    ) -> np.ndarray:
        return self._ask(X, keep, len(vars(self).get("classes_", ())) if voting else 0)

    def _one_vote(self) -> bool:
        """Whether one category decides, so that no table of votes is needed."""
        return self.prediction == "winner" and len(vars(self).get("_networks", ())) == 1

    def _choose(self, ballot: Ballot) -> np.ndarray:
        if ballot.votes.size:
            return (ballot.votes / len(ballot.winners)).argmax(axis=1)
        return self._networks[0].arrays.labels[ballot.winners[0]]

    def _stored_networks(self) -> tuple[np.ndarray, np.ndarray]:
        return self.category_classes_, self.n_categories_

    def _check_state(self) -> None:
        super()._check_state()
        validation.stored_integer(self, "seed_", 0)
        count, classes = len(self.lower_), len(validation.stored_classes(self))
        validation.stored_indices(self, "category_classes_", count, classes)
        sizes = validation.stored_indices(self, "n_categories_", None, count + 1)
        require(sizes.min() > 0 and sizes.sum() == count, "n_categories_ does not add up")
        if vars(self).keys() & {"first_rows_", "first_classes_"}:
            validation.stored_indices(self, "first_classes_", self.n_samples_seen_, classes)


@lru_cache(maxsize=8)
def _varied(rule: Rule, voters: int) -> list[Rule]:
    """A rule for each voter. Later voters have a higher vigilance, and so smaller boxes."""
    raised = (1 - rule.vigilance) * np.linspace(0, 1 - _SMALLEST_BOXES, voters)
    return [rule._replace(vigilance=rule.vigilance + step) for step in raised.tolist()]


def _number_labels(
    known: np.ndarray | None, announced: ArrayLike | None, y: ArrayLike, rows: int
) -> tuple[np.ndarray, np.ndarray]:
    if announced is not None:
        known, _ = validation.merge_classes(known, validation.check_labels(announced))
    return validation.merge_classes(known, validation.check_labels(y, rows))
