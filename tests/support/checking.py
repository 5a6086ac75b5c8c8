"""`check` on an edited project."""

from osdc.checks import run
from osdc.modules import registry
from tests.support import projects


def check(root, *clusters):
    return run.check(registry.load_project(root), clusters)


def change(root, edits):
    """Apply `(file, old, new)`, `(file, content)` to create, or `(file,)` to delete."""
    for name, *texts in edits:
        if len(texts) == 2:
            projects.edit(root, name, *texts)
        elif texts:
            projects.create(root, name, *texts)
        else:
            projects.project_file(root, name).unlink()


def identity(finding):
    return finding.rule, finding.severity, finding.subject


def findings_from(root, *edits):
    """Return the findings that the edits add."""
    before = set(map(identity, check(root)))
    change(root, edits)
    return [finding for finding in check(root) if identity(finding) not in before]


def line_of(root, finding):
    lines = (root / finding.origin.file).read_text().splitlines()
    return lines[finding.origin.line - 1]


def manifests_module(text, name="extra"):
    """Return the edits that give the cluster `east` a module of its own with these manifests."""
    return [
        (f"modules/{name}/kubernetes/kustomization.yaml", "resources: [objects.yaml]\n"),
        (f"modules/{name}/kubernetes/objects.yaml", text),
        ("clusters.yaml", "buildkit]", f"buildkit, {name}]"),
    ]
