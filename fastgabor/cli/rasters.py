"""What `maps`, `regions` and `segment` share: one image at a time, and one output for each."""

import argparse
import dataclasses
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from fastgabor.cli import inputs, options

if TYPE_CHECKING:
    from fastgabor.images.raster import Raster

Result = TypeVar("Result")

_MAP_OPTIONS = ("spacing", "slice_axis", "border", "pool", "smooth", "log")


def add_shared(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--overwrite", action="store_true", help="replace existing outputs")
    add("--bands", action="store_true", help="take each channel by itself, not as colours")
    options.add_options(parser, ["channel_axis"])
    inputs.add_reading(parser)
    options.add_jobs(parser)


def add_map_options(parser: argparse.ArgumentParser) -> Any:
    """Add the options of `feature_maps` that `region_features` has too, and give their group."""
    group = parser.add_argument_group("maps")
    add = group.add_argument
    add("--pool", choices=("mean", "max"), help="over each wavelength's orientations")
    add("--log", action="store_true", help="take the logarithm")
    add("--smooth", type=float, default=0, metavar="S", help="a deviation, in wavelengths")
    borders = ("mirror", "mirror101", "edge", "wrap", "zero")
    add("--border", choices=borders, default="mirror", help="default: mirror")
    add(
        "--spacing",
        type=options.numbers,
        default=1,
        metavar="D,...",
        help="between pixels, in the units of the filters' lengths",
    )
    add(
        "--slice-axis",
        type=axes,
        metavar="A,...",
        help="read volumes, and filter their slices across these axes",
    )
    options.add_bank(parser)
    return group


def axes(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def chosen_map_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in _MAP_OPTIONS}


class Images:
    """The images that the arguments name, each with its label image if there are any."""

    def __init__(self, arguments: argparse.Namespace, labels: str | None = None) -> None:
        from fastgabor.images.reader import open_images
        from fastgabor.io.arrays import Layout
        from fastgabor.io.inputs import Inputs
        from fastgabor.io.masks import pair_masks
        from fastgabor.io.resolve import resolve

        self.arguments, self.skipped = arguments, 0
        self.volume = getattr(arguments, "slice_axis", None) is not None
        given, layout = arguments.inputs, Layout(arguments.channel_axis, arguments.bands)
        self.reader: Any
        array = stored_array(given[0]) if len(given) == 1 else None
        stored = None if labels is None else stored_array(labels)
        if array is not None and (self.volume or not layout.is_stack(array.shape)):
            self.names, self.reader = [given[0].rstrip("/")], None
            self.inputs = Inputs(
                [array], None if labels is None else [labels if stored is None else stored]
            )
        elif self.volume:
            self.reader, self.inputs = None, resolve(given)
            self.names = self.inputs.names()
            if labels is not None:
                found = resolve(labels) if stored is None else Inputs([stored], single=True)
                self.inputs = pair_masks(self.inputs, labels, found)
        else:
            zarr = array is not None and not given[0].lower().endswith(".npy")
            self.reader, self.inputs = open_images(
                array if zarr else given,
                labels if stored is None else stored,
                layout.channel_axis,
                layout.bands,
            )
            self.names = self.inputs.names()

    def __len__(self) -> int:
        return len(self.names)

    def each(
        self, work: Callable[[int, "Raster", Any, int], Result], progress: bool = True
    ) -> Iterator[Result]:
        """`work(place, image, labels, threads)` for each image in turn, but skipped ones."""
        from artmap_nb.runtime.cores import thread_count
        from artmap_nb.runtime.threads import thread_map, threads_across
        from fastgabor.extraction.progress import Progress
        from fastgabor.io.errors import ImageError

        threads = thread_count(self.arguments.jobs)
        across = threads_across(len(self), threads)

        def attempt(task: tuple[int, Any, Any]) -> Any:
            place, item, labels = task
            try:
                return work(place, self._raster(item), labels, threads // across)
            except ImageError as error:
                return ImageError(f"{self.names[place]}: {error}")
            finally:
                counter.advance()

        with Progress(len(self), show=progress and not self.arguments.quiet) as counter:
            for chunk in self.inputs.chunks(8 * across if across > 1 else 1):
                part = chunk.fetched()
                labels = [None] * len(part) if part.masks is None else part.masks
                tasks = list(zip(range(chunk.start, len(self)), part.images, labels, strict=False))
                for result in thread_map(attempt, tasks, across):
                    if not isinstance(result, ImageError):
                        yield result
                    elif self.arguments.skip_errors:
                        self.skipped += 1
                        counter.say(*inputs.skipped_lines([result]))  # type: ignore[list-item]
                    else:
                        raise ImageError(f"{result} (--skip-errors goes on without it)")

    def outputs(self, endings: Sequence[str], ending: str) -> list[str]:
        """-o itself if it has one of `endings`; or else a name like each image's, inside it."""
        from fastgabor.io.folders import shared_start

        output = self.arguments.output
        if output.rstrip("/").lower().endswith(tuple(endings)):
            if len(self) > 1:
                self.arguments.misuse(f"there are {len(self)} images, so -o must name a folder")
            return [output.rstrip("/")]
        if Path(output).suffix and not (output.endswith(("/", os.sep)) or Path(output).is_dir()):
            self.arguments.misuse(f"-o must end in {', '.join(endings)}, or in / for a folder")
        paths = [re.split(r"[/\\]+", name) for name in self.names]
        shared = shared_start([path[:-1] for path in paths])
        names = ["/".join(part.strip(".:") or "_" for part in path[shared:]) for path in paths]
        stems = [re.sub(r"\.\w+(?=(\[\d+\])?$)", "", name) for name in names]
        for choice in (stems, names):
            if len({name.casefold() for name in choice}) == len(choice):
                return [f"{output.rstrip('/')}/{name}{ending}" for name in choice]
        raise ValueError("two of the images have the same name, and so would their outputs")

    def check(self, outputs: Sequence[str], *others: str | None) -> None:
        """Refuse outputs that cannot be written, or are images or `others` that are read."""
        from fastgabor.cli.outputs import check_output
        from fastgabor.io.folders import file_and_page
        from fastgabor.io.urls import is_url

        names = [*self.names, *filter(None, others)]
        read = {os.path.realpath(file_and_page(name)[0]) for name in names}
        folder = self.arguments.output
        for output in outputs:
            if os.path.realpath(output) in read:
                raise ValueError(f"{output}: is one of the inputs; choose another name")
            if output.startswith(folder.rstrip("/") + "/") and not is_url(output):
                Path(output).parent.mkdir(parents=True, exist_ok=True)
            if not (self.arguments.overwrite and is_zarr(output)):
                check_output(output, overwrite=self.arguments.overwrite)

    def status(self) -> int:
        return inputs.skipped_status(self.skipped, len(self))

    def _raster(self, item: Any) -> "Raster":
        from fastgabor.images.decoding import decode_stack
        from fastgabor.images.raster import open_raster, raster_of
        from fastgabor.io.items import content_of, is_encoded

        if self.reader:
            return raster_of(self.reader.read(item), self.reader.bands)
        item, color = content_of(item), self.arguments.bands and "bands"
        if self.volume and is_encoded(item):
            return raster_of(decode_stack(item, bands=bool(color)), bool(color))
        raster = open_raster(item, self.arguments.channel_axis, color, self.volume)
        return dataclasses.replace(raster, name="")


def is_zarr(name: str) -> bool:
    """Whether it is a folder that holds one Zarr array."""
    import json

    if (metadata := Path(name, "zarr.json")).is_file():
        return bool(json.loads(metadata.read_bytes()).get("node_type") == "array")
    return Path(name, ".zarray").is_file()


def stored_array(name: str) -> Any:
    """A .npy file or a Zarr array, which is not read yet."""
    import numpy as np

    from fastgabor.io.extras import require

    if name.lower().endswith(".npy") and Path(name).is_file():
        try:
            return np.load(name, "r")
        except (ValueError, EOFError) as error:
            raise ValueError(f"{name}: is no array of numbers, or is damaged") from error
    if is_zarr(name):
        return require("zarr", "a Zarr input").open_array(name, mode="r")
    if Path(name, "zarr.json").is_file() or Path(name, ".zgroup").is_file():
        raise ValueError(f"{name}: is a group of Zarr arrays; name one, such as {Path(name, '0')}")
    return None
