"""Batch jobs as real processes: `python -m benchmarks.jobs CHECK`. POSIX only.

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
import os
import random
import shutil
import signal
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil

from benchmarks import datasets

EXTRACT = (
    "import sys, fastgabor;"
    "fastgabor.extract(open(sys.argv[1]).read().splitlines(), n_jobs=int(sys.argv[2]))"
)


def listing_of(count: int) -> str:
    paths = itertools.cycle(datasets.jpeg_paths(min(count, 2000)))
    Path(name := f"{count}.txt").write_text("\n".join(map(str, itertools.islice(paths, count))))
    return name


def command(listing: str, output: str, *options: str) -> list[str]:
    return [sys.executable, "-m", "fastgabor", "extract", listing, "-o", output, "-q", *options]


def measured(line: list[str]) -> tuple[float, float]:
    """A process's seconds and peak megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(line)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, line
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 976)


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


def throughput() -> None:
    listing = listing_of(count := 4000)
    for threads in "12":
        lines = {name: command(listing, name, "-j", threads) for name in ("out.npy", "out.zarr")}
        lines["extract"] = [sys.executable, "-c", EXTRACT, listing, threads]
        times: dict[str, list[float]] = {name: [] for name in lines}
        for _, (name, line) in itertools.product(range(3), lines.items()):
            times[name].append(measured(line)[0])
            clear("out")
        best = {name: min(seconds) for name, seconds in times.items()}
        for name, seconds in best.items():
            share = best["extract"] / seconds
            print(f"{threads} threads, {name}: {count / seconds:,.0f} images/s, {share:.0%}")


def scale() -> None:
    for output, count in itertools.product(("out.npy", "out.zarr"), (2000, 20_000)):
        seconds, peak = measured(command(listing_of(count), output))
        print(f"{output}, {count:,} images: {seconds:.1f} s, peak {peak:.0f} MB")
        clear(output)


def listing() -> None:
    line = command(listing_of(1_000_000), "out.npy")
    start = time.perf_counter()
    with subprocess.Popen(line) as process:
        while not receipts("out.npy"):
            assert process.poll() is None
            time.sleep(0.01)
        seconds = time.perf_counter() - start
        time.sleep(2)
        memory = psutil.Process(process.pid).memory_info().rss / 1e6
        process.kill()
    print(f"a million paths: the first chunk is written after {seconds:.1f} s; {memory:.0f} MB")


def kills() -> None:
    """Each kill comes a random while after its process has finished a chunk."""
    rng, listing = random.Random(0), listing_of(1000)
    for suffix in (".npy", ".zarr"):
        output, whole = f"out{suffix}", f"whole{suffix}"
        measured(command(listing, whole, "--chunk-size", "32"))
        line, killed, jobs = command(listing, output, "--chunk-size", "32"), 0, 0
        while killed < 20 or Path(f"{output}.partial").exists():
            before = receipts(output)
            with subprocess.Popen(line) as process:
                while receipts(output) == before and process.poll() is None:
                    time.sleep(0.005)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(rng.uniform(0, 0.3) if killed < 20 else None)
                process.kill()
            assert process.returncode in (0, -signal.SIGKILL)
            killed += process.returncode != 0
            if Path(output).exists():
                measured(line)
                assert_same(output, whole)
                clear(output)
                jobs += 1
            else:
                assert before.items() <= receipts(output).items(), "a chunk was lost or redone"
        print(f"{suffix}: {killed} kills in {jobs} jobs; no chunk redone, all bytes identical")
        clear(whole)


def cluster() -> None:
    from distributed import Client, LocalCluster

    import fastgabor

    listing, rates = listing_of(count := 4096), {}
    fastgabor.extract_to(listing, "whole.zarr")
    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=0, threads_per_worker=1, dashboard_address=None, **loopback) as dask,
        Client(dask) as client,
    ):

        def seconds() -> float:
            start = time.perf_counter()
            fastgabor.extract_to(listing, "out.zarr", scheduler=client)
            taken = time.perf_counter() - start
            assert_same("out.zarr", "whole.zarr")
            clear("out.zarr")
            return taken

        for workers in (1, 2):
            dask.scale(workers)
            client.wait_for_workers(workers)
            seconds()  # Workers import and warm up.
            rates[workers] = count / statistics.median(seconds() for _ in range(3))
            gain = rates[workers] / rates[1]
            print(f"{workers} workers: {rates[workers]:,.0f} images/s, {gain:.2f}×")
        victim = min(client.run(os.getpid).values())
        threading.Timer(count / rates[2] / 2, os.kill, (victim, signal.SIGKILL)).start()
        seconds()
        print("with a worker killed midway: the bytes of a local run")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (throughput, scale, listing, kills, cluster)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("check", choices=checks)
    check = checks[parser.parse_args().check]
    if "FASTGABOR_DATA" in os.environ:
        os.environ["FASTGABOR_DATA"] = str(Path(os.environ["FASTGABOR_DATA"]).resolve())
    with contextlib.chdir(datasets.scratch()):
        measured(command(listing_of(100), "warm.npy"))  # Compiles, if the cache is cold.
        check()
