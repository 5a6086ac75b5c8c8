"""Simulated time."""

import heapq
import math
from collections.abc import Callable
from itertools import count
from typing import Any, TypeVar

Subject = TypeVar("Subject")


class Clock:
    """Events at the same time happen in the order that they were set."""

    def __init__(self, start: float, epoch: float = 0) -> None:
        self.now = start
        self._epoch = epoch
        self._events: list[tuple[float, int, Callable[[Any], None], Any]] = []
        self._order = count()

    @property
    def timestamp(self) -> float:
        """Return the time on the calendar, which schedules go by."""
        return self._epoch + self.now

    def after(self, seconds: float, action: Callable[[Subject], None], subject: Subject) -> None:
        if seconds < math.inf:
            heapq.heappush(self._events, (self.now + seconds, next(self._order), action, subject))

    def run_until(self, time: float) -> None:
        events = self._events
        while events and events[0][0] <= time:
            self.now, _, action, subject = heapq.heappop(events)
            action(subject)
        self.now = time

    def run_while(self, condition: Callable[[], object]) -> None:
        while self._events and condition():
            self.now, _, action, subject = heapq.heappop(self._events)
            action(subject)
