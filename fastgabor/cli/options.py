"""Options that several commands share."""

import argparse
from typing import TYPE_CHECKING, Any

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
    add = parser.add_argument_group("features").add_argument
    kinds = ("linear", "energy", "edges", "c1", "texture")
    add("--kind", choices=kinds, default="linear", help="default: linear")
    add("--size", type=size, metavar="N|HxW", help="longest side, or shape, to resize images to")
    add("--grid", type=size, metavar="N|HxW", help="side or shape of each map (linear, energy)")
    add("--color", action="store_true", help="add the two opponent colour channels")
    add("--levels", type=int, metavar="N", help="levels of the pyramid (edges)")
    add("--rotation-invariant", action="store_true", help="ignore the image's rotation (texture)")
    add("--engine", choices=("auto", "fused", "fft"), help="default: the faster (linear)")
    add_bank(parser)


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
    """The keywords for `extract` that `add_features`' options ask for."""
    from fastgabor.features.kinds import OPTIONS

    return {name: getattr(arguments, name) for name in OPTIONS} | {"bank": chosen_bank(arguments)}


def numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]


def size(text: str) -> int | tuple[int, ...]:
    return tuple(map(int, text.split("x"))) if "x" in text else int(text)
