"""Run the table of rivals and print the ratios, worst first. Arguments go to pytest: -k texture."""

import json
import sys
from pathlib import Path

import pytest

from benchmarks.datasets import scratch


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def main() -> int:
    report = scratch() / "report.json"
    suite = Path(__file__).with_name("test_rivals.py")
    options = ["-q", "--tb=short", f"--benchmark-json={report}", "--benchmark-quiet"]
    status = pytest.main([str(suite), *options, *sys.argv[1:]])
    rows = [
        (run["extra_info"]["rival_median"] / run["stats"]["median"], run)
        for run in json.loads(report.read_text() or "{}").get("benchmarks", [])
    ]
    print("\n| Work | Rival | Ours | Theirs | Ratio |\n| --- | --- | ---: | ---: | ---: |")
    for ratio, run in sorted(rows, key=lambda row: row[0]):
        info = run["extra_info"]
        times = f"{duration(run['stats']['median'])} | {duration(info['rival_median'])}"
        print(f"| {info['work']} | {info['rival']} | {times} | {float(f'{ratio:.3g}'):,g}× |")
    return status


if __name__ == "__main__":
    sys.exit(main())
