"""Whether the ARC fork's listeners can read the queue. One that cannot still looks healthy."""

from collections.abc import Iterable, Iterator, Sequence

from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.model import names, wording
from osdc.model.arc import fork
from osdc.model.arc.scale_sets import ScaleSet
from osdc.model.findings import Finding
from osdc.model.kube.manifests import dig
from osdc.model.kube.pods import SCALE_SET_LABEL, Pod

_KUBECTL = f"kubectl -n {names.ARC_NAMESPACE}"
_RESTART = f"{_KUBECTL} delete autoscalinglisteners --all"


def _unread(scale_sets: Sequence[str], cause: str, fix: str) -> Finding:
    message = (
        f"no job reaches {wording.listing(scale_sets, 3)}: with no proactive_capacity, the ARC "
        f"fork takes only the jobs that it reads from the queue, and {cause}"
    )
    return Finding("queue-unread", "error", message, fix)


def _faults(
    client: KubeClient, queue: fork.Queue, scale_sets: Sequence[str], pods: Sequence[Pod]
) -> Iterator[Finding]:
    if not queue.url:
        yield _unread(scale_sets, "arc.queue_url is not set", "set arc.queue_url, and deploy")
    elif queue.secret:
        secret = client.get(kinds.SECRET, queue.secret, names.ARC_NAMESPACE)
        where = f"the Secret {names.ARC_NAMESPACE}/{queue.secret}"
        if not dig(secret, "data", queue.key):
            fix = (
                f"{_KUBECTL} create secret generic {queue.secret} --from-file={queue.key}=FILE "
                f"(on a new cluster, create the namespace first), then {_RESTART}"
            )
            state = f"has no key {queue.key}" if secret else "does not exist"
            yield _unread(scale_sets, f"its token is missing: {where} {state}", fix)
            return
        # A pod gets the token only as it starts. It may have that of an earlier Secret.
        made = dig(secret, "metadata", "creationTimestamp")
        older = {
            p.labels.get(SCALE_SET_LABEL) for p in pods if p.metadata.creation_timestamp < made
        }
        if early := [name for name in scale_sets if name in older]:
            message = (
                f"{where} is newer than the listener of {wording.listing(early, 3)}, "
                "which may have no token for the queue, and then takes no job"
            )
            yield Finding("queue-unread", "warning", message, _RESTART)


def faults(
    client: KubeClient, scale_sets: Iterable[ScaleSet], listener_pods: Sequence[Pod] = ()
) -> Iterator[Finding]:
    readers: dict[fork.Queue, list[str]] = {}
    for scale_set in scale_sets:
        if queue := fork.needed_queue(scale_set):
            readers.setdefault(queue, []).append(scale_set.name)
    for queue, reading in readers.items():
        yield from _faults(client, queue, reading, listener_pods)
