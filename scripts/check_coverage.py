"""Fail unless the last test run covered 95% of the lines of each source file.

A file may fall short only if its tests could not run on this machine: see tests/support/excuses.py.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import coverage

FLOOR = 95
EXCUSES = Path(".coverage-excuses")

skips = map(json.loads, EXCUSES.read_text().splitlines() if EXCUSES.exists() else ())
reasons = {Path(file): skip["reason"] for skip in skips for file in skip["files"]}
measured = coverage.Coverage()
measured.load()
short, passed = [], 0
left_out = defaultdict(list)
for path in sorted(Path("src/osdc").rglob("*.py")):
    _, statements, _, missing, lines = measured.analysis2(str(path.resolve()))
    percent = 100 - 100 * len(missing) / max(1, len(statements))
    if percent >= FLOOR:
        passed += 1
    elif path in reasons:
        left_out[reasons[path]].append(f"  {path}: {percent:.1f}%")
    else:
        short.append(f"{path}: {percent:.1f}%, missing {lines}")
for reason, files in left_out.items():
    print(f"Left out of the gate, as their tests were skipped: {reason}", *files, sep="\n")
others = "the other " if left_out else ""
print("\n".join(short) or f"Each of {others}{passed} source files has at least {FLOOR}% coverage.")
sys.exit(1 if short else 0)
