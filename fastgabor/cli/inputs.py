"""What the commands that read images share: their inputs, bad files, progress and status."""

import argparse
import contextlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastgabor.features.base import Features
    from fastgabor.features.filler import OnError
    from fastgabor.features.streaming import Batch, Failure

SKIPPED = 3  # The exit status of a command that finished without some of its files.


def add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="an image, a folder, a quoted pattern, a zip or tar archive, a .npy stack, "
        "or a list of paths: NAME.txt, @NAME, or - for standard input",
    )


def add_reading(parser: argparse.ArgumentParser) -> None:
    """Add --skip-errors and --quiet."""
    add = parser.add_argument
    add("--skip-errors", action="store_true", help="list bad files and go on (exit status 3)")
    add("-q", "--quiet", action="store_true", help="show no progress")


def chosen_inputs(arguments: argparse.Namespace) -> list[Any]:
    """One item for each image that `add_inputs`' arguments name. Nothing is decoded."""
    from fastgabor.batch.inputs import expand

    return [item for given in arguments.inputs for item in expand(given)]


def chosen_on_error(arguments: argparse.Namespace) -> "OnError":
    return "skip" if arguments.skip_errors else "raise"


class Reader:
    """Streams features as `add_reading`'s options and --jobs ask, and remembers what it skipped."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.failures: list[Failure] = []
        self.total = 0

    def batches(self, items: Sequence[Any], features: "Features") -> Iterator["Batch"]:
        """Batches in order, with progress shown and each skipped file named."""
        from fastgabor.features.progress import Progress
        from fastgabor.features.streaming import stream_rows

        self.total += len(items)
        with Progress(len(items), show=not self.arguments.quiet) as progress:
            batches = stream_rows(
                items,
                features,
                on_error=chosen_on_error(self.arguments),
                n_jobs=self.arguments.jobs,
                advance=progress.advance,
            )
            with contextlib.closing(batches), advice("--skip-errors goes on without it"):
                for batch in batches:
                    self.failures += batch.failures
                    for line in skipped_lines(batch.failures):
                        progress.say(line)
                    yield batch

    def status(self) -> int:
        """The command's exit status."""
        return skipped_status(len(self.failures), self.total)


def skipped_lines(failures: Iterable["Failure"]) -> list[str]:
    return [f"fastgabor: skipped {' '.join(str(failure).splitlines())}" for failure in failures]


def skipped_status(skipped: int, total: int) -> int:
    """The exit status, with a count of the skipped files if there are any."""
    if skipped:
        print(f"fastgabor: skipped {skipped:,} of {total:,} images", file=sys.stderr)
    return SKIPPED if skipped else 0


@contextlib.contextmanager
def advice(text: str) -> Iterator[None]:
    """Add to the message of a bad file what the user can do about it."""
    from fastgabor.images.errors import ImageError

    try:
        yield
    except ImageError as error:
        raise ImageError(f"{error} ({text})") from error
