"""What `inspect` and `detect` share: a model that is learnt or loaded, tables, and overlays."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

import fastgabor
from fastgabor.cli.arguments import Arguments
from fastgabor.cli.models import load_fitted
from fastgabor.cli.outputs import check_outputs, save_picture
from fastgabor.cli.rasters import RasterJob
from fastgabor.dense.inputs import RasterInputs
from fastgabor.images.raster import Raster
from fastgabor.io.errors import ImageError
from fastgabor.io.inputs import Inputs
from fastgabor.pictures.findings import draw_findings
from fastgabor.storage.tables import check_table

_TABLE_ENDINGS = (".csv", ".parquet")
_SMALLEST_OVERLAY, _LARGEST_OVERLAY = 256, 2048


class Search:
    """A command's model, the images to search, if any, and the names of its outputs.

    `lessons` are the arguments that the model learns from, and `tables` name the files in a folder.
    """

    def __init__(
        self, arguments: Arguments, kind: type, lessons: Sequence[Any], tables: Sequence[str]
    ) -> None:
        if not (arguments.inputs or (arguments.save and not arguments.output)):
            arguments.misuse("give the images to look at, or only --save")
        self.arguments, self._given = arguments, lessons
        self.model: Any = load_fitted(arguments, kind, "threshold_") if arguments.model else kind()
        if arguments.model and arguments.bands and self.model.color != "bands":
            arguments.misuse(f"{arguments.model} was learnt without --bands")
        arguments.bands = arguments.bands or self.model.color == "bands"
        self._reading = {
            "channel_axis": arguments.channel_axis,
            "color": arguments.bands and "bands",
        }
        self._lessons = [RasterInputs(given, **self._reading) for given in lessons]
        self.job = RasterJob(arguments) if arguments.inputs else None
        self.tables: list[str | None] = [arguments.output]
        self._overlays: list[str] = []
        if arguments.output and arguments.output.lower().endswith(_TABLE_ENDINGS):
            check_table(arguments.output)
        elif arguments.output and self.job is not None:
            overlays = self.job.outputs(_TABLE_ENDINGS, ".overlay.jpg")
            self._overlays = [] if arguments.no_overlay else overlays
            self.tables = [f"{arguments.output.rstrip('/')}/{name}" for name in tables]

    def prepare(self, parameters: Mapping[str, Any], also_read: Iterable[object] = ()) -> None:
        """Check the outputs, give the model its `parameters`, and let it learn if it is new."""
        arguments, lessons = self.arguments, [Inputs(own.items) for own in self._lessons]
        outputs = [*self.tables, *self._overlays, arguments.save]
        read = [arguments.model, self._given, lessons, also_read]
        if self.job is None:
            check_outputs(outputs, read, overwrite=arguments.overwrite)
        else:
            self.job.check(outputs, read)
        self.model.set_params(**parameters)
        if not arguments.model:
            self.model.set_params(n_jobs=arguments.jobs, **self._reading)
            self.model.fit(*map(self._readable, self._lessons))
        if arguments.save:
            fastgabor.save(self.model.set_params(n_jobs=None), arguments.save)

    def draw(
        self,
        place: int,
        raster: Raster,
        boxes: Mapping[str, np.ndarray],
        oddness: np.ndarray | None = None,
    ) -> None:
        """Write one image's overlay, if there are to be any."""
        if self._overlays:
            pixels = raster.read(raster.whole)
            pixels = pixels.mean(axis=2, keepdims=True) if raster.bands else pixels
            side = min(max(*raster.shape, _SMALLEST_OVERLAY), _LARGEST_OVERLAY)
            save_picture(draw_findings(pixels, boxes, side, oddness), self._overlays[place])

    def _readable(self, lesson: RasterInputs) -> Inputs:
        """The images to learn from. With --skip-errors, those that do not open are left out."""
        self.arguments.total += len(lesson)
        readable = []
        for place, item in enumerate(lesson.items):
            try:
                if self.arguments.skip_errors:
                    lesson.open(place)
                readable.append(item)
            except ImageError as error:
                self.arguments.skip(error)
        return Inputs(readable)
