"""Options that several commands share."""

import argparse
import contextlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from fastgabor.features.options import OPTIONS, given_options

if TYPE_CHECKING:
    from fastgabor.filters.bank import GaborBank

_BANK_PARAMETERS = ("wavelength", "frequency", "sigma", "bandwidth", "aspect_ratio", "phase")


def add_jobs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-j", "--jobs", type=int, metavar="N", help="threads (default: all allowed cores)"
    )


def add_bank(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "filters", "A published bank, or one from parameters, at zero mean and unit norm."
    )
    add = group.add_argument
    add("--bank", choices=("hamilton", "serre", "petkov"), help="default: the kind's own")
    add("--wavelength", type=numbers, metavar="L,...", help="scales, in pixels")
    add("--frequency", type=numbers, metavar="F,...", help="scales, in cycles per pixel")
    add("--orientations", type=int, metavar="N", help="spread over half a turn (default: 4)")
    add("--sigma", type=numbers, metavar="S,...", help="the envelope's width, in pixels")
    add("--bandwidth", type=numbers, metavar="B", help="the same, in octaves (default: 1)")
    add("--aspect-ratio", type=numbers, metavar="G", help="default: 0.5")
    add("--phase", type=numbers, metavar="P,...", help="in radians (default: complex kernels)")


def add_features(parser: argparse.ArgumentParser) -> None:
    add_options(parser.add_argument_group("features"), OPTIONS)
    add_bank(parser)


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    """Add --channel-axis and --alpha, to a command that takes no other feature options."""
    add_options(parser, ("channel_axis", "alpha"))


def add_options(group: Any, names: Iterable[str]) -> None:
    """Add the flags of these feature options."""
    for name in names:
        for flags, keywords in OPTIONS[name].metadata["flags"].items():
            group.add_argument(*flags.split(), dest=name, default=OPTIONS[name].default, **keywords)


def chosen_bank(arguments: argparse.Namespace) -> "GaborBank | None":
    """The bank that `add_bank`'s options ask for, if any."""
    from fastgabor.filters.bank import GaborBank

    given = {name: getattr(arguments, name) for name in (*_BANK_PARAMETERS, "orientations")}
    given = {name: value for name, value in given.items() if value is not None}
    if arguments.bank and given:
        raise ValueError(f"--bank does not go with --{next(iter(given)).replace('_', '-')}")
    if arguments.bank:
        return getattr(GaborBank, arguments.bank)()
    return GaborBank(**given, zero_mean=True, normalize="l2") if given else None


def chosen_features(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords for `extract` that `add_features`' options ask for, and no others."""
    chosen = {name: getattr(arguments, name) for name in OPTIONS}
    return given_options(chosen | {"bank": chosen_bank(arguments)})


@contextlib.contextmanager
def as_misuse(arguments: argparse.Namespace) -> Iterator[None]:
    """Report what the library refuses here as a mistake on the command line."""
    try:
        yield
    except (ValueError, TypeError) as error:
        arguments.misuse(str(error))


def numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]
