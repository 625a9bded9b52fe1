"""The `fastgabor` command: choosing a subcommand, and turning errors into one line and a status."""

import argparse
import contextlib
import importlib
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import NoReturn

from fastgabor.cli.arguments import Arguments, one_line

COMMANDS = (
    "demo",
    "extract",
    "maps",
    "regions",
    "segment",
    "orientation",
    "enhance",
    "inspect",
    "detect",
    "train",
    "predict",
    "evaluate",
    "reproduce",
    "show",
    "compile",
)
FAILED, MISUSED, SKIPPED, INTERRUPTED, PIPE_CLOSED, TERMINATED = 1, 2, 3, 130, 141, 143
_STATUSES = """Exit status: 0 done, 1 failed, 2 misuse, 3 done but files were skipped,
130 interrupted, 143 terminated."""


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which Slurm and Kubernetes send. Code that cleans up after Ctrl-C catches it."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(MISUSED, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    words = sys.argv[1:] if argv is None else list(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack the letters of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _sigterm_as_interrupt(), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            arguments = _parser(words).parse_args(words, Arguments())
            arguments.run(arguments)
            sys.stdout.flush()
    except _Terminated:
        print("fastgabor: terminated", file=sys.stderr)
        return TERMINATED
    except KeyboardInterrupt:
        print("fastgabor: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # As under `| head`. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (ValueError, OSError, ImportError, MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "NUMBA_DISABLE_JIT" not in str(error):
            raise
        print(f"fastgabor: error: {one_line(error)}", file=sys.stderr)
        return FAILED
    if arguments.skipped:
        counts = f"{arguments.skipped:,} of {arguments.total:,}"
        print(f"fastgabor: skipped {counts} images", file=sys.stderr)
    return SKIPPED if arguments.skipped else 0


@contextlib.contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    """Treat SIGTERM like Ctrl-C, unless the calling program handles or ignores it itself."""

    def terminate(*_: object) -> None:
        # `timeout` and Slurm send it twice, and the second must not interrupt the cleaning up.
        if not isinstance(sys.exception(), KeyboardInterrupt):
            raise _Terminated

    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _parser(words: list[str]) -> argparse.ArgumentParser:
    """A parser that knows only the chosen command, if there is one, so that no other is loaded."""
    parser = _Parser(prog="fastgabor", description="Gabor features and image recognisers.")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in words[:1] if words and words[0] in COMMANDS else COMMANDS:
        command = importlib.import_module(f"fastgabor.cli.commands.{name}")
        description = command.__doc__ or ""
        subparser = subparsers.add_parser(
            name,
            help=description.partition("\n")[0],
            description=description,
            epilog=_STATUSES,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run, misuse=subparser.error)
    return parser


def _show_warning(message: object, *_: object, **__: object) -> None:
    print(f"fastgabor: warning: {one_line(message)}", file=sys.stderr)
