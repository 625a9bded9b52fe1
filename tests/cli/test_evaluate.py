import os

import pytest

from fastgabor.cli.main import main
from tests.experiments.sets import Page, row, write_set

QUICK = ["--methods", "correlation,expert", "--splits", "3"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_set(tmp_path / "set", {"across": 8, "down": 8})


def test_a_folder_and_its_table_give_one_result(folder, capsys):
    lines = [f"{path.relative_to(folder)},{path.parent.name}" for path in folder.glob("*/*")]
    (folder / "labels.csv").write_text("\n".join(["path,label", *sorted(lines)]))
    for source in (folder, folder / "labels.csv"):
        assert main(["evaluate", str(source), *QUICK, "--train", "5"]) == 0
        out = capsys.readouterr().out
        assert "16 images in 2 classes. 3 splits into 10 for training and 6 for testing" in out
        assert row(out, "expert")[:2] == row(out, "correlation")[:2] == [100, 0]
        assert row(out, "across") == row(out, "down") == [9]


def test_the_report_pictures_a_mislabelled_image_and_keeps_text_as_text(folder, capsys):
    label, name = '<b onclick="x">&amp;', os.fsdecode(b"<img src=x>\x1b[2J\xff.png")
    (folder / "across").rename(folder / label)
    (folder / "down/015.png").rename(folder / label / name)
    assert main(["evaluate", "set", *QUICK, "--train", "0.2", "--report", "r.html"]) == 0
    out, page = capsys.readouterr().out, Page(folder.parent / "r.html")
    assert "<img src=x>\\x1b[2J" in out
    assert "\x1b" not in out
    assert page.self_contained
    assert page.sources
    assert label in page.text
    assert "<img src=x>" in page.text
    assert "b" not in page.tags
    assert "onclick" not in page.attributes


def test_a_bad_file_stops_the_run_or_is_skipped(folder, capsys):
    (folder / "across/003.png").write_bytes(b"")
    assert main(["evaluate", "set", *QUICK]) == 1
    out, error = capsys.readouterr()
    assert not out
    assert "003.png" in error
    assert "--skip-errors" in error
    assert main(["evaluate", "set", *QUICK, "--skip-errors", "--report", "r.html"]) == 3
    out, error = capsys.readouterr()
    assert "003.png" in error
    assert "15 images in 2 classes, and 1 skipped" in out
    assert row(out, "correlation")[0] == 100
    assert "003.png" in Page(folder.parent / "r.html").text


def test_a_report_replaces_a_file_only_when_asked(folder, capsys):
    (report := folder.parent / "r.html").write_text("mine")
    assert main(["evaluate", "set", *QUICK, "--report", "r.html"]) == 1
    assert (report.read_text(), capsys.readouterr().out) == ("mine", "")
    assert main(["evaluate", "set", *QUICK, "--report", "r.html", "--overwrite"]) == 0
    assert "correlation" in Page(report).text


@pytest.mark.parametrize(
    "options", ["--methods cnn", "--splits 0", "--train 1.5", "--seed -1", "--report r.csv", "-j 0"]
)
def test_misuse_is_one_line_and_status_2(folder, capsys, options):
    with pytest.raises(SystemExit) as stop:
        main(["evaluate", "set", *options.split()])
    assert stop.value.code == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
