import numpy as np
import pytest

from fastgabor.experiments.classifiers import linear_svm
from fastgabor.experiments.papers.datasets import CATS_AND_DOGS
from fastgabor.experiments.papers.draper import ClusterMajority
from fastgabor.experiments.papers.hamilton import category_splits
from fastgabor.experiments.papers.studies import narrowed
from fastgabor.recognizers.papers.pca import WidePCA


def test_hamiltons_splits_have_his_sizes_and_a_balanced_test():
    labels = np.repeat(["airplanes", "Faces_easy", "BACKGROUND_Google"], 200)
    splits = category_splits(labels, "faces", 10, 0)
    assert len({tuple(sorted(split.train)) for split in splits}) == 10
    for train, test in splits:
        assert sorted(labels[train]) == ["BACKGROUND_Google"] * 50 + ["Faces_easy"] * 10
        assert sorted(labels[test]) == ["BACKGROUND_Google"] * 100 + ["Faces_easy"] * 100
        assert not set(train) & set(test)


def test_narrowing_changes_no_principal_component():
    rng = np.random.default_rng(0)
    wide = (rng.normal(size=(40, 900)) * 0.97 ** np.arange(900) + 5).astype(np.float32)
    narrow = narrowed(wide.copy())
    assert narrow.shape == (40, 40)
    expected, found = (WidePCA(8).fit(rows[:15]).transform(rows[15:]) for rows in (wide, narrow))
    assert np.abs(found) == pytest.approx(np.abs(expected), abs=1e-3)


def test_a_cluster_answers_with_its_commonest_label():
    rows = np.array([[0, 0], [0, 1], [0, 2], [0, 50], [0, 51], [0, 52]], np.float32)
    model = ClusterMajority(2).fit(rows, np.array(list("aabbba")))
    assert "".join(model.predict(rows)) == "aaabbb"


def test_the_linear_svm_ignores_the_unit_of_its_input():
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(60, 5)), rng.integers(0, 2, 60)
    small, large = (linear_svm().fit(k * rows, labels).predict(k * rows) for k in (1e-4, 1e4))
    assert np.array_equal(small, large)
    assert len(set(small)) == 2


@pytest.mark.parametrize(
    "names",
    [
        ["cat/1.png", "dog/2.png"],
        ["Cats/1.png", "Dogs/2.png", "catalogue/3.png"],
        ["repo/project/data/TIFF/Cat01.tif", "repo/project/data/TIFF/Dog01.tif", "cat.png"],
    ],
)
def test_data_is_found_as_it_is_distributed(tmp_path, names):
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    paths, labels = CATS_AND_DOGS.find(str(tmp_path), {"cat": 1, "dog": 1})
    assert paths == [str(tmp_path / name) for name in names[:2]]
    assert labels.tolist() == ["cat", "dog"]
