"""What the commands that read images share: their inputs, bad files, progress and status."""

import argparse
import dataclasses
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from fastgabor.features.options import READING_OPTIONS, given_options
from fastgabor.io.errors import ImageError

if TYPE_CHECKING:
    from fastgabor.extraction.results import Batch, Failure, OnError
    from fastgabor.features.base import Features
    from fastgabor.io.inputs import Images, Inputs

SKIPPED = 3  # The exit status of a command that finished without some of its files.


def add_inputs(parser: argparse.ArgumentParser, required: bool = True) -> None:
    parser.add_argument(
        "inputs",
        nargs="+" if required else "*",
        metavar="INPUT",
        help="an image, a folder, a quoted pattern, a zip or tar archive, a .npy stack, "
        "an s3://, gs:// or az:// URL, "
        "or a list of paths: NAME.txt, @NAME, or - for standard input",
    )


def add_reading(parser: argparse.ArgumentParser) -> None:
    """Add --skip-errors and --quiet."""
    add = parser.add_argument
    add("--skip-errors", action="store_true", help="list bad files and go on (exit status 3)")
    add("-q", "--quiet", action="store_true", help="show no progress")


def chosen_images(arguments: argparse.Namespace, features: "Features") -> "tuple[Features, Inputs]":
    """The features with their bands settled, and the images that `add_inputs`' arguments name.

    --channel-axis and --alpha describe these inputs, so they override a model's own settings.
    """
    from fastgabor.extraction.extractor import open_inputs

    given = given_options({name: getattr(arguments, name, None) for name in READING_OPTIONS})
    return open_inputs(arguments.inputs, dataclasses.replace(features, **given))


def chosen_on_error(arguments: argparse.Namespace) -> "OnError":
    return "skip" if arguments.skip_errors else "raise"


class Reader:
    """Streams features as `add_reading`'s options and --jobs ask, and remembers what it skipped.

    It refuses images that one of the command's `outputs` would replace. A pattern, a list or a
    table shows which files it names only when it is opened here.
    """

    def __init__(self, arguments: argparse.Namespace, *outputs: str | None) -> None:
        self.arguments, self.outputs = arguments, [name for name in outputs if name]
        self.failures: list[Failure] = []
        self.total = 0

    def batches(self, images: "Images", features: "Features") -> Iterator["Batch"]:
        """Batches in order, with progress shown and each skipped file named."""
        from fastgabor.extraction.extractor import Extractor
        from fastgabor.extraction.progress import Progress
        from fastgabor.storage.collisions import refuse_collisions

        inputs = features.reader.open(images)
        refuse_collisions(self.outputs, [inputs])
        self.total += len(inputs)
        progress = Progress(len(inputs), show=not self.arguments.quiet)
        extractor = Extractor(features, None, chosen_on_error(self.arguments), self.arguments.jobs)
        batches = extractor.batches(inputs, progress=progress)
        try:
            for batch in batches:
                self.failures += batch.failures
                for line in skipped_lines(batch.failures):
                    progress.say(line)
                yield batch
        except ImageError as error:
            raise ImageError(f"{error} (--skip-errors goes on without it)") from error
        finally:
            batches.close()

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
