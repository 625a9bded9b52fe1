"""The nearest-subspace matcher as a scikit-learn estimator."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from artmap_nb import validation
from artmap_nb.runtime.libraries import serial_libraries
from artmap_nb.runtime.threads import check_n_jobs, thread_map
from artmap_nb.subspace import fitting
from artmap_nb.subspace.fitting import Subspace
from artmap_nb.subspace.memory import Matches, look_up, project, route, steps
from artmap_nb.subspace.state import Fitted
from artmap_nb.validation import as_kernel_input, check_count, check_option

__all__ = ["Matches", "NearestSubspaceMatcher"]


class NearestSubspaceMatcher(ClassifierMixin, Fitted):
    """A compressed memory of exemplars, searched in local subspaces (Draper et al. 2002).

    k-means clusters the *routing* view, and each cluster gets a subspace of the *matching* view X.
    A query goes to the nearest centre, is projected there, and finds the nearest member. X serves
    as both views unless `routing` is passed, here and then to every method. Labels are optional.
    float32 data gives a float32 model, anything else a float64 one.

    Parameters
    ----------
    n_clusters : at most this many clusters; fewer if there are fewer distinct rows.
    n_components : at most this many dimensions in a subspace; fewer if its members span fewer.
    subspace : "pca", "ica" or "factor" (factor analysis).
    rule : "exemplar" is the above. "residual" fits one subspace to each class instead, and
        chooses the one that reconstructs the query best.
    random_state : seeds k-means and the subspaces.
    n_jobs : threads; None is this process's share of the cores. Results do not depend on it.

    Attributes
    ----------
    centres_ : (clusters, routing columns); None under the residual rule.
    means_, components_ : a row's code is `components_[cluster] @ (row - means_[cluster])`.
    mixing_ : a code stands for `means_[cluster] + code @ mixing_[cluster]`. None for PCA, whose
        components do both jobs.
    codes_, exemplar_clusters_ : each exemplar's code and cluster, in order of learning.
    classes_, exemplar_classes_ : the labels, and each exemplar's index among them; or None.

    Examples
    --------
    >>> X = [[0, 0], [1, 1], [10, 0], [11, 1]]
    >>> matcher = NearestSubspaceMatcher(n_clusters=2).fit(X, ["a", "b", "c", "d"])
    >>> matcher.predict([[0.9, 0.8], [9, 0]]).tolist()
    ['b', 'c']
    >>> matcher.match([[0.9, 0.8]], k=2).exemplars.tolist()
    [[1, 0]]
    >>> matcher.reconstruct([3]).round(6).tolist()
    [[11.0, 1.0]]
    """

    def __init__(
        self,
        *,
        n_clusters: int = 6,
        n_components: int = 20,
        subspace: Literal["pca", "ica", "factor"] = "pca",
        rule: Literal["exemplar", "residual"] = "exemplar",
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_components = n_components
        self.subspace = subspace
        self.rule = rule
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, *, routing: ArrayLike | None = None
    ) -> Self:
        """Find the clusters and their subspaces, and remember each row of X as an exemplar."""
        check_n_jobs(self.n_jobs)
        count = check_count("n_clusters", self.n_clusters)
        residual = check_option("rule", self.rule, ("exemplar", "residual")) == "residual"
        if residual and routing is not None:
            raise ValueError("rule='residual' takes no routing view.")
        table = validation.check_table(X)
        dtype = np.float32 if table.dtype == np.float32 else np.float64
        rows = _finite(table, dtype, "X")
        view = rows if routing is None else _finite(_routing(routing, rows), dtype, "routing")
        classes = labels = centres = None
        if y is not None or residual:
            classes, labels = validation.merge_classes(None, validation.check_labels(y, len(rows)))
        seed = validation.draw_seed(self.random_state)

        with serial_libraries():
            if labels is not None and residual:
                clusters = labels
            else:
                centres = as_kernel_input(fitting.find_centres(view, count, seed), dtype)
                # Routed as queries will be, so that each exemplar can find itself.
                used, clusters = np.unique(self._route(view, centres), return_inverse=True)
                centres = centres[used]
            groups = [clusters == cluster for cluster in range(clusters.max() + 1)]
            slots = min(check_count("n_components", self.n_components), rows.shape[1])
            subspaces = _stack(self._fit_subspaces(rows, groups, slots, residual, seed))
        codes = self._project(rows, clusters, subspaces)

        validation.record_columns(self, X, table)
        self.centres_, self.separate_routing_ = centres, routing is not None
        self.classes_, self.exemplar_classes_ = classes, labels
        return self._remember(subspaces, self.subspace == "pca", codes, clusters)

    def add(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        routing: ArrayLike | None = None,
        adapt: bool = False,
    ) -> Self:
        """Remember further exemplars, of any class, without moving a centre or a known code.

        A subspace with fewer than `n_components` dimensions gains those that its new members need.
        Under the residual rule a new class gets a subspace of its own.

        With `adapt`, new classes get clusters of their own, and each subspace that gains members
        is found anew from them and from its memories. So known codes do move, but a new class
        is not squeezed into the subspaces of the old ones.
        """
        table, view = self._views(X, routing)
        memory, seed = self._memory, validation.draw_seed(self.random_state)
        rows = _finite(table, memory.means.dtype, "X")
        if (y is None) != (self.classes_ is None):
            fitted = "without" if self.classes_ is None else "with"
            raise ValueError(f"This matcher was fitted {fitted} labels, so add must be too.")
        classes = labels = None
        old_clusters = self.exemplar_clusters_
        arrays = (memory.means, memory.components.copy(), memory.mixing.copy())
        subspaces = [Subspace(*parts) for parts in zip(*arrays, strict=True)]
        if self.classes_ is not None:
            given = validation.check_labels(y, len(rows))
            classes, clusters = validation.merge_classes(self.classes_, given)
            moved = classes.searchsorted(self.classes_)
            labels = np.concatenate([moved[self.exemplar_classes_], clusters])

        centres = memory.centres
        with serial_libraries():
            if centres is not None:
                if adapt and labels is not None and (novel := ~np.isin(clusters, moved)).any():
                    centres = self._more_centres(
                        centres, _finite(view[novel], rows.dtype, "X"), seed
                    )
                    empty = Subspace(*map(np.zeros_like, subspaces[0]))
                    subspaces += [empty] * (len(centres) - len(subspaces))
                clusters = self._route(view, centres)
                for cluster in () if adapt else np.unique(clusters):
                    fitting.extend(subspaces[cluster], rows[clusters == cluster], seed)
            else:
                old_clusters, slots = moved[old_clusters], memory.components.shape[1]
                for label in np.setdiff1d(clusters, moved):
                    new = self._fit_subspaces(rows, [clusters == label], slots, True, seed)
                    subspaces.insert(label, *new)
        stacked = _stack(subspaces)
        codes = np.concatenate([self.codes_, self._project(rows, clusters, stacked)])

        self.centres_, self.classes_, self.exemplar_classes_ = centres, classes, labels
        clusters = np.concatenate([old_clusters, clusters])
        known = len(self.codes_)
        self._remember(stacked, self.mixing_ is None, codes, clusters)
        return self._adapt(rows, known, seed) if adapt else self

    def match(self, X: ArrayLike, k: int = 1, *, routing: ArrayLike | None = None) -> Matches:
        """Each query's `labels`, `clusters`, and k nearest `exemplars` with their `distances`.

        Where a cluster has fewer than k members, exemplars are −1 and distances infinite.
        """
        table, view = self._views(X, routing)
        k = check_count("k", k, max(10_000, len(self.codes_)))
        clusters, exemplars, distances = look_up(self._memory, table, view, k, self.n_jobs)
        if self.classes_ is None or self.exemplar_classes_ is None:
            return Matches(None, clusters, exemplars, distances)
        labels = self.classes_[self.exemplar_classes_[exemplars[:, 0]]]
        return Matches(labels, clusters, exemplars, distances)

    def predict(self, X: ArrayLike, *, routing: ArrayLike | None = None) -> np.ndarray:
        """The nearest exemplar's label or, if fitted without labels, its index."""
        matches = self.match(X, routing=routing)
        return matches.exemplars[:, 0] if matches.labels is None else matches.labels

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        routing: ArrayLike | None = None,
    ) -> float:
        """The share of queries that `predict` gets right."""
        predicted = self.predict(X, routing=routing)
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def reconstruct(self, exemplars: ArrayLike) -> np.ndarray:
        """What the memory holds of these exemplars, in the matching view: (..., columns).

        The index −1, which `match` gives for no exemplar, comes back as NaN.
        """
        check_is_fitted(self, "codes_")
        memory, indices = self._memory, np.asarray(exemplars)
        if indices.dtype.kind not in "iu" or ((indices < -1) | (indices >= len(self.codes_))).any():
            raise ValueError(f"exemplars must be indices below {len(self.codes_)}, as from match.")
        out = np.full((*indices.shape, memory.means.shape[1]), np.nan, memory.means.dtype)
        for place, exemplar in np.ndenumerate(indices):
            if exemplar >= 0:
                cluster = self.exemplar_clusters_[exemplar]
                out[place] = memory.means[cluster] + self.codes_[exemplar] @ memory.mixing[cluster]
        return out

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.rule == "residual"
        # scikit-learn measures this on blobs in a plane, where the classes' lines cross.
        tags.classifier_tags.poor_score = self.rule == "residual"
        return tags

    def _views(self, X: ArrayLike, routing: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
        table, centres = validation.check_queries(self, X), self._memory.centres
        if (routing is not None) != self.separate_routing_:
            advice = "with a routing view: pass" if routing is None else "on one view: leave out"
            raise ValueError(f"This matcher was fitted {advice} routing=.")
        if routing is None or centres is None:
            return table, table
        view = _routing(routing, table)
        if view.shape[1] != centres.shape[1]:
            raise ValueError(f"routing has {view.shape[1]} columns, not {centres.shape[1]}.")
        return table, view

    def _route(self, view: np.ndarray, centres: np.ndarray) -> np.ndarray:
        parts = thread_map(lambda at: route(view, at, centres, "routing"), steps(view), self.n_jobs)
        return np.concatenate(parts)

    def _project(self, rows: np.ndarray, clusters: np.ndarray, stacked: Subspace) -> np.ndarray:
        def encode(at: slice) -> np.ndarray:
            return project(rows, at, clusters[at], stacked.mean, stacked.components)

        return np.concatenate(thread_map(encode, steps(rows), self.n_jobs))

    def _fit_subspaces(
        self, rows: np.ndarray, groups: list[np.ndarray], slots: int, residual: bool, seed: int
    ) -> list[Subspace]:
        method = check_option("subspace", self.subspace, ("pca", "ica", "factor"))
        # A subspace that fills the space leaves no residual to compare.
        limit = min(slots, rows.shape[1] - 1) if residual else slots

        def fit_one(members: np.ndarray) -> Subspace:
            return fitting.fit_subspace(rows[members], slots, limit, method, seed)

        return thread_map(fit_one, groups, self.n_jobs)

    def _more_centres(self, centres: np.ndarray, view: np.ndarray, seed: int) -> np.ndarray:
        """The centres, then others for the rows of `view`, in clusters about as large as theirs."""
        count = min(self.n_clusters, max(1, round(len(centres) * len(view) / len(self.codes_))))
        both = np.concatenate([centres, fitting.find_centres(view, count, seed)], dtype=view.dtype)
        return both[np.union1d(range(len(centres)), self._route(view, both))]

    def _adapt(self, rows: np.ndarray, known: int, seed: int) -> Self:
        """Refit the subspaces of the exemplars from `known` on, whose true values are `rows`."""
        memory, clusters, codes = self._memory, self.exemplar_clusters_, self.codes_
        stacked = Subspace(memory.means.copy(), memory.components.copy(), memory.mixing.copy())
        for cluster in np.unique(clusters[known:]):
            members = np.flatnonzero(clusters == cluster)
            old, new = members[members < known], members[members >= known]
            values = np.concatenate([self.reconstruct(old), rows[new - known]])
            everyone, residual = np.ones(len(values), bool), memory.centres is None
            with serial_libraries():
                (found,) = self._fit_subspaces(values, [everyone], codes.shape[1], residual, seed)
            for array, part in zip(stacked, found, strict=True):
                array[cluster] = part
            codes[members] = self._project(values, clusters[members], stacked)
        return self._remember(stacked, self.mixing_ is None, codes, clusters)

    def _remember(
        self, stacked: Subspace, orthonormal: bool, codes: np.ndarray, clusters: np.ndarray
    ) -> Self:
        self.means_, self.components_ = stacked.mean, stacked.components
        self.mixing_ = None if orthonormal else stacked.mixing
        self.codes_, self.exemplar_clusters_ = codes, clusters
        self._memory = self._build_memory()
        return self


def _stack(subspaces: list[Subspace]) -> Subspace:
    return Subspace(*map(np.stack, zip(*subspaces, strict=True)))


def _routing(routing: ArrayLike, table: np.ndarray) -> np.ndarray:
    view = validation.check_table(routing, "routing")
    if len(view) != len(table):
        raise ValueError(f"X has {len(table)} rows, but routing has {len(view)}.")
    return view


def _finite(table: np.ndarray, dtype: Any, name: str) -> np.ndarray:
    rows = as_kernel_input(table, dtype)
    if not np.isfinite(np.vdot(rows, rows)):
        raise validation.not_finite(table, name)
    return rows
