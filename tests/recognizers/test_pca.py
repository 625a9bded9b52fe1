import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastgabor.recognizers.papers.pca import WidePCA


def table(rows, columns, decay=0.8, seed=0):
    """Variances that fall off, around a mean far from zero."""
    rng = np.random.default_rng(seed)
    rank = min(rows, columns, 300)
    left, right = (np.linalg.qr(rng.normal(size=(side, rank))).Q for side in (rows, columns))
    return (100 * left * decay ** np.arange(rank) @ right.T + 3).astype(np.float32)


@given(st.integers(2, 40), st.sampled_from([1, 7, 16, 45, 5000]), st.integers(1, 9))
def test_equals_the_singular_value_decomposition(rows, columns, count):
    X = table(rows, columns)
    centred = X - X.mean(axis=0, dtype=float)
    axes = np.linalg.svd(centred, full_matrices=False)[2][: min(count, rows - 1)]
    pca = WidePCA(count).fit(X)
    axes *= np.sign((axes * pca.components_).sum(axis=1))[:, None]
    assert_allclose(pca.components_, axes, atol=1e-4)
    assert_allclose(pca.transform(X), centred @ axes.T, atol=5e-3)


@pytest.mark.parametrize("sampled", [300, 4096])
@pytest.mark.parametrize("decay", [0.98, 0.5])
def test_many_rows_keep_nearly_all_the_variance_that_exact_axes_do(decay, sampled, monkeypatch):
    monkeypatch.setattr("artmap_nb.subspace.krylov._SAMPLED_COLUMNS", sampled)
    X = table(1100, 1200, decay)
    pca = WidePCA(20, n_jobs=1).fit(X)
    centred = X - X.mean(axis=0, dtype=float)
    best = np.linalg.eigvalsh(centred @ centred.T)[-20:].sum()
    assert np.square(pca.transform(X)).sum() == pytest.approx(best, rel=5e-3)
    assert_allclose(pca.components_ @ pca.components_.T, np.eye(len(pca.axes_)), atol=1e-4)
    assert_array_equal(WidePCA(20, n_jobs=2).fit(X).components_, pca.components_)


def test_rows_within_the_span_come_back():
    pca = WidePCA(50).fit(X := table(10, 5000))
    assert_allclose(pca.inverse_transform(pca.transform(X)), X, atol=1e-3)


def test_a_rows_scores_do_not_depend_on_its_batch():
    pca = WidePCA(7).fit(X := table(21, 9001))
    assert_array_equal([pca.transform(row[None])[0] for row in X], pca.transform(X))


def test_equal_rows_score_zero():
    assert not WidePCA().fit_transform(np.ones((4, 30))).any()


def test_nan_is_named():
    X = table(5, 40)
    pca = WidePCA().fit(X)
    X[3, 2] = np.nan
    for use in (pca.transform, pca.fit):
        with pytest.raises(ValueError, match="NaN, first in row 3, column 2"):
            use(X)
