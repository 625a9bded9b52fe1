from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import fastgabor
from fastgabor.cli.main import main
from fastgabor.recognizers import DEFAULT, RECOGNIZERS, make_recognizer
from tests.recognizers.helpers import digits, small_artmap, write_digits

QUERIES = digits()[0][300:320]
SMALL = "-r artmap --size 24 --grid 6"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_digits("set", {0: "zero", 1: "one"}, stop=80)


def status(line):
    try:
        return main(["train", *line.split()])
    except SystemExit as exit:
        return exit.code


def assert_saved(model):
    saved = fastgabor.load("m")
    assert repr(saved) == repr(model)
    assert_array_equal(saved.predict_proba(QUERIES), model.predict_proba(QUERIES))


@pytest.mark.parametrize("name", [None, *RECOGNIZERS])
def test_saves_what_python_would_fit(files, name, capsys):
    assert status("set -o m -j 1" + (f" -r {name}" if name else "")) == 0
    assert_saved(make_recognizer(name or DEFAULT).fit(list(files), list(files.values())))
    said = capsys.readouterr().out
    assert f"learnt {len(files)} images" in said
    assert said.endswith("one, zero\n")


def test_a_table_and_settings(files):
    Path("l.csv").write_text("PATH;LABEL\n" + "\n".join(map(";".join, files.items())))
    assert status(f"l.csv -o m {SMALL} --set n-voters=2 --set engine=fft") == 0
    assert_saved(small_artmap(n_voters=2, engine="fft").fit(list(files), list(files.values())))


def test_a_bad_file_stops_it_or_is_skipped_with_its_label(files, capsys):
    Path("set/one/000.png").write_text("no picture")
    assert status(f"set -o m {SMALL}") == 1
    assert "set/one/000.png: damaged" in capsys.readouterr().err
    assert not Path("m").exists()
    assert status(f"set -o m {SMALL} --skip-errors") == 3
    assert "skipped set/one/000.png" in capsys.readouterr().err
    assert_saved(small_artmap().fit(list(files), list(files.values())))


@pytest.mark.parametrize("name", ["artmap", "expert"])
def test_update(name):
    new = write_digits("more", {2: "two"}, stop=50)
    assert status(f"set -o m -r {name} --size 24") == 0
    expected = fastgabor.load("m").partial_fit(list(new), list(new.values()))
    assert status("more -o m --update") == 0
    assert_saved(expected)
    assert expected.classes_.tolist() == ["one", "two", "zero"]


def test_update_of_a_model_whose_classes_are_numbers(capsys):
    fastgabor.save(small_artmap().fit(QUERIES[:2], [0, 1]), "m")
    write_digits("more", {2: "2"}, stop=20)
    assert status("more -o m --update") == 0
    assert fastgabor.load("m").classes_.tolist() == [0, 1, 2]
    assert status("set -o m --update") == 1
    assert "classes are numbers" in capsys.readouterr().err


def test_without_labels(files):
    assert status("set -o m -r expert --no-labels") == 0
    assert fastgabor.load("m").exemplar_names_.tolist() == list(files)


def test_nothing_is_replaced_unasked(capsys):
    Path("m").write_text("mine")
    assert status(f"set -o m {SMALL}") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert status("set -o m --update") == 1
    assert Path("m").read_text() == "mine"
    assert status(f"set -o m {SMALL} --overwrite -q") == 0
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("missing -o m", 1, "expected a folder with one subfolder"),
        ("set/one -o m", 1, "is in no class's subfolder"),
        (". -o m", 1, "its only class is 'set'"),
        ("set -o no/m", 1, "its folder does not exist"),
        ("set -o set", 1, "is a folder"),
        ("set -o m -r artmap --set vigilance=2", 1, "vigilance must be"),
        ("set -o m -r artmap --set classifier=svm", 1, "classifier must be"),
        ("set -o m -r expert --set subspace=lda", 1, "subspace must be"),
        ("set -o m --set colour=1", 2, "has no colour"),
        ("set -o m --set colour", 2, "invalid setting"),
        ("set -o m -r expert --size 0", 2, "size must be"),
        ("set -o m -r artmap --no-labels", 2, "needs --recognizer expert"),
        ("set -o m --update --size 9", 2, "keeps the model's"),
    ],
)
def test_a_mistake_gets_one_line(line, code, message, capsys):
    assert status(line) == code
    (said,) = capsys.readouterr().err.splitlines()
    assert message in said
    assert not Path("m").exists()


def test_an_update_that_does_not_fit_the_model(capsys):
    write_digits("more", {1: "One"}, stop=20)
    assert status("set -o m -r expert") == 0
    assert status("more -o m --update") == status("more -o m --update --no-labels") == 1
    errors = capsys.readouterr().err
    assert "'one' in the model and 'One'" in errors and "leave out --no-labels" in errors
