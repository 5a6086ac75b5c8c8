import json
import subprocess
import sys

import pytest
import yaml
from click.testing import CliRunner

from osdc.cli.main import cli
from osdc.modules import registry
from tests.support import projects
from tests.support.projects import osdc


def test_help_imports_nothing_heavy():
    code = (
        "import runpy, sys\ntry: runpy.run_module('osdc')\n"
        "except SystemExit: print(*sys.modules, file=sys.stderr)"
    )
    result = subprocess.run(
        [sys.executable, "-c", code, "--help"], capture_output=True, text=True, check=True
    )
    assert "deploy-module" in result.stdout
    assert not {"pydantic", "httpx", "yaml", "rich", "boto3", "msgspec", "osdc.modules"} & set(
        result.stderr.split()
    )


def test_every_command_has_its_own_help_and_every_parameter_has_some():
    commands = [cli]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
        assert [p.name for p in command.params if not p.help] == [], command.name
    assert len({command.help for command in commands}) == len(commands)


def test_a_new_project_passes_as_it_stands_and_is_never_overwritten(tmp_path):
    assert osdc("-C", tmp_path, "init", "new").exit_code == 0
    checked = osdc("-C", tmp_path / "new", "check", "--strict")
    assert checked.exit_code == 0, checked.stdout
    (tmp_path / "new" / "clusters.yaml").write_text("mine")
    again = osdc("init", tmp_path / "new")
    assert (again.exit_code, (tmp_path / "new" / "clusters.yaml").read_text()) == (1, "mine")
    assert "already has clusters.yaml" in again.stderr


def test_list_shows_what_loads_and_reports_what_does_not(small_project):
    listed = json.loads(
        osdc("list", "--format", "json", env={"OSDC_ROOT": str(small_project)}).stdout
    )
    assert [(c["id"], c["region"]) for c in listed["clusters"]] == [
        ("east", "us-east-1"),
        ("west", "us-west-2"),
    ]
    projects.edit(small_project, "clusters.yaml", "us-west-2", "oregon")
    result = osdc("-C", small_project, "list")
    assert (result.exit_code, len(result.stdout.splitlines())) == (1, 2)
    assert "clusters.yaml:42: error: region" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        (["region"], "us-west-2"),
        (["modules"], "karpenter,arc,nodepools,arc-runners"),
        (["pause_runners"], "false"),
        (["eks_version"], "1.35"),
        (["nodepools.cpu_consolidate_after", "9m"], "5m"),
        (["proactive_capacity_max", "none"], "none"),
        (["buildkit.amd64_instance_types.m6id.24xlarge"], "2"),
        (["coredns"], '{"replicas": 6}'),
        (["my_module.deep.size"], "3.10"),
        (["my_module"], '{"deep": {"size": "3.10"}}'),
    ],
)
def test_show_prints_a_bare_value(small_project, arguments, printed):
    projects.create(small_project, "modules/my-module/deploy.sh", "")
    projects.edit(
        small_project,
        "clusters.yaml",
        "defaults:\n",
        "defaults:\n  my_module: {deep: {size: 3.10}}\n",
    )
    assert osdc("-C", small_project, "show", "west", *arguments).stdout == f"{printed}\n"


def test_show_says_where_each_value_comes_from(small_project):
    shown = json.loads(osdc("-C", small_project, "show", "east", "--format", "json").stdout)
    places = {s["key"]: (s["from"], s["line"]) for s in shown["settings"]}
    assert places["region"] == ("cluster", 22)
    assert places["nodepools.cpu_consolidate_after"] == ("defaults", 9)
    assert places["nodepools.gpu_consolidate_after"] == ("built-in", None)
    assert "defaults clusters.yaml:9 " in osdc("-C", small_project, "show", "east").stdout
    missing = osdc("-C", small_project, "show", "east", "regoin")
    assert (missing.exit_code, missing.stdout) == (1, "")


@pytest.mark.parametrize(("version", "code"), [("1", 0), ("2", 1)])
def test_a_project_of_a_later_format_is_refused(small_project, version, code):
    projects.edit(small_project, "clusters.yaml", "defaults:\n", f"version: {version}\ndefaults:\n")
    result = osdc("-C", small_project, "render", "west")
    assert (result.exit_code, "upgrade osdc" in result.stderr) == (code, bool(code))


def test_clusters_yaml_names_another_file(small_project, tmp_path):
    other = tmp_path / "other.yaml"
    other.write_text(
        (small_project / "clusters.yaml").read_text().replace("us-west-2", "eu-west-1")
    )
    assert (
        osdc(
            "-C", small_project, "show", "west", "region", env={"CLUSTERS_YAML": str(other)}
        ).stdout
        == "eu-west-1\n"
    )


def test_render_gives_the_same_objects_in_every_form(small_project, tmp_path):
    command = ("-C", small_project, "render", "east", "--module", "nodepools")
    items = json.loads(osdc(*command, "--format", "json").stdout)["items"]
    assert {item["kind"] for item in items} == {"NodePool", "EC2NodeClass"}
    assert list(yaml.safe_load_all(osdc(*command).stdout)) == items
    assert osdc(*command, "--out", tmp_path / "out").stdout == ""
    assert (
        list(yaml.safe_load_all((tmp_path / "out/nodepools/manifests.yaml").read_text())) == items
    )
    osdc(*command, "--out", tmp_path / "out", "--format", "json")
    assert json.loads((tmp_path / "out/nodepools/manifests.json").read_text())["items"] == items
    assert "did you mean nodepools?" in osdc(*command, "--module", "nodepool").stderr


def test_facts_are_placeholders_offline_and_samples_in_a_sandbox(small_project):
    projects.edit(small_project, "clusters.yaml", '    runner_image_tag: "2.334.0"\n', "")
    assert "osdc-placeholder-for-runner-image" in osdc("-C", small_project, "render", "east").stdout
    assert "osdc-placeholder" not in osdc("-C", small_project, "--sandbox", "render", "east").stdout


def test_wrong_usage_exits_2(small_project):
    assert osdc("--sandbox", "--kubeconfig", small_project / "clusters.yaml", "list").exit_code == 2
    assert osdc("deploy", "east", "--skip-check", " ").exit_code == 2


def test_a_traceback_needs_debug(monkeypatch):
    monkeypatch.setattr(registry, "load_project", None)
    plain = CliRunner().invoke(cli, ["list"])
    assert (plain.exit_code, "Traceback" in plain.output, "--debug" in plain.stderr) == (
        1,
        False,
        True,
    )
    assert isinstance(CliRunner().invoke(cli, ["--debug", "list"]).exception, TypeError)


def test_show_needs_only_the_clusters_file_to_be_sound(small_project):
    command = ("-C", small_project, "show", "east", "region")
    projects.create(small_project, "runners/broken.yaml", "runner: [")
    assert projects.osdc(*command).stdout == "us-east-1\n"
    projects.edit(small_project, "clusters.yaml", "pause_runners", "pause_runer")
    assert projects.osdc(*command).exit_code == 1
