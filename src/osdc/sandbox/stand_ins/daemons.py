"""What really runs of a DaemonSet. Every stand-in node gets its pod, and there is one real node."""

from collections.abc import Iterator

from osdc.agents.node_init.taint_remover import awaits_registration
from osdc.clients.kube import kinds
from osdc.model import names
from osdc.model.kube.manifests import Manifest, dig
from osdc.modules.node_init.daemons import TAINT_REMOVER
from osdc.sandbox import marks
from osdc.sandbox.node import agents
from osdc.sandbox.stand_ins import reading
from osdc.sandbox.stand_ins.world import World

_KEPT = ("nodeName", "serviceAccountName", "hostNetwork", "securityContext", "tolerations")
# A burst of new nodes must leave the machine to the jobs that can already run.
_MOST_STARTING = 4


def taints_cleared_by(pod: Manifest) -> list[str]:
    return reading.annotations(pod).get(names.CLEARS_TAINT, "").replace(",", " ").split()


def _containers(pod: Manifest) -> list[Manifest]:
    return [*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]]


def _has_power(container: Manifest) -> bool:
    rights = container.get("securityContext", {})
    return bool(rights.get("privileged") or dig(rights, "capabilities", "add"))


def stays_pretended(world: World, pod: Manifest) -> bool:
    """Tell whether a DaemonSet's pod must not run, even if the real node has its images."""
    if not reading.is_daemon(pod):
        return False
    if pod["spec"].get("hostPID") or any(map(_has_power, _containers(pod))):
        return True
    # A second janitor would only tend the same containerd.
    return any(container["image"] == agents.IMAGE for container in _containers(pod)) and any(
        reading.owner(other, "uid") == reading.owner(pod, "uid")
        and marks.REAL in reading.labels(other)
        and not reading.deleting(other)
        for other in world.all(kinds.POD)
    )


def _remover(pod: Manifest) -> Manifest | None:
    """Build a pod of nothing but the init container in which this one clears its taint."""
    for container in pod["spec"].get("initContainers", ()):
        if container.get("command", [])[:2] != ["python3", TAINT_REMOVER] or _has_power(container):
            continue
        mounted = {mount["name"] for mount in container.get("volumeMounts", ())}
        spec = {key: pod["spec"][key] for key in _KEPT if key in pod["spec"]} | {
            "restartPolicy": "OnFailure",
            "terminationGracePeriodSeconds": 1,
            "containers": [{**container, "image": agents.IMAGE}],
            "volumes": [v for v in pod["spec"].get("volumes", ()) if v["name"] in mounted],
        }
        metadata = {
            "name": f"{reading.name(pod)}-{container['name']}",
            "namespace": reading.namespace(pod),
            "annotations": {names.CLEARS_TAINT: reading.annotations(pod)[names.CLEARS_TAINT]},
        }
        return reading.made_by("kubelet", kinds.POD, metadata, parent=pod, spec=spec)
    return None


def _start(world: World, remover: Manifest) -> None:
    """Like the init container that it is, a remover that has finished never runs again."""
    if world.get(kinds.POD, reading.name(remover), reading.namespace(remover)):
        return
    starting = sum(
        reading.owner(pod, "kind") == "Pod"
        and reading.phase(pod) == "Pending"
        and bool(taints_cleared_by(pod))
        for pod in world.all(kinds.POD)
    )
    if starting < _MOST_STARTING:
        world.create(remover)


def _pretend_cleared(
    world: World, node: Manifest, running: list[Manifest], really: bool
) -> Iterator[str]:
    present = {taint["key"] for taint in dig(node, "spec", "taints", default=())}
    for pod in running:
        if keys := present.intersection(taints_cleared_by(pod)):
            if really and (remover := _remover(pod)):
                with world.handling(pod):
                    _start(world, remover)
            elif not awaits_registration(node):
                yield from keys


def clear_taints(world: World, node: Manifest, running: list[Manifest], *, really: bool) -> None:
    """Act for a node's pretended pods: start their taint removers for real, or play them."""
    if cleared := set(_pretend_cleared(world, node, running, really)):
        kept = [taint for taint in node["spec"]["taints"] if taint["key"] not in cleared]
        world.replace_list(node, "spec", "taints", kept)
