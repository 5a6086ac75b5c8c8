"""The few fields of pods and nodes that the plan needs, read straight from their JSON."""

import sys
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct

from osdc.agents.compactor.scope import Scope
from osdc.model import names
from osdc.model.kube import times
from osdc.model.kube.manifests import Manifest
from osdc.model.kube.resources import Resources
from osdc.model.kube.scheduling import NodeShape, PodShape

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
PLACEHOLDER = "osdc.io/placeholder"

_NULL = Raw(b"null")
_ONE_PER_NODE = ("DaemonSet", "Node")
_VOLUME_WORDS = ("persistentvolumeclaim", "bound")


class _Owner(Struct, gc=False):
    kind: str


class _Labels(Struct, gc=False):
    placeholder: str | None = msgspec.field(name=PLACEHOLDER, default=None)


class _PodMetadata(Struct, rename="camel", gc=False):
    name: str
    namespace: str
    creation_timestamp: str
    deletion_timestamp: str | None = None
    owner_references: list[_Owner] = []
    labels: _Labels | None = None


class _Container(Struct, rename="camel", gc=False):
    resources: Raw = _NULL
    restart_policy: str = ""


class _PodSpec(Struct, rename="camel", gc=False):
    containers: list[_Container]
    init_containers: list[_Container] = []
    resources: Raw = _NULL
    overhead: Raw = _NULL
    tolerations: Raw = _NULL
    node_selector: Raw = _NULL
    affinity: Raw = _NULL
    node_name: str = ""
    scheduling_gates: list[Raw] = []


class _Condition(Struct, gc=False):
    type: str
    status: str = ""
    message: str = ""


class _PodStatus(Struct, rename="camel", gc=False):
    phase: str = "Pending"
    start_time: str | None = None
    conditions: list[_Condition] = []


class _Pod(Struct, gc=False):
    metadata: _PodMetadata
    spec: _PodSpec
    status: _PodStatus = msgspec.field(default_factory=_PodStatus)


class PodRecord(NamedTuple):
    namespace: str
    name: str
    node: str
    shape: PodShape
    daemon: bool
    placeholder: bool
    since: float
    """When it started; until then, when it was created."""
    refused: bool
    """The scheduler has found no node for it."""


_decode_pod = msgspec.json.Decoder(_Pod).decode


@lru_cache(maxsize=2048)
def _shape(spec: bytes) -> PodShape:
    return PodShape.parse(msgspec.json.decode(spec))


def read_pod(raw: Raw) -> PodRecord | None:
    """Return None for a pod that is no load and waits for no node."""
    pod = _decode_pod(raw)
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    if metadata.deletion_timestamp or status.phase in ("Succeeded", "Failed"):
        return None
    daemon = any(owner.kind in _ONE_PER_NODE for owner in metadata.owner_references)
    refusals = [
        c.message.lower()
        for c in status.conditions
        if (c.type, c.status) == ("PodScheduled", "False")
    ]
    node = sys.intern(spec.node_name)
    awaits_volume = any(word in message for message in refusals for word in _VOLUME_WORDS)
    if not node and (daemon or spec.scheduling_gates or awaits_volume or status.phase != "Pending"):
        return None
    # Without what differs from node to node, equal pods share one shape.
    spec.node_name = ""
    if daemon:
        spec.affinity = _NULL
    since = times.parse_timestamp(status.start_time or metadata.creation_timestamp)
    shape = _shape(msgspec.json.encode(spec))
    namespace = sys.intern(metadata.namespace)
    warm = bool(metadata.labels and metadata.labels.placeholder)
    return PodRecord(namespace, metadata.name, node, shape, daemon, warm, since, bool(refusals))


class _NodeMetadata(Struct, rename="camel"):
    name: str
    uid: str
    resource_version: str
    creation_timestamp: str
    deletion_timestamp: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class _NodeStatus(Struct):
    allocatable: dict[str, str] = {}


class _Node(Struct):
    metadata: _NodeMetadata
    spec: dict[str, Any] = {}
    status: _NodeStatus = msgspec.field(default_factory=_NodeStatus)


class NodeRecord(NamedTuple):
    shape: NodeShape
    """Without our taint."""
    uid: str
    version: str
    created_at: float
    deleting: bool
    other_taints: list[Manifest]
    """As the server holds them, so that writing them back loses no field."""
    closed: bool
    reserved: bool
    shield: str | None
    """The value of `do-not-disrupt`."""
    shield_is_foreign: bool


@dataclass(frozen=True)
class NodeReader:
    taint_key: str
    scope: Scope

    def __call__(self, source: Raw | Manifest) -> NodeRecord:
        if isinstance(source, dict):
            node = msgspec.convert(source, _Node)
        else:
            node = msgspec.json.decode(source, type=_Node)
        metadata, annotations = node.metadata, node.metadata.annotations
        taints = node.spec.get("taints") or []
        others = [taint for taint in taints if taint["key"] != self.taint_key]
        labels = {sys.intern(key): sys.intern(value) for key, value in metadata.labels.items()}
        shape = NodeShape.parse(
            {
                "metadata": {"name": metadata.name, "labels": labels},
                "spec": {**node.spec, "taints": others},
            }
        )
        return NodeRecord(
            shape._replace(allocatable=Resources.parse(node.status.allocatable)),
            metadata.uid,
            metadata.resource_version,
            times.parse_timestamp(metadata.creation_timestamp),
            deleting=bool(metadata.deletion_timestamp),
            other_taints=others,
            closed=len(others) < len(taints),
            reserved=self.scope.reserved_annotation in annotations,
            shield=annotations.get(names.DO_NOT_DISRUPT),
            shield_is_foreign=self.scope.foreign_shield_annotation in annotations,
        )


class _Name(Struct, rename="camel"):
    name: str
    deletion_timestamp: str | None = None


class _Named(Struct):
    metadata: _Name


def read_name(raw: Raw) -> str:
    return msgspec.json.decode(raw, type=_Named).metadata.name


def read_name_if_terminating(raw: Raw) -> str | None:
    metadata = msgspec.json.decode(raw, type=_Named).metadata
    return metadata.name if metadata.deletion_timestamp else None
