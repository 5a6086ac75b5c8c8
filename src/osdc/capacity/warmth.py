"""How much room a runner's `warm_schedule` keeps at a given time."""

from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from osdc.modules.arc_runners.schedule import WarmWindow

_DAY_MINUTES = 24 * 60


class Window(NamedTuple):
    zone: str
    openings: tuple[int, ...]
    """In minutes from the start of Sunday."""
    minutes: int
    jobs: int

    @classmethod
    def of(cls, window: WarmWindow, jobs: int) -> "Window":
        """Read the cron lines that KEDA gets."""
        (start, days), (end, _) = map(_minute_and_days, window.cron())
        openings = tuple(day * _DAY_MINUTES + start for day in days)
        return cls(window.timezone, openings, (end - start) % _DAY_MINUTES or _DAY_MINUTES, jobs)

    def jobs_at(self, timestamp: float) -> int:
        local = datetime.fromtimestamp(timestamp, ZoneInfo(self.zone))
        now = local.isoweekday() * _DAY_MINUTES + local.hour * 60 + local.minute
        since = ((now - opening) % (7 * _DAY_MINUTES) for opening in self.openings)
        return self.jobs if min(since) < self.minutes else 0


def _minute_and_days(cron: str) -> tuple[int, list[int]]:
    minute, hour, _, _, days = cron.split()
    return int(hour) * 60 + int(minute), [int(day) for day in days.split(",")]
