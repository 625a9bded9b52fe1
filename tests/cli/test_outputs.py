"""No command replaces an input, another of its outputs, or a file that it did not write."""

import io
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import zarr

import fastgabor
from fastgabor.cli.main import main
from fastgabor.cli.outputs import check_outputs
from tests.batch.helpers import write_pictures
from tests.recognizers.helpers import small_expert

TRAIN = "train -r expert --size 8"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = write_pictures("set/a", 3) + write_pictures("set/b", 3, seed=1)
    labels = [path[4] for path in paths]
    Path("l.csv").write_text("\n".join(map(",".join, zip(paths, labels, strict=True))))
    Path("list.csv").write_text("\n".join(paths))
    fastgabor.save(small_expert().fit(paths, labels), "m.csv")
    shutil.make_archive("set", "zip", "set")
    shutil.copy(paths[0], "s.png")
    os.link("s.png", "hard.png")
    np.save("stack.npy", np.ones((2, 20, 20)))
    zarr.create_array("a.zarr", data=np.eye(20))


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def assert_refused(line, capsys):
    before = everything()
    assert main([*line.split(), "--overwrite"]) == 1
    assert "choose another name" in capsys.readouterr().err and everything() == before


@pytest.mark.parametrize(
    "line",
    [
        "show responses s.png -o s.png",
        "show responses s.png[0] -o set/../hard.png",
        "show matches m.csv *.png -o s.png",
        "show matches set s.png -o set/a/001.png",
        "show matches m.csv s.png -o set/a/001.png",
        f"{TRAIN} l.csv -o l.csv",
        f"{TRAIN} l.csv -o set/b/000.png",
        f"{TRAIN} set.zip -o set.zip",
        f"{TRAIN} --no-labels *.png -o s.png",
        "predict m.csv set -o ./m.csv",
        "predict m.csv @list.csv -o list.csv",
        "predict m.csv *.zip -o set.zip --format csv",
        "evaluate l.csv -o l.csv",
        "evaluate set --test l.csv -o l.csv",
        "evaluate set --model m.csv -o m.csv",
        "maps a.zarr -o a.zarr",
        "maps a.zarr -o a.zarr/maps.npy",
        "maps stack.npy[0] -o stack.npy",
        "regions @list.csv --labels s.png -o list.csv",
        "segment s.png --scribbles hard.png -o x.npy --save x.npy",
        "segment s.png -n 2 -o hard.png",
        "enhance s.png -o s.png",
        "orientation s.png --pictures s.png",
        "orientation s.png -o x.csv --histograms x.csv",
        "inspect s.png --good @list.csv -o list.csv",
        "inspect s.png --good set --save set/a/000.png",
        "detect s.png --examples set/a --backgrounds set/b --save s.png",
        "extract stack.npy[1] -o stack.npy",
        "extract s.png --kind texture --mask stack.npy[0] -o stack.npy",
        "extract @list.csv --grid 1 -o list.csv",
    ],
)
def test_an_input_is_never_replaced(line, capsys):
    assert_refused(line, capsys)


def test_nor_through_a_link(capsys):
    Path("link.png").symlink_to("s.png")
    Path("other").symlink_to("set", target_is_directory=True)
    assert_refused("show responses s.png -o link.png", capsys)
    assert_refused("show responses link.png -o s.png", capsys)
    assert_refused(f"{TRAIN} other -o set/a/000.png", capsys)


@pytest.mark.parametrize(
    ("outputs", "inputs"),
    [
        (["a.zarr"], ["a.zarr/"]),
        (["a.zarr/new.npy"], ["a.zarr"]),
        (["a.zarr"], ["a.zarr/c/0/0"]),
        (["x.npy", "set/../X.npy"], []),
        (["s.png", "hard.png"], []),
        (["x.zarr", "x.zarr/y.npy"], []),
        (["s3://box/a.zarr"], ["s3a://box/a.zarr/1.png"]),
    ],
)
def test_outputs_in_and_around_other_things(outputs, inputs):
    with pytest.raises(ValueError, match="choose another name"):
        check_outputs(outputs, inputs, overwrite=True)


def test_a_job_does_not_replace_an_array_that_is_open():
    for images, output in (np.load("stack.npy", "r"), "stack.npy"), (zarr.open("a.zarr"), "a.zarr"):
        with pytest.raises(ValueError, match="would replace one of the inputs"):
            fastgabor.extract_to(images, output, overwrite=True)


def test_what_may_be_written():
    write_pictures("set/.out", 1)
    outputs = ["a.zarr", "set/new.png", "set/.out/000.png", "set/new/x.npy", "l.csv", None]
    check_outputs(outputs, ["set", "*.png", None], overwrite=True, new_folders=True)
    Path("a.zarr/notes.txt").touch()
    with pytest.raises(IsADirectoryError):
        check_outputs(["a.zarr"], [], overwrite=True)


def test_a_default_name_replaces_only_our_own_picture():
    line = ["show", "bank", "--wavelength", "4"]
    assert main(line) == main(line) == 0
    shutil.copy("s.png", "fastgabor-bank.png")
    assert main(line) == 1 and Path("fastgabor-bank.png").read_bytes() == Path("s.png").read_bytes()


@pytest.mark.parametrize(
    "line",
    [
        "extract s.png -o 猫.npy",
        "extract --verify 猫.npy",
        "predict m.csv 猫.png",
        "show bank -o 猫.jpg --wavelength 4",
        f"{TRAIN} set -o 猫.model",
        "maps s.png -o 猫.tif --wavelength 4",
    ],
)
def test_a_terminal_that_lacks_a_names_letters(line, monkeypatch):
    shutil.copy("s.png", "猫.png")
    if "--verify" in line:
        fastgabor.extract_to("s.png", "猫.npy")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(said := io.BytesIO(), "cp1252"))
    assert main(line.split()) == 0 and b"\\u732b" in said.getvalue()
