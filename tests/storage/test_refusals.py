import io
import json
import pickle
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_equal

import fastgabor
from fastgabor import ModelError
from tests.storage.models import MODELS, answers, fitted


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.model"


def members_of(name, path):
    fastgabor.save(fitted(name), path)
    with zipfile.ZipFile(path) as archive:
        return {member: archive.read(member) for member in archive.namelist()}


def write(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_foreign_files(path):
    np.savez(archive := io.BytesIO(), a=[1])
    for content in (b"", b"text", pickle.dumps(fitted("bank")), archive.getvalue()):
        path.write_bytes(content)
        with pytest.raises(ModelError, match=r"a\.model: not a fastgabor model"):
            fastgabor.load(path)


def test_a_file_that_is_cut_off(path):
    fastgabor.save(fitted("artmap"), path)
    content = path.read_bytes()
    for length in (50, len(content) // 2, len(content) - 1):
        path.write_bytes(content[:length])
        with pytest.raises(ModelError, match=r"damaged \(the file is cut off\)"):
            fastgabor.load(path)


def test_a_flipped_bit_is_refused_unless_it_changes_nothing(path):
    fastgabor.save(model := fitted("fuzzy-artmap"), path)
    content, expected, refused = path.read_bytes(), answers(model), 0
    for place in (places := range(0, len(content), 13)):
        changed = bytearray(content)
        changed[place] ^= 1 << place % 8
        path.write_bytes(changed)
        try:
            assert_equal(answers(fastgabor.load(path)), expected)
        except ModelError:
            refused += 1
    assert refused > 0.8 * len(places)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("artmap", '"version": 3', '"version": 4', "format 4 is newer.*upgrade fastgabor"),
        ("artmap", '"version": 3', '"version": null', "no format version"),
        ("artmap", '"WidePCA"', '"fractions:Fraction"', "lacks the class 'fractions:Fraction'"),
        ("artmap", '"n_voters"', '"n_judges"', "lacks the parameter 'n_judges'"),
        ("artmap", '"early_"', '"predict"', "not fitted state"),
        ("artmap", '"grid": 2', '"grid": 3', "axes_ has the shape"),
        ("artmap", '"0.npy"', '"1.npy"', "1.npy is missing"),
        ("pipeline", '"steps"', '"memory": "cache", "steps"', "names a cache"),
    ],
)
def test_a_changed_document(path, name, old, new, message):
    members = members_of(name, path)
    write(path, members | {"model.json": members["model.json"].decode().replace(old, new)})
    with pytest.raises(ModelError, match=message):
        fastgabor.load(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy(np.array([{}])), "has the dtype object"),
        (npy(np.zeros(1)).replace(b"(1,), }" + b" " * 11, b"(999999999999,), }"), "does not hold"),
    ],
    ids=["pickle", "huge"],
)
def test_an_array_that_is_not_plain_data(path, content, message):
    write(path, members_of("bank", path) | {"0.npy": content})
    with pytest.raises(ModelError, match=message):
        fastgabor.load(path)


def test_a_compressed_file(path):
    write(path, members_of("bank", path), zipfile.ZIP_DEFLATED)
    with pytest.raises(ModelError, match="never compress"):
        fastgabor.load(path)


def test_the_other_byte_order(path):
    members = members_of("artmap", path)
    for name in members.keys() - {"model.json"}:
        array = np.load(io.BytesIO(members[name]))
        members[name] = npy(array.astype(array.dtype.newbyteorder()))
    write(path, members)
    assert_equal(answers(fastgabor.load(path)), answers(fitted("artmap")))


@pytest.mark.parametrize(
    "name",
    ["recognizer", "artmap", "artmap-early", "expert", "matcher", "inspector-aligned", "detector"],
)
def test_every_array_is_checked(name, path):
    members = members_of(name, path)
    for member in members.keys() - {"model.json"}:
        array = np.load(io.BytesIO(members[member]))
        wrong = [array[:-1], array[..., :-1], array[..., None]]
        if array.dtype == np.int64:
            wrong.append(-1 - array)
        for changed in wrong:
            write(path, members | {member: npy(changed)})
            with pytest.raises(ModelError, match="damaged"):
                fastgabor.load(path)


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"pipeline", "features"}))
def test_no_missing_attribute_goes_unnoticed(name, path):
    members = members_of(name, path)
    for attribute in json.loads(members["model.json"])["model"]["state"]:
        if attribute == "image_shape_":  # Format 1 lacks it.
            continue
        document = json.loads(members["model.json"])
        del document["model"]["state"][attribute]
        write(path, members | {"model.json": json.dumps(document)})
        with pytest.raises(ModelError, match="damaged"):
            fastgabor.load(path)
