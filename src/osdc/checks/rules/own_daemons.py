"""DaemonSets of the user's own for which Karpenter leaves room on nodes that they never reach.

Karpenter decides per pool, before it has chosen an instance type. A selector on one of its
instance labels that the pool does not set then counts as met.
"""

from collections.abc import Iterator

from osdc.checks.survey import ClusterView, Fault, each_cluster, warning
from osdc.model import instances, names, pools, resources, scheduling, wording
from osdc.model.manifests import ObjectKey
from osdc.model.pools import Offer
from osdc.model.scheduling import PodShape
from osdc.model.selectors import Requirement

_WITH_EVERY_LABEL = "p4d.24xlarge"


def _as_karpenter_sees(pod: PodShape, offer: Offer) -> PodShape:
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
            for offer in bundle.offers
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
