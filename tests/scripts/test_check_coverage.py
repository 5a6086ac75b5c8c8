import os
import sys

import coverage
import pytest

from tests.support import excuses, projects
from tests.support.system_programs import finished


@pytest.fixture
def gate(tmp_path, monkeypatch):
    """Run the gate on files of 20 lines, given how many of each ran."""
    monkeypatch.setattr(excuses, "_REPOSITORY", tmp_path)
    monkeypatch.setattr(excuses, "RECORD", tmp_path / excuses.RECORD.name)
    names = ("cli.py", "node/cgroups.py", "node/images.py")
    paths = [projects.create(tmp_path, f"src/osdc/{name}", "x = 1\n" * 20) for name in names]

    def run(*counts):
        data = coverage.CoverageData(tmp_path / ".coverage")
        data.add_lines({str(p): range(1, n + 1) for p, n in zip(paths, counts, strict=True)})
        env = {name: value for name, value in os.environ.items() if "COVERAGE" not in name}
        script = projects.REPOSITORY / "scripts" / "check_coverage.py"
        result = finished([sys.executable, script], cwd=tmp_path, env=env)
        return result.returncode, result.stdout.splitlines()

    return run


def test_one_file_under_the_floor_fails(gate):
    assert gate(20, 19, 18) == (1, ["src/osdc/node/images.py: 90.0%, missing 19-20"])
    assert gate(20, 19, 19) == (0, ["Each of 3 source files has at least 95% coverage."])


def test_a_skip_excuses_only_the_files_that_it_names_and_the_gate_says_so(gate):
    with pytest.raises(pytest.skip.Exception, match="no containers"):
        excuses.skip("no containers", "node/*.py")
    left_out = [
        "Left out of the gate, as their tests were skipped: no containers",
        "  src/osdc/node/cgroups.py: 10.0%",
    ]
    assert gate(18, 2, 20) == (1, [*left_out, "src/osdc/cli.py: 90.0%, missing 19-20"])
    passed = "Each of the other 2 source files has at least 95% coverage."
    assert gate(20, 2, 20) == (0, [*left_out, passed])


def test_an_excuse_for_a_file_that_is_gone_is_an_error(gate):
    with pytest.raises(AssertionError, match="no source file matches old"):
        excuses.skip("no containers", "old.py")
