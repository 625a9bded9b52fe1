"""What `inspect` and `detect` share: a model that is learnt or loaded, tables, and overlays."""

import argparse
import contextlib
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fastgabor.cli import inputs, rasters
from fastgabor.cli.models import load_fitted
from fastgabor.cli.outputs import check_outputs, save_picture
from fastgabor.io.errors import ImageError

if TYPE_CHECKING:
    import numpy as np

    from fastgabor.dense.inputs import RasterInputs
    from fastgabor.images.raster import Raster
    from fastgabor.io.inputs import Inputs
    from fastgabor.storage.tables import Columns

_TABLE_ENDINGS = (".csv", ".parquet")
_OVERLAY_SIDES = 256, 2048


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_inputs(parser, required=False)
    add = parser.add_argument
    add("--model", help="a model from --save, in place of learning")
    add("--save", metavar="MODEL", help="keep what was learnt; no INPUT is then needed")
    text = (
        "a folder for tables and overlays, or a .csv or .parquet (default: CSV to standard output)"
    )
    add("-o", "--output", help=text)
    add("--no-overlay", action="store_true", help="write only the tables into the folder")
    rasters.add_shared(parser)


class Job:
    """A command's model, images and outputs, all checked before any work is done.

    `lessons` are the arguments that the model learns from, and `tables` name the files in a folder.
    """

    def __init__(
        self,
        arguments: argparse.Namespace,
        kind: type,
        lessons: Sequence[Any],
        tables: Sequence[str],
    ) -> None:
        from fastgabor.dense.inputs import RasterInputs
        from fastgabor.storage.tables import check_table

        if not (arguments.inputs or (arguments.save and not arguments.output)):
            arguments.misuse("give the images to look at, or only --save")
        self.arguments, self._given = arguments, lessons
        self.model: Any = load_fitted(arguments, kind, "threshold_") if arguments.model else kind()
        color = (arguments.bands or self.model.color == "bands") and "bands"
        arguments.bands = bool(color)
        self.reading = {"channel_axis": arguments.channel_axis, "color": color}
        self._lessons = [RasterInputs(given, **self.reading) for given in lessons]
        self.images = rasters.Images(arguments) if arguments.inputs else None
        self.tables: list[str | None] = [arguments.output] + [None] * (len(tables) - 1)
        self.overlays: list[str] = []
        self._skipped_lessons = 0
        if arguments.output and arguments.output.lower().endswith(_TABLE_ENDINGS):
            check_table(arguments.output)
        elif arguments.output and self.images is not None:
            overlays = self.images.outputs(_TABLE_ENDINGS, ".overlay.jpg")
            self.overlays = [] if arguments.no_overlay else overlays
            self.tables = [f"{arguments.output.rstrip('/')}/{name}" for name in tables]

    def prepare(self, parameters: Mapping[str, Any], also_read: Iterable[object] = ()) -> None:
        """Check the outputs, give the model those `parameters` that are not None, and learn."""
        from fastgabor.io.inputs import Inputs
        from fastgabor.storage.files import save

        arguments, lessons = self.arguments, [Inputs(own.items) for own in self._lessons]
        outputs = [name for name in (*self.tables, *self.overlays, arguments.save) if name]
        read = [arguments.model, self._given, lessons, also_read]
        if self.images is None:
            check_outputs(outputs, read, overwrite=arguments.overwrite)
        else:
            self.images.check(outputs, read)
        self.model.set_params(**{key: own for key, own in parameters.items() if own is not None})
        if not arguments.model:
            self.model.set_params(n_jobs=arguments.jobs, **self.reading).fit(
                *map(self._usable, self._lessons)
            )
        if arguments.save:
            save(self.model.set_params(n_jobs=None), arguments.save)

    def draw(
        self,
        place: int,
        raster: "Raster",
        boxes: Mapping[str, "np.ndarray"],
        oddness: "np.ndarray | None" = None,
    ) -> None:
        """Write one image's overlay, if there are to be any."""
        from fastgabor.pictures.findings import draw_findings

        if self.overlays:
            pixels = raster.read(raster.whole)
            pixels = pixels.mean(axis=2, keepdims=True) if raster.bands else pixels
            side = min(max(*raster.shape, _OVERLAY_SIDES[0]), _OVERLAY_SIDES[1])
            save_picture(draw_findings(pixels, boxes, side, oddness), self.overlays[place])

    def write(self, parts: Iterable[Sequence["Columns"]]) -> None:
        """Write each image's part of each table. Without -o, the first goes to standard output."""
        from fastgabor.storage.tables import csv_writer, table_writer

        with contextlib.ExitStack() as stack:
            writers = [table_writer(name) for name in self.tables if name]
            appends = list(map(stack.enter_context, writers or [csv_writer(sys.stdout.buffer)]))
            for tables in parts:
                for append, table in zip(appends, tables, strict=False):
                    append(table)

    def status(self) -> int:
        """The command's exit status, which counts the images to learn from too."""
        skipped = self._skipped_lessons + (self.images.skipped if self.images else 0)
        return inputs.skipped_status(skipped, sum(map(len, [*self._lessons, self.images or ()])))

    def _usable(self, lesson: "RasterInputs") -> "Inputs":
        """The images to learn from; with --skip-errors, less those that cannot be opened."""
        from fastgabor.io.inputs import Inputs

        if not self.arguments.skip_errors:
            return Inputs(lesson.items)
        usable = []
        for place in range(len(lesson)):
            try:
                lesson.open(place)
                usable.append(lesson.items[place])
            except ImageError as error:
                self._skipped_lessons += 1
                print(*inputs.skipped_lines([error]), file=sys.stderr)  # type: ignore[list-item]
        return Inputs(usable)

    def say(self, summary: str) -> None:
        """Print a line, where it does not get into the table."""
        if not self.arguments.quiet:
            output = self.arguments.output
            print(
                f"{output}: {summary}" if output else summary, file=None if output else sys.stderr
            )
