"""Where the platform's DaemonSets run."""

from osdc.config.project import Cluster
from osdc.model import names
from osdc.model.manifests import Manifest
from osdc.model.resources import GPU
from osdc.model.selectors import Requirement
from osdc.modules import pods
from osdc.modules.node_compactor.settings import CompactorSettings

WORKERS = (
    Requirement(names.WORKLOAD_TYPE, "In", (names.RUNNER_WORKLOAD, names.BUILDKIT_WORKLOAD)),
)


def after_startup(cluster: Cluster) -> list[Manifest]:
    """Tolerate all our taints but the startup ones, so the image is pulled through the mirror."""
    keys = (
        names.BASE_TAINT,
        names.FLEET,
        names.INSTANCE_TYPE,
        GPU,
        "workload",
        "workload/buildkit-amd64",
        "workload/buildkit-arm64",
        names.REFRESH_TAINT,
        cluster.settings(CompactorSettings).taint_key,
    )
    return [pods.tolerate(key) for key in keys]
