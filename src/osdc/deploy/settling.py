"""Wait for the workloads that a deploy changed. A slow one is a warning, and is left alone."""

import time
from collections.abc import Iterable

from osdc.clients import variables
from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.model import progress, wording
from osdc.model.kube.manifests import Manifest, ObjectKey, dig

_ROLLING = {kind.name: kind for kind in (kinds.DEPLOYMENT, kinds.STATEFUL_SET, kinds.DAEMON_SET)}
_DEFAULT_SECONDS = 300
_POLL_SECONDS = 5


def _lag(live: Manifest | None) -> str:
    if (
        live is None
        or dig(live, "status", "observedGeneration", default=0) < live["metadata"]["generation"]
    ):
        return "its controller has not seen the change"
    status = live["status"]
    if live["kind"] == kinds.DAEMON_SET.name:
        # Readiness never settles while nodes come and go.
        done, wanted = status.get("updatedNumberScheduled", 0), status["desiredNumberScheduled"]
    else:
        done = min(status.get("updatedReplicas", 0), status.get("availableReplicas", 0))
        wanted = live["spec"]["replicas"]
    return "" if done >= wanted else f"{done} of {wanted} pods are up to date"


def wait_for_rollouts(client: KubeClient, written: Iterable[Manifest], cluster_id: str) -> None:
    most = variables.preset_number("OSDC_ROLLOUT_TIMEOUT_SECS", 2**31)
    began = time.monotonic()
    limits = {
        ObjectKey.of(manifest): min(
            most, manifest["spec"].get("progressDeadlineSeconds", _DEFAULT_SECONDS)
        )
        for manifest in written
        if manifest["kind"] in _ROLLING
    }
    if limits:
        progress.say(f"Waiting for {wording.listing(key.name for key in limits)} to roll out")
    while limits:
        for key, seconds in list(limits.items()):
            lag = _lag(client.get(_ROLLING[key.kind], key.name, key.namespace or "default"))
            if lag and time.monotonic() - began < seconds:
                continue
            del limits[key]
            if lag:
                progress.warn(f"{key} after {seconds} s: {lag}; see `osdc smoke {cluster_id}`")
        time.sleep(_POLL_SECONDS if limits else 0)
