"""Wait for the workloads that a deploy changed. A slow one is a warning, and is left alone."""

from collections.abc import Iterable

from osdc.clients import variables, waiting
from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.model import progress, wording
from osdc.model.kube.manifests import Manifest, ObjectKey
from osdc.model.kube.workloads import Workload

_ROLLING = {kind.name: kind for kind in (kinds.DEPLOYMENT, kinds.STATEFUL_SET, kinds.DAEMON_SET)}
_DEFAULT_SECONDS = 300
_POLL_SECONDS = 5


def wait_for_rollouts(client: KubeClient, written: Iterable[Manifest], cluster_id: str) -> None:
    most = variables.ROLLOUT_TIMEOUT.number(2**31)
    limits = {
        ObjectKey.of(manifest): min(
            most, manifest["spec"].get("progressDeadlineSeconds", _DEFAULT_SECONDS)
        )
        for manifest in written
        if manifest["kind"] in _ROLLING
    }
    if limits:
        progress.say(f"Waiting for {wording.listing(key.name for key in limits)} to roll out")
    for waited in waiting.rounds(every=_POLL_SECONDS):
        for key, seconds in list(limits.items()):
            live = client.get(_ROLLING[key.kind], key.name, key.namespace or "default")
            lag = Workload.of(live).lag() if live else "is missing"
            if lag and waited < seconds:
                continue
            del limits[key]
            if lag:
                progress.warn(f"after {seconds} s, {key} {lag}; see `osdc smoke {cluster_id}`")
        if not limits:
            return
