"""Skips on a machine that lacks something, and what they mean for the coverage gate."""

import json
from pathlib import Path

import pytest

_REPOSITORY = Path(__file__).parents[2]
RECORD = _REPOSITORY / ".coverage-excuses"
"""A line of JSON for each skip, which `scripts/check_coverage.py` reads."""


def skip(reason, *uncovered):
    """Skip a test that this machine cannot run.

    `uncovered` are globs under `src/osdc`: the files that reach the gate's floor only with the
    tests that skip for this reason. The gate names them with the reason, and lets them fall short.
    """
    files = []
    for pattern in uncovered:
        found = sorted(_REPOSITORY.glob(f"src/osdc/{pattern}"))
        assert found, f"no source file matches {pattern}"
        files += [str(path.relative_to(_REPOSITORY)) for path in found]
    with RECORD.open("a") as record:
        record.write(json.dumps({"reason": reason, "files": files}) + "\n")
    pytest.skip(reason)
