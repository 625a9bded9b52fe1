"""Calls that run ahead of whoever takes their results, so that waiting overlaps with work."""

import collections
import contextlib
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_BYTES = 128 << 20
_GRACE_SECONDS = 5  # A request may be retried for minutes, and Ctrl-C must not wait for that.


def read_ahead(
    call: Callable[[Item], Result],
    items: Iterable[Item],
    ahead: int,
    *,
    size: Callable[[Item], int] = lambda item: 0,
    stop: threading.Event | None = None,
) -> Generator[Result, None, None]:
    """Like `map`, but with up to `ahead` calls under way, or fewer if they hold `MAX_BYTES`.

    `items` is read on the caller's thread. Results and errors arrive in order. When the generator
    ends, it sets `stop` and waits for the calls that have begun; without `stop`, only briefly.
    The threads are plain ones, because an executor refuses work once the main thread has ended.
    """
    if ahead <= 1:
        yield from map(call, items)
        return
    tasks: queue.SimpleQueue[tuple[Future[Result], Item] | None] = queue.SimpleQueue()
    pending: collections.deque[tuple[Future[Result], int]] = collections.deque()
    threads: list[threading.Thread] = []

    def run(future: Future[Result], item: Item) -> None:
        try:
            future.set_result(call(item))
        except BaseException as error:
            future.set_exception(error)

    def serve() -> None:
        while task := tasks.get():
            run(*task)
            del task  # An idle thread must not keep its last result in memory.

    def submit(item: Item) -> None:
        pending.append((future := Future[Result](), size(item)))
        if len(threads) < len(pending):
            with contextlib.suppress(RuntimeError):  # No more threads can be started.
                (thread := threading.Thread(target=serve, name="read-ahead", daemon=True)).start()
                threads.append(thread)
        if threads:
            tasks.put((future, item))
        else:
            run(future, item)

    try:
        remaining = iter(items)
        while True:
            try:
                submit(next(remaining))
            except StopIteration:
                break
            except Exception:  # The results of the earlier items come before this error.
                yield from (future.result() for future, _ in pending)
                raise
            while len(pending) == ahead or sum(held for _, held in pending) >= MAX_BYTES:
                yield pending.popleft()[0].result()
        while pending:
            yield pending.popleft()[0].result()
    finally:
        if stop:
            stop.set()
        for _ in threads:
            tasks.put(None)
        deadline = time.monotonic() + _GRACE_SECONDS
        # The garbage collector may close this generator on one of its own threads.
        for thread in {*threads} - {threading.current_thread()}:
            thread.join(None if stop else deadline - time.monotonic())
