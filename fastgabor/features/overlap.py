"""Working one step ahead of a consumer."""

import collections
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


def overlapped(
    work: Callable[[Task, threading.Event], Result], tasks: Iterable[Task]
) -> Generator[Result, None, None]:
    """Results in order, each made on another thread while the caller uses the one before.

    `tasks` is read on the caller's thread. The event tells `work` that nobody is waiting any more.
    """
    stop = threading.Event()
    pending: collections.deque[Future[Result]] = collections.deque()
    pool = ThreadPoolExecutor(1, thread_name_prefix="fastgabor-stream")

    def submitted() -> Iterator[Future[Result]]:
        try:
            for task in tasks:
                yield pool.submit(work, task, stop)
        except Exception as error:  # It takes its turn, after the results that came before it.
            failed: Future[Result] = Future()
            failed.set_exception(error)
            yield failed

    try:
        for future in submitted():
            pending.append(future)
            if len(pending) == 2:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
