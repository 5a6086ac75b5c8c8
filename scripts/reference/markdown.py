from collections.abc import Iterable, Sequence


def _row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |\n"


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return _row(heading) + "|---" * len(heading) + "|\n" + "".join(map(_row, rows))
