"""Run the real kustomize."""

from pathlib import Path

import osdc
from osdc.clients import programs
from osdc.config.project import Project
from osdc.model.findings import Origin
from osdc.modules.own.documents import invalid

_TIMEOUT_SECONDS = 120


def kustomize(folder: Path, origin: Origin) -> str:
    """Return the YAML that a kustomization builds, or raise FindingsError at `origin`."""
    try:
        return programs.run("kustomize", ["build", folder], timeout=_TIMEOUT_SECONDS).stdout
    except programs.ProgramError as error:
        cause = " ".join(error.stderr.split())[-600:] or error
        fix = "correct the kustomization until `kustomize build` takes it"
        raise invalid(origin, f"kustomize failed: {cause}", fix) from error


def environment(project: Project, kubeconfig: Path) -> dict[str, str]:
    """Return the variables that a user's scripts and tests can rely on."""
    return {
        "OSDC_ROOT": str(project.root),
        "OSDC_UPSTREAM": str(Path(osdc.__file__).parent),
        "CLUSTERS_YAML": str(project.clusters_file),
        "KUBECONFIG": str(kubeconfig),
    }
