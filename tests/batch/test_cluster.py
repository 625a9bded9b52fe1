"""A real scheduler and two worker processes, on loopback."""

import os
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.decomposition import PCA

from fastgabor import ImageError, extract, extract_to
from fastgabor.batch.workspace import Workspace
from fastgabor.cli.main import main
from tests.batch.helpers import SMALL, SMALL_OPTIONS, all_bytes, pictures, write_pictures
from tests.platforms import needs_signals


@pytest.fixture(scope="module")
def client(tmp_path_factory, server):
    """The workers inherit the environment that leads to `server`."""
    extract(pictures(1), **SMALL)  # Compile once, not in each worker.
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            local_directory=str(tmp_path_factory.mktemp("dask")),
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_command_gives_a_local_runs_bytes(client, paths, output):
    archives = [shutil.make_archive("all", kind, "photos") for kind in ("zip", "tar", "gztar")]
    np.save("stack.npy", np.random.default_rng(0).random((3, 9, 9)))
    given = ["photos", "gone.png", *archives, "stack.npy"]
    command = ["extract", *given, *SMALL_OPTIONS, "--chunk-size", "4", "--skip-errors", "-o"]
    assert main([*command, f"local/{output}"]) == 3
    assert main([*command, output, "--scheduler", client.scheduler.address]) == 3
    assert all_bytes(output) == all_bytes(f"local/{output}")


def test_bad_file_stops_the_cluster_and_a_local_run_finishes(client, paths):
    options = SMALL | {"chunk_size": 2, "pca": PCA(3).fit(extract(paths, **SMALL))}
    Path(paths[7]).write_bytes(b"")
    with pytest.raises(ImageError, match=r"^photos/007\.png: the file is empty"):
        extract_to("photos", "out.npy", scheduler=client, **options)
    shutil.copy(paths[0], paths[7])
    assert extract_to("photos", "out.npy", **options).computed <= 5
    extract_to("photos", "local.npy", **options)
    assert all_bytes("out.npy") == all_bytes("local.npy")


def test_file_that_only_the_workers_lack_is_not_skipped(client, paths, monkeypatch):
    unmounted = SimpleNamespace(cwd=lambda: Path("unmounted").absolute())
    monkeypatch.setattr("fastgabor.batch.cluster.Path", unmounted)
    with pytest.raises(OSError, match=r"a worker sees other files .*000\.png: no such file"):
        extract_to("photos", "out.npy", scheduler=client, on_error="skip", **SMALL)
    assert extract_to("photos", "out.npy", on_error="skip", **SMALL).failures == []


@needs_signals
def test_worker_killed_midway(client, monkeypatch):
    write_pictures("photos", 60)
    extract_to("photos", "local.zarr", chunk_size=2, **SMALL)
    victims, keep = [min(client.run(os.getpid).values())], Workspace.save_checkpoint

    def keep_and_kill(workspace, number, checkpoint):
        keep(workspace, number, checkpoint)
        if number >= 8 and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    monkeypatch.setattr(Workspace, "save_checkpoint", keep_and_kill)
    extract_to("photos", "out.zarr", chunk_size=2, scheduler=client, **SMALL)
    assert not victims
    assert all_bytes("out.zarr") == all_bytes("local.zarr")


@needs_signals
def test_worker_killed_midway_on_an_object_store(client, server, bucket):
    write_pictures("photos", 24)
    bucket.upload("photos")
    images = f"{bucket.url}/photos"
    extract_to(images, "local.zarr", chunk_size=2, **SMALL)
    client.wait_for_workers(2)
    victims = [min(client.run(os.getpid).values())]

    def kill_during_an_upload(method, path):
        if method == "PUT" and path.endswith("c.4.0") and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    server.before = kill_during_an_upload
    extract_to(images, f"{bucket.url}/out.zarr", chunk_size=2, scheduler=client, **SMALL)
    assert not victims
    assert bucket.contents("out.zarr") == all_bytes("local.zarr")
