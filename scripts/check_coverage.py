"""Fail unless the last test run covered 95% of the lines of each source file."""

import sys
from pathlib import Path

import coverage

FLOOR = 95

measured = coverage.Coverage()
measured.load()
short = []
files = sorted(Path("src/osdc").rglob("*.py"))
for path in files:
    _, statements, _, missing, lines = measured.analysis2(str(path.resolve()))
    percent = 100 - 100 * len(missing) / max(1, len(statements))
    if percent < FLOOR:
        short.append(f"{path}: {percent:.1f}%, missing {lines}")
print("\n".join(short) or f"Each of {len(files)} source files has at least {FLOOR}% coverage.")
sys.exit(1 if short else 0)
