"""The nearest-subspace matcher as a scikit-learn estimator."""

import copy
import dataclasses
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from artmap_nb import validation
from artmap_nb.runtime.cores import check_n_jobs
from artmap_nb.runtime.libraries import serial_libraries
from artmap_nb.runtime.threads import thread_map
from artmap_nb.subspace import fitting
from artmap_nb.subspace.clustering import k_means, route_all
from artmap_nb.subspace.exemplars import Matches, SearchIndex, encode, look_up
from artmap_nb.subspace.fitted_subspaces import FittedSubspaces
from artmap_nb.subspace.fitting import Subspace
from artmap_nb.subspace.rows import as_rows, mean_of, steps
from artmap_nb.validation import check_count, check_option


class _Additions(NamedTuple):
    """The checked arguments of `add`."""

    rows: np.ndarray
    view: np.ndarray
    numbers: np.ndarray  # Each row's index among `classes`.
    novel: np.ndarray  # Whether its class is new.
    classes: np.ndarray | None  # The next `classes_`.
    labels: np.ndarray | None  # The next `exemplar_classes_`.
    seed: int


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class NearestSubspaceMatcher(ClassifierMixin, FittedSubspaces):
    """A compressed memory of exemplars, searched in local subspaces (Draper et al. 2002).

    k-means clusters the *routing* view, and each cluster gets a subspace of the *matching* view X.
    A query goes to the nearest centre, is projected there, and finds the nearest member. X serves
    as both views unless `routing` is passed, here and then to every method. Labels are optional.
    float32 data gives a float32 model, anything else a float64 one.

    The clusters are those of scikit-learn's `KMeans(n_init=1)`, but a table of over 500 columns is
    seeded from a sample. Principal axes are exact up to 500 rows or columns, and iterative beyond.

    Parameters
    ----------
    n_clusters : int
        At most this many clusters; fewer if there are fewer distinct rows.
    n_components : int
        At most this many dimensions in a subspace; fewer if its members span fewer.
    subspace : {"pca", "ica", "factor"}
        Principal components, independent components or factor analysis.
    rule : {"exemplar", "residual"}
        "exemplar" is the above. "residual" fits one subspace to each class instead, and chooses
        the one that reconstructs the query best.
    random_state
        Seeds k-means and the subspaces.
    n_jobs : int, optional
        Threads; None is this process's share of the cores. Results do not depend on it.

    Attributes
    ----------
    centres_
        (clusters, routing columns); None under the residual rule.
    means_, components_
        A row's code is `components_[cluster] @ (row - means_[cluster])`.
    mixing_
        A code stands for `means_[cluster] + code @ mixing_[cluster]`. None for PCA, whose
        components do both jobs.
    codes_, exemplar_clusters_
        Each exemplar's code and cluster, in order of learning.
    classes_, exemplar_classes_
        The labels, and each exemplar's index among them; or None.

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

    n_clusters: int = 6
    n_components: int = 20
    subspace: Literal["pca", "ica", "factor"] = "pca"
    rule: Literal["exemplar", "residual"] = "exemplar"
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None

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
        rows = as_rows(table, dtype)
        view = rows if routing is None else as_rows(_routing(routing, rows), dtype)
        classes = labels = centres = None
        if y is not None or residual:
            classes, labels = validation.merge_classes(None, validation.check_labels(y, len(rows)))
        seed = validation.draw_seed(self.random_state)

        slots = min(check_count("n_components", self.n_components), rows.shape[1])
        if labels is not None and residual:
            clusters = labels
        else:
            name = "X" if routing is None else "routing"
            centres, clusters = k_means(view, count, seed, name, self.n_jobs)
        subspaces = _empty_subspaces(clusters.max() + 1, slots, rows, self.subspace == "pca")
        self._fit_subspaces(rows, clusters, subspaces, residual, seed)
        codes = self._project(rows, clusters, subspaces)

        validation.record_columns(self, X, table)
        self.centres_, self.separate_routing_ = centres, routing is not None
        self.classes_, self.exemplar_classes_ = classes, labels
        return self._set_fitted(subspaces, self.subspace == "pca", codes, clusters)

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

        With `adapt`, each subspace that gains members is found anew from them and from its
        memories, and new classes get clusters of their own where those would draw no known
        exemplar away. So known codes do move, but a new class is not squeezed into the subspaces
        of the old ones.
        """
        table, view = self._views(X, routing)
        index, seed = self._index, validation.draw_seed(self.random_state)
        rows = as_rows(table, index.means.dtype)
        if not np.isfinite(np.vdot(rows, rows)):
            raise validation.not_finite(table)
        if (y is None) != (self.classes_ is None):
            fitted = "without" if self.classes_ is None else "with"
            raise ValueError(f"This matcher was fitted {fitted} labels, so add must be too.")
        classes = labels = None
        numbers, novel = np.zeros(len(rows), np.int64), np.zeros(len(rows), bool)
        if self.classes_ is not None:
            given = validation.check_labels(y, len(rows))
            classes, numbers = validation.merge_classes(self.classes_, given)
            moved = classes.searchsorted(self.classes_)
            labels = np.concatenate([moved[self.exemplar_classes_], numbers])
            novel = ~np.isin(numbers, moved)

        added = _Additions(rows, view, numbers, novel, classes, labels, seed)
        centres = index.centres
        if adapt and centres is not None and novel.any():
            centres = self._more_centres(centres, added)
        return self._add_checked(added, centres, adapt)

    def _add_checked(self, added: _Additions, centres: np.ndarray | None, adapt: bool) -> Self:
        """Remember the added rows under these centres, of which the first are the known ones."""
        index, rows, novel, seed = self._index, added.rows, added.novel, added.seed
        if centres is None:  # One subspace for each class.
            clusters = added.numbers
            places = np.searchsorted(np.asarray(added.classes), np.asarray(self.classes_))
        else:
            clusters, places = self._route(added.view, centres), np.arange(len(index.means))
        count = max(places.max(), clusters.max()) + 1
        subspaces = _empty_subspaces(count, self.codes_.shape[1], rows, self.mixing_ is None)
        for array, old in zip(
            subspaces, (index.means, index.components, index.mixing), strict=True
        ):
            array[places] = old
        known = len(self.codes_)
        clusters = np.concatenate([places[self.exemplar_clusters_], clusters])
        codes = np.concatenate(
            [self.codes_, np.empty((len(rows), self.codes_.shape[1]), rows.dtype)]
        )

        renewed = np.arange(known, len(clusters))
        if adapt:
            memories = np.flatnonzero(np.isin(clusters[:known], clusters[known:]))
            rows = np.concatenate([self.reconstruct(memories), rows])
            renewed = np.concatenate([memories, renewed])
            self._fit_subspaces(rows, clusters[renewed], subspaces, centres is None, seed)
        elif centres is None:
            self._fit_subspaces(rows[novel], clusters[known:][novel], subspaces, True, seed)
        else:
            with serial_libraries():
                for cluster in np.unique(clusters[known:]):
                    fitting.extend(subspaces.part(cluster), rows[clusters[known:] == cluster], seed)
        codes[renewed] = self._project(rows, clusters[renewed], subspaces)

        self.centres_, self.classes_, self.exemplar_classes_ = centres, added.classes, added.labels
        return self._set_fitted(subspaces, self.mixing_ is None, codes, clusters)

    def match(self, X: ArrayLike, k: int = 1, *, routing: ArrayLike | None = None) -> Matches:
        """Each query's `labels`, `clusters`, and k nearest `exemplars` with their `distances`.

        Where a cluster has fewer than k members, exemplars are −1 and distances infinite.
        """
        table, view = self._views(X, routing)
        k = check_count("k", k, max(10_000, len(self.codes_)))
        clusters, exemplars, distances = look_up(self._index, table, view, k, self.n_jobs)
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
        return validation.accuracy(self.predict(X, routing=routing), y, sample_weight)

    def reconstruct(self, exemplars: ArrayLike) -> np.ndarray:
        """What the memory holds of these exemplars, in the matching view: (..., columns).

        The index −1, which `match` gives for no exemplar, comes back as NaN.
        """
        check_is_fitted(self, "codes_")
        index, indices = self._index, np.asarray(exemplars)
        if indices.dtype.kind not in "iu" or ((indices < -1) | (indices >= len(self.codes_))).any():
            raise ValueError(f"exemplars must be indices below {len(self.codes_)}, as from match.")
        out = np.full((*indices.shape, index.means.shape[1]), np.nan, index.means.dtype)
        clusters = np.where(indices < 0, -1, self.exemplar_clusters_[indices])
        for cluster in np.unique(clusters[clusters >= 0]):
            codes = self.codes_[indices[clusters == cluster]]
            out[clusters == cluster] = index.means[cluster] + codes @ index.mixing[cluster]
        return out

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.rule == "residual"
        # scikit-learn measures this on blobs in a plane, where the classes' lines cross.
        tags.classifier_tags.poor_score = self.rule == "residual"
        return tags

    def _views(self, X: ArrayLike, routing: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
        table, centres = validation.check_queries(self, X), self._index.centres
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
        name = "routing" if self.separate_routing_ else "X"
        return route_all(view, centres, name, self.n_jobs)[0]

    def _project(self, rows: np.ndarray, clusters: np.ndarray, stacked: Subspace) -> np.ndarray:
        def codes(at: slice) -> np.ndarray:
            return encode(rows, at, clusters[at], stacked.mean, stacked.components)

        return np.concatenate(thread_map(codes, steps(rows), self.n_jobs))

    def _fit_subspaces(
        self, rows: np.ndarray, clusters: np.ndarray, stacked: Subspace, residual: bool, seed: int
    ) -> None:
        """Replace the subspace of each cluster that has some of these rows."""
        method = check_option("subspace", self.subspace, ("pca", "ica", "factor"))
        slots = stacked.components.shape[1]
        # A subspace that fills the space leaves no residual to compare.
        limit = min(slots, rows.shape[1] - 1) if residual else slots

        def fit_one(cluster: int) -> None:
            members = np.flatnonzero(clusters == cluster)
            with np.errstate(invalid="ignore", over="ignore"):  # It refuses what is not finite.
                fitting.fit_subspace(rows, members, limit, method, seed, stacked.part(cluster))

        with serial_libraries():
            thread_map(fit_one, np.unique(clusters).tolist(), self.n_jobs)

    def _more_centres(self, centres: np.ndarray, added: _Additions) -> np.ndarray:
        """The centres, then others for the novel rows, in clusters about as large as theirs.

        A centre must not draw known exemplars' queries away from them. The memory has no routing
        view, so that is judged in the matching view, unless the novel rows show that routing
        confuses them with the known classes far less often than matching would.
        """
        picks = np.flatnonzero(added.novel)
        rows, view = added.rows[picks], as_rows(added.view[picks], centres.dtype)
        count = min(self.n_clusters, max(1, round(len(centres) * len(picks) / len(self.codes_))))
        found, clusters = k_means(view, count, added.seed, "routing", self.n_jobs)
        means = np.array(
            [mean_of(rows, np.flatnonzero(clusters == at)) for at in range(len(found))]
        )
        harmful = _would_draw(means, self._index, self.codes_, self.exemplar_clusters_)
        both = np.concatenate([centres, found])
        if harmful.any() and self.separate_routing_:
            trial = copy.copy(self)._add_checked(added, centres, adapt=True)
            neighbours = look_up(trial._index, rows, view, 2, self.n_jobs)[1][:, 1]
            mismatched = (neighbours < len(self.codes_)).sum()
            misrouted = (self._route(view, both) < len(centres)).sum()
            harmful &= mismatched < 1.5 * (misrouted + 1)
        both = np.concatenate([centres, found[~harmful]])
        return both[np.union1d(range(len(centres)), self._route(added.view, both))]

    def _set_fitted(
        self, stacked: Subspace, orthonormal: bool, codes: np.ndarray, clusters: np.ndarray
    ) -> Self:
        self.means_, self.components_ = stacked.mean, stacked.components
        self.mixing_ = None if orthonormal else stacked.mixing
        self.codes_, self.exemplar_clusters_ = codes, clusters
        self._index = self._build_index()
        return self


def _empty_subspaces(count: int, slots: int, rows: np.ndarray, orthonormal: bool) -> Subspace:
    """Room for `count` subspaces of rows like these."""
    shape = (count, slots, rows.shape[1])
    components = np.empty(shape, rows.dtype)
    mixing = components if orthonormal else np.empty(shape, rows.dtype)
    return Subspace(np.empty(shape[::2], rows.dtype), components, mixing)


def _would_draw(
    points: np.ndarray, index: SearchIndex, codes: np.ndarray, clusters: np.ndarray
) -> np.ndarray:
    """For each point, whether some exemplar is remembered nearer to it than to its own mean."""
    drawn = np.zeros(len(points), bool)
    with serial_libraries():
        for cluster, (mean, mixing) in enumerate(zip(index.means, index.mixing, strict=True)):
            offsets = points - mean
            advances = codes[clusters == cluster] @ (mixing @ offsets.T)
            drawn |= 2 * advances.max(axis=0) > np.square(offsets).sum(axis=1)
    return drawn


def _routing(routing: ArrayLike, table: np.ndarray) -> np.ndarray:
    view = validation.check_table(routing, "routing")
    if len(view) != len(table):
        raise ValueError(f"X has {len(table)} rows, but routing has {len(view)}.")
    return view
