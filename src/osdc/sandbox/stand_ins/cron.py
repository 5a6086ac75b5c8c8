"""Cron expressions of five numeric fields, as KEDA and Karpenter's budgets take them."""

import math
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

_RANGES = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6))
_DAYS_SEARCHED = 366


def _field(text: str, lowest: int, highest: int) -> list[int]:
    values: set[int] = set()
    for part in text.split(","):
        span, _, step = part.partition("/")
        first, _, last = (f"{lowest}-{highest}" if span == "*" else span).partition("-")
        end = int(last or (highest if step else first))
        values.update(range(int(first), end + 1, int(step or 1)))
    return sorted(values, reverse=True)


def last_firing(expression: str, now: float, zone: str = "UTC") -> float:
    """Return the latest time, up to now, that the expression names."""
    fields = expression.split()
    minutes, hours, days, months, weekdays = (
        _field(text, *bounds) for text, bounds in zip(fields, _RANGES, strict=True)
    )
    # Where both kinds of day are given, either will do.
    combine = all if "*" in (fields[2], fields[4]) else any
    today = datetime.fromtimestamp(now, ZoneInfo(zone)).replace(second=0, microsecond=0)
    for day in (today - timedelta(days=back) for back in range(_DAYS_SEARCHED)):
        if day.month in months and combine((day.day in days, day.isoweekday() % 7 in weekdays)):
            moments = (day.replace(hour=h, minute=m).timestamp() for h in hours for m in minutes)
            if moment := next((moment for moment in moments if moment <= now), None):
                return moment
    return -math.inf


def next_minute(now: float) -> float:
    return now // 60 * 60 + 60
