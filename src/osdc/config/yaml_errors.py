"""Say what libyaml stumbled over. It often stops a line or more below the slip."""

import re
from collections.abc import Iterator

import yaml

from osdc.model.findings import Finding, FindingsError, Origin

MAX_DEPTH = 64

_VALUE = r"(?:^|: |- )\s*"
_SIGNS = tuple(
    (re.compile(pattern), message, fix)
    for pattern, message, fix in (
        (r"^[ -]*\t", "the line is indented with a tab", "indent with spaces"),
        (r"^```", "the file holds a Markdown fence", "remove the ``` lines"),
        (r"^(<{7}|={7}|>{7})", "the file holds a merge conflict", "resolve the conflict"),
        (r"^[\s-]*[\w.-]+:[^\s/]", "no space follows the colon", "write `key: value`"),
        (r"^[\s-]*[\w.-]+\s*=", "YAML has no `=`", "write `key: value`"),
        (
            _VALUE + r"(\*(?![\w-]+\s*(#|$))|[@`%](?!YAML|TAG))",
            "a value starts with a character that YAML reserves",
            "put the value in quotes",
        ),
    )
)
_OPEN_QUOTE = re.compile(r"""[^#"']*?(?:: |- )\s*("[^"]*|'[^']*)""")


def invalid(origin: Origin, message: str, fix: str) -> FindingsError:
    return FindingsError([Finding("invalid-yaml", "error", message, fix, origin)])


def too_deep(origin: Origin) -> FindingsError:
    return invalid(origin, f"nesting is deeper than {MAX_DEPTH} levels", "flatten the file")


def _guesses(lines: list[str], stop: int, start: int, cause: str) -> Iterator[tuple[int, str, str]]:
    """Yield rows with their fault and fix, the surest first. What broke began at `start`."""
    for row in (start, stop) if "simple key" in cause else (stop, start):
        for sign, message, fix in _SIGNS:
            if sign.search(lines[row][:1024]):
                yield row, message, fix
    for row in range(start, stop + 1):
        if _OPEN_QUOTE.fullmatch(lines[row][:1024]):
            yield row, "not valid YAML: this quote is not closed", "close it"
    if "simple key" in cause:
        yield start, "not valid YAML: this line has no key", "write `key: value`, or `- item`"
    if "while parsing a flow" in cause:
        fix = "close the bracket, and put a comma between its items"
        yield start, f"not valid YAML: {cause}", fix
    if "mapping values are not allowed" in cause and lines[stop].count(": ") > 1:
        yield stop, "the line has a second `: `", "put the value in quotes, or one key on a line"


def explained(error: yaml.YAMLError, text: str, file: str) -> FindingsError:
    if isinstance(error, yaml.reader.ReaderError):
        line = text.encode().count(b"\n", 0, error.position) + 1
        return invalid(Origin(file, line), "the file holds a control character", "remove it")
    lines = text.removesuffix("\n").split("\n")
    marks = [getattr(error, name, None) for name in ("problem_mark", "context_mark")]
    rows = [min(mark.line, len(lines) - 1) for mark in marks if mark] or [0]
    cause = " ".join(filter(None, (getattr(error, part, "") for part in ("problem", "context"))))
    if "nesting depth" in cause:  # The scanner reads ahead, so its own limit can come first.
        return too_deep(Origin(file, rows[0] + 1))
    usual = "check the indentation, quotes and brackets here and on the line before"
    row, message, fix = next(
        _guesses(lines, rows[0], rows[-1], cause), (rows[0], f"not valid YAML: {cause}", usual)
    )
    return invalid(Origin(file, row + 1), message, fix)
