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
import time
from typing import TYPE_CHECKING

import fastgabor
from fastgabor.cli import options
from fastgabor.cli.arguments import Arguments
from fastgabor.io.words import counted

if TYPE_CHECKING:
    from fastgabor.batch.jobs import Report
    from fastgabor.batch.plan import JobPlan

# A job that these stop can go on once there is room, or the store is back.
_PASSING_FAILURES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EHOSTUNREACH)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_inputs(parser, required=False)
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
    options.add_running(parser)
    add = parser.add_argument_group("many machines").add_argument
    add("--scheduler", metavar="ADDRESS", help="run on the workers of a Dask scheduler")
    add("--shard", type=shard, metavar="I/N", help="do part I of N, counting from 0")
    add("--chunk-size", type=int, metavar="N", help="images in a unit of work (default: 32 MB)")
    options.add_features(parser)


def run(arguments: Arguments) -> None:
    started = time.monotonic()
    if arguments.verify and bool(arguments.inputs) != bool(arguments.output):
        return _verify(arguments.inputs or [arguments.output], None, arguments.quiet)
    if not (arguments.inputs and arguments.output):
        arguments.misuse("give INPUT and -o OUTPUT, or --verify OUTPUT")

    from fastgabor.batch.formats import format_of
    from fastgabor.batch.jobs import check_shard, extract_to, make_plan
    from fastgabor.batch.plan import RowError, check_chunk_size
    from fastgabor.batch.settings import make_extractor, row_length
    from fastgabor.storage.collisions import refuse_collisions

    model = None if arguments.pca is None else fastgabor.load(arguments.pca)
    with arguments.as_misuse():
        settings, form = options.chosen_features(arguments), format_of(arguments.output)
        extractor = make_extractor(settings, model, arguments.mask, "raise", arguments.jobs)
        check_shard(arguments.shard)
        if extractor.features.count:  # With bands, the count is known only from the images.
            check_chunk_size(arguments.chunk_size, extractor)
            form.check(arguments.output, (0, row_length(extractor)))
    if arguments.verify:
        plan = make_plan(arguments.inputs, extractor, arguments.mask, arguments.chunk_size)
        return _verify([arguments.output], plan, arguments.quiet)
    # The job itself checks the images, but it does not know the model's file.
    refuse_collisions(form.files_of(arguments.output), [arguments.pca])
    try:
        report = extract_to(
            arguments.inputs,
            arguments.output,
            on_error="skip" if arguments.skip_errors else "raise",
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
        if error.errno in _PASSING_FAILURES:
            advice = "finished chunks are kept: the same command goes on"
            error.strerror = f"{error.strerror} ({advice})"
        raise
    arguments.total = report.shape[0]
    for failure in report.failures:
        arguments.skip(failure)
    arguments.summarise(_summary(report, time.monotonic() - started))


def shard(text: str) -> tuple[int, int]:
    index, count = map(int, text.split("/"))
    return index, count


def _verify(outputs: list[str], plan: "JobPlan | None", quiet: bool) -> None:
    from fastgabor.batch.jobs import verify

    for output in outputs:
        record = verify(output, plan)
        result = "all checksums match"
        if record["version"] == 1:
            result = "none missing; format 1 has no checksums, so the values are not checked"
        skipped = f", {len(record['failures']):,} of them skipped" * bool(record["failures"])
        if not quiet or record["version"] == 1:
            print(f"{output}: {record['shape'][0]:,} rows{skipped}; {result}")


def _summary(report: "Report", seconds: float) -> str:
    rows, columns = report.shape
    table = f"{counted(rows, 'row')} of {columns:,} features"
    work = f"{report.computed:,} computed in {seconds:.1f} s"
    if not report.finished:
        return f"this shard is done ({work}); the last shard finishes the output"
    return f"{table}, {work if report.computed else 'finished earlier'}"
