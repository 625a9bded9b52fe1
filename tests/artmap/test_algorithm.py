"""Every decision against the slow reference."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from artmap_nb import FuzzyARTMAP
from tests.artmap import reference
from tests.artmap.helpers import CLASSIC, assert_same_model, network, table, weights

rules = st.fixed_dictionaries(
    {
        "vigilance": st.sampled_from([0, 0.5, 0.625, 0.75, 0.9, 1]),
        "alpha": st.sampled_from([1e-6, 0.01, 0.25, 0.9]),
        "beta": st.just(1),
        "epsilon": st.sampled_from([1e-10, 0.001, 0, -0.001, -0.1]),
        "choice": st.sampled_from(["weber", "difference"]),
    }
)
# Either side of each change of layout.
widths = st.sampled_from([1, 2, 3, 7, 8, 9, 17, 128, 129, 513, 1100])
seeds = st.integers(0, 1000)


def assert_as_reference(X, y, queries, rule, epochs=1, tolerance=0):
    model = network(**rule, epochs=epochs).fit(X, y)
    slow = reference.Network(**rule).fit(X, y, epochs)
    np.testing.assert_allclose(weights(model), slow.weights, rtol=0, atol=tolerance)
    assert model.category_labels_.tolist() == slow.labels
    assert model.category_counts_.tolist() == slow.counts
    winners = [slow.winner(query) for query in queries]
    assert model.apply(queries)[:, 0].tolist() == winners
    assert model.predict(queries).tolist() == [slow.labels[winner] for winner in winners]
    return slow


@settings(max_examples=150)
@given(rules, widths, st.integers(1, 150), st.sampled_from([1, 4, 64]), st.integers(1, 2), seeds)
def test_identical_weights_on_a_grid(rule, columns, rows, grid, epochs, seed):
    X, y = table(rows + 40, columns, seed=seed, grid=grid)
    assert_as_reference(X[:rows], y[:rows], X[rows:], rule, epochs)


@settings(max_examples=50)
@given(rules, widths.filter(lambda width: width > 3), st.sampled_from([1, 0.7, 0.1]), seeds)
def test_fast_and_slow_learning_off_the_grid(rule, columns, beta, seed):
    X, y = table(120, columns, seed=seed)
    rule |= {"beta": beta, "epsilon": rule["epsilon"] or 1e-10}  # Rounding would decide at 0.
    assert_as_reference(X[:100], y[:100], X[100:], rule, tolerance=1e-12)


@pytest.mark.parametrize("columns", [5, 300])
@pytest.mark.parametrize("choice", ["weber", "difference"])
def test_differences_too_small_for_float32(columns, choice):
    X, y = table(200, columns, grid=64)
    X = 0.5 + X * 2.0**-24
    assert_as_reference(X[:150], y[:150], X[150:], CLASSIC | {"alpha": 0.5, "choice": choice})


@pytest.mark.parametrize("choice", ["weber", "difference"])
@pytest.mark.parametrize(("grid", "copies"), [(4, 1), (256, 1), (256, 128)])
def test_long_searches_among_many_classes(choice, grid, copies):
    X, y = table(700, 2, classes=120, grid=grid)
    X = X.repeat(copies, axis=1)  # A wide table is screened in another way.
    rule = CLASSIC | {"alpha": 0.25, "epsilon": -0.03, "choice": choice}
    assert assert_as_reference(X[:650], y[:650], X[650:], rule).most_resets > 40


def test_a_long_table_with_many_categories():
    X, y = table(5200, 6, grid=256)
    slow = assert_as_reference(X[:4500], y[:4500], X[4500:], CLASSIC | {"vigilance": 0.875})
    assert len(slow.labels) > 1024


def test_57600_columns():
    X, y = table(24, 57_600, grid=16)
    assert_as_reference(X[:20], y[:20], X[20:], CLASSIC | {"vigilance": 0.625, "alpha": 1})


@settings(max_examples=60)
@given(rules, widths, st.sampled_from([1, 3, 8]), seeds)
def test_distributed_prediction(rule, columns, power, seed):
    X, y = table(90, columns, seed=seed, grid=64)
    model = network(**rule, prediction="distributed", power=power).fit(X[:70], y[:70])
    slow = reference.Network(**rule).fit(X[:70], y[:70])
    expected = [slow.shares(query, power, 3) for query in X[60:]]
    np.testing.assert_allclose(model.predict_proba(X[60:]), expected, atol=2e-4)


@pytest.mark.parametrize("prediction", ["winner", "distributed"])
def test_voters_are_networks_on_other_orders(prediction):
    X, y = table(130, 4, grid=64)
    model = network(n_voters=3, prediction=prediction, random_state=7).fit(X[:100], y[:100])
    rng = np.random.default_rng([7, 0])
    orders = [np.arange(100), rng.permutation(100), rng.permutation(100)]
    voters = [reference.Network(**CLASSIC).fit(X[order], y[order]) for order in orders]
    for index, voter in enumerate(voters):
        np.testing.assert_array_equal(
            weights(model)[model.category_voters_ == index], voter.weights
        )

    def vote(voter, query):
        if prediction == "winner":
            return np.eye(3)[voter.labels[voter.winner(query)]]
        return voter.shares(query, model.power, 3)

    expected = np.mean([[vote(voter, query) for query in X[100:]] for voter in voters], axis=0)
    np.testing.assert_allclose(model.predict_proba(X[100:]), expected, atol=1e-3)


@given(rules, widths, st.sampled_from(["winner", "distributed"]), st.integers(1, 4), seeds)
def test_probabilities_agree_with_predictions_in_any_batch(rule, columns, mode, voters, seed):
    X, y = table(100, columns, seed=seed, grid=4)
    model = FuzzyARTMAP(**rule, prediction=mode, n_voters=voters).fit(X[:60], y[:60])
    shares, predicted = model.predict_proba(X), model.predict(X)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    np.testing.assert_array_equal(model.classes_[shares.argmax(axis=1)], predicted)
    np.testing.assert_array_equal([model.predict_proba([row])[0] for row in X[-9:]], shares[-9:])
    np.testing.assert_array_equal([model.predict([row])[0] for row in X[-9:]], predicted[-9:])


@given(rules, widths, st.lists(st.integers(1, 79), unique=True), seeds)
def test_any_split_into_batches_is_one_epoch(rule, columns, cuts, seed):
    X, y = table(80, columns, classes=9, seed=seed)
    model = network(**rule)
    for rows in np.split(np.arange(80), sorted(cuts)):
        model.partial_fit(X[rows], y[rows])
    assert_same_model(model, network(**rule).fit(X, y))


@given(widths, st.sampled_from(["column", "common"]), seeds)
def test_scaling_is_as_if_done_beforehand(columns, scaling, seed):
    X, y = table(80, columns, seed=seed, grid=64)
    X[0], X[1] = 0, 1
    rng, shape = np.random.default_rng(seed), columns if scaling == "column" else ()
    unit, origin = 2.0 ** rng.integers(-20, 20, shape), rng.integers(-1000, 1000, shape)
    model = FuzzyARTMAP(scaling=scaling).fit(X[:60] * unit + origin, y[:60])
    scaled = FuzzyARTMAP(bounds=(0, 1)).fit(X[:60], y[:60])
    np.testing.assert_array_equal(model.lower_, scaled.lower_ * unit + origin)
    np.testing.assert_array_equal(model.predict_proba(X * unit + origin), scaled.predict_proba(X))


def test_learning_goes_on_from_the_same_boxes_in_a_grown_range():
    X, y = table(200, 3, grid=64)
    X[:100] /= 4
    X[0], X[1], X[100] = 0, 0.25, 1
    model = network(bounds=None).fit(X[:100], y[:100]).partial_fit(X[100:], y[100:])
    slow = reference.Network(**CLASSIC).fit(4 * X[:100], y[:100])
    slow.weights = [np.r_[w[:3] / 4, 1 - (1 - w[3:]) / 4] for w in slow.weights]
    np.testing.assert_array_equal(weights(model), slow.fit(X[100:], y[100:], again=True).weights)
