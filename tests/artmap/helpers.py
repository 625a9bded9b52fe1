"""Small tables, and single networks that take their rows in order."""

import numpy as np

from artmap_nb import FuzzyARTMAP

CLASSIC = {"vigilance": 0, "alpha": 0.001, "beta": 1, "epsilon": 1e-10, "choice": "weber"}


def network(**changes):
    """The 1992 algorithm on [0, 1]."""
    single = {"prediction": "winner", "n_voters": 1, "shuffle": False, "bounds": (0, 1)}
    return FuzzyARTMAP(**CLASSIC | single | changes)


def table(rows, columns, classes=3, seed=0, grid=None):
    """Overlapping classes within [0, 1]. On a power-of-two grid, sums are exact and ties common."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    X = 0.3 * rng.random((classes, columns))[y] + 0.7 * rng.random((rows, columns))
    return (np.round(X * grid) / grid if grid else X), y


def weights(model):
    return np.hstack([model.lower_, 1 - model.upper_])


def assert_same_model(first, second):
    for name in ("lower_", "upper_", "category_labels_", "category_counts_", "n_categories_"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name), err_msg=name)
