"""CSV as spreadsheets save it: any usual delimiter, a title above the header, empty rows."""

import csv
import io
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from osdc.config import text_files
from osdc.model.findings import Finding, FindingsError, Origin

_MAX_BYTES = 500_000_000
_HEADER_SEARCH_LINES = 30
_DELIMITERS = ",;\t|"
_WORKBOOK_SUFFIXES = {".xlsx", ".xls", ".ods", ".numbers"}
_SUM_ROWS = {"total", "totals", "sum", "grand total"}
_INVISIBLE = " \0\t\xa0\u200b\ufeff"

Aliases = Mapping[str, Sequence[str]]
"""Per column, the other headings that mean it."""


class Layout(NamedTuple):
    required: Aliases
    optional: Aliases = {}


@dataclass(frozen=True)
class Column:
    file: str
    name: str
    delimiter: str
    lines: list[int]
    cells: list[str]

    def fault(self, row: int, cause: str, fix: str) -> FindingsError:
        shown = repr(self.cells[row][:60]) if self.cells[row] else "empty"
        return fault(self.file, self.lines[row], f"{self.name} is {shown}, {cause}", fix)


def fault(file: str, line: int, message: str, fix: str) -> FindingsError:
    return FindingsError([Finding("invalid-table", "error", message, fix, Origin(file, line))])


def read(path: Path, *layouts: Layout) -> dict[str, Column]:
    """Return the columns of the first layout whose header the file has. Others are ignored."""
    file = str(path)
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        raise fault(file, 1, "this is a workbook, not CSV", "save the sheet as CSV")
    text = io.StringIO(text_files.read_text(path, file, _MAX_BYTES))
    for number, line in enumerate(islice(text, _HEADER_SEARCH_LINES), 1):
        for delimiter in _DELIMITERS:
            split = csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True)
            headings = [_folded(cell) for cell in next(split)]
            for layout in layouts:
                if places := _places(headings, layout, file, number):
                    return _Body(file, number, delimiter, headings, places).read(text)
    headers = " or ".join(f"`{','.join(layout.required)}`" for layout in layouts)
    raise fault(file, 1, "no row names the columns that are needed", f"add the header {headers}")


def _folded(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.lower())


def _places(headings: list[str], layout: Layout, file: str, line: int) -> dict[str, int] | None:
    places = {}
    for name, aliases in {**layout.required, **layout.optional}.items():
        if found := next((h for h in map(_folded, (name, *aliases)) if h in headings), None):
            places[name] = headings.index(found)
        elif name in layout.required:
            return None
    for name, place in places.items():
        if headings.count(headings[place]) > 1:
            raise fault(file, line, f"two columns are named {name}", "keep one")
    return places


@dataclass
class _Body:
    file: str
    header_line: int
    delimiter: str
    headings: list[str]
    places: dict[str, int]

    def read(self, text: io.StringIO) -> dict[str, Column]:
        lines: list[int] = []
        columns = {n: Column(self.file, n, self.delimiter, lines, []) for n in self.places}
        reader = csv.reader(text, delimiter=self.delimiter, skipinitialspace=True)
        line = self.header_line + 1
        try:
            for written in reader:
                row = [cell.strip(_INVISIBLE) for cell in written]
                if self._holds_data(row, line):
                    lines.append(line)
                    for name, place in self.places.items():
                        columns[name].cells.append(sys.intern(row[place]))
                line = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise fault(self.file, line, f"not CSV: {error}", "close the open quote") from error
        if not lines:
            raise fault(self.file, self.header_line, "the header has no rows below it", "add some")
        return columns

    def _holds_data(self, row: list[str], line: int) -> bool:
        first = next(filter(None, row), "")
        if not first or first.startswith("#") or first.lower().rstrip(":") in _SUM_ROWS:
            return False
        width = len(self.headings)
        if any(row[width:]):
            fix = f"put quotes around a value with {self.delimiter!r} in it"
        elif len(row) <= max(self.places.values()):
            fix = "complete the row and its quotes, or start it with # if it is a remark"
        else:
            # Joined exports repeat their header.
            return any(_folded(row[at]) != self.headings[at] for at in self.places.values())
        raise fault(self.file, line, f"the header has {width} cells, this row {len(row)}", fix)
