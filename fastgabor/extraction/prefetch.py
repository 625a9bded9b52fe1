"""Working ahead of a consumer, on two threads so that one task can start as the last one ends."""

import collections
import itertools
import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from fastgabor.io.background import settle

Task = TypeVar("Task")
Result = TypeVar("Result")

_AHEAD = 2


def prefetched(
    work: Callable[[Task], Result], tasks: Iterable[Task], stop: threading.Event
) -> Generator[Result, None, None]:
    """Results in order, made on other threads. `tasks` is read on the caller's.

    `stop` is set when nobody waits any more. These are plain threads, because an executor
    refuses work once the main thread has ended.
    """
    waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threads: list[threading.Thread] = []

    def serve() -> None:
        collections.deque(itertools.starmap(settle, iter(waiting.get, None)), 0)

    def submitted() -> Iterator[Future[Result]]:
        try:
            for task in tasks:
                if len(threads) < _AHEAD:
                    threads.extend(_started(serve))
                if threads:
                    waiting.put((future := Future[Result](), work, task))
                else:
                    settle(future := Future(), work, task)
                yield future
        except Exception as error:  # It takes its turn, after the results that came before it.
            (future := Future()).set_exception(error)
            yield future

    pending: collections.deque[Future[Result]] = collections.deque()
    try:
        for future in submitted():
            pending.append(future)
            if len(pending) == _AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        stop.set()
        for _ in threads:
            waiting.put(None)
        for thread in threads:
            if thread is not threading.current_thread():  # A collector may close this anywhere.
                thread.join()


def _started(target: Callable[[], None]) -> list[threading.Thread]:
    thread = threading.Thread(target=target, name="fastgabor-stream", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # The interpreter is closing, or the system has no more threads.
        return []
    return [thread]
