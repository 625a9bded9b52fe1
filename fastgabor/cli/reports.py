"""What `evaluate` and `reproduce` share: a seed, and a report on screen and as a page."""

import argparse
import sys
from typing import TYPE_CHECKING

from fastgabor.cli import options
from fastgabor.cli.arguments import Arguments

if TYPE_CHECKING:
    from fastgabor.experiments.report import Document


def add_reporting(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--seed", type=int, default=0, metavar="N", help="of the random splits (default: 0)")
    add("--report", type=_page, metavar="FILE.html", help="also write a page with pictures")
    add("--overwrite", action="store_true", help="replace output files that exist")
    options.add_running(parser)


def deliver(report: "Document", arguments: Arguments) -> None:
    """Print a report, and write its page if one was asked for."""
    try:
        print(report.text(), flush=True)
    finally:  # The page is written even if standard output has been closed.
        if arguments.report:
            report.save(arguments.report)
    if not arguments.quiet:
        hint = "Add --report FILE.html for a page with pictures."
        print(f"\nWrote {arguments.report}" if arguments.report else f"\n{hint}", file=sys.stderr)


def _page(name: str) -> str:
    if not name.lower().endswith((".html", ".htm")):
        raise argparse.ArgumentTypeError(f"must end in .html, not {name!r}")
    return name
