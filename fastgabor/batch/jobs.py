"""`extract_to`: a job that writes features to disk, and can be killed and resumed."""

import contextlib
import dataclasses
import os
import shutil
from collections.abc import Generator, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from fastgabor.batch.cluster import connected, run_on_cluster
from fastgabor.batch.containers.stacks import Layer
from fastgabor.batch.formats import draft_type
from fastgabor.batch.plan import Chunk, Plan, Receipt
from fastgabor.batch.settings import make_filler
from fastgabor.batch.workspace import Workspace
from fastgabor.features.filler import OnError
from fastgabor.features.overlap import overlapped
from fastgabor.features.progress import Progress
from fastgabor.features.streaming import Failure
from fastgabor.images.errors import ImageError
from fastgabor.images.sources import Images


@dataclasses.dataclass(frozen=True)
class Report:
    """What a call of `extract_to` did."""

    path: Path
    shape: tuple[int, int]
    finished: bool  # False only for a shard, while other shards have work left.
    computed: int  # The rows that this call made; the rest were there already.
    failures: list[Failure]  # Of the whole output if it is finished, and else of this shard.


def extract_to(
    images: Images,
    path: str | os.PathLike[str],
    *,
    on_error: OnError = "raise",
    overwrite: bool = False,
    pca: Any = None,
    mask: Images | None = None,
    shard: tuple[int, int] | None = None,
    scheduler: Any = None,
    chunk_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool = False,
    **options: Any,
) -> Report:
    """Write the features of any number of images to a .npy or .zarr output, resumably.

    Work is kept in the folder `path` + ".partial", and `path` appears only when it is complete.
    After an error or a kill, the same call finishes the job, to the same bytes.

    Parameters
    ----------
    images
        One or more of: an image, a folder, a glob pattern, a list of paths (.txt), a zip or tar
        archive, a .npy stack. Or images in memory, as a list or a stack.
    path
        A name that ends in .npy, which gets its names and settings in `path` + ".json"; or in
        .zarr, a group with the arrays `features`, `names` and `errors`.
    on_error
        At a bad image, "raise" stops with an `ImageError` and keeps the finished chunks. "skip"
        fills its row with NaN and records the cause.
    overwrite
        Replace a file, or unfinished work, that is not of this job. This job's own work is kept.
    pca
        A fitted PCA to apply to each row. Or an `ArtmapRecognizer`, or a `Pipeline` that leads
        from `GaborFeatures` to a PCA; their feature settings are then used too.
    shard
        (i, n), with i from 0: do only the i-th of n parts. The last to end finishes the output.
    scheduler
        A Dask scheduler's address, or a `distributed.Client`. Its workers must see the inputs and
        the output at the same paths.
    chunk_size
        The images in one unit of work. By default, as many as make 32 MB of features, up to 256.
    n_jobs
        Threads; by default, this process's share of the cores, or one for each Dask task.
    mask, progress, **options
        As for `extract`: `kind`, `bank`, `size`, `grid` and so on.

    Returns
    -------
    Report
        With `path`, `shape`, `finished`, `computed` (rows made by this call) and `failures`.

    Raises
    ------
    FileExistsError
        If the settings or inputs have changed, another process is writing, or `path` is not ours.

    Examples
    --------
    >>> import numpy as np, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     report = extract_to([np.eye(20), np.eye(30)], f"{folder}/features.npy")
    ...     np.load(report.path).shape
    (2, 57600)
    """
    draft_type(path)
    shard = check_shard(shard)
    plan = Plan(images, mask, make_filler(options, pca, mask, on_error, n_jobs), chunk_size)
    output = Path(path)
    _check_not_an_input(output, plan)
    workspace = Workspace(output, plan, shard, overwrite)

    first, last = (len(plan.numbers) * part // shard[1] for part in (shard[0], shard[0] + 1))
    numbers = range(first, last)
    cluster = contextlib.nullcontext() if scheduler is None else connected(scheduler)
    with cluster as client, workspace.entered() as record:
        if record:
            finished, computed = True, 0
            causes = [(failure["row"], failure["cause"]) for failure in record["failures"]]
        else:
            computed = _work(workspace, numbers, client, progress)
            own = list(filter(None, map(workspace.receipt, numbers)))
            everyone = workspace.leave()
            finished = everyone is not None
            causes = [cause for receipt in everyone or own for cause in receipt.causes]
    if plan.filler.stops_at(causes):
        raise ImageError(f"{plan.error(causes)}; {output} was finished with that image skipped")
    return Report(output, plan.shape, finished, computed, plan.failures(causes))


def check_shard(shard: tuple[int, int] | None) -> tuple[int, int]:
    """(index, count); no shard is the only one."""
    index, count = (0, 1) if shard is None else shard
    if index not in range(count):
        raise ValueError(f"shard {index}/{count} does not exist; shards count from 0 to N - 1")
    return int(index), int(count)


def _work(workspace: Workspace, numbers: range, client: Any, show: bool) -> int:
    """Finish those chunks, and count the rows that it took."""
    plan = workspace.plan
    left = [number for number in numbers if not workspace.is_done(number)]
    total, to_do = (sum(map(plan.length, some)) for some in (numbers, left))
    chunks, stopped_by = map(plan.chunk, left), []
    with Progress(total, done=total - to_do, show=show) as progress:
        if show:
            for line in _notices(workspace, total, to_do, client):
                progress.say(line)
        if client is None:
            receipts = _run_here(workspace, chunks, progress)
        else:
            receipts = run_on_cluster(client, chunks, plan.filler, workspace.draft)
        with contextlib.closing(receipts):
            for number, receipt in receipts:
                if plan.filler.stops_at(receipt.causes):
                    stopped_by += receipt.causes
                    continue
                workspace.keep(number, receipt)
                if client is not None:
                    progress.advance(plan.length(number))
    if stopped_by:
        raise plan.error(stopped_by)
    return to_do


def _notices(workspace: Workspace, total: int, to_do: int, client: Any) -> Iterator[str]:
    """What the user should know before a long wait."""
    if 0 < to_do < total:
        yield f"resuming: {total - to_do:,} of {total:,} images are done"
    needed, free = 4 * to_do * workspace.plan.shape[1], shutil.disk_usage(workspace.folder).free
    if needed > free:
        yield f"the rows need {needed / 1e9:,.1f} GB, but only {free / 1e9:,.1f} GB are free"
    if client is not None and not client.nthreads():
        yield "waiting for the scheduler's first worker"


def _run_here(
    workspace: Workspace, chunks: Iterator[Chunk], progress: Progress
) -> Generator[tuple[int, Receipt], None, None]:
    """Each chunk's number and receipt. One is written while the next is computed."""
    filler = workspace.plan.filler
    results = overlapped(
        lambda chunk, stop: (chunk.number, *chunk.compute(filler, progress.advance, stop)), chunks
    )
    with contextlib.closing(results):
        for number, rows, receipt in results:
            if filler.stops_at(receipt.causes):
                yield number, receipt
                return
            workspace.draft.write(number, rows)
            del rows  # Its memory serves the next chunk.
            yield number, receipt


def _check_not_an_input(output: Path, plan: Plan) -> None:
    if output.is_file():
        stacks = {item.stack.path for item in chain(*plan.columns) if isinstance(item, Layer)}
        if any(map(output.samefile, stacks)):
            raise ValueError(f"{output} is both an input and the output")
