"""Sets that come with a split or with groups, and models that are trained already."""

import io

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from sklearn.model_selection import GroupKFold

import fastgabor
from fastgabor import ExpertRecognizer, evaluate
from tests.experiments.sets import striped_set, write_set

SIZES = {"train": 6, "val": 2, "test": 4}


@pytest.fixture
def split_set(tmp_path):
    for number, (part, size) in enumerate(SIZES.items()):
        write_set(tmp_path / "set" / part, {"a": size, "b": size}, noise=8, first=100 * number)
    return tmp_path / "set"


def write_table(folder, header, cells):
    paths = sorted(path.relative_to(folder) for path in folder.rglob("*.png"))
    lines = [f"{path},{path.parent.name},{cells(path)}" for path in paths]
    (folder / "table.csv").write_text("\n".join([f"path,label,{header}", *lines]))
    return folder / "table.csv"


def parts_of(result, side):
    return {result.names[at].split("/")[-3] for split in result.splits for at in split[side]}


def said(result):
    return " ".join(str(result).split())


def test_folders_a_column_and_a_test_set_give_one_result(split_set):
    table = write_table(split_set, "split", lambda path: path.parts[0])
    given = [(split_set, None), (table, None), (split_set / "train", split_set / "test")]
    given += [(table, table), (split_set / "train", fastgabor.read_labelled(split_set / "test"))]
    paths, labels = fastgabor.read_labelled(split_set / "train")
    rows = [np.asarray(Image.open(path)) for path in paths]
    for images, test in given:
        result = evaluate(images, test=test, methods=["correlation"])
        assert (result.part, parts_of(result, 0), parts_of(result, 1)) == (
            "test",
            {"train"},
            {"test"},
        )
        assert "Scored on the test part (8 images), after learning from 12 images" in said(result)
        tested = [result.names[at] for at in result.splits[0].test]
        by_hand = evaluate(
            rows, labels, test=(tested, result.labels[result.splits[0].test]), methods="correlation"
        )
        assert np.array_equal(result.predictions["correlation"], by_hand.predictions["correlation"])


def test_the_part_that_is_not_scored_is_never_read(split_set):
    (split_set / "test/a/000.png").write_bytes(b"")
    result = evaluate(split_set, methods=["pca"], part="val")
    assert (result.part, parts_of(result, 1)) == ("val", {"val"})
    assert "The test part (8 images) was not used" in said(result)
    result = evaluate(split_set, methods=["pca"], on_error="skip")
    assert [len(side) for side in result.splits[0]] == [12, 7]


def test_a_training_size_draws_from_the_train_part(split_set):
    result = evaluate(split_set, methods=["pca", "correlation"], train_size=2, splits=4)
    assert parts_of(result, 0) == {"train"}
    assert len({frozenset(split.train) for split in result.splits}) == 4
    assert all(sorted(result.labels[train]) == list("aabb") for train, _ in result.splits)
    assert 0 < result.p_value("pca", "correlation") <= 1
    with pytest.raises(ValueError, match="has 6 training images"):
        evaluate(split_set, train_size=7)


def test_ones_own_splits_go_before_the_sets(split_set):
    table = write_table(split_set, "split", lambda path: path.parts[0])
    result = evaluate(table, methods=["pca"], splits=[(range(0, 24, 2), range(1, 24, 2))])
    assert (result.part, len(result.names)) == (None, 24)


def test_a_test_class_that_is_new_is_named_and_one_that_is_misspelt_refused(split_set):
    (split_set / "test/b").rename(split_set / "test/new")
    assert "tested but never learnt (1): new" in said(evaluate(split_set, methods=["pca"]))
    (split_set / "train/b").rename(split_set / "train/New")
    with pytest.raises(ValueError, match="may be one class"):
        evaluate(split_set / "train", test=split_set / "test")


def test_groups_stay_on_one_side(tmp_path):
    write_set(tmp_path, {"a": 24, "b": 24}, noise=8)
    table = write_table(tmp_path, "group", lambda path: int(path.stem) // 4)
    grouped = evaluate(table, methods=["correlation"])
    assert all(not np.isin(test // 4, train // 4).any() for train, test in grouped.splits)
    assert "Each of 12 groups stayed on one side" in said(grouped)
    assert len(evaluate(table, methods=["pca"], splits=GroupKFold(3)).splits) == 3


@pytest.mark.parametrize("groups", [None, np.arange(96) // 3 + np.arange(96) // 12 * 9])
def test_random_splits_keep_exact_copies_together(groups):
    images = np.random.default_rng(0).integers(0, 256, (24, 16, 16), np.uint8).repeat(4, axis=0)
    result = evaluate(images, np.arange(96) // 48, groups=groups, methods="correlation", shots=[2])
    for train, test in result.splits:
        assert len(test) and not {*(train // 4)} & {*(test // 4)}
        assert groups is None or not {*groups[train]} & {*groups[test]}
    assert result.accuracy("correlation").mean() < 0.7 and result.copies == 0
    assert "Copies or near copies of other images: 72. Each stayed" in said(result)


def saved_again(image):
    Image.fromarray(image).save(buffer := io.BytesIO(), "jpeg", quality=60)
    return np.asarray(Image.open(buffer))


@pytest.mark.parametrize(
    "copy",
    [saved_again, np.fliplr, np.rot90, lambda image: image[1:, 1:], lambda image: image // 2],
    ids=["saved again", "mirrored", "turned", "cropped", "darker"],
)
def test_random_splits_keep_near_copies_together(copy):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(40, 64, 64)), (0, 3, 3))
    images = list((128 + 300 * noise).clip(0, 255).astype(np.uint8))
    labels = np.arange(80) % 2
    result = evaluate([*images, *map(copy, images)], labels, methods="correlation", splits=3)
    assert all(not np.isin(test % 40, train % 40).any() for train, test in result.splits)
    assert all(len(test) == 16 for _, test in result.splits)
    assert "near copies" not in said(evaluate(images, labels[:40], methods="correlation", splits=1))


def test_a_class_of_alike_images_is_not_a_group_of_copies():
    rng, labels = np.random.default_rng(0), np.arange(20) % 2
    images = rng.normal(size=(2, 16, 16))[labels] + rng.normal(0, 0.01, (20, 16, 16))
    result = evaluate(images, labels, methods="correlation", splits=2)
    assert "near copies" not in said(result) and result.accuracy("correlation").min() == 1


def test_only_copies_across_a_fixed_split_are_counted(split_set):
    content = (split_set / "train/a/000.png").read_bytes()
    (split_set / "train/a/copy.png").write_bytes(content)
    assert "near copies" not in said(evaluate(split_set, methods="correlation"))
    (split_set / "test/a/copy.png").write_bytes(content)
    assert "near copies of training images: 1." in said(evaluate(split_set, methods="correlation"))


def test_a_group_on_both_sides_of_a_fixed_split_is_refused(split_set):
    table = write_table(split_set, "split,group", lambda path: f"{path.parts[0]},p{path.stem}")
    with pytest.raises(ValueError, match=r"group 'p000' is on both sides.*train/a/000.*test/a/000"):
        evaluate(table)


def test_a_saved_model_meets_trained_methods_on_the_test_part(split_set):
    model = ExpertRecognizer(n_jobs=2).fit(*fastgabor.read_labelled(split_set / "val"))
    result = evaluate(split_set, model={"mine": model}, methods=["pca"], shots=[1], splits=2)
    expected = model.score(*fastgabor.read_labelled(split_set / "test"))
    assert result.accuracy("mine").tolist() == [expected]
    assert list(result.curves[1].predictions) == ["pca"]
    assert "Learning curves" in str(result)
    assert model.n_jobs == 2
    alone = evaluate(split_set, model=model)
    assert (alone.part, len(alone.names), alone.accuracy("model")[0]) == ("test", 8, expected)


def test_a_model_of_numbers_is_scored_on_folders_named_after_them(tmp_path):
    model = ExpertRecognizer().fit(*striped_set({3: 5, 7: 5}))
    write_set(tmp_path, {"3": 4, "7": 4})
    assert evaluate(tmp_path, model=model).accuracy("model").tolist() == [1]
    (tmp_path / "7").rename(tmp_path / "8")
    result = evaluate(tmp_path, model=model)
    assert result.accuracy("model").tolist() == [0.5]
    assert "never learnt (1): 8" in said(result)
    (tmp_path / "3").rename(tmp_path / "4")
    with pytest.raises(ValueError, match="knows none"):
        evaluate(tmp_path, model=model)


def test_turning_an_image_away_is_right_only_for_a_class_never_learnt():
    images, labels = striped_set({"a": 14, "b": 14})
    model = fastgabor.Recognizer(min_familiarity=0.1).fit(images[2:-2], labels[2:-2])
    noise = list(np.random.default_rng(0).random((2, 32, 40)))
    assert model.predict(noise).tolist() == [-1, -1]
    result = evaluate(noise, ["a", "static"], model=model)
    assert result.predictions["model"][0].tolist() == ["(turned away)", "static"]
    assert result.confusion("model").tolist() == [[0, 0], [0, 1]]
    assert "right if it turns them away" in said(result) and "flatters" not in said(result)
    assert "has learnt 3 of the scored" in said(evaluate(images[:5], labels[:5], model=model))
