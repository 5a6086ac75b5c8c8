"""The plugin of `make quick`: a test skips at the moment that it would start another program."""

import subprocess

import pytest

from osdc.clients import programs
from tests.support import projects


def _leave(*_, **__):
    pytest.skip("only `make test` runs this")


@pytest.fixture(scope="session", autouse=True)
def _no_programs():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subprocess.Popen, "_execute_child", _leave)
        patch.setattr(programs, "package_prefix", _leave)
        patch.setattr(projects, "shared", _leave)
        patch.delenv("CI", raising=False)
        yield
