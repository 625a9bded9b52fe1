"""Write the features of many images to a .npy, .zarr, .parquet or .csv output.

A job that is killed, or stopped by a bad file or a full disk, keeps its work
in OUTPUT.partial. The same command checks that work and finishes the job.
OUTPUT appears only when it is complete. Its settings and checksums are in
OUTPUT.json, or inside the Zarr group.

  fastgabor extract photos/ -o features.npy
  fastgabor extract 'scans/**/*.tif' more.zip -o features.csv --kind texture
  fastgabor extract s3://photos/ -o s3://results/features.zarr
  find /data -name '*.jpg' | sort | fastgabor extract - -o features.npy
  fastgabor extract --verify features.npy
"""

import argparse
import errno
import sys
import time
from typing import TYPE_CHECKING, Any

from fastgabor.cli import inputs, options
from fastgabor.io.words import counted

if TYPE_CHECKING:
    from fastgabor.batch.jobs import Report
    from fastgabor.batch.plan import JobPlan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_inputs(parser, required=False)
    add = parser.add_argument
    add("-o", "--output", help="a name that ends in .npy, .zarr, .parquet or .csv")
    add(
        "--verify",
        action="store_true",
        help="write nothing, but check a finished output against its checksums; "
        "given both INPUT and -o, also against those inputs and options",
    )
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
    parser.set_defaults(kind=None)  # With --pca, the kind is the model's.


def run(arguments: argparse.Namespace) -> int:
    started = time.monotonic()
    if arguments.verify and bool(arguments.inputs) != bool(arguments.output):
        return _verify(arguments.inputs or [arguments.output], None, arguments.quiet)
    if not (arguments.inputs and arguments.output):
        arguments.misuse("give INPUT and -o OUTPUT, or --verify OUTPUT")

    import fastgabor
    from fastgabor.batch.formats import format_of
    from fastgabor.batch.jobs import extract_to, make_plan
    from fastgabor.batch.plan import RowError
    from fastgabor.storage.collisions import refuse_collisions

    model = None if arguments.pca is None else fastgabor.load(arguments.pca)
    with options.as_misuse(arguments):
        settings, extractor = _checked_settings(arguments, model)
    if arguments.verify:
        plan = make_plan(arguments.inputs, extractor, arguments.mask, arguments.chunk_size)
        return _verify([arguments.output], plan, arguments.quiet)
    # The job itself checks the images, but it does not know the model's file.
    refuse_collisions(format_of(arguments.output).files_of(arguments.output), [arguments.pca])
    try:
        report = extract_to(
            arguments.inputs,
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
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EHOSTUNREACH):
            error.strerror = (
                f"{error.strerror} (finished chunks are kept: the same command goes on)"
            )
        raise
    for line in inputs.skipped_lines(report.failures):
        print(line, file=sys.stderr)
    if not arguments.quiet:
        print(_summary(report, time.monotonic() - started))
    return inputs.skipped_status(len(report.failures), report.shape[0])


def shard(text: str) -> tuple[int, int]:
    index, count = map(int, text.split("/"))
    return index, count


def _checked_settings(arguments: argparse.Namespace, model: Any) -> tuple[dict[str, Any], Any]:
    """The feature options and their extractor, if the command line itself has no mistake."""
    from fastgabor.batch.formats import format_of
    from fastgabor.batch.jobs import check_shard
    from fastgabor.batch.plan import check_chunk_size
    from fastgabor.batch.settings import make_extractor, row_length

    settings = options.chosen_features(arguments)
    extractor = make_extractor(settings, model, arguments.mask, "raise", arguments.jobs)
    kind = format_of(arguments.output)
    check_shard(arguments.shard)
    if extractor.features.count:  # With bands, the count is known only from the images.
        check_chunk_size(arguments.chunk_size, extractor)
        kind.check(arguments.output, (0, row_length(extractor)))
    return settings, extractor


def _verify(outputs: list[str], plan: "JobPlan | None", quiet: bool) -> int:
    from fastgabor.batch.outputs import verify

    for output in outputs:
        record = verify(output, plan)
        result = "all checksums match"
        if record["version"] == 1:
            result = "none missing; format 1 has no checksums, so the values are not checked"
        skipped = f", {len(record['failures']):,} of them skipped" * bool(record["failures"])
        if not quiet or record["version"] == 1:
            print(f"{output}: {record['shape'][0]:,} rows{skipped}; {result}")
    return 0


def _summary(report: "Report", seconds: float) -> str:
    rows, columns = report.shape
    table = f"{report.path}: {counted(rows, 'row')} of {columns:,} features"
    work = f"{report.computed:,} computed in {seconds:.1f} s"
    if not report.finished:
        return f"{report.path}: this shard is done ({work}); the last shard finishes the output"
    return f"{table}, {work if report.computed else 'finished earlier'}"
