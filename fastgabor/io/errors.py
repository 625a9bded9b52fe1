"""What a bad image raises, and how it is told from a failure of the system."""

import contextlib
import errno
import os
import traceback
from collections.abc import Iterator


class ImageError(ValueError):
    """An image cannot be used. The message names the file or item, then the cause."""


class MissingImageError(ImageError, FileNotFoundError):
    """A path leads nowhere."""


Errors = dict[int, ImageError]  # By each image's place. The messages lack the images' names.

# These say that a path names no file, or that a damaged file has sent its reader to a wild offset.
_FAULTS_OF_THE_INPUT = (
    *(errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG),
    *(errno.EINVAL, errno.EOVERFLOW, errno.EFBIG, errno.ESPIPE),
)


def raise_if_system_failure(error: BaseException, path: object = None) -> None:
    """Call this before turning any exception into an `ImageError`, or ignoring it.

    A bad image may be skipped for good. A failing disk, a refusal of access, or a lack of memory
    or file handles says nothing about the image, so it is raised again, with `path` as its file.
    It is found even if a library has wrapped it in an error of its own.
    """
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, OSError) and cause.errno not in (None, *_FAULTS_OF_THE_INPUT):
            if cause.filename is None and isinstance(path, str | os.PathLike):
                cause.filename = os.fspath(path)
            raise cause from None
        if isinstance(cause, MemoryError):
            raise cause from None
        # An error that our caller was already handling has nothing to do with this one.
        frames = {frame for frame, _ in traceback.walk_tb(cause.__traceback__)}
        context = cause.__context__
        related = context and context.__traceback__ and context.__traceback__.tb_frame in frames
        cause = cause.__cause__ or (context if related else None)


def named(error: ImageError, name: str) -> ImageError:
    """`error`, with a name in front."""
    return type(error)(f"{name}: {error}")


@contextlib.contextmanager
def naming(name: str) -> Iterator[None]:
    """Put a name in front of any `ImageError`."""
    try:
        yield
    except ImageError as error:
        raise named(error, name) from error.__cause__
