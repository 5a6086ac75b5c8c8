"""Helm, on one cluster's kubeconfig."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from osdc.clients import programs
from osdc.model.kube.manifests import Manifest
from osdc.model.yaml_loader import SafeLoader

_QUERY_SECONDS = 120
_HISTORY_KEPT = 3


class Chart(NamedTuple):
    """`reference` is a local path, an `oci://` address, or a name in `repository`."""

    reference: str
    repository: str = ""
    version: str = ""

    @classmethod
    def at(cls, source: str, name: str, version: str) -> "Chart":
        """Name a chart of an `oci://` or `https://` source."""
        if source.startswith("oci://"):
            return cls(f"{source.rstrip('/')}/{name}", "", version)
        return cls(name, source, version)

    @property
    def arguments(self) -> list[str]:
        options = {"--repo": self.repository, "--version": self.version}
        return [self.reference, *(f"{flag}={value}" for flag, value in options.items() if value)]


class Revision(NamedTuple):
    number: int
    status: str
    description: str


def _objects(text: str) -> list[Manifest]:
    # Some CRDs hold a bare `=`, which YAML 1.1 gives a type that PyYAML cannot build.
    loader: Any = type("Loader", (SafeLoader,), {})
    loader.add_constructor("tag:yaml.org,2002:value", lambda _loader, node: node.value)
    return [found for found in yaml.load_all(text, loader) if isinstance(found, dict)]


class Helm:
    def __init__(self, kubeconfig: Path) -> None:
        self._kubeconfig = kubeconfig

    def _run(self, *arguments: str, seconds: float = _QUERY_SECONDS, stdin: str = "") -> str:
        # An empty variable overrides whatever context the user's shell has chosen. The working
        # folder matters because Helm takes a chart's name for a path if one exists.
        env = {
            "KUBECONFIG": str(self._kubeconfig),
            "HELM_KUBECONTEXT": "",
            "HELM_KUBEAPISERVER": "",
        }
        here = Path(__file__).parent
        return programs.run(
            "helm", arguments, timeout=seconds, env=env, stdin=stdin, cwd=here
        ).stdout

    def newest_revision(self, name: str, namespace: str) -> Revision | None:
        try:
            listed = self._run("history", name, "-n", namespace, "--max=1", "--output=json")
        except programs.ProgramError as error:
            if "release: not found" in error.stderr:
                return None
            raise
        newest = json.loads(listed)[-1]
        return Revision(newest["revision"], newest["status"], newest["description"])

    def objects(self, name: str, namespace: str) -> list[Manifest]:
        return _objects(self._run("get", "manifest", name, "-n", namespace))

    def values(self, name: str, namespace: str) -> Manifest:
        return json.loads(self._run("get", "values", name, "-n", namespace, "--output=json")) or {}

    def crds(self, chart: Chart) -> list[Manifest]:
        """Return a chart's `crds/`, which Helm installs once and never upgrades."""
        return _objects(self._run("show", "crds", *chart.arguments))

    def upgrade(
        self,
        name: str,
        namespace: str,
        chart: Chart,
        values: Mapping[str, Any],
        *,
        description: str,
        seconds: int,
        take_ownership: bool = False,
    ) -> None:
        """Install or upgrade a release, and wait until it is ready."""
        self._run(
            *("upgrade", "--install", name, *chart.arguments),
            *("-n", namespace, "--create-namespace"),
            *("--values=-", "--reset-values", "--wait", f"--timeout={seconds}s"),
            *(f"--history-max={_HISTORY_KEPT}", f"--description={description}"),
            *(["--take-ownership"] if take_ownership else []),
            stdin=json.dumps(values),
            # Helm's limit holds per hook and per wait, not for the whole run.
            seconds=3 * seconds + _QUERY_SECONDS,
        )

    def uninstall(self, name: str, namespace: str, seconds: int = 600) -> None:
        """Remove a release with its objects. One that is absent is no error."""
        arguments = ("uninstall", name, "-n", namespace, "--ignore-not-found", "--wait")
        self._run(*arguments, f"--timeout={seconds}s", seconds=seconds + _QUERY_SECONDS)
