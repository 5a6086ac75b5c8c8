"""Columns of times. The whole column decides whether `03/04/2026` is in March."""

import re
import warnings
from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal

from osdc.capacity.load import numbers
from osdc.capacity.load.sheets import Column

DateOrder = Literal["dmy", "mdy"]

_YEAR_LAST = re.compile(r"(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?!\d)")
_TIME_OF_DAY = re.compile(r"\d:\d\d|\dT\d")
_ONLY_TIME = re.compile(r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[A-Za-z]{1,4})?(?:[+-][\d:]+)?")
# dateutil reads GMT+2 the POSIX way, as two hours behind; people mean ahead.
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC)(?=[+-]\d)")
_SPREADSHEET_DAYS = (36_526, 73_050)  # The years 2000 to 2100.
_EPOCH_SECONDS = (946_684_800, 4_102_444_800)  # The same years.
_COMPACT = re.compile(r"20\d\d[01]\d[0-3]\d(?:[0-2]\d[0-5]\d(?:[0-5]\d)?)?")
_ROUNDED = re.compile(r"\d(?:[.,]\d{0,7})?e\+?(?:0?9|12)", re.IGNORECASE)
_EXAMPLE = "write it like 2026-03-18T14:05:00Z"


def moments(column: Column, order: DateOrder | None) -> list[float]:
    """Read times as seconds. One with no zone is UTC; a number counts from any start."""
    if all(map(_COMPACT.fullmatch, column.cells)):
        cells = [f"{cell[:8]}T{cell[8:]}".rstrip("T") for cell in column.cells]
        column = replace(column, cells=cells)
        if not any("T" in cell for cell in cells):
            raise column.fault(0, "which has no time of day", _EXAMPLE)
    if all(map(numbers.is_number, column.cells)):
        return _counted(column)
    if all(numbers.clock_seconds(cell) is not None for cell in column.cells):
        return numbers.durations(column)
    if not any(map(_TIME_OF_DAY.search, column.cells)):
        row = next(r for r, cell in enumerate(column.cells) if not numbers.is_number(cell))
        raise column.fault(row, "which has no time of day", _EXAMPLE)
    day_first = _day_first(column, order)
    return [_moment(column, row, day_first) for row in range(len(column.cells))]


def are_dated(seconds: list[float]) -> bool:
    """Tell moments on the calendar from those that count from any start."""
    return min(seconds) > _EPOCH_SECONDS[0]


def on_days(days: Column, clock: Column) -> Column:
    """Join a column of dates to one that has only the times of day."""
    if not all(map(_ONLY_TIME.fullmatch, clock.cells)):
        return clock
    return replace(clock, cells=list(map(" ".join, zip(days.cells, clock.cells, strict=True))))


def _counted(column: Column) -> list[float]:
    for row, cell in enumerate(column.cells):
        if _ROUNDED.fullmatch(cell):
            fix = "format the column as a number with all its digits before you save it"
            raise column.fault(row, "which a spreadsheet has rounded", fix)
    values = numbers.numbers(column)
    first, last = min(values), max(values)
    if _SPREADSHEET_DAYS[0] < first <= last < min(_SPREADSHEET_DAYS[1], first + 400):
        fix = "format the column as a date and time before you save it"
        raise column.fault(0, "which may be seconds or a spreadsheet's count of days", fix)
    return [value / 1000 if value > _EPOCH_SECONDS[1] else value for value in values]


def _day_first(column: Column, order: DateOrder | None) -> bool:
    if order:
        return order == "dmy"
    doubtful = None
    for row, cell in enumerate(column.cells):
        if match := _YEAR_LAST.search(cell):
            first, second = int(match[1]), int(match[3])
            if first > 12 or second > 12 or match[2] == ".":
                return second <= 12
            if first != second and doubtful is None:
                doubtful = row
    if doubtful is not None:
        fix = "say which with --date-order dmy or --date-order mdy"
        raise column.fault(doubtful, "whose day may come before or after its month", fix)
    return False


def _moment(column: Column, row: int, day_first: bool) -> float:
    cell = column.cells[row]
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        try:
            moment = _in_another_spelling(cell, day_first)
        except (ValueError, OverflowError, RuntimeWarning) as error:
            raise column.fault(row, "which is no date and time that we know", _EXAMPLE) from error
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _in_another_spelling(cell: str, day_first: bool) -> datetime:
    from dateutil import parser

    def year_first(match: re.Match[str]) -> str:
        day, month = (match[1], match[3]) if day_first else (match[3], match[1])
        return datetime(2000 + int(match[4]) % 100, int(month), int(day)).date().isoformat()

    text = _NAMED_OFFSET.sub("", cell)
    if not re.match(r"\d{4}", text):
        text = _YEAR_LAST.sub(year_first, text, count=1)
    with warnings.catch_warnings():
        # A zone that dateutil does not know is only a warning to it.
        warnings.simplefilter("error", RuntimeWarning)
        # It fills in what is missing, which two different defaults bring to light.
        readings: set[datetime] = {parser.parse(text, default=datetime(n, n, n)) for n in (1, 2)}
    if len(readings) > 1:
        raise ValueError("a part of the date is missing")
    return readings.pop()
