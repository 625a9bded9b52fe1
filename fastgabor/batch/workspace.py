"""The folder `OUTPUT.partial`, where a job keeps its work, and the rules for who may touch what.

A chunk counts once its receipt is there, which is written after its rows are on the disk. Locks
are the operating system's, so they end with their process however it ends.
"""

import contextlib
import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from fastgabor.batch.disk import Record, read_json, remove, write_json
from fastgabor.batch.formats import draft_type
from fastgabor.batch.formats.base import VERSION
from fastgabor.batch.plan import Plan, Receipt, as_state

_OURS = re.compile(
    r"job\.json|receipts|replaced|rows-[0-9a-f]{16}(\.json)?|(door|writer-\d+-of-\d+)\.lock"
    r"|\.nfs\w+|\.DS_Store"
)
_OVERWRITE = "--overwrite (overwrite=True)"


class Workspace:
    """One writer's view of a job. The writer does shard `index` of `count`."""

    def __init__(self, output: Path, plan: Plan, shard: tuple[int, int], overwrite: bool) -> None:
        self.output, self.plan, self.shard, self.overwrite = output, plan, shard, overwrite
        self.folder = output.with_name(output.name + ".partial")
        # Named after its job, so that a worker left over from another job cannot write into it.
        token = hashlib.sha256(json.dumps(plan.record).encode()).hexdigest()[:16]
        rows = self.folder.absolute() / f"rows-{token}"
        self.draft = draft_type(output)(rows, plan.shape, plan.chunk_rows)
        self._receipts = self.folder / "receipts"
        self._own_lock = FileLock(self.folder / "writer-{}-of-{}.lock".format(*shard))

    @contextlib.contextmanager
    def entered(self) -> Iterator[Record | None]:
        """Join the job or start it, unless that would disturb another writer or other work.

        If the output is finished already, this gives its record and joins nothing.
        """
        seen = self._output_version()
        record = self._finished_record()
        if not record and not self._is_ours():
            raise FileExistsError(f"{self.folder} is in the way, and is not fastgabor's")
        try:
            if not record:
                self.folder.mkdir(parents=True, exist_ok=True)
                with self._alone():
                    if self._output_version() != seen:  # Another shard has just finished it.
                        record = self._finished_record()
                    if not record:
                        self._join()
            if record:
                self._tidy()
            yield record
        finally:
            self._own_lock.release()

    def receipt(self, number: int) -> Receipt | None:
        """A chunk's receipt, if it is finished."""
        if found := read_json(self._receipts / str(number)):
            return Receipt(found["good"], found["failed"], list(map(tuple, found["causes"])))
        return None

    def keep(self, number: int, receipt: Receipt) -> None:
        write_json(self._receipts / str(number), receipt._asdict())

    def is_done(self, number: int) -> bool:
        """Whether a chunk can stay as it is. If not, its receipt is withdrawn."""
        if (receipt := self.receipt(number)) is None:
            return False
        chunk = self.plan.chunk(number)
        now = chunk.receipt(chunk.fingerprints(), receipt.causes)
        if now.good != receipt.good and not self.overwrite:
            raise FileExistsError(
                f"an input among rows {chunk.start:,} to {chunk.start + len(chunk.entries) - 1:,} "
                f"has changed since {self.output} was begun; {_OVERWRITE} redoes what changed"
            )
        if now == receipt and not self.plan.filler.stops_at(receipt.causes):
            return True
        (self._receipts / str(number)).unlink()
        return False

    def leave(self) -> list[Receipt] | None:
        """Stop writing. The last writer of a complete job finishes it, and gets every receipt."""
        with self._alone():
            self._own_lock.release()
            if any(self._live_writers()):
                return None
            receipts = []
            for number in reversed(self.plan.numbers):
                if (receipt := self.receipt(number)) is None:
                    return None
                receipts.append(receipt)
            # Other shards may have ended long ago.
            if self.shard[1] > 1 and not all([*map(self.is_done, self.plan.numbers)]):
                return None
            receipts.reverse()
            self._publish(receipts)
        shutil.rmtree(self.folder, ignore_errors=True)
        return receipts

    def _finished_record(self) -> Record | None:
        """The output's record, if it is this job's. Anything else in its place is refused."""
        if (obstacle := self.draft.obstacle(self.output)) is None:
            return None
        if not self.draft.is_replaceable(self.output):
            raise FileExistsError(f"{self.output} is a folder of other files; choose another name")
        problem = "is not an output of fastgabor"
        if record := self.draft.record_of(self.output):
            change = self._change(record, ("settings", "shape", "names_sha256"))
            if not change and record["state"] == self.plan.state():
                return None if self.overwrite and record["failures"] else record
            problem = f"was made with {change or 'input files that have since changed'}"
        if not self.overwrite:
            raise FileExistsError(f"{obstacle} exists and {problem}; {_OVERWRITE} replaces it")
        return None

    def _tidy(self) -> None:
        """Remove what a kill at the very end left behind."""
        if self.folder.is_dir() and self._is_ours():
            with self._alone():
                in_use = any(self.folder.glob("rows-*")) or any(self._live_writers())
            if not in_use:
                shutil.rmtree(self.folder, ignore_errors=True)

    def _join(self) -> None:
        begun = read_json(self.folder / "job.json") if any(self.folder.glob("rows-*")) else None
        change = begun and self._change(begun, tuple(self.plan.record))
        if change and not self.overwrite:
            raise FileExistsError(
                f"{self.output} was begun with {change}; repeat that command to finish it, "
                f"or use {_OVERWRITE} to start again"
            )
        afresh = bool(change) or not begun or not self.draft.path.exists()
        if any(self._live_writers(but_siblings=not afresh)):
            raise FileExistsError(f"another process is writing {self.output}")
        self._own_lock.acquire(timeout=0)
        if afresh:
            for path in [*self.folder.glob("rows-*"), self._receipts]:
                remove(path)
            self._receipts.mkdir()
            write_json(self.folder / "job.json", self.plan.record)
            self.draft.create()

    def _publish(self, receipts: list[Receipt]) -> None:
        if (obstacle := self.draft.obstacle(self.output)) and not self.overwrite:
            self._finished_record()  # It came during the job. Refused, unless it is this job's.
        if obstacle and not self.draft.is_replaceable(self.output):
            raise FileExistsError(f"{self.output} is a folder of other files; move it away")
        state = as_state(sum(receipt.good + receipt.failed for receipt in receipts))
        failures = self.plan.failures([cause for receipt in receipts for cause in receipt.causes])
        self.draft.seal(self.plan.record | {"state": state}, self.plan.names(), failures)
        if os.path.lexists(self.output):
            remove(self.folder / "replaced")
            self.output.rename(self.folder / "replaced")
        self.draft.move_to(self.output)

    def _change(self, theirs: Record, keys: tuple[str, ...]) -> str | None:
        """How another job differs from this one, in words that follow "with"."""
        ours = self.plan.record
        if theirs["version"] > VERSION:
            return f"a later release of fastgabor ({theirs['release']})"
        for name, value in ours["settings"].items():
            if (was := theirs["settings"].get(name)) != value:
                simple = not isinstance(was, dict) and not isinstance(value, dict)
                return f"{name}={was}, not {value}" if simple else f"a different {name} setting"
        if theirs["shape"] != ours["shape"]:
            return f"{theirs['shape'][0]:,} images, not {ours['shape'][0]:,}"
        if theirs["names_sha256"] != ours["names_sha256"]:
            return "other inputs, or the same in another order"
        changed = (key for key in keys if theirs[key] != ours[key])
        return next((f"{key}={theirs[key]}, not {ours[key]}" for key in changed), None)

    def _alone(self) -> FileLock:
        """The lock for joining and for leaving."""
        return FileLock(self.folder / "door.lock")

    def _live_writers(self, *, but_siblings: bool = False) -> Iterator[Path]:
        """The locks that are held; a sibling is another shard of the same split."""
        for path in self.folder.glob("writer-*.lock"):
            index, count = map(int, re.findall(r"\d+", path.name))
            if not (but_siblings and count == self.shard[1] and index != self.shard[0]):
                try:
                    with FileLock(path, timeout=0):
                        pass
                except Timeout:
                    yield path

    def _is_ours(self) -> bool:
        try:
            return all(_OURS.fullmatch(path.name) for path in self.folder.iterdir())
        except (FileNotFoundError, NotADirectoryError) as error:
            return isinstance(error, FileNotFoundError)

    def _output_version(self) -> tuple[int, int] | None:
        try:
            return (status := self.output.lstat()).st_ino, status.st_mtime_ns
        except FileNotFoundError:
            return None
