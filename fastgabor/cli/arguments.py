"""What every command is given: its arguments, and the ways to answer on the terminal."""

import argparse
import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from fastgabor.io.words import printable


def _warn(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


class Arguments(argparse.Namespace):
    """A parsed command line. It also counts the `total` of images and those that were `skipped`."""

    misuse: Callable[[str], NoReturn]  # Reports a mistake on the command line, and exits.
    total = skipped = 0

    # Shared code reads these options, which only some commands have.
    volume = False
    mask: Any = None
    slice_axis: Any = None
    format: Any = None

    @contextlib.contextmanager
    def as_misuse(self) -> Iterator[None]:
        """Report what the library refuses here as a mistake on the command line."""
        try:
            yield
        except (ValueError, TypeError) as error:
            self.misuse(str(error))

    def given(self, *names: str) -> dict[str, Any]:
        """Those of these options that are not None."""
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def note(self, text: str) -> None:
        """Make a remark on standard error, unless --quiet forbids it."""
        if not self.quiet:
            _warn(f"fastgabor: {printable(text)}")

    def summarise(self, *lines: str) -> None:
        """Say what was written. Without -o, standard output is left to the result itself."""
        text = "\n".join(map(printable, lines))
        if not self.quiet and self.output:
            print(f"{self.output}: {text}")
        elif not self.quiet:
            _warn(text)

    def skip(self, failure: object, say: Callable[[str], None] = _warn) -> None:
        """Name an image that is left out, and count it towards the exit status."""
        self.skipped += 1
        say(f"fastgabor: skipped {one_line(failure)}")


def one_line(problem: object) -> str:
    """An error or a warning as one line that is safe to print."""
    if isinstance(problem, OSError) and problem.filename:
        return printable(f"{problem.filename}: {problem.strerror}")
    return printable(" ".join(str(problem).splitlines())) or type(problem).__name__
