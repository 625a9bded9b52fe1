"""The voters' memory, and the splitting of training and recall into short steps for threads."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from artmap_nb.artmap.learning import UNDECIDED, refresh, resonate_by_sorting, training_kernel
from artmap_nb.artmap.outliers import Outliers, move_to_outliers
from artmap_nb.artmap.recall import recall_kernel, winners_of_few
from artmap_nb.artmap.scaling import clip
from artmap_nb.artmap.screen import BLOCK, NARROW, WIDTH, Categories, work_space
from artmap_nb.artmap.search import Rule
from artmap_nb.runtime.threads import thread_map
from artmap_nb.runtime.vectors import aligned_empty, padded
from artmap_nb.validation import as_kernel_input, not_finite

# Work is counted in comparisons of one value with one box.
_TEACHING_WORK = 2**28  # In one step: about a second at the very worst, so that Ctrl-C is heard.
_ASKING_WORK = 2**24  # Less, so that there are enough steps to share out.
_THREAD_WORK = 2**22  # Less work than this is finished before another thread has woken.
_STEP_VALUES = 2**17
_STEP_ROWS = 4096
_FIRST_CAPACITY = 512  # Untouched memory costs nothing, while moving wide boxes does.


class BoxNetwork:
    """One voter's categories. The first `count` rows of each array are in use."""

    def __init__(self, stored: list[np.ndarray], scaling: np.ndarray) -> None:
        """`stored` holds the lower corners, upper corners, labels and counts."""
        self.count = len(stored[0])
        self.arrays = _with_work_space(stored, scaling)
        self.rescale(scaling)

    @classmethod
    def empty(cls, scaling: np.ndarray, samples: int) -> "BoxNetwork":
        """A network with no categories yet, that is about to see so many samples."""
        network = cls.__new__(cls)
        network.count = 0
        network.arrays = _allocate(min(samples, _FIRST_CAPACITY), scaling)
        return network

    def rescale(self, scaling: np.ndarray) -> None:
        """Adopt another range. The boxes stay where they are."""
        self.arrays = self.arrays._replace(scaling=scaling)
        self.forget_outliers()
        refresh(self.arrays, self.count)

    def relabel(self, moved: np.ndarray) -> None:
        """Give class i the index `moved[i]`."""
        labels = np.empty_like(self.arrays.labels)
        labels[: self.count] = moved[self.arrays.labels[: self.count]]
        self.arrays = self.arrays._replace(labels=labels)

    def forget_outliers(self) -> None:
        """Have `outliers` found again, as is needed after a row from outside the range."""
        vars(self).pop("outliers", None)

    @cached_property
    def outliers(self) -> Outliers:
        """The categories that reach outside the range."""
        net = self.arrays
        below = net.lower[: self.count] < net.scaling[0]
        above = net.upper[: self.count] > net.scaling[1]
        picks = np.flatnonzero((below | above).any(axis=1))
        return Outliers(net.lower[picks], net.upper[picks], net.counts[picks])

    def learn(self, rule: Rule, samples: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Present the samples in order, and return the category that takes each."""
        if (needed := self.count + len(samples)) > len(self.arrays.labels):
            larger = _allocate(max(needed, 2 * self.count), self.arrays.scaling)
            for old, new in zip(self.arrays[:4], larger, strict=False):
                new[: self.count] = old[: self.count]
            refresh(larger, self.count)
            self.arrays = larger
        if "outliers" in vars(self) and len(self.outliers.counts):
            self.forget_outliers()
        samples = as_kernel_input(samples, np.float64)
        narrow = samples.shape[1] <= NARROW
        space = work_space(samples.shape, needed, np.int32 if narrow else np.float32)
        train, arrays, parameters = training_kernel(narrow), self.arrays[:], rule[:]
        takers, row = np.full(len(samples), UNDECIDED, np.int64), 0
        while True:
            self.count, row = train(
                arrays, self.count, parameters, samples, labels, takers, row, space
            )
            if row == len(samples):
                return takers
            takers[row] = resonate_by_sorting(
                arrays, self.count, parameters, samples[row], labels[row], space[2]
            )

    def answer(
        self, rule: Rule, queries: np.ndarray, winners: np.ndarray, votes: np.ndarray, wild: bool
    ) -> None:
        """Fill in each query's winner and, unless `votes` has no columns, add a vote to its row."""
        rows, columns = queries.shape
        if columns < 8 and self.count <= 2 * WIDTH <= rows and not (votes.size or wild):
            winners_of_few(self.arrays, self.count, rule, queries, winners)
        else:
            space, recall = work_space(queries.shape, self.count), recall_kernel(columns <= NARROW)
            sums = np.zeros(votes.shape[1])
            recall(self.arrays[:], self.count, rule[:], queries, winners, votes, sums, space)


def _allocate(capacity: int, scaling: np.ndarray) -> Categories:
    boxes, integers = (capacity, scaling.shape[1]), np.empty((2, capacity), np.int64)
    return _with_work_space([np.empty(boxes), np.empty(boxes), integers[0], integers[1]], scaling)


def _with_work_space(stored: list[np.ndarray], scaling: np.ndarray) -> Categories:
    capacity, columns = (padded(size, WIDTH) for size in stored[0].shape)
    table = aligned_empty(2 * capacity * columns)
    if columns <= NARROW:
        table[:] = 0  # Unused lanes are computed too, and stray denormals would slow them.
    pairs = aligned_empty(capacity * (stored[0].shape[1] + 1) * (columns <= NARROW), np.int32)
    lower, upper, labels, counts = stored
    norms = np.full(capacity, np.nan, np.float32)
    return Categories(
        lower, upper, labels, counts, np.empty(capacity), norms, table, pairs, scaling
    )


def _plan(
    work: int, categories: int, shape: tuple[int, ...], n_jobs: int | None
) -> tuple[int, int | None]:
    """The rows in one step, and the threads worth waking for it."""
    rows, columns = shape
    row_work = categories * (columns + 16)
    step = min(_STEP_ROWS, _STEP_VALUES // columns, work // row_work)
    step = max(BLOCK, step // BLOCK * BLOCK)
    return step, n_jobs if min(step, rows) * row_work > _THREAD_WORK else 1


def teach(
    networks: list[BoxNetwork],
    orders: list[np.ndarray | None],
    rules: list[Rule],
    X: np.ndarray,
    labels: np.ndarray,
    n_jobs: int | None,
    takers: np.ndarray | None = None,
) -> None:
    """One epoch: present the rows to each network in its own order, or as they come for None.

    `takers` gets the category of a sole network that takes each row.
    """

    def present(voter: int) -> None:
        order = orders[voter]
        picks = rows if order is None else order[rows]
        taken = networks[voter].learn(rules[voter], X[picks], labels[picks])
        if takers is not None:
            takers[rows] = taken

    rows = slice(0, 0)
    while rows.stop < len(X):
        expected = networks[0].count + min(len(X), 64)
        step, threads = _plan(_TEACHING_WORK, expected, X.shape, n_jobs)
        rows = slice(rows.stop, rows.stop + step)
        thread_map(present, range(len(networks)), threads)


class Ballot(NamedTuple):
    """What the voters say about some queries."""

    winners: np.ndarray  # (voters, queries): an index among that voter's categories.
    votes: np.ndarray  # (queries, classes): each row sums to the number of voters.
    queries: np.ndarray


def ask(
    networks: list[BoxNetwork],
    rule: Rule,
    X: np.ndarray,
    classes: int,
    keep: Callable[[Ballot], np.ndarray],
    n_jobs: int | None,
) -> np.ndarray:
    """Answer X in steps, and join what `keep` picks from each step's ballot."""
    outliers = networks[0].outliers

    def answer(start: int) -> np.ndarray:
        queries = as_kernel_input(X[start : start + step], np.float64)
        clipped = np.empty(queries.shape)
        if not clip(queries, networks[0].arrays.scaling, clipped)[0]:
            raise not_finite(X)
        if wild := len(outliers.counts) > 0:
            move_to_outliers(queries, networks[0].arrays.scaling, outliers, clipped)
        winners = np.empty((len(networks), len(queries)), np.int64)
        votes = np.zeros((len(queries), classes))
        for voter, network in enumerate(networks):
            network.answer(rule, clipped, winners[voter], votes, wild)
        return keep(Ballot(winners, votes, queries))

    categories = sum(network.count for network in networks)
    step, threads = _plan(_ASKING_WORK, categories, X.shape, n_jobs)
    step = min(step, max(BLOCK, _STEP_VALUES // max(classes, 1)))
    if len(X) <= step:
        return answer(0)
    return np.concatenate(thread_map(answer, range(0, len(X), step), threads))


@np.errstate(over="ignore", invalid="ignore")
def familiarity(networks: list[BoxNetwork], ballot: Ballot) -> np.ndarray:
    """1 − the mean distance from the winners' boxes per column, and at least 0."""
    distances = np.zeros(len(ballot.queries))
    for network, winners in zip(networks, ballot.winners, strict=True):
        net, queries = network.arrays, ballot.queries
        gaps = np.abs(queries - queries.clip(net.lower[winners], net.upper[winners]))
        # In a constant column, any difference counts as the whole range.
        distances += np.where(net.scaling[2] > 0, gaps * net.scaling[2], gaps > 0).sum(axis=1)
    return np.maximum(1 - distances / (len(networks) * ballot.queries.shape[1]), 0)
