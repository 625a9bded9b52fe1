"""Options that several commands share. This module imports little, so that --help is quick."""

import argparse
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from fastgabor.cli.arguments import Arguments
from fastgabor.features.options import OPTIONS, given_options

if TYPE_CHECKING:
    from fastgabor.filters.bank import GaborBank

MAP_FORMATS = ("tif", "npy", "zarr", "ome.zarr", "nii.gz", "nii", "nrrd")

_BANK_PARAMETERS = ("wavelength", "frequency", "sigma", "bandwidth", "phase")
_FLAT_PARAMETERS = ("orientations", "aspect_ratio")  # 3-D filters have neither.


def add_inputs(parser: argparse.ArgumentParser, required: bool = True) -> None:
    parser.add_argument(
        "inputs",
        nargs="+" if required else "*",
        metavar="INPUT",
        help="an image, a folder, a quoted pattern, a zip or tar archive, a .npy stack, "
        "an s3://, gs:// or az:// URL, "
        "or a list of paths: NAME.txt, @NAME, or - for standard input",
    )


def add_jobs(parser: argparse.ArgumentParser) -> None:
    def threads(text: str) -> int:
        if not int(text):
            raise ValueError
        return int(text)

    text = "threads (default: all allowed cores)"
    parser.add_argument("-j", "--jobs", type=threads, metavar="N", help=text)


def add_running(parser: argparse.ArgumentParser) -> None:
    """Add the options of every command that works through many images."""
    add = parser.add_argument
    add("--skip-errors", action="store_true", help="list bad files and go on (exit status 3)")
    add("-q", "--quiet", action="store_true", help="show no progress")
    add_jobs(parser)


def add_feature_options(group: Any, names: Iterable[str]) -> None:
    """Add the flags of some of `extract`'s options."""
    for name in names:
        for flags, keywords in OPTIONS[name].metadata["flags"].items():
            group.add_argument(*flags.split(), dest=name, default=OPTIONS[name].default, **keywords)


def add_features(parser: argparse.ArgumentParser) -> None:
    add_feature_options(parser.add_argument_group("features"), OPTIONS)
    add_bank(parser)
    parser.set_defaults(kind=None)  # A model or a recogniser may bring its own kind.


def chosen_features(arguments: Arguments) -> dict[str, Any]:
    """The keywords for `extract` that `add_features`' options ask for, and no others."""
    chosen = {name: getattr(arguments, name) for name in OPTIONS}
    return given_options(chosen | {"bank": chosen_bank(arguments)})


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
    parser.set_defaults(directions=None)  # `add_volume` adds this option.


def chosen_bank(arguments: Arguments) -> "GaborBank | None":
    """The bank that `add_bank`'s options ask for, if any. With --volume, its filters are 3-D."""
    from fastgabor.filters.bank import GaborBank

    if arguments.volume:
        for name in arguments.given("bank", *_FLAT_PARAMETERS):
            reason = "those of --volume are round, in --directions"
            arguments.misuse(f"{_flag(name)} is for 2-D filters; {reason}")
    elif arguments.directions is not None:
        arguments.misuse("--directions goes with --volume; in 2-D, use --orientations")
    given = arguments.given(*_BANK_PARAMETERS, *_FLAT_PARAMETERS, "directions")
    if arguments.bank and given:
        arguments.misuse(f"--bank does not go with {_flag(next(iter(given)))}")
    if arguments.bank:
        return getattr(GaborBank, arguments.bank)()
    if given and not given.keys() & {"wavelength", "frequency"}:
        arguments.misuse(f"{_flag(next(iter(given)))} needs --wavelength or --frequency")
    make = GaborBank.volume if arguments.volume else GaborBank
    with arguments.as_misuse():
        return make(**given, zero_mean=True, normalize="l2") if given else None


def add_rasters(parser: argparse.ArgumentParser) -> None:
    """Add the options of every command that works on one whole image at a time."""
    add = parser.add_argument
    add("--overwrite", action="store_true", help="replace existing outputs")
    add("--bands", action="store_true", help="take each channel by itself, not as colours")
    add_feature_options(parser, ["channel_axis"])
    add_running(parser)


def add_mask_and_spacing(parser: argparse.ArgumentParser) -> None:
    def spacing(text: str) -> str | list[float]:
        return text if text == "file" else numbers(text)

    text = "use only the pixels where it is not 0; one for all images, or one for each"
    parser.add_argument("--mask", metavar="INPUT", help=text)
    parser.add_argument(
        "--spacing",
        type=spacing,
        metavar="file|D,...",
        help="the distance between pixels, in the units of the filters' lengths "
        "(default: a medical file's own, and otherwise 1)",
    )


def add_volume(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--volume", action="store_true", help="read volumes, and filter them in 3-D")
    add("--directions", type=int, metavar="N", help="of the 3-D filters (default: 13)")


def add_maps(parser: argparse.ArgumentParser) -> None:
    """Add the options that `maps` and `regions` share."""
    add_rasters(parser)
    add_mask_and_spacing(parser)
    add_volume(parser)
    add = parser.add_argument_group("maps").add_argument
    add("--pool", choices=("mean", "max", "min"), help="over each wavelength's orientations")
    add("--log", action="store_true", help="take the logarithm")
    add("--smooth", type=float, default=0, metavar="S", help="a deviation, in wavelengths")
    borders = ("mirror", "mirror101", "edge", "wrap", "zero")
    add("--border", choices=borders, default="mirror", help="default: mirror")
    add(
        "--slice-axis", type=integers, metavar="A,...", help="filter a volume's slices across these"
    )
    add_bank(parser)


def chosen_maps(arguments: Arguments) -> dict[str, Any]:
    names = ("spacing", "slice_axis", "volume", "border", "pool", "smooth", "log")
    return {name: getattr(arguments, name) for name in names}


def add_ridges(parser: argparse.ArgumentParser) -> None:
    """Add the options that `orientation` and `enhance` share."""
    add = parser.add_argument
    text = "to look for, at most 1.7 times apart (default: 3 to 40 pixels)"
    add("--wavelength", type=numbers, metavar="L,...", help=text)
    add("--smooth", type=float, metavar="S", help="average directions over so many wavelengths")
    add("--band", metavar="NAME|N", help="the channel with the ridges: actin, green, or 0, 1, ...")
    add_mask_and_spacing(parser)
    add_rasters(parser)


def add_findings(parser: argparse.ArgumentParser) -> None:
    """Add the options that `inspect` and `detect` share."""
    add_inputs(parser, required=False)
    add = parser.add_argument
    add("--model", help="a model from --save, in place of learning")
    add("--save", metavar="MODEL", help="keep what was learnt; no INPUT is then needed")
    text = "a folder for tables and overlays, or a .csv or .parquet (default: standard output)"
    add("-o", "--output", help=text)
    add("--no-overlay", action="store_true", help="write only the tables into the folder")
    add_rasters(parser)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]


def integers(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]
