"""Batch jobs as real processes: `python -m benchmarks.jobs CHECK [--zarr]`. POSIX only.

throughput  the command against a process that calls `extract` on the same paths
scale       peak memory and time at 2,000 and 20,000 images
listing     the time until the first chunk of a million paths is on the disk
kills       20 kills at random moments, each followed by a resume
cluster     two one-thread workers against one, and a worker killed midway

Outputs take up to 5 GB in the temporary folder.
"""

import argparse
import contextlib
import filecmp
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

from benchmarks import datasets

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


def clear(output: str) -> None:
    for path in Path().glob(f"{output}*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def receipts(output: str) -> dict[str, int]:
    """When each finished chunk was finished."""
    found = {}
    with contextlib.suppress(FileNotFoundError):
        for path in Path(f"{output}.partial/receipts").iterdir():
            if (status := path.stat()).st_size:
                found[path.name] = status.st_mtime_ns
    return found


def assert_same(output: str, whole: str) -> None:
    def files(name: str) -> list[Path]:
        tops = sorted(Path().glob(f"{name}*"))
        return [file for top in tops for file in (top, *sorted(top.rglob("*"))) if file.is_file()]

    assert files(whole)
    for ours, theirs in zip(files(output), files(whole), strict=True):
        assert filecmp.cmp(ours, theirs, shallow=False), ours


def throughput(output: str) -> None:
    listing = listing_of(count := 6000)
    lines = {"extract": [sys.executable, "-c", EXTRACT, listing], output: command(listing, output)}
    best = dict.fromkeys(lines, math.inf)
    for _, (name, line) in itertools.product(range(2), lines.items()):
        best[name] = min(best[name], measured(line)[0])
        clear(output)
    for name, seconds in best.items():
        print(f"{name}: {count / seconds:,.0f} images/s, {best['extract'] / seconds:.0%}")


def scale(output: str) -> None:
    for count in (2000, 20_000):
        seconds, peak = measured(command(listing_of(count), output))
        print(f"{count:,} images: {seconds:.1f} s, peak {peak:.0f} MB")
        clear(output)


def listing(output: str) -> None:
    line = command(listing_of(1_000_000), output)
    start = time.perf_counter()
    with subprocess.Popen(line) as process:
        while not receipts(output):
            assert process.poll() is None
            time.sleep(0.01)
        seconds = time.perf_counter() - start
        time.sleep(1)
        process.kill()
        peak = peak_of(process)
    print(f"a million paths: the first chunk is written after {seconds:.1f} s, peak {peak:.0f} MB")


def kills(output: str) -> None:
    """Each kill comes a random while after its process has made the workspace or a chunk."""
    rng, listing, whole = random.Random(0), listing_of(500), f"whole-{output}"
    measured(command(listing, whole, "--chunk-size", "32"))
    line, killed, jobs = command(listing, output, "--chunk-size", "32"), 0, 0
    workspace = Path(f"{output}.partial")
    while killed < 20 or workspace.exists():
        before, begun = receipts(output), workspace.exists()
        with subprocess.Popen(line) as process:
            while (receipts(output), workspace.exists()) == (before, begun):
                if process.poll() is not None:
                    break
                time.sleep(0.005)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(rng.uniform(0, 0.3) if killed < 20 else None)
            process.kill()
        assert process.returncode in (0, -signal.SIGKILL)
        killed += process.returncode != 0
        if Path(output).exists():
            if workspace.exists():  # Killed while clearing up.
                measured(line)
            assert_same(output, whole)
            clear(output)
            jobs += 1
        else:
            assert before.items() <= receipts(output).items(), "a chunk was lost or redone"
    print(f"{killed} kills in {jobs} jobs; no chunk redone, all bytes identical")


def cluster(output: str) -> None:
    from distributed import Client, LocalCluster

    import fastgabor

    listing, whole, rates = listing_of(count := 3072), f"whole-{output}", {}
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
        assert_same(output, whole)
        victim = min(client.run(os.getpid).values())
        threading.Timer(count / rates[2] / 2, os.kill, (victim, signal.SIGKILL)).start()
        seconds()
        assert victim not in client.run(os.getpid).values()
        assert_same(output, whole)
        print("with and without a worker killed midway: the bytes of a local run")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (throughput, scale, listing, kills, cluster)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("check", choices=checks)
    parser.add_argument("--zarr", action="store_true", help="write .zarr in place of .npy")
    arguments = parser.parse_args()
    if "FASTGABOR_DATA" in os.environ:
        os.environ["FASTGABOR_DATA"] = str(Path(os.environ["FASTGABOR_DATA"]).resolve())
    with contextlib.chdir(datasets.scratch()):
        measured(command(listing_of(100), "warm.npy"))  # Compiles, if the cache is cold.
        checks[arguments.check]("out.zarr" if arguments.zarr else "out.npy")
