"""Send many requests at once, try them all, and report every failure."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Thread
from typing import TypeVar

from osdc.model import wording
from osdc.model.errors import OsdcError

T = TypeVar("T")
R = TypeVar("R")

WORKERS = 10
_FAILURES_SHOWN = 10


def run_all(
    work: Callable[[T], R],
    items: Iterable[T],
    describe: Callable[[T], object] = str,
    workers: int = WORKERS,
) -> list[R]:
    """Return the results in order, or raise one error that names each item that failed."""
    pool = ThreadPoolExecutor(workers)
    results, failures = [], []
    try:
        for item, future in [(item, pool.submit(work, item)) for item in items]:
            try:
                results.append(future.result())
            except OsdcError as error:
                failures.append(f"{describe(item)}: {error}")
    finally:
        pool.shutdown(cancel_futures=True)
    if len(failures) > 1:
        heading = f"{wording.count(len(failures), 'request')} failed, among them:"
        raise OsdcError("\n  ".join([heading, *failures[:_FAILURES_SHOWN]]))
    if failures:
        raise OsdcError(failures[0])
    return results


def in_background(work: Callable[[], T]) -> "Future[T]":
    """Start work on a thread that never delays the program's exit."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future
