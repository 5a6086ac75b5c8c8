"""What each rule id means. `docs/reference/rules.md` is generated from this."""

from functools import cache
from pathlib import Path
from typing import NamedTuple


class Description(NamedTuple):
    family: str
    severity: str
    finds: str


@cache
def descriptions() -> dict[str, Description]:
    """Read `catalogue.txt`: a `# family` line, then a line `id | severity | text` per rule."""
    found, family = {}, ""
    for line in Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("#"):
            family = line.lstrip("# ")
        elif line:
            rule, severity, finds = line.split(" | ")
            found[rule] = Description(family, severity, finds)
    return found
