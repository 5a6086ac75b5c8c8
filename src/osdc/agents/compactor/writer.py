"""The only code that changes a node. Each write is conditional on the version that it read."""

import random
import time
from typing import Literal, NamedTuple

from osdc.agents.compactor import snapshot
from osdc.agents.compactor.decisions import Action
from osdc.agents.compactor.records import NodeReader, NodeRecord
from osdc.agents.compactor.scope import Scope
from osdc.agents.compactor.settings import Settings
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
            if action in ("close", "reopen") and snapshot.is_guarded(node.shape):
                return Written("guarded", node)
            if not (change := self._change(action, node)):
                return Written("unchanged", node)
            change.setdefault("metadata", {})["resourceVersion"] = node.version
            try:
                return Written("changed", self.read(self._client.patch(kinds.NODE, name, change)))
            except KubeError as error:
                if error.status not in (404, 409):
                    raise
            time.sleep(random.uniform(0, _JITTER_SECONDS * attempt))
            live = self._client.get(kinds.NODE, name)
            if live is None or live["metadata"]["uid"] != node.uid:
                return Written("vanished", node)
            node = self.read(live)
        raise KubeError(f"another writer changed the node before each of {_TRIES} tries", 409)

    def _change(self, action: Action, node: NodeRecord) -> Manifest:
        if action == "close" and not node.closed:
            ours = Taint(self._settings.taint_key, "true").to_manifest()
            return {"spec": {"taints": [*node.other_taints, ours]}}
        if action == "reopen" and node.closed:
            return {"spec": {"taints": node.other_taints or None}}
        if action == "reserve" and not (node.reserved and node.shield):
            foreign = node.shield is not None
            return self._annotate("true", foreign=foreign, shield=node.shield or "true")
        if action == "release" and node.reserved:
            ours_to_remove = node.shield == "true" and not node.shield_is_foreign
            return self._annotate(
                None, foreign=False, shield=None if ours_to_remove else node.shield
            )
        return {}

    def _annotate(self, reserved: str | None, *, foreign: bool, shield: str | None) -> Manifest:
        annotations = {
            self._scope.reserved_annotation: reserved,
            self._scope.foreign_shield_annotation: "true" if foreign else None,
            names.DO_NOT_DISRUPT: shield,
        }
        return {"metadata": {"annotations": annotations}}
