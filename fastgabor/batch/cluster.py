"""Chunks as tasks on a Dask cluster. Workers read the images and write the rows themselves."""

import contextlib
import dataclasses
import itertools
import os
import warnings
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from fastgabor.batch.checkpoints import Checkpoint, Computed, fingerprints_of
from fastgabor.batch.plan import JobPlan, release
from fastgabor.batch.workspace import ChunkWriter, DisplacedError
from fastgabor.extraction.extractor import Extractor
from fastgabor.io.extras import require
from fastgabor.io.inputs import Column, Inputs
from fastgabor.io.items import is_sequential

if TYPE_CHECKING:
    from distributed import Client, Future

_TASKS_PER_THREAD = 3
_SHARED = "inputs and output must be in an object store, or at the same paths on every machine"


@dataclasses.dataclass(frozen=True)
class _Work:
    """What all the tasks of a job share."""

    extractor: Extractor
    writer: ChunkWriter
    release: str


class _Task:
    """One chunk's task. If it were a dataclass, Dask would search all its images for futures."""

    def __init__(self, number: int, chunk: Inputs) -> None:
        self.number, self.chunk = number, chunk


@contextlib.contextmanager
def connected(scheduler: "str | Client") -> Iterator["Client"]:
    """A client for an address. The caller's own client is used as it is, and left open."""
    distributed = require("distributed", "a scheduler")
    if isinstance(scheduler, distributed.Client):
        yield scheduler
    else:
        distributed.comm.get_address_host(scheduler)  # A Client takes a minute to reject nonsense.
        with distributed.Client(scheduler, set_as_default=False) as client:
            yield client


def run_on_cluster(
    client: "Client", plan: JobPlan, numbers: Iterable[int], writer: ChunkWriter
) -> Generator[Computed, None, None]:
    """Each chunk's number and checkpoint, as they finish. A fatal bad file stops new tasks."""
    distributed = require("distributed", "a scheduler")
    extractor = dataclasses.replace(plan.extractor, n_jobs=plan.extractor.n_jobs or 1)
    with warnings.catch_warnings():
        # Dask advises `scatter` for a large PCA, but what is scattered dies with its worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        work = client.submit(_identity, _Work(extractor, writer, release()), pure=False)
    running = distributed.as_completed(loop=client.loop)
    futures: dict[Future, int] = {}
    left = iter(numbers)
    try:
        while True:
            # Few at a time, so that memory is constant; workers may come and go meanwhile.
            room = _TASKS_PER_THREAD * max(1, sum(client.nthreads().values())) - len(futures)
            for number in itertools.islice(left, max(0, room)):
                task = _Task(number, _portable(plan.chunk(number)))
                futures[future := client.submit(_run, work, task, pure=False)] = number
                running.add(future)
            if not futures:
                return
            for future in running.next_batch():
                number, checkpoint = futures.pop(future), future.result()
                if checkpoint.causes:
                    _check_same_files(plan.chunk(number), checkpoint)
                if extractor.stops_at(checkpoint.causes):
                    left = iter(())
                yield number, checkpoint, None
    except (distributed.KilledWorker, distributed.CancelledError) as error:
        raise ConnectionError(f"the cluster could not finish a chunk: {error}") from error
    finally:
        for future in (*futures, work):
            future.release()


def _check_same_files(chunk: Inputs, checkpoint: Checkpoint) -> None:
    """Good files must not be skipped because one machine lacks a mount."""
    if checkpoint.sums_now(chunk)[1] != checkpoint.failed:
        row, cause = checkpoint.causes[0]
        name = chunk.names()[row - chunk.start]
        raise OSError(f"a worker sees other files than this machine ({name}: {cause}); {_SHARED}")


def _portable(chunk: Inputs) -> Inputs:
    """The chunk for a process that has another working folder, and none of our open files."""
    folder = Path.cwd()

    def portable(items: Column) -> Column:
        if isinstance(items, list) and any(map(is_sequential, items)):
            items = Inputs(items).fetched().images
        if not isinstance(items, list):
            return items
        return [os.path.join(folder, item) if isinstance(item, str) else item for item in items]  # noqa: PTH118

    return Inputs(portable(chunk.images), portable(chunk.masks), start=chunk.start)


def _identity(work: _Work) -> _Work:
    return work


def _run(work: _Work, task: _Task) -> Checkpoint:
    if work.release != release():
        raise ValueError(f"a worker has fastgabor {release()}, and this is {work.release}")
    chunk, before = task.chunk, fingerprints_of(task.chunk)
    rows, errors = work.extractor.fill(chunk)
    checkpoint = Checkpoint.of(chunk, before, errors)
    if work.extractor.stops_at(errors):
        return checkpoint
    try:
        return work.writer.write(task.number, rows, checkpoint)
    except DisplacedError:
        raise DisplacedError(f"a worker cannot see the job's unfinished work; {_SHARED}") from None
