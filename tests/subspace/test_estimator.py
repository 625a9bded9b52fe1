"""The matcher as users meet it: retrieval, added exemplars, degenerate clusters and bad input."""

import pickle

import numpy as np
import pytest

from artmap_nb import NearestSubspaceMatcher

RNG = np.random.default_rng(0)
X, EDGES, Y = RNG.normal(size=(90, 12)), RNG.normal(size=(90, 4)), np.arange(90) % 3
subspaces = pytest.mark.parametrize("subspace", ["pca", "ica", "factor"])


def test_retrieval_without_labels():
    matcher = NearestSubspaceMatcher().fit(X)
    assert matcher.predict(X + 1e-6).tolist() == list(range(90))
    found = matcher.match(X[:2], 90)
    assert found.labels is None
    recalled = matcher.reconstruct(found.exemplars)
    np.testing.assert_allclose(recalled[:, 0], X[:2], atol=1e-9)
    assert np.isnan(recalled[:, -1]).all()


def test_two_views_are_scored_together():
    matcher = NearestSubspaceMatcher().fit(X, Y, routing=EDGES)
    assert matcher.score(X, Y, routing=EDGES) == 1
    assert matcher.score(X, Y, routing=-EDGES) < 0.6


@subspaces
def test_added_exemplars_are_found_and_move_nothing(subspace):
    matcher = NearestSubspaceMatcher(n_clusters=2, n_components=4, subspace=subspace)
    matcher.fit(X[:60], ["m", "z"] * 30, routing=EDGES[:60])
    centres, recalled = matcher.centres_.copy(), matcher.reconstruct(np.arange(60))
    matcher.add(X[60:], ["added"] * 30, routing=EDGES[60:])
    assert matcher.predict(X, routing=EDGES).tolist() == ["m", "z"] * 30 + ["added"] * 30
    np.testing.assert_array_equal(matcher.centres_, centres)
    np.testing.assert_array_equal(matcher.reconstruct(np.arange(60)), recalled)


@subspaces
def test_a_cluster_of_one_learns_to_tell_new_members_apart(subspace):
    matcher = NearestSubspaceMatcher(subspace=subspace).fit(X[:2])
    for row in X[2:20]:
        matcher.add([row])
    assert matcher.predict(X[:20]).tolist() == list(range(20))


def test_a_new_class_gets_a_subspace_under_the_residual_rule():
    rows, names = X + 20 * np.eye(12)[Y], np.array(["m", "z", "a"])[Y]
    matcher = NearestSubspaceMatcher(rule="residual", n_components=2).fit(rows[Y < 2], names[Y < 2])
    matcher.add(rows[45:], names[45:])._check_state()
    np.testing.assert_array_equal(matcher.predict(rows), names)


@pytest.mark.filterwarnings("error")
@subspaces
@pytest.mark.parametrize("rule", ["exemplar", "residual"])
@pytest.mark.parametrize("picks", [[0], [0] * 9, [0, 1], [0, 0, 0, 1, 1, 2], [0, 1, 2, 3]], ids=str)
@pytest.mark.parametrize("columns", [1, 12, 48])
def test_too_few_distinct_rows(subspace, rule, picks, columns):
    rows = np.tile(X, 4)[picks, :columns]
    matcher = NearestSubspaceMatcher(n_clusters=50, n_components=99, subspace=subspace, rule=rule)
    assert matcher.fit(rows, picks).predict(rows + 1e-3).tolist() == picks
    matcher._check_state()


@subspaces
@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e9, 0), (1, 1e6)])
def test_units_do_not_matter(subspace, unit, origin):
    matcher = NearestSubspaceMatcher(n_clusters=2, n_components=3, subspace=subspace)
    expected = matcher.fit(X[:60]).predict(X[60:])
    moved = X * unit + origin
    np.testing.assert_array_equal(matcher.fit(moved[:60]).predict(moved[60:]), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.predict(X), "pass routing="),
        (lambda m: m.predict(X, routing=EDGES[:5]), "90 rows, but routing has 5"),
        (lambda m: m.predict(X, routing=X), "routing has 12 columns"),
        (lambda m: m.predict(X[:, :5], routing=EDGES), "5 features"),
        (lambda m: m.predict(X * np.nan, routing=EDGES), "X contains NaN"),
        (lambda m: m.predict(X, routing=EDGES * np.inf), "routing contains infinity"),
        (lambda m: m.predict(X * 1e300, routing=EDGES), "overflow"),
        (lambda m: m.match(X, 0, routing=EDGES), "k must be"),
        (lambda m: m.reconstruct([90]), "indices below 90"),
        (lambda m: m.add(X, routing=EDGES), "fitted with labels"),
        (lambda m: m.add(X * np.nan, Y + 1, routing=EDGES), "NaN"),
        (lambda m: m.add(X, Y + 1, routing=EDGES * np.nan), "NaN"),
        (lambda m: m.fit(X * np.nan, Y), "NaN"),
        (lambda m: m.fit(X, Y + 0.2), "continuous"),
    ],
)
def test_bad_input_is_refused_and_the_memory_kept(call, message):
    matcher = NearestSubspaceMatcher().fit(X, Y, routing=EDGES)
    before = pickle.dumps(matcher)
    with pytest.raises(ValueError, match=message):
        call(matcher)
    assert pickle.dumps(matcher) == before


@pytest.mark.parametrize("name", ["n_clusters", "n_components", "subspace", "rule", "n_jobs"])
def test_bad_parameters_are_named(name):
    with pytest.raises(ValueError, match=name):
        NearestSubspaceMatcher(**{name: 0}).fit(X, Y)
