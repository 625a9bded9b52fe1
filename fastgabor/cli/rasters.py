"""What `maps`, `regions` and `segment` share: one image at a time, and one output for each."""

import argparse
import dataclasses
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from fastgabor.cli import inputs, options
from fastgabor.cli.outputs import check_output
from fastgabor.io.arrays import Layout
from fastgabor.io.errors import ImageError
from fastgabor.io.extras import require
from fastgabor.io.folders import file_and_page, shared_start
from fastgabor.io.inputs import Inputs
from fastgabor.io.items import content_of, is_encoded
from fastgabor.io.masks import pair_masks
from fastgabor.io.resolve import resolve
from fastgabor.io.urls import is_url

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


def add_map_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `feature_maps` and `region_features` share."""
    add = parser.add_argument_group("maps").add_argument
    add("--pool", choices=("mean", "max"), help="over each wavelength's orientations")
    add("--log", action="store_true", help="take the logarithm")
    add("--smooth", type=float, default=0, metavar="S", help="a deviation, in wavelengths")
    borders = ("mirror", "mirror101", "edge", "wrap", "zero")
    add("--border", choices=borders, default="mirror", help="default: mirror")
    add("--spacing", type=options.numbers, default=1, metavar="D,...", help="the pixels' sides")
    add("--slice-axis", type=axes, metavar="A,...", help="filter a volume's slices across these")
    options.add_bank(parser)


def axes(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def chosen_map_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in _MAP_OPTIONS}


class Images:
    """The images that the arguments name, each with its label image if there are any."""

    def __init__(self, arguments: argparse.Namespace, labels: str | None = None) -> None:
        from fastgabor.images.reader import ImageReader, open_images

        self.arguments, self.skipped = arguments, 0
        self.volume = getattr(arguments, "slice_axis", None) is not None
        given, layout = arguments.inputs, Layout(arguments.channel_axis, arguments.bands)
        self.reader: ImageReader | None = None
        array = stored_array(given[0]) if len(given) == 1 else None
        alone = array is not None and (self.volume or not layout.is_stack(array.shape))
        if alone or self.volume:
            self.inputs = Inputs([array]) if alone else resolve(given)
        else:
            source = array if is_zarr(given[0]) and array is not None else given
            self.reader, self.inputs = open_images(source, None, layout.channel_axis, layout.bands)
        self.names = [given[0].rstrip("/")] if alone else self.inputs.names()
        if labels is not None:
            stored = stored_array(labels)
            whole = stored is not None and (alone or self.volume)
            found = Inputs([stored], single=True) if whole else None
            found = found or resolve(labels if stored is None else stored)
            self.inputs = pair_masks(self.inputs, labels, found)

    def __len__(self) -> int:
        return len(self.names)

    def each(
        self, work: Callable[[int, "Raster", Any, int], Result], progress: bool = True
    ) -> Iterator[Result]:
        """Call `work(place, image, labels, threads)` for each image, and yield the results."""
        from artmap_nb.runtime.cores import thread_count
        from artmap_nb.runtime.threads import thread_map, threads_across
        from fastgabor.extraction.progress import Progress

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
        """Each image's output: -o itself if it has one of `endings`, or else a file inside it."""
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
        """Refuse an output that cannot be written, or would replace an image or one of `others`."""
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

        if self.reader:
            return raster_of(self.reader.read(item), self.reader.bands)
        item, color = content_of(item), self.arguments.bands and "bands"
        if self.volume and is_encoded(item):
            return raster_of(decode_stack(item, bands=bool(color)), bool(color))
        raster = open_raster(item, self.arguments.channel_axis, color, self.volume)
        return dataclasses.replace(raster, name="")


def is_zarr(name: str) -> bool:
    """Whether it is a folder that holds one Zarr array."""
    if (metadata := Path(name, "zarr.json")).is_file():
        return bool(json.loads(metadata.read_bytes()).get("node_type") == "array")
    return Path(name, ".zarray").is_file()


def stored_array(name: str) -> Any:
    """A .npy file or a Zarr array, which is not read yet."""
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
