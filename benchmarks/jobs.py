"""Batch jobs as real processes: `python -m benchmarks.jobs CHECK [FORMAT]`. POSIX only.

throughput  the command against a process that calls `extract` on the same paths
checksums   the share of a job's time that its checksums take, and the speed of --verify
scale       peak memory and time at 2,000 and 20,000 images
listing     the time until the first chunk of a million paths is on the disk
kills       20 kills at random moments, each followed by a resume
cluster     two one-thread workers against one, and a worker killed midway
latency     images in S3 with 30 ms added to each request, against the same on the disk

FORMAT is npy (the default), zarr, csv or parquet; or s3 for a .zarr output in an object store.
S3 needs SeaweedFS's `weed` on the path. Outputs take up to 5 GB in the temporary folder.
"""

import argparse
import contextlib
import hashlib
import itertools
import math
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from unittest import mock

from benchmarks import datasets
from benchmarks.stores import s3_server
from fastgabor.io import stores
from fastgabor.storage.folders import folder_at

# Into one buffer: the page faults of a result of gigabytes would flatter the command.
EXTRACT = """
import sys, numpy, fastgabor
paths, out = open(sys.argv[1]).read().splitlines(), numpy.empty((500, 57600), "f4")
for start in range(0, len(paths), 500):
    fastgabor.extract(paths[start : start + 500], out=out)
"""


def listing_of(count: int) -> str:
    paths = itertools.cycle(datasets.jpeg_paths(min(count, 2000)))
    Path(name := f"{count}.txt").write_text("\n".join(map(str, itertools.islice(paths, count))))
    return name


def command(listing: str, output: str, *options: str) -> list[str]:
    options += ("--kind", "texture") * output.endswith((".csv", ".parquet"))
    return [sys.executable, "-m", "fastgabor", "extract", listing, "-o", output, "-q", *options]


def peak_of(process: subprocess.Popen[bytes]) -> float:
    """Wait for a process to end, and give its peak resident megabytes."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def measured(line: list[str]) -> tuple[float, float]:
    """A process's seconds and peak megabytes."""
    start = time.perf_counter()
    peak = peak_of(process := subprocess.Popen(line))
    assert process.returncode == 0, line
    return time.perf_counter() - start, peak


def files_of(output: str) -> dict[str, stores.Stat]:
    """An output's files and its unfinished work, by what follows its name."""
    parent, name = os.path.split(output)
    return {key.removeprefix(name): stat for key, stat in folder_at(parent).files(name).items()}


def clear(output: str) -> None:
    parent, name = os.path.split(output)
    folder = folder_at(parent)
    folder.delete_children([child for child in folder.children() if child.startswith(name)])


def checkpoints(output: str) -> dict[str, stores.Stat]:
    """When each finished chunk was finished."""
    found = folder_at(f"{output}.partial").files("checkpoints")
    return {name: stat for name, stat in found.items() if stat.size}


def digests(output: str) -> dict[str, str]:
    parent, name = os.path.split(output)
    contents = ((rest, folder_at(parent).read(name + rest)) for rest in files_of(output))
    return {rest: hashlib.sha256(data or b"").hexdigest() for rest, data in contents}


def reference(output: str) -> str:
    """A name on the disk, for the same format."""
    return f"whole{Path(output).suffix}"


def throughput(output: str) -> None:
    listing = listing_of(count := 6000)
    lines = {"extract": [sys.executable, "-c", EXTRACT, listing], output: command(listing, output)}
    best = dict.fromkeys(lines, math.inf)
    for _, (name, line) in itertools.product(range(2), lines.items()):
        best[name] = min(best[name], measured(line)[0])
        clear(output)
    for name, seconds in best.items():
        print(f"{name}: {count / seconds:,.0f} images/s, {best['extract'] / seconds:.0%}")


def checksums(output: str) -> None:
    import fastgabor
    from fastgabor.batch import jobs, workspace

    spent, checksum = [], workspace.checksum

    def timed(data: object) -> int:
        start = time.perf_counter()
        result = checksum(data)
        spent.append(time.perf_counter() - start)
        return result

    fastgabor.extract(datasets.jpeg_paths(100))
    listing, start = listing_of(4000), time.perf_counter()
    with mock.patch.object(workspace, "checksum", timed):
        rows, columns = fastgabor.extract_to(listing, output).shape
    print(f"checksums: {sum(spent) / (time.perf_counter() - start):.1%} of the job's time")
    start = time.perf_counter()
    jobs.verify(output)
    print(f"--verify: {4e-9 * rows * columns / (time.perf_counter() - start):.1f} GB/s")


def scale(output: str) -> None:
    for count in (2000, 20_000):
        seconds, peak = measured(command(listing_of(count), output))
        print(f"{count:,} images: {seconds:.1f} s, peak {peak:.0f} MB")
        clear(output)


def listing(output: str) -> None:
    line = command(listing_of(1_000_000), output)
    start = time.perf_counter()
    with subprocess.Popen(line) as process:
        while not checkpoints(output):
            assert process.poll() is None
            time.sleep(0.01)
        seconds = time.perf_counter() - start
        time.sleep(1)
        process.kill()
        peak = peak_of(process)
    print(f"a million paths: the first chunk is written after {seconds:.1f} s, peak {peak:.0f} MB")


def kills(output: str) -> None:
    """Each kill comes a random while after its process has first written something."""
    rng, listing = random.Random(0), listing_of(500)
    measured(command(listing, reference(output), "--chunk-size", "32"))
    line, killed, jobs = command(listing, output, "--chunk-size", "32"), 0, 0
    while killed < 20 or files_of(output):
        before, files = checkpoints(output), files_of(output)
        with subprocess.Popen(line) as process:
            while files_of(output) == files and process.poll() is None:
                time.sleep(0.01)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(rng.uniform(0, 0.6) if killed < 20 else None)
            process.kill()
        assert process.returncode in (0, -signal.SIGKILL)
        killed += process.returncode != 0
        if files_of(output).keys() & {"", "/zarr.json"}:
            if process.returncode:  # It may have been clearing up.
                measured(line)
            assert digests(output) == digests(reference(output))
            clear(output)
            jobs += 1
        else:
            assert before.items() <= checkpoints(output).items(), "a chunk was lost or redone"
    print(f"{killed} kills in {jobs} jobs; no chunk redone, all bytes identical")


def latency(kind: str, count: int, upload: bool) -> None:
    """The job has one core for all its threads, and the server the others. Linux only."""
    import fastgabor

    Path("photos").mkdir()
    for index, path in enumerate(datasets.jpeg_paths(count)):
        shutil.copy(path, f"photos/{index:05}.jpg")
    first, *others = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, others)
    with s3_server(delay=0.03) as fs:
        for thread in os.listdir("/proc/self/task"):  # noqa: PTH208
            os.sched_setaffinity(int(thread), [first])
        fs.put("photos", "data/photos", recursive=True, batch_size=32)
        options = {"kind": kind, "n_jobs": 1}
        fastgabor.extract_to("s3://data/photos/0000*", "s3://data/warm.zarr", **options)
        routes = [("", ""), ("s3://data/", ""), ("s3://data/", "s3://data/")][: 2 + upload]
        best = dict.fromkeys(routes, math.inf)
        for source, target in routes * 3:
            start = time.perf_counter()
            fastgabor.extract_to(f"{source}photos", f"{target}out.zarr", **options)
            best[source, target] = min(best[source, target], time.perf_counter() - start)
            clear(f"{target}out.zarr")
    for (source, target), seconds in best.items():
        share = best["", ""] / seconds
        print(f"{source}photos to {target}out.zarr: {count / seconds:,.0f} images/s, {share:.0%}")


def cluster(output: str) -> None:
    from distributed import Client, LocalCluster

    import fastgabor

    listing, whole, rates = listing_of(count := 3072), reference(output), {}
    fastgabor.extract_to(listing, whole)
    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=0, threads_per_worker=1, dashboard_address=None, **loopback) as dask,
        Client(dask) as client,
    ):

        def seconds() -> float:
            clear(output)
            start = time.perf_counter()
            fastgabor.extract_to(listing, output, scheduler=client)
            return time.perf_counter() - start

        for workers in (1, 2):
            dask.scale(workers)
            client.wait_for_workers(workers)
            client.run(fastgabor.extract, datasets.jpeg_paths(100))  # Imports and loads kernels.
            rates[workers] = count / min(seconds(), seconds())
            gain = rates[workers] / rates[1]
            print(f"{workers} workers: {rates[workers]:,.0f} images/s, {gain:.2f}×", flush=True)
        assert digests(output) == digests(whole)
        victim = min(client.run(os.getpid).values())
        threading.Timer(count / rates[2] / 2, os.kill, (victim, signal.SIGKILL)).start()
        seconds()
        assert victim not in client.run(os.getpid).values()
        assert digests(output) == digests(whole)
        print("with and without a worker killed midway: the bytes of a local run")


if __name__ == "__main__":
    checks = {
        check.__name__: check for check in (throughput, checksums, scale, listing, kills, cluster)
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("check", choices=[*checks, "latency"])
    add("format", nargs="?", default="npy", choices=("npy", "zarr", "csv", "parquet", "s3"))
    add("--kind", default="linear", help="of the features, for latency")
    add("--images", type=int, default=4000, help="for latency")
    arguments = parser.parse_args()
    if "FASTGABOR_DATA" in os.environ:
        os.environ["FASTGABOR_DATA"] = str(Path(os.environ["FASTGABOR_DATA"]).resolve())
    with contextlib.chdir(datasets.scratch()):
        if arguments.check == "latency":
            latency(arguments.kind, arguments.images, arguments.format == "s3")
        elif arguments.format == "s3":
            with s3_server():
                checks[arguments.check]("s3://data/out.zarr")
        else:
            measured(command(listing_of(100), f"warm.{arguments.format}"))  # Compiles, if need be.
            checks[arguments.check](f"out.{arguments.format}")
