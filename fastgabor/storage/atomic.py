"""Writing a file so that it is either complete or as it was."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any


@contextlib.contextmanager
def replacing(
    path: str | os.PathLike[str], mode: str = "b", *, salvage: Path | None = None, **options: Any
) -> Iterator[IO[Any]]:
    """A new file, in mode "b" or "t", that takes the place of `path` if the block succeeds.

    If the block fails, whatever it wrote goes to `salvage`, or else is dropped.
    """
    if Path(path).exists() and not Path(path).is_file():  # A pipe or a device must stay one.
        with Path(path).open("w" + mode, **options) as file:
            yield file
        return
    target = Path(path).resolve()
    draft = target.with_name(f".fastgabor-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("x" + mode, **options) as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            if salvage and draft.stat().st_size:
                draft.replace(salvage)
            draft.unlink()
