"""Columns of numbers and durations, in any locale. The whole column decides what `1.234` is."""

import math
import re
from collections.abc import Iterable

from osdc.capacity.load.sheets import Column
from osdc.model.kube import times

_DECORATION = re.compile(r"^(?:US)?\$|(?:\$|USD)$|[\s'\u2019_]|^\+")
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_CLOCK = re.compile(r"(?:(\d+) days?,? )?(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)")
_UNIT_WORDS = re.compile(r"^pt|\s|(?<=h)(?:ou)?rs?|(?<=m)in(?:ute)?s?|(?<=s)ec(?:ond)?s?")
_FORMS = {
    decimal: re.compile(
        rf"(?:\d*|[1-9]\d{{0,2}}(?:\{group}\d{{2,3}})*\{group}\d{{3}})"
        rf"(?:\{decimal}\d*)?(?:[eE][+-]?\d+)?"
    )
    for decimal, group in (".,", ",.")
}
_LARGEST = 1e15


def _bare(cell: str) -> str:
    return _DECORATION.sub("", cell)


def is_number(cell: str) -> bool:
    return any(form.fullmatch(_bare(cell)) for form in _FORMS.values())


def _evident_mark(texts: Iterable[str]) -> str | None:
    for text in texts:
        marks = [mark for mark, form in _FORMS.items() if form.fullmatch(text)]
        if len(marks) == 1:
            return marks[0]
    return None


def _decimal_mark(column: Column, texts: list[str], whole: bool) -> str:
    if mark := _evident_mark(texts):
        return mark
    doubtful = {row: m[1] for row, text in enumerate(texts) if (m := _EITHER_WAY.fullmatch(text))}
    if not doubtful:
        return "."
    row, mark = next(iter(doubtful.items()))
    # A fixed number of decimals shows in every cell; a thousands separator only in large ones.
    in_every_cell = len(doubtful) == len(texts)
    if whole and not (in_every_cell and all(text.endswith("000") for text in texts)):
        return "." if mark == "," else ","
    if whole and mark == column.delimiter == ",":
        return "."
    if not whole and column.delimiter == "," and (mark == "," or in_every_cell):
        return "."
    cause = f"in which {mark!r} may mark thousands or decimals"
    raise column.fault(row, cause, "write no thousands separators, and 2 or 4 decimals if any")


def _value(column: Column, row: int, text: str, decimal: str) -> float:
    if _FORMS[decimal].fullmatch(text):
        try:
            value = float(text.replace("," if decimal == "." else ".", "").replace(",", "."))
        except ValueError:
            value = math.inf
        if value < _LARGEST:
            return value
    raise column.fault(row, "but must be a number of 0 or more", "write a plain one, with no unit")


def numbers(column: Column, *, whole: bool = False, money: bool = False) -> list[float]:
    """Read numbers that are not negative. An amount of `money` is never in the thousands."""
    texts = [_bare(cell) for cell in column.cells]
    if money:
        texts = [text.replace(",", ".") for text in texts]
    decimal = "." if money else _decimal_mark(column, texts, whole)
    values = [_value(column, row, text, decimal) for row, text in enumerate(texts)]
    for row, value in enumerate(values if whole else ()):
        if not value.is_integer():
            raise column.fault(row, "but must be a whole number", "round it")
    return values


def clock_seconds(cell: str) -> float | None:
    """Read `1:02:03` or `1 day, 1:02:03`, or return None."""
    if match := _CLOCK.fullmatch(cell):
        hours = int(match[1] or 0) * 24 + int(match[2])
        return hours * 3600 + int(match[3]) * 60 + float(match[4].replace(",", "."))
    return None


def _spelt_out(cell: str) -> float | None:
    try:
        seconds = times.parse_duration(_UNIT_WORDS.sub("", cell.lower()))
    except ValueError:
        return clock_seconds(cell)
    return seconds if seconds < _LARGEST else None


def durations(column: Column, unit: float = 1) -> list[float]:
    """Read seconds from `1:02:03`, `1h2m3s`, or a number of `unit` seconds."""
    spelt = [_spelt_out(cell) for cell in column.cells]
    rest = [row for row, seconds in enumerate(spelt) if seconds is None]
    for row in rest:
        if ":" in column.cells[row]:
            fix = "write hours, minutes and seconds, like 0:20:30"
            raise column.fault(row, "which is no duration that reads only one way", fix)
    plain = iter(numbers(column.only(rest)))
    return [next(plain) * unit if seconds is None else seconds for seconds in spelt]
