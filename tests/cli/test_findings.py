"""The commands inspect and detect."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.metrics import roc_auc_score

import fastgabor
from fastgabor.cli.main import main
from tests.flaws.test_inspector import scratched, surfaces
from tests.objects.test_detector import BACKGROUNDS, KEYS, clutter, with_key

TESTED = [*surfaces(3, seed=1), *map(scratched, surfaces(2, seed=2))]
MASK = scratched(np.ones((64, 96))) < 1
LEARN = "--examples keys --backgrounds empty"


def run(line):
    return main(line.split())


def write(folder, images, ending=".png"):
    Path(folder).mkdir(parents=True)
    for number, image in enumerate(images):
        Image.fromarray(np.clip(image, 0, 255).astype("u1")).save(f"{folder}/{number}{ending}")


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("tile/train/good", surfaces(10))
    write("tile/test/good", TESTED[:3])
    write("tile/test/scratch", TESTED[3:])
    write("tile/ground_truth/scratch", [255 * MASK] * 2, "_mask.png")
    write("keys", KEYS)
    write("empty", BACKGROUNDS)
    write("scenes", [with_key(clutter(100, 150), 30, 50), clutter(20, 20)])


def test_mvtecs_layout_is_learnt_inspected_and_scored(capsys):
    assert run("inspect tile -o out --save m.model") == 0
    model, images = fastgabor.load("m.model"), pd.read_csv("out/images.csv")
    maps = np.array([model.flaw_map(name) for name in images["image"]])
    assert_allclose(images["score"], maps.max(axis=(1, 2)))
    assert images["verdict"].tolist() == ["good"] * 3 + ["flawed"] * 2
    assert pd.read_csv("out/flaws.csv")["image"].tolist() == images["image"][3:].tolist()
    said = capsys.readouterr().out
    assert re.search(r"image AUC 1.000\n.*\ncaught 2 of 2 .*\nfalse alarms 0 of 3 ", said)
    truth = np.array([MASK & False] * 3 + [MASK] * 2)
    reported = float(re.search("pixel AUC (.*)", said)[1])
    assert reported == pytest.approx(roc_auc_score(truth.ravel(), maps.ravel()), abs=1e-3)
    tints = [
        np.ptp(Image.open(f"out/{kind}/0.overlay.jpg"), 2).max() for kind in ("good", "scratch")
    ]
    assert tints[0] < 40 < tints[1]


def test_inspect_with_a_saved_model_and_a_bad_file(capsys):
    assert run("inspect --good tile/train/good --false-alarms 0.1 --aligned --save m.model") == 0
    assert fastgabor.load("m.model").get_params()["false_alarms"] == 0.1
    assert run("inspect tile/test/scratch scenes/1.png --model m.model --skip-errors") == 3
    table, said = capsys.readouterr()
    assert pd.read_csv(io.StringIO(table))["verdict"].tolist() == ["flawed"] * 2
    assert "skipped scenes/1.png: is (20, 20)" in said


def test_a_damaged_image_among_those_to_learn_from(capsys):
    Path("keys/1.png").write_bytes(Path("keys/1.png").read_bytes()[:200])
    assert [run(f"detect {LEARN} --save m.model {more}") for more in ("", "--skip-errors")] == [
        1,
        3,
    ]
    assert "skipped 1 of 8 images" in capsys.readouterr().err
    assert fastgabor.load("m.model").size_.tolist() == [40, 64]


def test_detect(capsys):
    assert run(f"detect scenes {LEARN} -o out/ --save m.model") == 0
    assert "1 object in 2 images" in capsys.readouterr().out
    table = pd.read_csv("out/boxes.csv")
    assert Path(table["image"][0]) == Path("scenes/0.png")
    assert_allclose(table.iloc[:, 1:5], [[30, 50, 70, 114]], atol=1)
    assert np.ptp(Image.open("out/0.overlay.jpg"), 2).max() > 40
    assert run("detect scenes --model m.model -o t.parquet") == 0
    pd.testing.assert_frame_equal(pd.read_parquet("t.parquet"), table, check_dtype=False)
    for option in ("--threshold 99", "--scales 3,4"):
        assert run(f"detect scenes --model m.model {option} -q") == 0
        assert capsys.readouterr().out.endswith("image,top,left,bottom,right,score\n")
    with pytest.raises(SystemExit, match="2"):
        run("detect scenes --model m.model --bands")
    assert "learnt without --bands" in capsys.readouterr().err
    assert run("inspect scenes --model m.model") == 1
    assert "no fitted Inspector" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inspect scenes --good keys", "5 images or more, not 4"),
        ("inspect tile --save tile/train/good/0.png --overwrite", "input"),
        ("inspect tile --save tile/ground_truth/scratch/0_mask.png --overwrite", "input"),
        (f"detect {LEARN} --save keys/0.png --overwrite", "input"),
        (f"detect scenes {LEARN} -o t.csv --save t.csv", "t.csv"),
    ],
)
def test_refusals_change_no_file(line, message, capsys):
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert run(line) == 1
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


@pytest.mark.parametrize(
    "line",
    ["inspect scenes", "inspect tile --model m --aligned", "detect scenes --examples keys"],
)
def test_misuse(line):
    with pytest.raises(SystemExit, match="2"):
        run(line)
