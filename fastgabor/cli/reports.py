"""What `evaluate` and `reproduce` share: a seed, and a report on screen and as a page."""

import argparse
import sys
from typing import TYPE_CHECKING

from fastgabor.cli import options
from fastgabor.io.words import printable

if TYPE_CHECKING:
    from fastgabor.experiments.report import Report


def add_reporting(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--seed", type=int, default=0, metavar="N", help="of the random splits (default: 0)")
    add("--report", metavar="FILE.html", help="also write one page with tables and pictures")
    add("--overwrite", action="store_true", help="replace output files that exist")


def check_reporting(arguments: argparse.Namespace) -> None:
    """Check these options before the work, so that no long run fails at its end."""
    from artmap_nb.runtime.cores import check_n_jobs
    from fastgabor.experiments.splits import check_seed

    with options.as_misuse(arguments):
        check_seed(arguments.seed)
        check_n_jobs(arguments.jobs)
    if arguments.report is not None and not arguments.report.lower().endswith((".html", ".htm")):
        arguments.misuse(f"--report must end in .html, not {arguments.report!r}")


def deliver(report: "Report", arguments: argparse.Namespace) -> None:
    """Print a report, and write its page if one was asked for."""
    try:
        print(report.text(printable), flush=True)
    finally:  # The page is written even if standard output has been closed.
        if arguments.report:
            report.save(arguments.report)
    if not arguments.quiet:
        hint = "Add --report FILE.html for a page with pictures."
        print(f"\nWrote {arguments.report}" if arguments.report else f"\n{hint}", file=sys.stderr)
