import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from osdc.checks import reports
from osdc.model.findings import Finding
from tests.support import checking, projects
from tests.support.projects import osdc

TOO_LARGE = ("runners/small.yaml", "vcpu: 8", "vcpu: 400")


def test_an_error_is_printed_with_its_place_and_fix_and_fails(small_project):
    projects.edit(small_project, *TOO_LARGE)
    result = osdc("-C", small_project, "check")
    assert result.exit_code == 1
    first, fix, clusters = result.stdout.splitlines()[:3]
    assert first.startswith("modules/arc-runners/defs/small.yaml:4: error: small needs 400 CPUs")
    assert (fix[:19], clusters) == ("  fix: lower vcpu t", "  clusters: east, west")
    assert result.stderr.startswith("2 clusters: 1 error, ")


def test_strict_fails_on_a_warning_but_not_on_a_note(small_project):
    projects.edit(small_project, "clusters.yaml", "defaults:", "defaults:\n  base_node_count: 9")
    assert osdc("-C", small_project, "check", "--strict").exit_code == 0
    projects.edit(small_project, "clusters.yaml", '"20%"', "60%")
    assert osdc("-C", small_project, "check").exit_code == 0
    result = osdc("-C", small_project, "check", "--strict")
    assert (result.exit_code, "subject: cpu_disruption_budget" in result.stdout) == (1, True)


def test_named_clusters_hide_the_faults_of_others_but_not_a_clash_with_them(small_project):
    projects.edit(small_project, "clusters.yaml", "1500", "60")
    assert [osdc("-C", small_project, "check", c).exit_code for c in ("east", "west")] == [1, 0]
    projects.edit(small_project, "clusters.yaml", "group-east", "group-west")
    assert "scale-set-taken" in osdc("-C", small_project, "check", "west").stdout


def test_an_unknown_cluster_gets_a_suggestion(small_project):
    result = osdc("-C", small_project, "check", "eats")
    assert (result.exit_code, "did you mean east?" in result.stderr) == (1, True)


def test_a_missing_project_is_a_finding(tmp_path):
    result = osdc("-C", tmp_path, "check", "east", "--format", "json")
    (finding,) = json.loads(result.stdout)["findings"]
    assert (result.exit_code, finding["rule"], finding["line"]) == (1, "unreadable-file", 1)


def test_annotations_have_paths_from_the_top_of_the_repository(small_project):
    (small_project.parent / ".git").mkdir()
    projects.edit(small_project, *TOO_LARGE)
    lines = osdc("-C", small_project, "check", "--format", "github").stdout.splitlines()
    path = "project/modules/arc-runners/defs/small.yaml"
    assert lines[0].startswith(f"::error file={path},line=4,title=osdc job-too-large::small needs")
    assert lines[-1].startswith("::notice ")
    (run,) = json.loads(osdc("-C", small_project, "check", "--format", "sarif").stdout)["runs"]
    result = run["results"][0]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": path},
        "region": {"startLine": 4},
    }
    assert (result["level"], "Fix: lower vcpu" in result["message"]["text"]) == ("error", True)
    assert result["ruleId"] in {rule["id"] for rule in run["tool"]["driver"]["rules"]}


def test_a_finding_without_a_place_is_still_reported(tmp_path):
    findings = [Finding("x", "warning", "50% wrong")]
    assert reports.github(findings, tmp_path) == ["::warning title=osdc x::50%25 wrong"]
    assert "locations" not in reports.sarif(findings, tmp_path)["runs"][0]["results"][0]


@pytest.mark.parametrize("output_format", ["text", "github"])
def test_text_from_a_file_cannot_start_a_line_or_steer_the_terminal(output_format, small_project):
    name = os.fsdecode(b"runners/a,b\n::stop\xff.yaml")
    projects.create(small_project, name, '"x\\n::stop-commands::y\\e]0;": 1\n')
    printed = osdc("-C", small_project, "check", "--format", output_format).stdout
    assert "stop-commands" in printed
    assert "\n::stop" not in printed
    assert "\x1b" not in printed


def test_it_needs_no_program_and_no_home_even_for_a_kustomization(small_project, tmp_path):
    manifest = "{apiVersion: v1, kind: Namespace, metadata: {name: x}}"
    edits = checking.manifests_module(manifest)
    checking.change(
        small_project, [*edits, (edits[0][0], "resources", "namePrefix: a-\nresources")]
    )
    (hook,) = yaml.safe_load((projects.REPOSITORY / ".pre-commit-hooks.yaml").read_text())
    command = [sys.executable, "-m", hook["entry"], *hook["args"]]
    home = tmp_path / "nowhere"
    bare = {"PATH": "", "HOME": str(home), "PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run(command, cwd=small_project, env=bare, capture_output=True, check=False)
    assert (result.returncode, home.exists()) == (0, False), result.stderr


def test_schema_prints_one_or_all_or_writes_them(tmp_path):
    everything = json.loads(osdc("schema").stdout)
    assert json.loads(osdc("schema", "runner").stdout) == everything["runner"]
    assert everything["runner"]["$defs"]["Runner"]["properties"]["vcpu"]["description"]
    osdc("schema", "--out", tmp_path / "out")
    written = {p.stem: json.loads(p.read_text()) for p in Path(tmp_path, "out").iterdir()}
    assert written == everything
