"""Run the real kustomize."""

from pathlib import Path

from osdc.clients import programs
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
