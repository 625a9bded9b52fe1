import csv
import io
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import fastgabor
from fastgabor.cli.main import main
from tests.pictures import noise
from tests.recognizers.helpers import digits, small_artmap, small_expert, write_digits

IMAGES, LABELS = digits()
NAMES = np.array(["=1+1", "b, c", "-1"])


@pytest.fixture(scope="module")
def model():
    return small_artmap().fit(IMAGES[:60], NAMES[LABELS[:60] % 3])


@pytest.fixture(autouse=True)
def paths(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fastgabor.save(model, "m")
    return list(write_digits("new", dict.fromkeys(range(10), "a"), 100, 108))


def status(line):
    try:
        return main(["predict", *line.split()])
    except SystemExit as exit:
        return exit.code


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def test_table(model, paths, capsys):
    assert status("m new") == 0
    answers = zip(paths, model.predict(paths), model.predict_proba(paths).max(axis=1), strict=True)
    rows = [f"{path}  {label:5}  {score:.3f}" for path, label, score in answers]
    assert capsys.readouterr().out.splitlines() == ["path           label  score", *rows]


def test_json_lines_with_every_class(model, paths):
    assert status("m new -o out.jsonl --top 9") == 0
    found, expected = records(Path("out.jsonl").read_text()), model.predict_proba(paths)
    assert [record["path"] for record in found] == paths
    for record, scores in zip(found, expected, strict=True):
        assert list(record)[1:] == ["label", "score", "label_2", "score_2", "label_3", "score_3"]
        values = list(record.values())
        assert values[1::2] == model.classes_[np.argsort(-scores)].tolist()
        assert_allclose(values[2::2], np.sort(scores)[::-1], atol=1e-6)


def test_csv_keeps_text_as_text_and_can_be_trained_on(model, paths):
    shutil.copy(paths[0], "=a.png")
    assert status("m =a.png new -o out.csv") == 0
    with Path("out.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert rows[0]["path"] == "'=a.png"
    assert {row["label"] for row in rows} == {"'=1+1", "b, c", "-1"}
    named = ["=a.png", *paths]
    assert fastgabor.read_labelled("out.csv") == (named, model.predict(named).tolist())


@pytest.mark.skipif(sys.platform != "linux", reason="needs any bytes in a name")
@pytest.mark.parametrize("form", ["table", "csv", "jsonl"])
def test_an_odd_name_keeps_to_one_row(paths, form, capsys):
    shutil.copy(paths[0], os.fsdecode(b"new/\xff\r=x\x1b.png"))
    assert status(f"m new --format {form}") == 0
    said = capsys.readouterr().out
    rows = list(csv.reader(io.StringIO(said))) if form == "csv" else said.splitlines()
    assert len(rows) == 9 + (form != "jsonl")


@pytest.mark.parametrize("labels", [None, range(8)])
def test_an_expert_names_its_memory(paths, labels, capsys):
    fastgabor.save(small_expert().fit(paths, labels), "m")
    assert status(f"m {paths[3]} --format jsonl") == 0
    (record,) = records(capsys.readouterr().out)
    assert (record["match"], record["distance"]) == (paths[3], 0)
    assert record.get("label") == (labels and 3)


def test_a_tie_gets_the_label_that_python_gives(paths, capsys):
    fastgabor.save(twins := small_expert().fit([paths[0]] * 2, ["b", "a"]), "m")
    assert status(f"m {paths[0]} --format jsonl") == 0
    assert records(capsys.readouterr().out)[0]["label"] == twins.predict(paths[0])[0] == "b"


def test_a_bad_file_stops_it_and_the_answers_so_far_are_kept(paths, capsys):
    Path(paths[5]).write_text("no picture")
    assert status("m new --format jsonl") == 1
    said = capsys.readouterr()
    assert [record["path"] for record in records(said.out)] == paths[:5]
    assert f"{paths[5]}: damaged" in said.err
    assert status("m new -o out.jsonl") == 1
    assert not Path("out.jsonl").exists()
    assert Path("out.jsonl.partial").read_text() == said.out


def test_skipping_keeps_names_and_answers_in_step(model, paths, capsys):
    Path(bad := paths.pop(2)).write_text("no picture")
    assert status("m new --format jsonl --skip-errors") == 3
    said = capsys.readouterr()
    found = [(record["path"], record["label"]) for record in records(said.out)]
    assert found == list(zip(paths, model.predict(paths), strict=True))
    assert f"skipped {bad}" in said.err
    assert status(f"m {bad} --skip-errors") == 3


def test_answers_appear_before_later_files_are_read(paths, monkeypatch):
    class Screen(io.StringIO):
        def flush(self):
            if not Path("late.png").exists():
                shutil.copy(paths[0], "late.png")

    fastgabor.save(small_artmap(grid=30).fit(IMAGES[:2], [0, 1]), "m")  # Long rows, short batches.
    Path("list.txt").write_text(f"{paths[0]}\n" * 500 + "late.png\n")
    monkeypatch.setattr(sys, "stdout", screen := Screen())
    assert status("m list.txt") == 0
    assert screen.getvalue().splitlines()[-1].startswith("late.png")


@pytest.mark.parametrize("name", ["a;=1+1;.png", "a,b.png", "a b.png"])
def test_names_are_quoted_as_extract_quotes_them(paths, name):
    shutil.copy(paths[0], name)
    assert main(["predict", "m", name, "-o", "p.csv"]) == 0
    assert main(["extract", name, "-o", "e.csv", "--grid", "1"]) == 0
    start = f'"{name}",' if " " not in name else f"{name},"
    assert all(Path(it).read_text().split("\n")[1].startswith(start) for it in ("p.csv", "e.csv"))


def test_nothing_is_replaced_unasked():
    Path("out.csv").write_text("mine")
    assert status("m new -o out.csv") == 1
    assert Path("out.csv").read_text() == "mine"
    assert status("m new -o out.csv --overwrite") == 0
    assert Path("out.csv").read_text().startswith("path,label,score\n")


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("missing new", 1, "missing: No such file"),
        ("new/a/100.png m", 1, "not a fastgabor model"),
        ("bank new", 1, "holds a GaborBank, not a recogniser"),
        ("blank new", 1, "has not been trained"),
        ("m nowhere", 1, "nowhere: no such file or folder"),
        ("m new -o out.xlsx", 2, "must end in .csv or .jsonl"),
        ("m new --min-familiarity 5", 2, "must be from 0 to 1"),
        ("m new --min-familiarity 0.1", 1, "ArtmapRecognizer has no familiarity"),
        ("m new --top 0", 2, "--top must be"),
    ],
)
def test_a_mistake_gets_one_line(line, code, message, capsys):
    fastgabor.save(fastgabor.GaborBank(4), "bank")
    fastgabor.save(small_expert(), "blank")
    assert status(line) == code
    (said,) = capsys.readouterr().err.splitlines()
    assert message in said


@pytest.mark.parametrize("labels", [NAMES[LABELS[:30] % 3], None])
def test_familiarity_and_rejection(labels, capsys):
    fastgabor.save(model := fastgabor.Recognizer().fit(IMAGES[:30], labels), "m")
    Image.fromarray(IMAGES[0]).save("known.png")
    Image.fromarray(noise(64, 64).astype(np.uint8)).save("noise.png")
    assert status("m known.png noise.png --format jsonl --min-familiarity 0.1") == 0
    found = records(capsys.readouterr().out)
    known = "familiar" if labels is None else NAMES[0]
    assert [record["label"] for record in found] == [known, "unknown"]
    expected = model.familiarity(["known.png", "noise.png"])
    assert_allclose([record["familiarity"] for record in found], expected, atol=1e-6)
    assert status("m noise.png --min-familiarity 0.1 --unknown-label odd") == 0
    assert capsys.readouterr().out.splitlines()[1].split()[1] == "odd"
    assert status("m noise.png --min-familiarity 0.01") == 0
    (said,) = capsys.readouterr().err.splitlines()
    assert said.startswith("fastgabor: warning: with 30 examples no familiarity is under 1/31")
