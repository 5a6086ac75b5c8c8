import pytest

from tests.support import checking, projects

ENTRY = "{rule: tight-memory, subject: arm-large, reason: measured}"


@pytest.fixture
def project(small_project):
    projects.edit(small_project, "runners/arm-large.yaml", "463Gi", "470Gi")
    return small_project


def ignore(root, entry, after="\nclusters:\n"):
    indent = {"\nclusters:\n": None, "defaults:\n": 2, "  west:\n": 4}[after]
    line = f"check: {{ignore: [{entry}]}}\n"
    new = f"\n{line}{after}" if indent is None else after + " " * indent + line
    projects.edit(root, "clusters.yaml", after, new)


def clusters_with(root, rule, *chosen):
    return [c for f in checking.check(root, *chosen) if f.rule == rule for c in f.clusters]


@pytest.mark.parametrize(
    ("place", "left"), [("\nclusters:\n", []), ("defaults:\n", []), ("  west:\n", ["east"])]
)
def test_an_entry_holds_for_the_clusters_that_it_stands_over(place, left, project):
    ignore(project, ENTRY, place)
    assert clusters_with(project, "tight-memory") == left
    assert clusters_with(project, "unused-ignore") == []


def test_the_entries_of_a_cluster_add_to_those_of_defaults(project):
    ignore(project, ENTRY, "defaults:\n")
    ignore(project, "{rule: ami-unpinned, subject: '*', reason: staging}", "  west:\n")
    assert clusters_with(project, "tight-memory") == []
    assert clusters_with(project, "ami-unpinned") == ["east"]


@pytest.mark.parametrize("subject", ["arm-*", "modules/arc-runners/defs/arm-large.yaml"])
def test_a_subject_may_be_a_pattern_or_a_file(subject, project):
    ignore(project, ENTRY.replace("arm-large", subject))
    assert clusters_with(project, "tight-memory") == []


def test_an_entry_for_another_subject_silences_nothing_and_is_noted(project):
    ignore(project, ENTRY.replace("arm-large", "small"))
    assert clusters_with(project, "tight-memory") == ["east", "west"]
    assert clusters_with(project, "unused-ignore") == ["east", "west"]
    assert clusters_with(project, "unused-ignore", "east") == []


def test_the_error_of_a_rule_can_be_silenced_but_not_that_of_loading(project):
    projects.edit(project, "clusters.yaml", "us-east-1", "us-east-9")
    projects.edit(project, "runners/small.yaml", "gpu:", "gpus:")
    entries = (f"{{rule: {r}, subject: '*', reason: x}}" for r in ("unknown-region", "unknown-key"))
    ignore(project, ", ".join(entries))
    assert [f.rule for f in checking.check(project) if f.severity == "error"] == ["unknown-key"]


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("tight-memory", "tight-memroy", "did you mean tight-memory?"),
        (", reason: measured", "", "check.ignore[0].reason is required"),
        ("measured", "' '", "why the finding does not matter"),
    ],
)
def test_a_faulty_entry_is_an_error(old, new, says, project):
    ignore(project, ENTRY.replace(old, new))
    (error,) = (f for f in checking.check(project) if f.severity == "error")
    assert says in str(error)
    assert clusters_with(project, "tight-memory") == ["east", "west"]
