"""BuildKit in PyTorch's fleet renders to what the reference generates."""

from osdc.model.kube import quantities
from tests.support.projects import expected, find


def row(cluster, arch, bundle):
    pool = find(bundle, "NodePool", f"buildkit-{arch}")["spec"]
    deployment = find(bundle, "Deployment", f"buildkitd-{arch}")["spec"]
    scaling = find(bundle, "ScaledObject", f"buildkitd-{arch}")["spec"]
    (container,) = deployment["template"]["spec"]["containers"]
    size = container["resources"]["requests"]
    assert size == container["resources"]["limits"]
    (offer,) = (offer for offer in bundle.offerings if offer.pool.name == f"buildkit-{arch}")
    return {
        "cluster": cluster,
        "name": arch,
        "instance_type": offer.instance.name,
        "pods_per_node": min(
            offer.free.cpu // quantities.millis(size["cpu"]),
            offer.free.memory // quantities.units(size["memory"]),
        ),
        "pod_cpu": size["cpu"],
        "pod_memory": size["memory"],
        "pool_limits": pool["limits"],
        "replicas": deployment.get("replicas"),
        "min": scaling["minReplicaCount"],
        "max": scaling["maxReplicaCount"],
        "fallback": scaling.get("fallback", {}).get("replicas"),
    }


def test_every_field_of_every_architecture_matches(fleet_bundles):
    rows = [
        row(cluster, arch, bundle)
        for cluster, bundle in fleet_bundles.items()
        if "buildkit" in bundle.cluster.modules
        for arch in ("arm64", "amd64")
    ]
    assert len(rows) == 10
    assert rows == expected("buildkit")
