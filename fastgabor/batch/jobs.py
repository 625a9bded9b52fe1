"""`extract_to`: a job that writes features to storage, and can be killed and resumed."""

import collections
import contextlib
import dataclasses
import os
import shutil
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastgabor.batch.checkpoints import Causes, Checkpoint, Computed, fingerprints_of
from fastgabor.batch.cluster import connected, run_on_cluster
from fastgabor.batch.formats import format_of, place_of
from fastgabor.batch.formats.base import VERSION, Record
from fastgabor.batch.plan import JobPlan
from fastgabor.batch.settings import make_extractor, with_inputs
from fastgabor.batch.workspace import Workspace
from fastgabor.extraction.extractor import Extractor
from fastgabor.extraction.progress import Progress
from fastgabor.extraction.results import Failure, OnError
from fastgabor.io.arrays import is_dask_array
from fastgabor.io.errors import ImageError
from fastgabor.io.inputs import Images, Inputs, held_bytes
from fastgabor.io.read_ahead import read_ahead
from fastgabor.storage.collisions import refuse_collisions

if TYPE_CHECKING:
    from distributed import Client

_UPLOADS = 16  # The most chunks that are uploaded at once.
_ROUNDS = 3  # Chunks that fail the final check are made again, up to this many times in all.


@dataclasses.dataclass(frozen=True)
class Report:
    """What a call of `extract_to` did.

    Attributes
    ----------
    path : Path or str
        The output; a string if it is a URL.
    shape : tuple of int
        Its rows and columns.
    finished : bool
        False only for a shard, while other shards have work left.
    computed : int
        The rows that this call made. The rest were there already.
    failures : list of `Failure`
        The skipped images: of the whole output if it is finished, and else of this shard.
    """

    path: Path | str
    shape: tuple[int, int]
    finished: bool
    computed: int
    failures: list[Failure]


def extract_to(
    images: Images,
    path: str | os.PathLike[str],
    *,
    on_error: OnError = "raise",
    overwrite: bool = False,
    pca: object = None,
    mask: Images | None = None,
    shard: tuple[int, int] | None = None,
    scheduler: "str | Client | None" = None,
    chunk_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool = False,
    **options: Any,
) -> Report:
    """Write the features of any number of images to a file or an object store, resumably.

    Work is kept in the folder `path` + ".partial", and `path` appears only when it is complete.
    After an error or a kill, the same call checks what is there and finishes the job, to the same
    bytes.

    Parameters
    ----------
    images
        One or more of: an image, a folder, a glob pattern, a list of paths (.txt), a zip or tar
        archive, a .npy stack, a URL in an object store. Or images in memory, as a list or a stack.
    path
        A name that ends in .npy, which gets its names and settings in `path` + ".json"; or in
        .zarr, a group with the arrays `features`, `names` and `errors`, which may be at an s3://,
        gs:// or az:// URL; or in .parquet or .csv, a table of names and named features.
    on_error
        At a bad image, "raise" stops with an `ImageError` and keeps the finished chunks. "skip"
        fills its row with NaN and records the cause.
    overwrite
        Replace a file, or unfinished work, that is not of this job. This job's own work is kept,
        and an input is never replaced. An old output stays until the new one is complete.
    pca
        A fitted PCA to apply to each row. Or an `ArtmapRecognizer`, or a `Pipeline` that leads
        from `GaborFeatures` to a PCA; their feature settings are then used too.
    shard
        (i, n), with i from 0: do only the i-th of n parts. The last to end finishes the output.
    scheduler
        A Dask scheduler's address, or a `distributed.Client`. Its workers must see the inputs and
        the output at the same paths or URLs.
    chunk_size
        The images in one unit of work. By default a power of two: at most 256, and 32 MB of rows.
    n_jobs
        Threads; by default, this process's share of the cores, or one for each Dask task.
    mask, progress, **options
        As for `extract`: `kind`, `bank`, `size`, `grid` and so on.

    Returns
    -------
    `Report`
        With `path`, `shape`, `finished`, `computed` (rows made by this call) and `failures`.

    Raises
    ------
    FileExistsError
        If the settings or inputs have changed, another process is writing, or `path` is damaged or
        not ours.

    Examples
    --------
    >>> import numpy as np, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     report = extract_to([np.eye(20), np.eye(30)], f"{folder}/features.npy")
    ...     np.load(report.path).shape
    (2, 57600)
    """
    kind, output, shard = format_of(path), place_of(path), check_shard(shard)
    plan = make_plan(images, make_extractor(options, pca, mask, on_error, n_jobs), mask, chunk_size)
    kind.check(output, plan.shape)
    refuse_collisions(kind.files_of(output), [images, mask, plan.inputs])
    workspace, computed = Workspace(output, plan, shard, overwrite), 0
    say = Progress(None).say if progress else lambda line: None
    cluster = contextlib.nullcontext() if scheduler is None else connected(scheduler)
    with cluster as client, workspace.entered(say):
        left = [] if workspace.record else workspace.unfinished(workspace.numbers, say)
        for _ in range(0 if workspace.record else _ROUNDS):
            computed += _compute(workspace, left, client, progress)
            if not (left := workspace.finish(say)):
                break
        if left:
            raise OSError(f"{workspace.path} does not keep the rows that are written to it")
    if workspace.record:
        causes = [(failure["row"], failure["cause"]) for failure in workspace.record["failures"]]
    else:
        causes = sorted(cause for each in workspace.checked.values() for cause in each.causes)
    if plan.extractor.stops_at(causes):
        raise ImageError(f"{plan.error(causes)}; {output} was finished with that image skipped")
    return Report(output, plan.shape, bool(workspace.record), computed, plan.failures(causes))


def verify(path: str | os.PathLike[str], plan: JobPlan | None = None) -> Record:
    """The record of an output that passes its checksums, and is the plan's if there is one."""
    kind, output = format_of(path), place_of(path)
    if (record := kind.record_of(output)) is None:
        if not kind.obstacle(output) or isinstance(output, str):
            raise FileNotFoundError(f"{output}: there is no finished output of that name")
        raise ValueError(f"{output} is not an output of fastgabor, or its record is damaged")
    if record["version"] > VERSION:
        raise ValueError(f"{output} was made with a later release of fastgabor")
    if plan and (change := plan.mismatch(record)):
        raise ValueError(f"{output} was made with {change}")
    if damage := kind.damage(output, record):
        raise ValueError(f"{output} is damaged: {damage}; its job with --overwrite makes it again")
    return record


def make_plan(
    images: Images, extractor: Extractor, mask: Images | None, chunk_size: int | None
) -> JobPlan:
    if is_dask_array(images):
        raise TypeError("to store a Dask array's features, use extract(images).to_zarr(path)")
    extractor, inputs = with_inputs(extractor, images, mask)
    return JobPlan(inputs.listed(paths_only=True), extractor, chunk_size)


def check_shard(shard: tuple[int, int] | None) -> tuple[int, int]:
    """The shard's index and the number of shards. None stands for the whole job."""
    index, count = (0, 1) if shard is None else shard
    if index not in range(count):
        raise ValueError(f"shard {index}/{count} does not exist; shards count from 0 to N - 1")
    return int(index), int(count)


def _compute(workspace: Workspace, numbers: list[int], client: "Client | None", show: bool) -> int:
    """Compute and store these chunks, and return the number of their rows."""
    if not numbers:
        return 0
    plan, stopped_by = workspace.plan, Causes()
    total = sum(map(plan.length, {*workspace.numbers, *numbers}))
    to_do = sum(map(plan.length, numbers))

    def store(computed: Computed) -> None:
        number, checkpoint, rows = computed
        if plan.extractor.stops_at(checkpoint.causes):
            stopped_by.extend(checkpoint.causes)
        elif rows is None:
            workspace.save_checkpoint(number, checkpoint)
            progress.advance(plan.length(number))
        else:
            workspace.save_checkpoint(number, workspace.writer.write(number, rows, checkpoint))

    with Progress(total, done=total - to_do, show=show) as progress:
        for line in _notices(workspace, total, to_do, client) if show else ():
            progress.say(line)
        if client is None:
            results = _run_here(plan, numbers, progress)
        else:
            results = run_on_cluster(client, plan, numbers, workspace.writer)
        with contextlib.closing(results):
            uploads = _UPLOADS if workspace.is_remote else 1
            list(read_ahead(store, results, uploads, size=lambda chunk: held_bytes(chunk[2])))
    if stopped_by:
        raise plan.error(stopped_by)
    return to_do


def _notices(
    workspace: Workspace, total: int, to_do: int, client: "Client | None"
) -> Iterator[str]:
    """What the user should know before a long wait."""
    if to_do < total:
        yield f"resuming: {total - to_do:,} of {total:,} images are done"
    if not workspace.is_remote:
        needed = workspace.writer.rows.bytes_a_value * to_do * workspace.plan.shape[1]
        if needed > (free := shutil.disk_usage(workspace.path).free):
            yield f"the rows need {needed / 1e9:,.1f} GB, but only {free / 1e9:,.1f} GB are free"
    if client is not None and not client.nthreads():
        yield "waiting for the scheduler's first worker"


def _run_here(
    plan: JobPlan, numbers: list[int], progress: Progress
) -> Generator[Computed, None, None]:
    """Each chunk's number, checkpoint and rows. The next is computed while one is stored."""
    before: collections.deque[list[int]] = collections.deque()

    def chunks() -> Iterator[Inputs]:
        for chunk in map(plan.chunk, numbers):
            before.append(fingerprints_of(chunk))
            yield chunk

    with contextlib.closing(plan.extractor.fill_each(chunks(), progress.advance)) as results:
        for chunk, rows, errors in results:
            checkpoint = Checkpoint.of(chunk, before.popleft(), errors)
            yield chunk.start // plan.chunk_rows, checkpoint, rows
            del rows  # Its memory can then serve the next chunk.
            if plan.extractor.stops_at(errors):
                return
