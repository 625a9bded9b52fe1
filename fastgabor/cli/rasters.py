"""What the commands on whole images share: one image at a time, and one output for each."""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from artmap_nb.runtime.cores import thread_count
from artmap_nb.runtime.threads import runs, thread_map, threads_across
from fastgabor.cli.arguments import Arguments
from fastgabor.cli.outputs import check_outputs
from fastgabor.dense.inputs import RasterInputs
from fastgabor.dense.labels import aligned, open_labels
from fastgabor.extraction.progress import Progress
from fastgabor.filters import blocks
from fastgabor.images.opening import geometry_source
from fastgabor.images.raster import Raster
from fastgabor.io.arrays import COLOURS
from fastgabor.io.errors import ImageError, naming
from fastgabor.io.folders import shared_start
from fastgabor.io.inputs import Inputs
from fastgabor.io.items import Item
from fastgabor.storage.arrays import new_maps, sidecars_of
from fastgabor.storage.tables import Columns, csv_writer, table_writer

Result = TypeVar("Result")


class RasterJob:
    """The images that the arguments name, each with its --mask and its labels if it has any.

    A command names its `outputs`, has them checked, and then works on `each` image.
    """

    def __init__(self, arguments: Arguments, labels: str | None = None) -> None:
        self.arguments = arguments
        self.inputs = RasterInputs(
            arguments.inputs,
            arguments.channel_axis,
            arguments.bands and "bands",
            volume=arguments.volume or arguments.slice_axis is not None,
            mask=arguments.mask,
            labels=labels,
            skip_missing=arguments.skip_errors,
        )
        self.done = 0  # The images that `each` has finished.
        self._given = [arguments.inputs, arguments.mask, labels]
        self._writes_to_folder = False

    @property
    def names(self) -> list[str]:
        return self.inputs.names

    def __len__(self) -> int:
        return len(self.names)

    def outputs(self, endings: tuple[str, ...], usual: str, option: str = "output") -> list[str]:
        """Each image's output: the `option` itself if it has one of `endings`, or a file inside it.

        Such a file has the ending of --format. Without that, it has the `usual` ending, unless the
        image's geometry needs another.
        """
        output = getattr(self.arguments, option)
        flag, place = "-o" if option == "output" else f"--{option}", output.rstrip("/")
        if place.lower().endswith(endings):
            if len(self) > 1:
                self.arguments.misuse(f"there are {len(self)} images, so {flag} must name a folder")
            return [place]
        if Path(output).suffix and not (output.endswith(("/", os.sep)) or Path(output).is_dir()):
            self.arguments.misuse(f"{flag} must end in {', '.join(endings)}, or in / for a folder")
        self._writes_to_folder = True
        pairs = zip(_distinct_stems(self.names), self.names, strict=True)
        return [f"{place}/{stem}{self._ending(name, endings, usual)}" for stem, name in pairs]

    def check(
        self, outputs: Iterable[str | None] = (), *also_read: object, maps: Sequence[str] = ()
    ) -> None:
        """Refuse outputs that cannot be written, or would replace something that the command reads.

        `maps` are outputs too, and may have a file of their names beside them.
        """
        found = self.inputs
        check_outputs(
            [*outputs, *maps, *(sidecar for name in maps for sidecar in sidecars_of(name))],
            [self._given, found.names, found.masks, found.labels, also_read],
            overwrite=self.arguments.overwrite,
            new_folders=self._writes_to_folder,
        )

    def each(self, work: Callable[[int, Raster, Any, int], Result]) -> Iterator[Result]:
        """Call `work(place, image, labels, threads)` for each image, and yield the results.

        The labels are a `Raster` on the image's grid, or None.
        """
        arguments, threads = self.arguments, thread_count(self.arguments.jobs)
        at_once = threads_across(len(self), threads)

        def attempt(task: tuple[int, Item, Item]) -> Result | ImageError:
            place = task[0]
            try:
                return work(place, *self._open(*task), threads // at_once)
            except ImageError as error:
                name = f"{self.names[place]}: "
                return ImageError(name + str(error).removeprefix(name))
            finally:
                progress.advance()

        arguments.total += len(self)
        inputs = Inputs(self.inputs.items, self.inputs.labels)
        fetched = inputs.fetch_runs(runs(len(self), 8 * at_once if at_once > 1 else 1))
        progress = Progress(len(self), show=len(self) > 1 and not arguments.quiet)
        with progress, contextlib.closing(fetched):
            for run, part in fetched:
                labels = [None] * len(part) if part.masks is None else part.masks
                tasks = list(zip(range(len(self))[run], part.images, labels, strict=True))
                for result in thread_map(attempt, tasks, at_once):
                    if not isinstance(result, ImageError):
                        self.done += 1
                        yield result
                    elif arguments.skip_errors:
                        arguments.skip(result, progress.say)
                    else:
                        raise ImageError(f"{result} (--skip-errors goes on without it)")

    def write_maps(
        self, plan: blocks.Operation, raster: Raster, names: Sequence[str], path: str, threads: int
    ) -> tuple[int, ...]:
        """Write a plan's float32 results by blocks, and return their shape."""
        shape = blocks.result_shape(plan, raster.shape)
        geometry = raster.geometry and raster.geometry.strided(plan.stride)
        with new_maps(path, shape, names, geometry) as out:
            count = len(blocks.blocks_for(plan, raster, out))
            show = len(self) == 1 and count > 1 and not self.arguments.quiet
            with Progress(count, show=show, unit="blocks") as progress:
                blocks.fill_by_blocks(plan, raster, out, threads, advance=progress.advance)
        return shape

    def rows_of(self, place: int, table: Columns) -> Columns:
        """One image's table, with the image's name in a first column."""
        return {"image": [self.names[place]] * len(next(iter(table.values()))), **table}

    def _open(self, place: int, item: Item, labels: Item) -> tuple[Raster, Raster | None]:
        raster = self.inputs.open(place, item)
        if self.arguments.volume and _is_flat(raster):
            raise ImageError("is a 2-D image, but --volume needs a volume; leave that out")
        if labels is None:
            return raster, None
        with naming(raster.name):
            labels = open_labels(labels, "labels", len(raster.shape) == 3)
            return raster, aligned(labels, raster, "labels")

    def _ending(self, name: str, endings: Sequence[str], usual: str) -> str:
        if (chosen := f".{self.arguments.format}") in endings:
            return chosen
        if usual not in (".png", ".tif"):
            return usual
        better = ".tif" if self.inputs.volume else usual
        if source := geometry_source(name):
            is_nifti = not name.lower().endswith((".nrrd", ".nhdr", ".mha", ".mhd"))
            better = ".tif" if source != "medical" else ".nii.gz" if is_nifti else ".nrrd"
        return better if better in endings else usual


def write_tables(paths: Sequence[str | None], parts: Iterable[Sequence[Columns]]) -> int:
    """Write each image's part of each table, and return the number of rows in the first table.

    Without a path, the first table goes to standard output, and the second is not written.
    """
    rows = 0
    with contextlib.ExitStack() as stack:
        first = table_writer(paths[0]) if paths[0] else csv_writer(sys.stdout.buffer)
        writers = [first, *(table_writer(path) for path in paths[1:] if path)]
        appends = [stack.enter_context(writer) for writer in writers]
        for tables in parts:
            for append, table in zip(appends, tables, strict=False):
                append(table)
            rows += len(tables[0]["image"])
    return rows


def _distinct_stems(names: Sequence[str]) -> list[str]:
    """The images' paths below their common folder, without endings unless only those differ."""
    paths = [re.split(r"[/\\]+", name) for name in names]
    shared = shared_start([path[:-1] for path in paths])
    tails = ["/".join(part.strip(".:") or "_" for part in path[shared:]) for path in paths]
    stems = [re.sub(r"\.\w+(\.gz)?(?=(\[\d+\])?$)", "", tail) for tail in tails]
    for choice in (stems, tails):
        if len({name.casefold() for name in choice}) == len(choice):
            return choice
    raise ValueError("two of the images have the same name, and so would their outputs")


def _is_flat(volume: Raster) -> bool:
    """Whether what was opened as a volume is one slice, or an array of colours."""
    return volume.shape[0] == 1 or (volume.channel_axis is None and volume.shape[2] in COLOURS)
