"""Empty a staging cluster, so that an integration test also proves that nodes can launch."""

from osdc.cli import terminal
from osdc.clients.kube import kinds
from osdc.cluster import removal, target
from osdc.config.project import Cluster, Project
from osdc.deploy import run
from osdc.deploy.steps import DeployOptions
from osdc.model import names, wording
from osdc.model.kube.manifests import ObjectKey

_POOL_SECONDS = 300


def clear_pools(project: Project, cluster: Cluster, access: target.Access, *, force: bool) -> None:
    """End the runners and replace the pools, on a cluster that recycles its nodes anyway."""
    if not cluster.general.recycle_karpenter_nodes:
        return
    modules = tuple(name for name in cluster.modules if name.startswith("nodepools"))
    with target.connect(access, project, cluster.id) as reached:
        client = reached.client
        pods = client.list_metadata(
            kinds.POD, names.RUNNER_NAMESPACE, labels="app.kubernetes.io/component=runner"
        )
        question = f"End {wording.count(len(pods), 'runner')} of {cluster.id}, jobs and all?"
        if not pods or not (force or terminal.confirm(question)):
            return
        for pod in pods:
            client.delete(kinds.POD, pod["name"], names.RUNNER_NAMESPACE)
        pools = client.list_objects(
            kinds.NODE_POOL, labels=f"{names.MODULE} in ({','.join(modules)})"
        )
        try:
            removal.delete_objects(
                client,
                [(p["apiVersion"], ObjectKey.of(p)) for p in pools],
                wait_seconds=_POOL_SECONDS,
            )
        finally:
            options = DeployOptions(command="integration-test", modules=modules, confirmed=True)
            run.deploy(project, cluster.id, access, options)
