"""The only code that changes a node. Each write is conditional on the version that it read."""

import random
from typing import Literal, NamedTuple

import msgspec

from osdc.agents.compactor import snapshot
from osdc.agents.compactor.decisions import TAINT, UNTAINT, Action
from osdc.agents.compactor.records import NodeReader, NodeRecord
from osdc.agents.compactor.scope import Scope
from osdc.agents.compactor.settings import Settings
from osdc.clients import waiting
from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.clients.kube.errors import KubeError
from osdc.model import names
from osdc.model.kube.manifests import Manifest
from osdc.model.kube.taints import Taint

_TRIES = 5
_JITTER_SECONDS = 0.02


class Written(NamedTuple):
    result: Literal["changed", "unchanged", "vanished", "guarded", "dry-run"]
    node: NodeRecord


class NodeWriter:
    def __init__(self, client: KubeClient, settings: Settings, scope: Scope) -> None:
        self.read = NodeReader(settings.taint_key, scope)
        self._client = client
        self._settings = settings
        self._scope = scope

    def write(self, action: Action, node: NodeRecord) -> Written:
        if self._settings.dry_run:
            return Written("dry-run", node)
        name = node.shape.name
        for attempt in range(_TRIES):
            if action in (TAINT, UNTAINT) and snapshot.is_guarded(node.shape):
                return Written("guarded", node)
            if not (change := self._change(action, node)):
                return Written("unchanged", node)
            change.setdefault("metadata", {})["resourceVersion"] = node.version
            try:
                return Written("changed", self.read(self._client.patch(kinds.NODE, name, change)))
            except KubeError as error:
                if error.status not in (404, 409):
                    raise
            waiting.clock.sleep(random.uniform(0, _JITTER_SECONDS * attempt))
            live = self._client.get(kinds.NODE, name)
            if live is None or live["metadata"]["uid"] != node.uid:
                return Written("vanished", node)
            node = self.read(live)
        raise KubeError(f"another writer changed the node before each of {_TRIES} tries", 409)

    def _change(self, action: Action, node: NodeRecord) -> Manifest:
        others = msgspec.to_builtins(node.other_taints)
        if action == TAINT and not node.tainted:
            ours = Taint(self._settings.taint_key, "true").to_manifest()
            return {"spec": {"taints": [*others, ours]}}
        if action == UNTAINT and node.tainted:
            return {"spec": {"taints": others or None}}
        if action == "reserve" and not (node.reserved and node.do_not_disrupt):
            foreign = node.do_not_disrupt is not None
            return self._annotate("true", foreign=foreign, value=node.do_not_disrupt or "true")
        if action == "release" and node.reserved:
            ours_to_remove = node.do_not_disrupt == "true" and not node.do_not_disrupt_is_foreign
            return self._annotate(
                None, foreign=False, value=None if ours_to_remove else node.do_not_disrupt
            )
        return {}

    def _annotate(self, reserved: str | None, *, foreign: bool, value: str | None) -> Manifest:
        annotations = {
            self._scope.reserved_annotation: reserved,
            self._scope.foreign_do_not_disrupt_annotation: "true" if foreign else None,
            names.DO_NOT_DISRUPT: value,
        }
        return {"metadata": {"annotations": annotations}}
