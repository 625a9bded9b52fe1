"""What the commands on whole images share: one image at a time, and one output for each."""

import argparse
import contextlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from fastgabor.cli import inputs, options
from fastgabor.cli.outputs import check_outputs
from fastgabor.io.arrays import COLOURS
from fastgabor.io.errors import ImageError, naming
from fastgabor.io.folders import shared_start
from fastgabor.io.inputs import Inputs
from fastgabor.io.items import Item

if TYPE_CHECKING:
    from fastgabor.filters.bank import GaborBank
    from fastgabor.filters.blocks import Operation
    from fastgabor.images.raster import Raster

Result = TypeVar("Result")

FORMATS = ("tif", "npy", "zarr", "ome.zarr", "nii.gz", "nii", "nrrd")  # Of maps, for --format.

_MAP_OPTIONS = ("spacing", "slice_axis", "volume", "border", "pool", "smooth", "log")
_VOLUME_BANK_OPTIONS = {"wavelength", "frequency", "directions", "sigma", "bandwidth", "phase"}


def add_shared(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--overwrite", action="store_true", help="replace existing outputs")
    add("--bands", action="store_true", help="take each channel by itself, not as colours")
    options.add_options(parser, ["channel_axis"])
    inputs.add_reading(parser)
    options.add_jobs(parser)


def add_mask(parser: argparse.ArgumentParser) -> None:
    text = "use only the pixels where it is not 0; one for all images, or one for each"
    parser.add_argument("--mask", metavar="INPUT", help=text)


def add_spacing(parser: argparse.ArgumentParser) -> None:
    def spacing(text: str) -> str | list[float]:
        return text if text == "file" else options.numbers(text)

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


def add_map_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `feature_maps` and `region_features` share."""
    add_mask(parser)
    add_spacing(parser)
    add_volume(parser)
    add = parser.add_argument_group("maps").add_argument
    add("--pool", choices=("mean", "max", "min"), help="over each wavelength's orientations")
    add("--log", action="store_true", help="take the logarithm")
    add("--smooth", type=float, default=0, metavar="S", help="a deviation, in wavelengths")
    borders = ("mirror", "mirror101", "edge", "wrap", "zero")
    add("--border", choices=borders, default="mirror", help="default: mirror")
    add("--slice-axis", type=axes, metavar="A,...", help="filter a volume's slices across these")
    options.add_bank(parser)


def axes(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def chosen_map_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in _MAP_OPTIONS}


def chosen_bank(arguments: argparse.Namespace) -> "GaborBank | None":
    """The bank that the options ask for, if any: with --volume, one of 3-D filters."""
    from fastgabor.filters.bank import GaborBank

    given = {name: value for name, value in vars(arguments).items() if value is not None}
    if not given.get("volume"):
        if "directions" in given:
            arguments.misuse("--directions goes with --volume; in 2-D, use --orientations")
        return options.chosen_bank(arguments)
    for name in sorted(given.keys() & {"bank", "orientations", "aspect_ratio"}):
        flag = name.replace("_", "-")
        arguments.misuse(
            f"--{flag} is for 2-D filters; those of --volume are round, in --directions"
        )
    chosen = {name: given[name] for name in given.keys() & _VOLUME_BANK_OPTIONS}
    return GaborBank.volume(**chosen, zero_mean=True, normalize="l2") if chosen else None


class Images:
    """The images that the arguments name, each with its --mask and its labels if it has any."""

    def __init__(self, arguments: argparse.Namespace, labels: str | None = None) -> None:
        from fastgabor.dense.inputs import RasterInputs

        self.arguments, self.skipped, given = arguments, 0, vars(arguments)
        self.inputs = RasterInputs(
            arguments.inputs,
            arguments.channel_axis,
            arguments.bands and "bands",
            volume=given.get("volume", False) or given.get("slice_axis") is not None,
            mask=given.get("mask"),
            labels=labels,
            skip_missing=arguments.skip_errors,
        )
        self._also_read, self._has_folder = [given.get("mask"), labels], False

    @property
    def names(self) -> list[str]:
        return self.inputs.names

    def __len__(self) -> int:
        return len(self.names)

    def each(
        self, work: Callable[[int, "Raster", Any, int], Result], progress: bool = True
    ) -> Iterator[Result]:
        """Call `work(place, image, labels, threads)` for each image, and yield the results.

        The labels are a `Raster` on the image's grid, or None.
        """
        from artmap_nb.runtime.cores import thread_count
        from artmap_nb.runtime.threads import thread_map, threads_across
        from fastgabor.dense.labels import aligned, open_labels
        from fastgabor.extraction.progress import Progress

        threads = thread_count(self.arguments.jobs)
        across = threads_across(len(self), threads)

        def attempt(task: tuple[int, Item, Item]) -> Result | ImageError:
            place, item, labels = task
            try:
                raster = self.inputs.open(place, item)
                if vars(self.arguments).get("volume") and _is_flat(raster):
                    raise ImageError("is a 2-D image, but --volume needs a volume; leave that out")
                if labels is not None:
                    with naming(raster.name):
                        labels = open_labels(labels, "labels", len(raster.shape) == 3)
                        labels = aligned(labels, raster, "labels")
                return work(place, raster, labels, threads // across)
            except ImageError as error:
                name = f"{self.names[place]}: "
                return ImageError(name + str(error).removeprefix(name))
            finally:
                counter.advance()

        length = 8 * across if across > 1 else 1
        runs = (slice(start, start + length) for start in range(0, len(self), length))
        fetched = Inputs(self.inputs.items, self.inputs.labels).fetch_runs(runs)
        show = progress and not self.arguments.quiet
        with Progress(len(self), show=show) as counter, contextlib.closing(fetched):
            for run, part in fetched:
                labels = [None] * len(part) if part.masks is None else part.masks
                tasks = list(zip(range(len(self))[run], part.images, labels, strict=True))
                for result in thread_map(attempt, tasks, across):
                    if not isinstance(result, ImageError):
                        yield result
                    elif self.arguments.skip_errors:
                        self.skipped += 1
                        counter.say(*inputs.skipped_lines([result]))  # type: ignore[list-item]
                    else:
                        raise ImageError(f"{result} (--skip-errors goes on without it)")

    def outputs(self, endings: Sequence[str], ending: str, option: str = "output") -> list[str]:
        """Each image's output: the `option` itself if it has one of `endings`, or a file inside it.

        Such a file has the ending of --format. Without that, it has `ending`, unless the image's
        geometry needs another.
        """
        output, flag = (
            getattr(self.arguments, option),
            "-o" if option == "output" else f"--{option}",
        )
        if output.rstrip("/").lower().endswith(tuple(endings)):
            if len(self) > 1:
                self.arguments.misuse(f"there are {len(self)} images, so {flag} must name a folder")
            return [output.rstrip("/")]
        if Path(output).suffix and not (output.endswith(("/", os.sep)) or Path(output).is_dir()):
            self.arguments.misuse(f"{flag} must end in {', '.join(endings)}, or in / for a folder")
        paths = [re.split(r"[/\\]+", name) for name in self.names]
        shared = shared_start([path[:-1] for path in paths])
        names = ["/".join(part.strip(".:") or "_" for part in path[shared:]) for path in paths]
        stems = [re.sub(r"\.\w+(\.gz)?(?=(\[\d+\])?$)", "", name) for name in names]
        chosen = f".{vars(self.arguments).get('format')}"
        own = [
            chosen if chosen in endings else self._ending(n, endings, ending) for n in self.names
        ]
        self._has_folder = True
        for choice in (stems, names):
            if len({name.casefold() for name in choice}) == len(choice):
                return [f"{output.rstrip('/')}/{a}{b}" for a, b in zip(choice, own, strict=True)]
        raise ValueError("two of the images have the same name, and so would their outputs")

    def check(self, outputs: Sequence[str], *others: object) -> None:
        """Refuse an output that cannot be written, or would replace an input or one of `others`."""
        arguments, found = self.arguments, self.inputs
        read = [arguments.inputs, found.names, found.masks, found.labels, self._also_read, others]
        in_folder = self._has_folder or any(
            name.startswith(f"{arguments.output}".rstrip("/") + "/") for name in outputs
        )
        check_outputs(outputs, read, overwrite=arguments.overwrite, new_folders=in_folder)

    def write_maps(
        self,
        operation: "Operation",
        raster: "Raster",
        names: Sequence[str],
        path: str,
        threads: int,
    ) -> tuple[int, ...]:
        """Write an operation's float32 results by blocks, and return their shape."""
        from fastgabor.extraction.progress import Progress
        from fastgabor.filters import blocks
        from fastgabor.storage.arrays import new_maps

        shape = blocks.result_shape(operation, raster.shape)
        geometry = raster.geometry and raster.geometry.strided(operation.stride)
        with new_maps(path, shape, names, geometry) as out:
            count = len(blocks.blocks_for(operation, raster, out))
            show = len(self) == 1 and count > 1 and not self.arguments.quiet
            with Progress(count, show=show, unit="blocks") as progress:
                blocks.fill_by_blocks(operation, raster, out, threads, advance=progress.advance)
        return shape

    def status(self) -> int:
        return inputs.skipped_status(self.skipped, len(self))

    def _ending(self, name: str, endings: Sequence[str], usual: str) -> str:
        """The `usual` ending, or another of `endings` if that suits the image's geometry better."""
        from fastgabor.images.opening import geometry_source

        if usual not in (".png", ".tif"):
            return usual
        better = ".tif" if self.inputs.volume else usual
        if source := geometry_source(name):
            is_nifti = not name.lower().endswith((".nrrd", ".nhdr", ".mha", ".mhd"))
            better = ".tif" if source != "medical" else ".nii.gz" if is_nifti else ".nrrd"
        return better if better in endings else usual


def _is_flat(volume: "Raster") -> bool:
    """Whether what was opened as a volume is one slice, or an array of colours."""
    return volume.shape[0] == 1 or (volume.channel_axis is None and volume.shape[2] in COLOURS)
