import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

import fastgabor
from fastgabor.cli.main import main
from tests.batch.helpers import SMALL, SMALL_OPTIONS, all_bytes, read_output, write_pictures

COMMAND = [sys.executable, "-m", "fastgabor", "extract"]


@pytest.fixture(autouse=True)
def paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_pictures("photos", 6)


def status(line):
    try:
        return main(["extract", *line.split()])
    except SystemExit as exit:
        return exit.code


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("", {}),
        ("--size 20x30 --grid 2 --color -j 1", {"size": (20, 30), "grid": 2, "color": True}),
        ("--kind edges --levels 2", {"kind": "edges", "levels": 2}),
        ("--bank serre --grid 2", {"bank": fastgabor.GaborBank.serre(), "grid": 2}),
    ],
)
def test_options(paths, line, options, capsys):
    assert status(f"photos -o out.npy {line}") == 0
    rows, names, _ = read_output("out.npy")
    assert_array_equal(rows, fastgabor.extract(paths, **options))
    assert names == paths
    assert capsys.readouterr().out.startswith(f"out.npy: 6 rows of {rows.shape[1]:,} features")
    assert status(f"photos -o out.npy {line}") == 0
    assert "finished earlier" in capsys.readouterr().out


def test_masks(capsys):
    images = np.random.default_rng(0).random((3, 20, 20))
    np.save("images.npy", images)
    np.save("masks.npy", images > 0.5)
    Image.fromarray(images[0] > 0.5).save("mask.png")
    for name, mask in {"masks.npy": images > 0.5, "mask.png": images[0] > 0.5}.items():
        assert status(f"images.npy -o out.npy --kind texture --mask {name}") == (name == "mask.png")
        assert status(f"images.npy -o out.npy --kind texture --mask {name} --overwrite") == 0
        assert_array_equal(np.load("out.npy"), fastgabor.extract(images, kind="texture", mask=mask))
    assert status("photos -o other.npy --kind texture --mask masks.npy") == 1
    assert "3 masks for 6 images" in capsys.readouterr().err


def test_pca_and_settings_come_from_a_saved_model(paths, capsys):
    model = fastgabor.ArtmapRecognizer(n_components=3, kind="energy").fit(paths, [0, 1] * 3)
    fastgabor.save(model, "artmap.model")
    assert status("photos -o out.npy --pca artmap.model") == 0
    expected = model.pca_.transform(model.describe(paths))
    assert_allclose(np.load("out.npy"), expected, atol=1e-4 * abs(expected).max())
    assert status("photos -o other.npy --pca artmap.model --kind linear") == 2
    assert "fitted with kind='energy'" in capsys.readouterr().err


def test_pca_from_a_saved_pipeline_or_alone(paths):
    pipeline = make_pipeline(fastgabor.GaborFeatures(**SMALL), PCA(3)).fit(paths)
    fastgabor.save(pipeline, "pipeline.model")
    fastgabor.save(pipeline[-1], "pca.model")
    assert status("photos -o out.npy --pca pipeline.model") == 0
    assert_allclose(np.load("out.npy"), pipeline.transform(paths), atol=1e-2)
    assert status("photos -o alone.npy --pca pca.model") == 2
    assert status(f"photos -o alone.npy --pca pca.model {' '.join(SMALL_OPTIONS)}") == 0
    assert all_bytes("alone.npy") == all_bytes("out.npy")


def test_address_that_is_none(capsys):
    assert status("photos -o out.npy --scheduler nonsense://") == 1
    assert "unknown address scheme" in capsys.readouterr().err and not all_bytes("out")


def test_too_little_space_is_said_at_the_start(monkeypatch, capsys):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=0))
    assert status("photos -o out.npy") == 0
    assert "only 0.0 GB are free" in capsys.readouterr().err


def test_bad_file(paths, capsys):
    Path(paths[4]).write_text("no image")
    assert status("photos -o out.npy --chunk-size 2") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert f"{paths[4]}: damaged" in line and "--skip-errors" in line
    assert status("photos -o out.npy --chunk-size 2 --skip-errors") == 3
    said = capsys.readouterr().err
    assert "resuming: 4 of 6" in said and f"skipped {paths[4]}: damaged" in said


@pytest.mark.parametrize(
    "line",
    [
        "",
        "-o out.csv",
        "-o s3://bucket/out.npy",
        "-o out.npy --shard 2/2",
        "-o out.npy --shard 1",
        "-o out.npy --levels 2",
        "-o out.npy --mask photos",
        "-o out.npy --chunk-size 0",
        "-o out.npy -j 0",
    ],
)
def test_misuse(line, capsys):
    assert status(f"photos {line}") == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert not all_bytes("out")


def test_shards(paths, capsys):
    for shard, finished in [("1/2", False), ("0/2", True)]:
        assert status(f"photos -o out.zarr --chunk-size 2 --shard {shard}") == 0
        assert Path("out.zarr").exists() == finished
        assert ("this shard is done" in capsys.readouterr().out) != finished
    assert_array_equal(read_output("out.zarr")[0], fastgabor.extract(paths))


def test_help_loads_neither_the_compiler_nor_scikit_learn():
    line = [sys.executable, "-X", "importtime", "-m", "fastgabor", "--help"]
    done = subprocess.run(line, text=True, capture_output=True)
    loaded = {row.split()[-1] for row in done.stderr.splitlines()}
    assert "segment" in done.stdout and "argparse" in loaded
    assert not loaded & {"numba", "sklearn", "scipy", "PIL"}


@pytest.mark.skipif(sys.platform == "win32", reason="allows no such name")
def test_a_skipped_name_cannot_steer_the_terminal(paths, capsys):
    Path("photos/red\x1b[31m.png").write_bytes(b"no image")
    for line in ("extract photos -o out.npy", "orientation photos -o out.csv"):
        assert main([*line.split(), "--skip-errors"]) == 3
        said = capsys.readouterr().err
        assert "skipped photos/red\\x1b[31m.png" in said and "\x1b" not in said


def test_standard_input_and_no_heavy_imports(paths):
    code = (
        "import sys; from fastgabor.cli.main import main; main(sys.argv[1:]);"
        "print(*{'sklearn', 'matplotlib', 'dask', 'distributed', 'zarr', 'fsspec', 'pyarrow'}"
        " & set(sys.modules))"
    )
    line = [sys.executable, "-c", code, "extract", "-", "-o", "out.npy", "-q"]
    done = subprocess.run(line, input="\n".join(paths[::-1]), text=True, capture_output=True)
    assert (done.stdout, done.stderr) == ("\n", "")
    assert read_output("out.npy")[1] == paths[::-1]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
def test_kill_interrupt_and_full_disk_then_resume(paths):
    import resource

    Path("list.txt").write_text("\n".join(paths * 200))
    fastgabor.extract_to("list.txt", "whole.npy", chunk_size=4, **SMALL)
    line = [*COMMAND, "list.txt", "-o", "out.npy", "--chunk-size", "4", *SMALL_OPTIONS]

    def checkpoints():
        return len(list(Path("out.npy.partial").glob("checkpoints-*/*")))

    for sent, expected in [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 143)]:
        before = checkpoints()
        with subprocess.Popen(
            line, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        ) as process:
            while checkpoints() < before + 3 and process.poll() is None:
                time.sleep(0.002)
            process.send_signal(sent)
        assert process.returncode == expected and not Path("out.npy").exists()

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_500_000, 2_500_000))

    full = subprocess.run(line, preexec_fn=limit, text=True, capture_output=True)
    assert full.returncode == 1 and "out.npy.partial" in full.stderr
    assert fastgabor.extract_to("list.txt", "out.npy", chunk_size=4, **SMALL).computed == 116
    assert all_bytes("out.npy") == all_bytes("whole.npy")
