"""Write the features of many images to a .npy or .zarr output.

A job that is killed, or stopped by a bad file or a full disk, keeps its work
in OUTPUT.partial, and the same command finishes it. OUTPUT appears only when
it is complete. Each row's source and the settings are in OUTPUT.json, or
inside the Zarr group.

  fastgabor extract photos/ -o features.npy
  fastgabor extract 'scans/**/*.tif' more.zip -o features.zarr --kind energy
  find /data -name '*.jpg' | sort | fastgabor extract - -o features.npy

Exit status: 0 done, 1 failed, 2 misuse, 3 done but files were skipped,
130 interrupted.
"""

import argparse
import sys
import time
from typing import TYPE_CHECKING, Any

from fastgabor.cli import inputs, options

if TYPE_CHECKING:
    from fastgabor.batch.jobs import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_inputs(parser)
    add = parser.add_argument
    add("-o", "--output", required=True, help="a name that ends in .npy or .zarr")
    add("--overwrite", action="store_true", help="replace what is not this job's own work")
    add(
        "--pca",
        metavar="MODEL",
        help="store principal components, by an ARTMAP model from `fastgabor train`, "
        "or a PCA or Pipeline from fastgabor.save",
    )
    add("--mask", metavar="INPUT", help="one mask for all images, or one for each (texture)")
    inputs.add_reading(parser)
    options.add_jobs(parser)
    add = parser.add_argument_group("many machines").add_argument
    add("--scheduler", metavar="ADDRESS", help="run on the workers of a Dask scheduler")
    add("--shard", type=shard, metavar="I/N", help="do part I of N, counting from 0")
    add("--chunk-size", type=int, metavar="N", help="images in a unit of work (default: 32 MB)")
    options.add_features(parser)
    parser.set_defaults(kind=None, misuse=parser.error)  # With --pca, the kind is the model's.


def run(arguments: argparse.Namespace) -> int:
    import fastgabor
    from fastgabor.batch.jobs import extract_to
    from fastgabor.batch.plan import Listed, RowError

    started = time.monotonic()
    model = None if arguments.pca is None else fastgabor.load(arguments.pca)
    try:
        settings = _checked_settings(arguments, model)
    except (ValueError, TypeError) as error:
        arguments.misuse(str(error))
    items = Listed(inputs.chosen_inputs(arguments))
    try:
        report = extract_to(
            items,
            arguments.output,
            on_error=inputs.chosen_on_error(arguments),
            overwrite=arguments.overwrite,
            pca=model,
            mask=arguments.mask,
            shard=arguments.shard,
            scheduler=arguments.scheduler,
            chunk_size=arguments.chunk_size,
            n_jobs=arguments.jobs,
            progress=not arguments.quiet,
            **settings,
        )
    except RowError as error:
        advice = "finished chunks are kept: repair it and run again, or add --skip-errors"
        raise RowError(f"{error} ({advice})") from error
    for line in inputs.skipped_lines(report.failures):
        print(line, file=sys.stderr)
    if not arguments.quiet:
        print(_summary(report, time.monotonic() - started))
    return inputs.skipped_status(len(report.failures), report.shape[0])


def shard(text: str) -> tuple[int, int]:
    index, count = map(int, text.split("/"))
    return index, count


def _checked_settings(arguments: argparse.Namespace, model: Any) -> dict[str, Any]:
    """The feature options, once every mistake in the command line itself is ruled out."""
    from fastgabor.batch.formats import draft_type
    from fastgabor.batch.jobs import check_shard
    from fastgabor.batch.plan import check_chunk_size
    from fastgabor.batch.settings import make_filler

    chosen = options.chosen_features(arguments)
    settings = {name: value for name, value in chosen.items() if value is not None}
    filler = make_filler(settings, model, arguments.mask, "raise", arguments.jobs)
    check_chunk_size(arguments.chunk_size, filler)
    check_shard(arguments.shard)
    draft_type(arguments.output)
    return settings


def _summary(report: "Report", seconds: float) -> str:
    rows, columns = report.shape
    table = f"{report.path}: {rows:,} row{'s' * (rows != 1)} of {columns:,} features"
    work = f"{report.computed:,} computed in {seconds:.1f} s"
    if not report.finished:
        return f"{report.path}: this shard is done ({work}); the last shard finishes the output"
    return f"{table}, {work if report.computed else 'finished earlier'}"
