"""Reach a cluster. Each has a kubeconfig of its own; the user's current context is never used."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Self

from osdc.clients.kube import endpoint
from osdc.clients.kube.client import KubeClient
from osdc.config.project import Project
from osdc.model.errors import OsdcError
from osdc.operations import guard
from osdc.sandbox.control_plane import ControlPlane


class Access(NamedTuple):
    """How the user asked to reach the cluster."""

    root: Path
    sandbox: bool = False
    kubeconfig: Path | None = None

    @property
    def through_eks(self) -> bool:
        """Tell whether EKS names the endpoint, which settles what cluster it is."""
        return not self.sandbox and self.kubeconfig is None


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
    plane = ControlPlane(access.root)
    plane.require_running()
    return plane.kubeconfig


def is_eks(access: Access) -> bool:
    if access.kubeconfig is None:
        return not access.sandbox
    return endpoint.from_kubeconfig(access.kubeconfig).is_eks


def reach(access: Access, project: Project, cluster_id: str) -> Target:
    """Open a client without asking which cluster answers. Only a deploy needs this."""
    kubeconfig = given_kubeconfig(access)
    if kubeconfig is None:
        from osdc.operations.infrastructure import eks_access

        kubeconfig = eks_access.kubeconfig_for(project, cluster_id)
    elif project.sources:
        # With a kubeconfig in hand, even a clusters file that does not parse is no obstacle.
        project.source(cluster_id)
    client = KubeClient.from_kubeconfig(kubeconfig)
    return Target(
        cluster_id,
        "sandbox" if access.sandbox else "eks" if is_eks(access) else "other",
        kubeconfig,
        client,
    )


def connect(access: Access, project: Project, cluster_id: str) -> Target:
    """Open a client, and refuse a cluster that belongs to another id.

    Works on a project with errors: it needs only the cluster's name and region.
    """
    target = reach(access, project, cluster_id)
    try:
        guard.verify(target.client, cluster_id, vouched_for=access.through_eks)
    except OsdcError:
        target.client.close()
        raise
    return target
