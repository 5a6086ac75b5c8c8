"""The programs that no package has. docs/conformance.md lists them."""

import os
from pathlib import Path

import pytest


def program(name):
    folder = os.environ.get("OSDC_TEST_PROGRAMS")
    if not folder:
        pytest.skip(f"needs {name} in the folder OSDC_TEST_PROGRAMS; see docs/conformance.md")
    path = Path(folder, name).resolve()
    assert path.is_file(), f"OSDC_TEST_PROGRAMS has no {name}; see docs/conformance.md"
    return path
