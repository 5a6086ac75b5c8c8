"""DaemonSets and NodePools of the user's own that the API server accepts, but that cannot work."""

from collections.abc import Iterator

from osdc.checks.survey import ClusterView, Fault, each_cluster, error, warning
from osdc.model import instances, names, wording
from osdc.model.findings import Finding
from osdc.model.karpenter import pools
from osdc.model.karpenter.pools import Offering
from osdc.model.kube import resources, scheduling
from osdc.model.kube.manifests import ObjectKey, dig
from osdc.model.kube.scheduling import PodShape
from osdc.model.kube.selectors import Requirement

_WITH_EVERY_LABEL = "p4d.24xlarge"


def _as_karpenter_sees(pod: PodShape, offer: Offering) -> PodShape:
    modelled = pools.instance_labels(instances.catalogue()[_WITH_EVERY_LABEL])
    unset = {key for key in modelled if key.startswith("karpenter.")} - offer.pool.labels.keys()

    def known(requirements: tuple[Requirement, ...]) -> tuple[Requirement, ...]:
        return tuple(r for r in requirements if r.key not in unset)

    terms = [term._replace(expressions=known(term.expressions)) for term in pod.affinity or ()]
    always_met = not all(term.expressions or term.fields for term in terms)
    return pod._replace(
        selector=known(pod.selector), affinity=None if always_met else tuple(terms) or None
    )


@each_cluster
def daemons_are_counted_where_they_run(view: ClusterView) -> Iterator[Fault]:
    bundle = view.bundle
    if bundle is None:
        return
    for manifest, origin in view.own_objects("DaemonSet"):
        key = ObjectKey.of(manifest)
        pod = bundle.daemons[key]
        charged = {
            offer.pool.name: None
            for offer in bundle.offerings
            if scheduling.mismatch(pod, offer.node)
            and not scheduling.mismatch(_as_karpenter_sees(pod, offer), offer.node)
        }
        asked = {"cpu": pod.requests.cpu, "memory": pod.requests.memory}
        room = [f"{resources.readable(name, size)} {name}" for name, size in asked.items() if size]
        if charged and room:
            message = (
                f"{key} selects by an instance label that pools do not set, so Karpenter holds "
                f"back {wording.listing(room)} for it where it never runs: "
                f"{wording.listing(charged)}"
            )
            fix = f"select by {names.KUBERNETES_INSTANCE_TYPE} or {names.FLEET} instead"
            yield Fault(warning("daemon-miscounted", origin, key.name, message, fix), cause=key)


@each_cluster
def own_pools_can_launch(view: ClusterView) -> Iterator[Finding]:
    for pool, origin in view.own_objects("NodePool"):
        name, template = pool["metadata"]["name"], pool["spec"]["template"]["spec"]
        unknown = [
            value
            for key, operator, values in map(Requirement.parse, template.get("requirements", ()))
            if (key, operator) == (names.KUBERNETES_INSTANCE_TYPE, "In")
            for value in values
            if value not in instances.catalogue()
        ]
        if unknown:
            message = f"EC2 has no instance type {unknown[0]}, which the NodePool {name} names"
            fix = wording.suggest(unknown[0], instances.catalogue())
            yield error("unknown-instance-type", origin, name, message, fix)
        wanted = dig(template, "nodeClassRef", "name", default="")
        objects = view.bundle.of_kind("EC2NodeClass") if view.bundle else ()
        classes = [node_class["metadata"]["name"] for node_class in objects]
        if wanted not in classes:
            # Not an error, as a deploy.sh or a kustomize patch may yet bring it.
            message = f"the NodePool {name} launches nothing without the EC2NodeClass {wanted}"
            fix = "define that EC2NodeClass, or correct the name in nodeClassRef"
            yield warning("no-node-class", origin, name, message, fix)
