"""Give up warm capacity for a drain, and take it up again."""

from collections.abc import Iterable, Mapping

from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.cluster.snapshot import Listing
from osdc.model import names
from osdc.model.kube.manifests import Manifest, by_name, dig
from osdc.model.kube.workloads import Workload
from osdc.model.names import PAUSED_AT
from osdc.modules.arc_runners import placeholders
from osdc.modules.arc_runners.resolve import ScaleSet
from osdc.operate.outcome import Done, Outcome

_SCHEDULES = Listing(Manifest, kinds.SCALED_OBJECT, names.RUNNER_NAMESPACE)


def release(client: KubeClient, *, dry_run: bool = False) -> Outcome:
    """Remove every placeholder, and keep the schedules from bringing any back."""
    return _settle(client, {}, dry_run)


def restore(
    client: KubeClient, scale_sets: Iterable[ScaleSet], *, dry_run: bool = False
) -> Outcome:
    """Keep the warm capacity that these scale sets ask for, and no other."""
    wanted = {name: s.warm for s in scale_sets for name in placeholders.deployment_names(s)}
    return _settle(client, wanted, dry_run)


def _settle(client: KubeClient, wanted: Mapping[str, int], dry_run: bool) -> Outcome:
    outcome = Outcome()
    deployments = client.list_as(Workload, kinds.DEPLOYMENT, names.RUNNER_NAMESPACE)
    live = {found.name: found for found in deployments if names.PLACEHOLDER in found.labels}
    if not live:
        return outcome
    schedules = {name: s for name, s in by_name(_SCHEDULES.read(client)).items() if name in live}

    def switch(schedule: Manifest) -> Done:
        name = schedule["metadata"]["name"]
        paused_at = dig(schedule, "metadata", "annotations", PAUSED_AT)
        if paused_at == (None if name in wanted else "0"):
            return "unchanged", "paused" if paused_at else "not paused"
        if name in wanted and not dry_run:
            change = {"metadata": {"annotations": {PAUSED_AT: None}}}
            client.patch(kinds.SCALED_OBJECT, name, change, names.RUNNER_NAMESPACE)
        elif not dry_run:
            client.apply(_paused(schedule))
        return "changed", f"{'resume' if name in wanted else 'pause'} the warm schedule"

    def scale(deployment: Workload) -> Done:
        name, was = deployment.name, deployment.spec.replicas
        count = wanted.get(name, 0)
        # Above the minimum, a running schedule has the say.
        if was == count or (was > count and name in wanted and name in schedules):
            return "unchanged", f"it has {was} placeholders"
        if not dry_run:
            change = {"spec": {"replicas": count}}
            client.patch(kinds.DEPLOYMENT, name, change, names.RUNNER_NAMESPACE)
        return "changed", f"placeholders {was} -> {count}"

    outcome.each(kinds.SCALED_OBJECT.name, schedules.items(), switch)
    # KEDA would scale a paused one to 0 too, but it may be down.
    outcome.each(kinds.DEPLOYMENT.name, live.items(), scale)
    return outcome


def _paused(schedule: Manifest) -> Manifest:
    """Return it to be applied, not patched: the pause is then ours, and a deploy takes it off."""
    metadata, kind = schedule["metadata"], kinds.SCALED_OBJECT
    kept = {key: metadata[key] for key in ("name", "namespace", "labels") if key in metadata}
    annotations = {**metadata.get("annotations", {}), PAUSED_AT: "0"}
    return {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": {**kept, "annotations": annotations},
        "spec": schedule["spec"],
    }
