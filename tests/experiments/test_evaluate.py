import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import fastgabor
from fastgabor import ArtmapRecognizer, ExpertRecognizer, GaborFeatures, evaluate
from fastgabor.features.linear import Linear
from tests.experiments.sets import Page, row, striped_set, write_set


@pytest.fixture(scope="module")
def hard():
    """Unbalanced, and noisy enough for mistakes."""
    images, labels = striped_set({"a": 20, "b": 10, "c": 6}, noise=9)
    return np.array(images), np.array(labels)


@pytest.fixture(scope="module")
def compared(hard):
    add = {"guess": ("pixels", DummyClassifier(strategy="uniform"))}
    return evaluate(*hard, methods=["correlation"], add=add, splits=6, train_size=0.5)


def flattened(images):
    return np.reshape(images, (len(images), -1)).astype(float)


def test_every_standard_method_learns_an_easy_set():
    result = evaluate(*striped_set({3: 8, 7: 8}), splits=1)
    assert set(result.ranking) == {
        *["best", "artmap", "expert", "correlation", "pca", "svm", "hog", "lbp"]
    }
    for name in result.ranking:
        assert result.accuracy(name).tolist() == [1]
        assert min(result.seconds[name]) > 0


@pytest.mark.parametrize(
    ("entry", "by_hand"),
    [
        (ExpertRecognizer(n_clusters=2), None),
        (ArtmapRecognizer(size=32, grid=6), None),
        (make_pipeline(GaborFeatures(kind="edges"), RidgeClassifier()), None),
        (GridSearchCV(ExpertRecognizer(), {"n_clusters": [1, 2]}, cv=2), None),
        (RidgeClassifier(1e3), make_pipeline(GaborFeatures(), RidgeClassifier(1e3))),
        (
            ("edges", RidgeClassifier()),
            make_pipeline(GaborFeatures(kind="edges"), RidgeClassifier()),
        ),
        (("images", make_pipeline(FunctionTransformer(flattened), RidgeClassifier())), None),
    ],
)
def test_an_added_estimator_answers_as_it_does_by_hand(hard, entry, by_hand):
    images, labels = hard
    result = evaluate(images, labels, methods=[], add={"mine": entry}, splits=1, train_size=0.5)
    model = by_hand or (entry[1] if isinstance(entry, tuple) else entry)
    assert not hasattr(model, "classes_")
    ((train, test),) = result.splits
    expected = model.fit(images[train], labels[train]).predict(images[test])
    assert result.predictions["mine"][0].tolist() == expected.tolist()


def test_correlation_retrieves_the_best_correlated_image():
    images = np.random.default_rng(0).random((30, 64, 64)) * np.arange(1, 31)[:, None, None]
    labels = np.arange(30) % 5
    result = evaluate(images, labels, methods="correlation", splits=1, train_size=3)
    ((train, test),) = result.splits
    nearest = np.corrcoef(flattened(images))[np.ix_(test, train)].argmax(axis=1)
    assert result.predictions["correlation"][0].tolist() == labels[train][nearest].tolist()


def test_features_are_extracted_once_for_all_splits_and_methods(hard, monkeypatch):
    counts, fill = [], Linear.fill_rows

    def counting(self, images, *others):
        counts.append(len(images))
        return fill(self, images, *others)

    monkeypatch.setattr(Linear, "fill_rows", counting)
    add = {"ridge": make_pipeline(GaborFeatures(), RidgeClassifier(1e3))}
    evaluate(*hard, methods=["artmap", "svm"], add=add, splits=3, shots=[1], n_jobs=1)
    assert sum(counts) == len(hard[0]) + 1  # One image warms up before the clock starts.


def test_an_estimator_that_overwrites_its_input_harms_no_other(hard, compared):
    vandal = ("pixels", make_pipeline(StandardScaler(copy=False), RidgeClassifier()))
    result = evaluate(*hard, methods=["correlation"], add={"v": vandal}, splits=6, train_size=0.5)
    assert np.array_equal(result.accuracy("correlation"), compared.accuracy("correlation"))


def test_unseeded_estimators_are_seeded(hard, compared):
    add = {"guess": ("pixels", DummyClassifier(strategy="uniform"))}
    again = evaluate(*hard, methods=[], add=add, splits=6, train_size=0.5, n_jobs=1)
    assert np.array_equal(again.predictions["guess"], compared.predictions["guess"])


def test_scores_equal_scikit_learns(hard, compared):
    truths = [hard[1][test] for _, test in compared.splits]
    pairs = list(zip(truths, compared.predictions["guess"], strict=True))
    assert compared.accuracy("guess") == pytest.approx([metrics.accuracy_score(*p) for p in pairs])
    balanced = [metrics.balanced_accuracy_score(*pair) for pair in pairs]
    assert compared.accuracy("guess", balanced=True) == pytest.approx(balanced)
    matrix = sum(metrics.confusion_matrix(*pair) for pair in pairs)
    assert np.array_equal(compared.confusion("guess"), matrix)
    mistakes = compared.mistakes("guess")
    assert sum(mistake.wrong for mistake in mistakes) == matrix.sum() - matrix.trace()
    assert mistakes[0].wrong == max(mistake.wrong for mistake in mistakes)
    assert all(m.predicted != m.label == hard[1][m.image] for m in mistakes)
    printed = row(str(compared), "guess")
    assert printed[2] == pytest.approx(100 * np.mean(balanced), abs=0.051)


@pytest.mark.parametrize("splits", [1, 5])
def test_a_real_gap_is_significant_and_none_is_not(splits):
    add = {"always": ("pixels", DummyClassifier())}
    images, labels = striped_set({"a": 20, "b": 20})
    result = evaluate(
        images, labels, methods=["correlation", "pca"], add=add, splits=splits, train_size=10
    )
    assert result.p_value("correlation", "always") < 0.01
    assert result.p_value("correlation", "pca") == 1
    assert result.ranking[-1] == "always"


def test_one_lucky_test_image_is_not_significant():
    add = {"always": ("pixels", DummyClassifier())}
    result = evaluate(*striped_set({"a": 3, "b": 3}), methods=["correlation"], add=add)
    assert result.p_value("correlation", "always") > 0.05


def test_given_splits_keep_their_images_when_one_is_skipped():
    images, labels = striped_set({"a": 6, "b": 6})
    images[2], groups = np.full((4, 4), np.nan), np.arange(12) % 3
    options = {"methods": ["pca"], "splits": list(GroupKFold(3).split(labels, groups=groups))}
    with pytest.raises(fastgabor.ImageError, match="image 2"):
        evaluate(images, labels, **options)
    result = evaluate(iter(images), labels, on_error="skip", **options)
    assert [failure.row for failure in result.failures] == [2]
    assert result.labels.tolist() == ["a"] * 5 + ["b"] * 6
    for split, (_, test) in zip(result.splits, options["splits"], strict=True):
        assert [result.names[at] for at in split.test] == [f"image {at}" for at in test if at != 2]


def test_a_lone_image_and_copies_are_pointed_out(tmp_path):
    write_set(tmp_path, {"a": 4, "b": 4, "rare": 1}, noise=8)
    (tmp_path / "a/copy.png").write_bytes((tmp_path / "a/000.png").read_bytes())
    text = str(evaluate(tmp_path, methods=["correlation"]))
    assert "never tested (1): rare" in text
    assert "Copies or near copies of other images: 1" in text


def test_many_classes_are_cut_to_the_most_confused_on_screen_only(tmp_path):
    images, labels = striped_set({f"class {number:02}": 3 for number in range(30)}, noise=30)
    result = evaluate(images, labels, methods=["correlation"], splits=2)
    assert "12 most confused of 30" in " ".join(str(result).split())
    assert max(map(len, str(result).splitlines())) <= 100
    result.save_report(tmp_path / "r.html")
    assert all(label in Page(tmp_path / "r.html").text for label in labels)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": None}, "labels are needed"),
        ({"labels": ["a"] * 3}, "4 images, but 3 labels"),
        ({"labels": ["a"] * 4}, "two classes or more"),
        ({"labels": list("abcd")}, "only one image"),
        ({"train_size": 2}, "class 'a' has 2 images"),
        ({"train_size": 1.0}, "training size"),
        ({"splits": 0}, "splits"),
        ({"random_state": -1}, "seed"),
        ({"methods": ["cnn"]}, "among"),
        ({"methods": []}, "no methods"),
        ({"add": {"pca": RidgeClassifier()}}, "already"),
        ({"add": {"x": RidgeClassifier}}, "scikit-learn classifier"),
        ({"add": {"x": ("sift", RidgeClassifier())}}, "not 'sift'"),
        ({"shots": [0]}, "shots"),
        ({"shots": [2]}, "2 shots are too many"),
        ({"part": "test"}, "no test part"),
        ({"groups": [1, 2]}, "4 images, but 2 groups"),
        ({"groups": [1, 2, 3, None]}, "has no group"),
        ({"groups": [1, 1, 2, 2]}, "no group can be left out"),
        ({"groups": [1, 1, 2, 3], "splits": [([0, 2], [1, 3])]}, "group '1' is on both sides"),
        ({"test": (["new.png"], ["c"])}, "no class in common"),
        ({"test": (["missing.png"], ["a"])}, "both the training and the test"),
        ({"test": (["new.png"], ["a"]), "splits": 5}, "would all be alike"),
        ({"test": ["1.png", "2.png", "3.png"]}, "a pair"),
        ({"model": ExpertRecognizer()}, "has not been trained"),
        ({"model": RidgeClassifier()}, "not a recogniser"),
        ({"add": {"x": ("pixels", ExpertRecognizer())}}, "its own features"),
    ],
)
def test_mistakes_are_refused_before_any_image_is_read(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        evaluate(["missing.png"] * 4, **{"labels": list("aabb"), **options})


def test_arrays_with_their_channels_first_or_with_bands_are_read_as_extract_reads_them(hard):
    images, labels = hard
    colour = np.stack([images, 255 - images, images // 2], axis=-1)
    options = {"methods": ["hog", "pca"], "splits": 1, "train_size": 0.5}
    last = evaluate(colour, labels, **options)
    first = evaluate(np.moveaxis(colour, 3, 1), labels, channel_axis=1, **options)
    assert all(np.array_equal(first.predictions[n], last.predictions[n]) for n in ("hog", "pca"))
    banded = make_pipeline(GaborFeatures(kind="energy", color="bands", size=32), RidgeClassifier())
    result = evaluate(colour, labels, add={"bands": banded}, **options)
    ((train, test),) = result.splits
    expected = banded.fit(colour[train], labels[train]).predict(colour[test])
    assert np.array_equal(result.predictions["bands"][0], expected)
    assert np.array_equal(result.predictions["pca"], last.predictions["pca"])


def test_shots_score_as_a_training_size_does_on_the_same_test_images(hard):
    result = evaluate(*hard, methods=["correlation"], splits=3, shots=[8, 2])
    assert list(result.curves) == [2, 8]
    for few, many, whole in zip(
        *(r.splits for r in (*result.curves.values(), result)), strict=True
    ):
        assert set(few.train) < set(many.train) < set(whole.train)
        assert np.array_equal(few.test, whole.test)
        assert sorted(hard[1][few.train]) == list("aabbcc")
    alone = evaluate(*hard, methods=["correlation"], splits=result.curves[2].splits)
    shares = result.curves[2].accuracy("correlation", balanced=True)
    assert np.array_equal(shares, alone.accuracy("correlation", balanced=True))
    text = str(result)
    assert "under 8 training images gave all they had (1): c" in text
    printed = row(text.partition("Learning curves")[2], "correlation")
    assert printed[0] == pytest.approx(100 * shares.mean(), abs=0.051)


@pytest.mark.parametrize("name", ["r.csv", "r.JSON"])
def test_saved_results_hold_the_figures_and_keep_names_as_text(hard, tmp_path, name):
    add = {"=1+1, $x^$": ("pixels", DummyClassifier())}
    result = evaluate(*hard, methods=["pca"], add=add, splits=2, shots=[1])
    result.save_results(tmp_path / name)
    table = (pd.read_csv if name == "r.csv" else pd.read_json)(tmp_path / name)
    assert set(table.method) == {"pca", "'" * (name == "r.csv") + "=1+1, $x^$"}
    own = table[table.method == "pca"]
    assert own.shots.fillna(0).tolist() == [0, 1]
    assert own.train_images.tolist() == [29, 3]
    expected = [each.accuracy("pca").mean() for each in (result, result.curves[1])]
    assert own.accuracy.tolist() == pytest.approx(expected)
    assert table.p[:2].dropna().tolist() == pytest.approx([result.p_value("pca", *add)])
    result.save_report(tmp_path / "r.html")
    assert sum("image/png" in source for source in Page(tmp_path / "r.html").sources) == 2
    with pytest.raises(ValueError, match=r"\.csv or \.json"):
        result.save_results(tmp_path / "r.txt")
