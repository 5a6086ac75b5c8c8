import pytest

from osdc.modules import registry
from osdc.modules.arc_runners import resolve
from osdc.project import starter
from tests.support import projects

FILE = "runners/linux-8cpu.yaml"


@pytest.fixture
def root(tmp_path):
    starter.write_project(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("node_fleet: c7i-runner", "reserved for runner pods"),
        ("max_runners: 0", "at least 1"),
        ("max_runners: {ci: 2}", "needs a default"),
        ("max_runners: {default: 2, ci: none}", "max_runners.ci: a cap must be"),
        ("max_runners: {default: 2, cii: 1}", "cii, which is not a cluster"),
        ("max_burst_capacity: 1\n  proactive_capacity: 2", "below its proactive_capacity"),
    ],
)
def test_a_bad_definition_gets_one_finding_with_its_cause(root, lines, words):
    projects.edit(root, FILE, "vcpu: 8", f"vcpu: 8\n  {lines}")
    (problem,) = registry.load_project(root).problems
    assert words in problem.message


def test_the_runners_of_a_repository_are_in_the_default_group(root):
    projects.edit(root, FILE, "vcpu: 8", "vcpu: 8\n  runner_group: builders")
    projects.edit(root, "clusters.yaml", "github.com/acme", "github.com/acme/app")
    project = registry.load_project(root)
    assert {s.group for s in resolve.scale_sets(project, project.cluster("ci"))} == {"default"}
