"""The one way to wait for an outside system, on a clock that tests can move."""

import itertools
import math
import time
from collections.abc import Iterable, Iterator


class Clock:
    now = staticmethod(time.monotonic)
    sleep = staticmethod(time.sleep)


clock = Clock()


def rounds(seconds: float = math.inf, *, every: float | Iterable[float]) -> Iterator[float]:
    """Yield the seconds waited so far: at once, after each pause, and last at the deadline.

    Leave the loop when the wait is over. If it ends by itself, time or pauses have run out.
    """
    began = clock.now()
    yield 0
    for pause in every if isinstance(every, Iterable) else itertools.repeat(every):
        if (left := began + seconds - clock.now()) <= 0:
            return
        clock.sleep(min(pause, left))
        yield clock.now() - began


def growing(first: float, longest: float, factor: float = 2) -> Iterator[float]:
    """Return pauses that grow up to a limit, and never end."""
    return itertools.accumulate(
        itertools.repeat(factor), lambda pause, by: min(pause * by, longest), initial=first
    )
