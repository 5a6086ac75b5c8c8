"""What the compactor keeps of each pod and node: far less than their views hold."""

import sys
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from msgspec import Raw

from osdc.agents.compactor import snapshot
from osdc.agents.compactor.scope import Scope
from osdc.model import names
from osdc.model.kube import resources, times
from osdc.model.kube.manifests import Manifest
from osdc.model.kube.nodes import LiveTaint, Node
from osdc.model.kube.pods import Pod
from osdc.model.kube.resources import NOTHING
from osdc.model.kube.scheduling import NodeShape, PodShape
from osdc.model.kube.views import Named

_VOLUME_WORDS = ("persistentvolumeclaim", "bound")

_decode_pod = msgspec.json.Decoder(Pod).decode
_decode_node = msgspec.json.Decoder(Node).decode
_decode_named = msgspec.json.Decoder(Named).decode


class PodRecord(NamedTuple):
    namespace: str
    name: str
    node: str
    shape: PodShape
    daemon: bool
    placeholder: bool
    terminating: bool
    since: float
    """When it started; until then, when it was created."""
    refused: bool
    """The scheduler has found no node for it."""


def holding(
    shape: NodeShape, created_at: float, bound: Collection[PodRecord], **marks: bool
) -> snapshot.Node:
    """Return a node with these pods as the plan sees it. The simulator's nodes come here too."""
    workload, daemons, terminating, last_start, warm = [], [], NOTHING, 0.0, False
    for _, _, _, pod, daemon, placeholder, leaving, since, _ in bound:
        if leaving:
            terminating = terminating.plus(pod.requests)
        elif daemon:
            daemons.append(pod.requests)
        else:
            workload.append(pod)
            warm |= placeholder
            if since > last_start:
                last_start = since
    return snapshot.Node(
        shape,
        created_at,
        workload,
        daemons=daemons[0] if len(daemons) == 1 else resources.total(daemons),
        terminating=terminating,
        last_pod_start=last_start,
        warm=warm,
        **marks,
    )


def read_pod(raw: Raw) -> PodRecord | None:
    """Return None for a pod that is no load and waits for no node."""
    pod = _decode_pod(raw)
    node, daemon = sys.intern(pod.host), pod.is_daemon
    if not node:
        verdict = pod.status.condition("PodScheduled").message.lower()
        if daemon or not pod.pending or any(word in verdict for word in _VOLUME_WORDS):
            return None
    if daemon:
        # Without the node's name in it, a DaemonSet's pods share one shape.
        pod.spec.affinity = {}
    return PodRecord(
        sys.intern(pod.namespace),
        pod.name,
        node,
        pod.shape,
        daemon,
        pod.is_placeholder,
        terminating=pod.deleting and not pod.reschedulable,
        since=times.parse_timestamp(pod.status.start_time or pod.metadata.creation_timestamp),
        refused=not node and pod.provisionable,
    )


class NodeRecord(NamedTuple):
    shape: NodeShape
    """Without our taint."""
    uid: str
    version: str
    created_at: float
    deleting: bool
    other_taints: tuple[LiveTaint, ...]
    tainted: bool
    reserved: bool
    do_not_disrupt: str | None
    do_not_disrupt_is_foreign: bool


@dataclass(frozen=True)
class NodeReader:
    taint_key: str
    scope: Scope

    def __call__(self, source: Raw | Manifest) -> NodeRecord:
        node = Node.of(source) if isinstance(source, dict) else _decode_node(source)
        metadata, annotations, taints = node.metadata, node.annotations, node.spec.taints
        node.spec.taints = tuple(taint for taint in taints if taint.key != self.taint_key)
        metadata.labels = {sys.intern(key): sys.intern(value) for key, value in node.labels.items()}
        return NodeRecord(
            node.shape,
            node.uid,
            metadata.resource_version,
            times.parse_timestamp(metadata.creation_timestamp),
            deleting=node.deleting,
            other_taints=node.spec.taints,
            tainted=len(node.spec.taints) < len(taints),
            reserved=self.scope.reserved_annotation in annotations,
            do_not_disrupt=annotations.get(names.DO_NOT_DISRUPT),
            do_not_disrupt_is_foreign=self.scope.foreign_do_not_disrupt_annotation in annotations,
        )


def read_name(raw: Raw) -> str:
    return _decode_named(raw).name


def read_name_if_terminating(raw: Raw) -> str | None:
    found = _decode_named(raw)
    return found.name if found.deleting else None
