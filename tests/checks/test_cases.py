"""The cases in `tests/cases`, through the command."""

import json

import pytest
import yaml

from osdc.checks import run
from tests.support import checking, projects


def load_cases():
    files = sorted(projects.CASES.glob("*.yaml"))
    return [case for path in files for case in yaml.safe_load(path.read_text())]


def findings(root):
    result = projects.osdc("-C", root, "check", "--format", "json")
    found = json.loads(result.stdout)["findings"]
    assert result.exit_code == any(finding["severity"] == "error" for finding in found)
    return found


@pytest.fixture(scope="module")
def clean():
    found = findings(projects.SMALL)
    assert not [finding for finding in found if finding["severity"] == "error"]
    return {(f["rule"], f["subject"]) for f in found}, projects.render(projects.SMALL).objects


@pytest.mark.parametrize("case", load_cases(), ids=lambda case: case["name"])
def test_a_case_gives_its_stated_result_as_a_single_finding(case, small_project, clean):
    known, objects = clean
    checking.change(small_project, case.get("edit", []) + case.get("create", []))
    for old, new in case.get("rename", ()):
        projects.project_file(small_project, old).rename(projects.project_file(small_project, new))
    added = [f for f in findings(small_project) if (f["rule"], f["subject"]) not in known]
    if case["expect"] == "same":
        assert added == []
        assert projects.render(small_project).objects == objects
        return
    (finding,) = added
    assert finding["severity"] == case["expect"]
    assert finding["line"] <= len((small_project / finding["file"]).read_text().splitlines())
    assert finding["fix"]
    text = f"{finding['message']} {finding['fix']}".lower()
    assert [word for word in case["mentions"] if word.lower() not in text] == []


def test_the_real_fleet_has_no_error_and_few_warnings(fleet):
    found = run.check(fleet)
    assert [finding for finding in found if finding.severity == "error"] == []
    warnings = [finding for finding in found if finding.severity == "warning"]
    assert len(warnings) <= 40
    assert {"no-queue-url", "networks-overlap", "numa-fragmentation"} <= {f.rule for f in warnings}
