"""Smoke check of the second scheduler. Its pods are ready whether or not one of them leads."""

from collections.abc import Iterator

from osdc.model.kube import times
from osdc.model.kube.manifests import dig
from osdc.modules.bin_pack_scheduler.module import NAME, NAMESPACE
from osdc.modules.smoke import Problem, SmokeContext

_CLOCK_SKEW_SECONDS = 30


def scheduler_lease(context: SmokeContext) -> Iterator[Problem]:
    """A replica of the scheduler holds its Lease."""
    spec = dig(context.live.objects("Lease", NAMESPACE).get(NAME), "spec", default={})
    if not spec:
        context.live.require_eks("running containers")
    renewed = times.parse_timestamp(spec["renewTime"]) if spec.get("renewTime") else 0
    lapses = renewed + spec.get("leaseDurationSeconds", 0) + _CLOCK_SKEW_SECONDS
    if not spec.get("holderIdentity") or lapses < context.live.now:
        message = f"nobody holds the Lease {NAMESPACE}/{NAME}, so its pods are not scheduled"
        yield Problem(message, f"kubectl -n {NAMESPACE} logs -l app={NAME} names the cause")
