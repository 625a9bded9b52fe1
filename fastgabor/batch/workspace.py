"""The folder `OUTPUT.partial`, where a job keeps its work, and the rules for who may touch what.

A chunk's checkpoint is written after its rows, and is valid only while they match it. Processes
join and finish a job one at a time. Every other step can safely be repeated, even concurrently.
"""

import contextlib
import dataclasses
import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from fastgabor.batch.checkpoints import Checkpoint, as_state
from fastgabor.batch.formats import format_of
from fastgabor.batch.formats.base import (
    READERS,
    Contents,
    Format,
    Place,
    Record,
    as_bytes,
    checksum,
    shard_of,
    text_checksum,
)
from fastgabor.batch.formats.zarr import ZARR_JSON
from fastgabor.batch.plan import JobPlan
from fastgabor.io.read_ahead import read_ahead
from fastgabor.storage.collisions import refuse_foreign_record
from fastgabor.storage.folders import Folder, folder_at, read_json
from fastgabor.storage.leases import CLAIM
from fastgabor.storage.locks import Lock

_JOB, _JOIN_LOCK = "job.json", "door.lock"
_WRITER = re.compile(r"writer-(\d+)-of-(\d+)\.lock")
# Format 1 called its checkpoints receipts.
_WORK = re.compile(r"(rows|checkpoints)-[0-9a-f]{16}(\.json|\.table)?|replaced|receipts")
_OURS = re.compile(
    rf"job\.json|{_WORK.pattern}|(door\.lock|{_WRITER.pattern})({CLAIM})?"
    r"|\.nfs\w+|\.fuse_hidden\w+|\.filelock.*|\.DS_Store|\._.+"  # What file systems leave.
)
_NOTICE_BYTES = 1 << 30  # The user is told before more than this is read for a check.
_OVERWRITE = "--overwrite (overwrite=True)"


class DisplacedError(FileExistsError):
    """The job that a process is working on has been finished, replaced or deleted by another."""


@dataclasses.dataclass(frozen=True)
class ChunkWriter:
    """Stores a job's rows, from any process."""

    rows: Format
    folder: Folder
    token: str

    def has_job(self) -> bool:
        return (read_json(self.folder, _JOB) or {}).get("token") == self.token

    def write(self, number: int, rows: np.ndarray, checkpoint: Checkpoint) -> Checkpoint:
        """Store a chunk's rows, and return its checkpoint with their checksum and version."""
        if not self.has_job():
            raise DisplacedError("the job's unfinished work has been deleted or replaced")
        crc = checksum(as_bytes(rows))
        return checkpoint._replace(checksum=crc, version=self.rows.write(number, rows))


class Workspace:
    """One writer's view of a job. The writer does shard `index` of `count`."""

    def __init__(
        self, output: Place, plan: JobPlan, shard: tuple[int, int], overwrite: bool
    ) -> None:
        self.output, self.plan, self.shard, self.overwrite = output, plan, shard, overwrite
        self.numbers = shard_of(plan.numbers, shard)
        self.is_remote = isinstance(output, str)
        self.path: Place = f"{output}.partial" if self.is_remote else Path(f"{output}.partial")
        self.folder = folder_at(self.path if self.is_remote else Path(self.path).absolute())
        self.checked: dict[int, Checkpoint] = {}  # What this process has written or checked.
        self.record: Record | None = None  # The output's, once it is finished.
        self._format = format_of(output)
        # Files are named after the job, so that a process of an older job cannot write into them.
        self._token = hashlib.sha256(json.dumps(plan.record).encode()).hexdigest()[:16]
        self._checkpoints = self.folder / f"checkpoints-{self._token}"
        self._own_lock = Lock(self.folder, "writer-{}-of-{}.lock".format(*shard))
        self.writer = self._writer(in_place=False)

    @contextlib.contextmanager
    def entered(self, say: Callable[[str], object]) -> Iterator[None]:
        """Join the job or start it, unless that would disturb another writer or other work.

        If the output is finished already, this sets `record` and joins nothing.
        """
        seen = self._output_version()
        self.record = self._earlier_record(say)
        if not self.record and not self._is_ours():
            raise FileExistsError(f"{self.path} is in the way, and is not fastgabor's")
        try:
            if not self.record:
                with self._exclusively():
                    if self._output_version() != seen:  # Another shard has just finished it.
                        self.record = self._finished_record()
                    if not self.record:
                        self._join()
            try:
                yield
            except (DisplacedError, FileNotFoundError):
                # This is no error if another process has already finished the same job.
                if self._output_version() != seen and not self.writer.has_job():
                    self.record = self._finished_record()
                if not self.record:
                    raise
        finally:
            self._own_lock.release()
        if self.record:
            self._remove_leftovers()

    def save_checkpoint(self, number: int, checkpoint: Checkpoint) -> None:
        self._checkpoints.write(str(number), checkpoint.encode())
        self.checked[number] = checkpoint

    def unfinished(self, numbers: Sequence[int], say: Callable[[str], object]) -> list[int]:
        """The chunks that must be computed. The checkpoints of the others go into `checked`."""
        begun, versions = self._checkpoints.files(), self.writer.rows.versions()
        self.checked = {  # Even this process's work may have been lost or overwritten since.
            number: checkpoint
            for number, checkpoint in self.checked.items()
            if versions.get(number) == checkpoint.version
            and not self.writer.rows.looks_lost(number)
        }
        unchecked = [n for n in numbers if str(n) in begun and n not in self.checked]
        if sum(map(self.writer.rows.length, unchecked)) > _NOTICE_BYTES:
            say(f"checking the {sum(map(self.plan.length, unchecked)):,} rows that are there")

        def read(number: int) -> Checkpoint | None:
            return Checkpoint.decode(self._checkpoints.read(str(number)))

        def is_intact(number: int) -> bool:
            if not (checkpoint := found[number]) or number not in versions:
                return False
            if checkpoint.version and checkpoint.version == versions[number]:
                return True
            return checksum(self.writer.rows.read(number)) == checkpoint.checksum

        found = dict(zip(unchecked, read_ahead(read, unchecked, self.folder.threads), strict=True))
        damaged = 0
        for number, intact in zip(found, read_ahead(is_intact, unchecked, READERS), strict=True):
            checkpoint = found[number]
            if checkpoint and self._is_current(number, checkpoint) and intact:
                self.checked[number] = checkpoint
            damaged += bool(checkpoint) and not intact
        self._checkpoints.delete(str(number) for number in found if number not in self.checked)
        if damaged:
            say(f"the rows of {damaged:,} chunks are missing or damaged, and are made again")
        return [number for number in numbers if number not in self.checked]

    def finish(self, say: Callable[[str], object]) -> list[int]:
        """Leave the job. The last writer checks it, and publishes it or returns the bad chunks."""
        with self._exclusively():
            if not self.writer.has_job():
                raise DisplacedError(f"{self.path} has been deleted, or taken over by another job")
            begun = {*self._checkpoints.files(), *map(str, self.numbers)}
            if all(str(n) in begun for n in self.plan.numbers) and not self._has_other_writers():
                if left := self.unfinished(self.plan.numbers, say):
                    return left
                self._publish()
                self._delete_work()
            self._own_lock.release()
        return []

    def _writer(self, in_place: bool) -> ChunkWriter:
        name = f"rows-{self._token}"
        aside = f"{self.path}/{name}" if self.is_remote else Path(self.path, name).absolute()
        rows = self._format(
            self.output if in_place else aside, self.plan.shape, self.plan.chunk_rows
        )
        return ChunkWriter(rows, self.folder, self._token)

    def _is_current(self, number: int, checkpoint: Checkpoint) -> bool:
        """Whether a chunk's inputs are as they were, and its skipped images may stay skipped."""
        chunk = self.plan.chunk(number)
        good, failed = checkpoint.sums_now(chunk)
        if good != checkpoint.good and not self.overwrite:
            raise FileExistsError(
                f"an input among rows {chunk.start:,} to {chunk.start + len(chunk) - 1:,} "
                f"has changed since {self.output} was begun; {_OVERWRITE} redoes what changed"
            )
        unchanged = (good, failed) == (checkpoint.good, checkpoint.failed)
        return unchanged and not self.plan.extractor.stops_at(checkpoint.causes)

    def _earlier_record(self, say: Callable[[str], object]) -> Record | None:
        """The record of an output that was there at the start, if it is this job's and whole."""
        if not (record := self._finished_record()) or (self.overwrite and record["failures"]):
            return None
        if 4 * self.plan.shape[0] * self.plan.shape[1] > _NOTICE_BYTES:
            say(f"checking {self.output}")
        # Shards share the reading, unless all must agree on whether to start again.
        share = (0, 1) if self.overwrite else self.shard
        if damage := self._format.damage(self.output, record, share):
            self._refuse(self.output, f"is damaged, or is not an output of fastgabor ({damage})")
        return None if damage else record

    def _finished_record(self) -> Record | None:
        """The output's record, if it is this job's. Anything else in its place is refused."""
        if (obstacle := self._format.obstacle(self.output)) is None:
            return None
        self._spare_foreign_record()
        # This is read first, because a finishing process deletes it after writing the record.
        begun = read_json(self.folder, _JOB) or {}
        if record := self._format.record_of(self.output):
            if not (change := self.plan.mismatch(record)):
                return record
            self._refuse(obstacle, f"was made with {change}")
        elif not self._format.is_replaceable(self.output):
            raise FileExistsError(f"{self.output} is a folder of other files; choose another name")
        elif not begun.get("in_place"):
            self._refuse(obstacle, "is not an output of fastgabor")
        return None

    def _spare_foreign_record(self) -> None:
        if len(self._format.files_of(self.output)) > 1:
            refuse_foreign_record(self.output)

    def _refuse(self, obstacle: Place, problem: str) -> None:
        if not self.overwrite:
            raise FileExistsError(f"{obstacle} exists and {problem}; {_OVERWRITE} replaces it")

    def _join(self) -> None:
        work = {name for name in self.folder.children() if _WORK.fullmatch(name)}
        begun = read_json(self.folder, _JOB)
        if begun and (begun.get("token") == self._token) != self.plan.is_recorded_in(begun):
            begun = None  # It is this job's, but damaged.
        if not self.is_remote and not any(name.startswith("rows-") for name in work):
            begun = begun if begun and begun.get("token") == self._token else None
        change = begun and self.plan.difference(begun, unfinished=True)
        if change and not self.overwrite:
            raise FileExistsError(
                f"{self.output} was begun with {change}; repeat that command to finish it, "
                f"or use {_OVERWRITE} to start again"
            )
        busy = not self.is_remote and self._own_lock.is_held()
        if busy or self._has_other_writers(but_siblings=bool(begun) and not change):
            raise FileExistsError(f"another process is writing {self.output}")
        if not self.is_remote:  # In a store, a lease would delay every restart for no gain.
            self._own_lock.acquire()
        if change or not begun:
            # A store cannot rename, so rows go straight to their place, unless that is taken.
            in_place = self.is_remote and not self._format.obstacle(self.output)
            begun = {"token": self._token, "in_place": in_place, "replaces": self._output_version()}
            self.folder.write(_JOB, json.dumps(self.plan.record | begun).encode())
        self.folder.delete_children(name for name in work if self._token not in name)
        self.writer = self._writer(begun["in_place"])
        self.writer.rows.create()

    def _publish(self) -> None:
        if self._format.obstacle(self.output):  # Another process wrote it during this job.
            self._spare_foreign_record()
            if not self.overwrite:
                self._finished_record()
            if not self._format.is_replaceable(self.output):
                raise FileExistsError(f"{self.output} is a folder of other files; move it away")
        checkpoints = [self.checked[number] for number in self.plan.numbers]
        causes = [cause for checkpoint in checkpoints for cause in checkpoint.causes]
        record = self.plan.record | {"state": as_state(sum(c.good + c.failed for c in checkpoints))}
        names = self.plan.inputs.names()
        contents = Contents(record, names, self.plan.failures(causes), self.plan.columns)
        record["text_checksum"] = text_checksum(names, causes)
        record["checksums"] = [checkpoint.checksum for checkpoint in checkpoints]
        self.writer.rows.publish(self.output, contents)
        self.record = contents.record_with()

    def _delete_work(self) -> None:
        """Delete the finished job's work, starting with the file that marks it as under way."""
        self._own_lock.release()
        self.folder.delete([_JOB])
        for name in self.folder.children():
            if not name.startswith(_JOIN_LOCK) and _OURS.fullmatch(name):
                with contextlib.suppress(OSError):  # NFS keeps files that are still open.
                    self.folder.delete_children([name])

    def _remove_leftovers(self) -> None:
        """Remove what a kill at the very end has left, but keep a job that replaces the output."""
        if self.folder.children() and self._is_ours():
            with contextlib.suppress(PermissionError), self._exclusively():
                begun = read_json(self.folder, _JOB)
                if begun and "token" not in begun:  # Format 1 had no tokens.
                    over = not any(name.startswith("rows-") for name in self.folder.children())
                else:
                    same = begun and not self.plan.difference(begun)
                    over = not begun or bool(same and begun["replaces"] != self._output_version())
                if over and not self._has_other_writers() and not self._own_lock.is_held():
                    self._delete_work()
        if not self.is_remote:
            with contextlib.suppress(OSError):
                Path(self.path).rmdir()

    @contextlib.contextmanager
    def _exclusively(self) -> Iterator[None]:
        """Hold the lock that a process needs to join or leave the job."""
        lock = Lock(self.folder, _JOIN_LOCK)
        while True:
            if not self.is_remote:
                Path(self.path).mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
                break
            except FileNotFoundError:  # The last writer has just removed the folder.
                if self.is_remote:
                    raise
        try:
            yield
        finally:
            lock.release()

    def _has_other_writers(self, *, but_siblings: bool = False) -> bool:
        """Whether other processes are at work here. Siblings are other shards of one split."""
        if self.is_remote:
            return False
        names = map(_WRITER.match, self.folder.children())
        others = {name[0]: (int(name[1]), int(name[2])) for name in names if name}
        return any(
            Lock(self.folder, name).is_held()
            for name, shard in others.items()
            if shard != self.shard and not (but_siblings and shard[1] == self.shard[1])
        )

    def _is_ours(self) -> bool:
        try:
            return all(map(_OURS.fullmatch, self.folder.children()))
        except NotADirectoryError:
            return False

    def _output_version(self) -> str | None:
        """A value that changes whenever the output is published."""
        if self.is_remote:
            stat = folder_at(self.output).stat(ZARR_JSON)
        else:
            stat = folder_at(Path(self.output).parent).stat(Path(self.output).name)
        return stat and f"{stat.version} {stat.time}"
