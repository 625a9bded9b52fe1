import threading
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
        ("set -o set/one", 1, "is a folder"),
        ("set -o m -r artmap --set vigilance=2", 1, "vigilance must be"),
        ("set -o m -r artmap --set classifier=svm", 1, "classifier must be"),
        ("set -o m -r expert --set subspace=lda", 1, "subspace must be"),
        ("set -o m --set colour=1", 2, "has no colour"),
        ("set -o m --set colour", 2, "invalid setting"),
        ("set -o m -r expert --size 0", 2, "size must be"),
        ("set -o m -r artmap --no-labels", 2, "needs --recognizer best or expert"),
        ("set -o m --remove -r best", 2, "--remove keeps the model's"),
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


def test_an_update_counts_each_image_once_and_says_what_it_did(files, capsys):
    assert status("set -o m") == 0
    model = fastgabor.load("m")
    assert status("set -o m --update") == 0
    assert f"learnt 0 more images ({len(files)} repeated)" in capsys.readouterr().out
    assert_saved(model)
    write_digits("more", {0: "one", 2: "two"}, stop=10)
    assert status("more -o m --update") == 0
    assert "learnt 1 more image (1 corrected)" in capsys.readouterr().out
    assert status("more/two -o m --remove") == 0
    assert "forgot 1 image " in capsys.readouterr().out
    assert fastgabor.load("m").classes_.tolist() == ["one", "zero"]
    assert status("more -o m --remove") == 1
    assert "002.png: not one of the model's examples" in capsys.readouterr().err


def test_two_updates_at_once_are_both_kept():
    assert status("set -o m") == 0
    for digit in (2, 3):
        write_digits(f"more{digit}", {digit: str(digit)}, stop=30)
    threads = [threading.Thread(target=status, args=[f"more{n} -o m --update"]) for n in (2, 3)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert fastgabor.load("m").classes_.tolist() == ["2", "3", "one", "zero"]


@pytest.mark.parametrize("given", ["parts", "l.csv", "parts --no-labels", "l.csv --no-labels"])
def test_only_the_training_part_is_learnt(given, capsys):
    train = write_digits("parts/train", {0: "zero", 1: "one"}, stop=20)
    test = write_digits("parts/test", {0: "zero", 2: "flawed"}, 20, 40)
    rows = [f"{path},{label},{path.split('/')[1]}" for path, label in (train | test).items()]
    Path("l.csv").write_text("\n".join(["path,label,split", *rows]))
    assert status(f"{given} -o m") == 0
    assert "using only the training part" in capsys.readouterr().err
    assert list(map(Path, fastgabor.load("m").exemplar_names_)) == list(map(Path, train))


def test_answers_in_another_folder_can_be_trained_on(files):
    Path("out").mkdir()
    assert status("set -o m") == main(["predict", "m", "set", "-o", "out/a.csv"]) == 0
    assert status("out/a.csv -o again") == 0
    assert fastgabor.load("again").exemplar_labels_.tolist() == list(files.values())


@pytest.mark.parametrize("options", ["-o m --update", "-o m --overwrite --no-labels"])
def test_answers_that_are_still_unknown_are_not_learnt(files, options, capsys):
    stranger = next(iter(write_digits("other", {4: "four"}, stop=10)))
    assert status("set -o m") == 0
    assert main(["predict", "m", "set", stranger, "--min-familiarity", "0.2", "-o", "a.csv"]) == 0
    assert status(f"a.csv {options}") == 0
    assert "still unknown (1)" in capsys.readouterr().err
    assert len(fastgabor.load("m").examples_) == len(files)


def test_a_table_of_ones_own_may_have_a_class_called_unknown(files):
    Path("l.csv").write_text("\n".join(map(",".join, files.items())).replace(",one", ",unknown"))
    assert status("l.csv -o m") == 0
    assert fastgabor.load("m").classes_.tolist() == ["unknown", "zero"]


@pytest.mark.parametrize("classes", [[False, True], [0.0, 1.0]])
def test_update_takes_classes_as_predict_writes_them(classes):
    fastgabor.save(fastgabor.Recognizer().fit(digits()[0][:2], classes), "m")
    assert main(["predict", "m", "set", "-o", "a.csv"]) == status("a.csv -o m --update") == 0
    assert repr(fastgabor.load("m").classes_.tolist()) == repr(classes)
