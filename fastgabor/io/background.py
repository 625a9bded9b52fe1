"""Threads that wait for a disk or a network, apart from those that compute.

They are plain threads, since a `ThreadPoolExecutor` refuses work once the main thread has ended.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


def in_background(call: Callable[..., T], *arguments: Any) -> Future[T]:
    """Start a call on a thread of its own."""
    future: Future[T] = Future()

    threading.Thread(target=settle, args=(future, call, *arguments), daemon=True).start()
    return future


def settle(future: Future[T], call: Callable[..., T], *arguments: Any) -> None:
    """Give a future the result of a call, or its error."""
    try:
        future.set_result(call(*arguments))
    except BaseException as error:
        future.set_exception(error)


def concurrent_map(call: Callable[[Any], T], items: Sequence[Any], threads: int) -> list[T]:
    """`map`, with that many calls at once. None starts after an error or an interrupt."""
    if min(threads, len(items)) <= 1:
        return list(map(call, items))
    results: list[Any] = [None] * len(items)
    left = list(reversed(range(len(items))))

    def work() -> None:
        try:
            while (index := _pop(left)) is not None:
                results[index] = call(items[index])
        finally:
            left.clear()

    try:
        for future in [in_background(work) for _ in range(min(threads, len(items)))]:
            future.result()
    finally:
        left.clear()
    return results


def _pop(indices: list[int]) -> int | None:
    try:
        return indices.pop()
    except IndexError:
        return None
