"""Reach a cluster. Each has a kubeconfig of its own; the user's current context is never used."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Self

from osdc.clients.kube.client import KubeClient
from osdc.config.project import Project
from osdc.model.errors import OsdcError
from osdc.operations import guard

SANDBOX_KUBECONFIG = Path(".osdc/sandbox/kubeconfig")


class Access(NamedTuple):
    """How the user asked to reach the cluster."""

    root: Path
    sandbox: bool = False
    kubeconfig: Path | None = None


@dataclass(frozen=True)
class Target:
    cluster_id: str
    kind: Literal["sandbox", "eks", "other"]
    kubeconfig: Path
    client: KubeClient

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()


def given_kubeconfig(access: Access) -> Path | None:
    """Return the file that `--sandbox` or `--kubeconfig` stands for."""
    if not access.sandbox:
        return access.kubeconfig
    path = access.root / SANDBOX_KUBECONFIG
    if not path.exists():
        raise OsdcError(f"no sandbox is up in {access.root}; start one with `osdc sandbox up`")
    return path


def reach(access: Access, project: Project, cluster_id: str) -> Target:
    """Open a client without asking which cluster answers. Only a deploy needs this."""
    project.source(cluster_id)
    kubeconfig = given_kubeconfig(access)
    if kubeconfig is None:
        raise OsdcError("pass --sandbox or --kubeconfig FILE")
    client = KubeClient.from_kubeconfig(kubeconfig)
    return Target(cluster_id, "sandbox" if access.sandbox else "other", kubeconfig, client)


def connect(access: Access, project: Project, cluster_id: str) -> Target:
    """Open a client, and refuse a cluster that belongs to another id.

    Works on a project with errors: it needs only the cluster's name and region.
    """
    target = reach(access, project, cluster_id)
    try:
        guard.verify(target.client, cluster_id)
    except OsdcError:
        target.client.close()
        raise
    return target
