"""What really runs of a DaemonSet. Every stand-in node gets its pod, and there is one real node."""

import msgspec

from osdc.agents.node_init.taint_remover import awaits_registration
from osdc.clients.kube import kinds
from osdc.model import names, startup_taints
from osdc.model.kube.manifests import Manifest, dig
from osdc.model.kube.nodes import Node
from osdc.model.kube.pods import Pod
from osdc.modules.node_init.daemons import TAINT_REMOVER
from osdc.sandbox import marks
from osdc.sandbox.node import agents
from osdc.sandbox.stand_ins.world import World, made_by

_KEPT = ("nodeName", "serviceAccountName", "hostNetwork", "securityContext", "tolerations")
# A burst of new nodes must leave the machine to the jobs that can already run.
_MOST_STARTING = 4


def taints_cleared_by(pod: Pod) -> list[str]:
    return startup_taints.cleared_by(pod.annotations, pod.metadata.owner("DaemonSet"))


def _has_power(container: Manifest) -> bool:
    rights = container.get("securityContext", {})
    return bool(rights.get("privileged") or dig(rights, "capabilities", "add"))


def stays_pretended(world: World, pod: Pod) -> bool:
    """Tell whether a DaemonSet's pod must not run, even if the real node has its images."""
    if not pod.is_daemon:
        return False
    template = world.template(pod)
    if template.spec.get("hostPID") or any(map(_has_power, template.containers)):
        return True
    # A second janitor would only tend the same containerd.
    return any(container["image"] == agents.IMAGE for container in template.containers) and any(
        other.metadata.owner_references == pod.metadata.owner_references
        and marks.REAL in other.labels
        and not other.deleting
        for other in world.views(Pod, kinds.POD)
    )


def _remover(world: World, pod: Pod) -> Manifest | None:
    """Build a pod of nothing but the init container in which this one clears its taint."""
    written = world.template(pod).spec
    for container in written.get("initContainers", ()):
        if container.get("command", [])[:2] != ["python3", TAINT_REMOVER] or _has_power(container):
            continue
        mounted = {mount["name"] for mount in container.get("volumeMounts", ())}
        spec = {key: written[key] for key in _KEPT if key in written} | {
            "restartPolicy": "OnFailure",
            "terminationGracePeriodSeconds": 1,
            "containers": [{**container, "image": agents.IMAGE}],
            "volumes": [v for v in written.get("volumes", ()) if v["name"] in mounted],
        }
        metadata = {
            "name": f"{pod.name}-{container['name']}",
            "namespace": pod.namespace,
            "annotations": {names.CLEARS_TAINT: ",".join(taints_cleared_by(pod))},
        }
        return made_by("kubelet", kinds.POD, metadata, parent=world.whole(pod), spec=spec)
    return None


def _start(world: World, remover: Manifest) -> None:
    """Like the init container that it is, a remover that has finished never runs again."""
    if world.get(kinds.POD, remover["metadata"]["name"], remover["metadata"]["namespace"]):
        return
    starting = sum(
        bool(pod.metadata.owner("Pod") and pod.status.phase == "Pending" and taints_cleared_by(pod))
        for pod in world.views(Pod, kinds.POD)
    )
    if starting < _MOST_STARTING:
        world.create(remover)


def clear_taints(world: World, node: Node, running: list[Pod], *, really: bool) -> None:
    """Act for a node's pretended pods: start their taint removers for real, or play them."""
    cleared: set[str] = set()
    for pod in running:
        if keys := set(filter(node.taint, taints_cleared_by(pod))):
            if really and (remover := _remover(world, pod)):
                with world.handling(pod):
                    _start(world, remover)
            elif not awaits_registration(world.whole(node)):
                cleared |= keys
    if cleared:
        kept = [taint for taint in node.spec.taints if taint.key not in cleared]
        world.replace_list(node, "spec", "taints", msgspec.to_builtins(kept))
