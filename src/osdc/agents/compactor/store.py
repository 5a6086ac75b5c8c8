"""The ConfigMap that replicas share: the leader's memory, and who is ready to lead."""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from osdc.agents.compactor import scope
from osdc.agents.compactor.memory import Memory
from osdc.clients.kube import kinds, lease
from osdc.clients.kube.client import KubeClient
from osdc.clients.kube.errors import KubeError
from osdc.model.kube import times
from osdc.model.kube.manifests import Manifest, dig

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
STATE_KEY = "state.json"
READY_SECONDS = 15
"""How long a replica's word that it is ready holds."""
STOPPED_CYCLING_SECONDS = 120

_REPLICA_PREFIX = "ready."
_FORGOTTEN_SECONDS = 600


class State(msgspec.Struct, frozen=True):
    version: int
    cycled_at: float = 0.0
    """When a cycle last succeeded."""
    memory: Memory = Memory()


class Store:
    def __init__(self, client: KubeClient, namespace: str, *, dry_run: bool) -> None:
        self._client = client
        self._namespace = namespace
        self._name = scope.state_name(dry_run=dry_run)

    def load(self) -> State:
        """Read the state. One that cannot be understood must not keep the compactor down."""
        config_map = self._client.get(kinds.CONFIG_MAP, self._name, self._namespace)
        if text := dig(config_map, "data", STATE_KEY):
            try:
                state = msgspec.json.decode(text, type=State)
                if state.version <= FORMAT_VERSION:
                    return state
                cause = "a newer osdc wrote it"
            except msgspec.DecodeError as error:
                cause = str(error)
            where = f"{self._namespace}/{self._name}"
            log.warning("ignoring the peaks and cooldowns in the ConfigMap %s: %s", where, cause)
        return State(FORMAT_VERSION)

    def save(self, memory: Memory, cycled_at: float) -> None:
        state = State(FORMAT_VERSION, cycled_at, memory)
        self._merge({STATE_KEY: msgspec.json.encode(state).decode()})

    def announce(self, identity: str, *, ready: bool) -> dict[str, float]:
        """Say whether we are ready, and return when each other ready replica last said so.

        Both are one request, so of two replicas that leave together one sees the other gone.
        """
        now = time.time()
        own = _REPLICA_PREFIX + identity
        data = self._merge({own: times.micro_timestamp(now) if ready else None})
        others = {key: _time(text) for key, text in data.items() if _is_replica(key, own)}
        if long_gone := [key for key, at in others.items() if abs(now - at) > _FORGOTTEN_SECONDS]:
            self._merge(dict.fromkeys(long_gone))
        return {
            key.removeprefix(_REPLICA_PREFIX): at
            for key, at in others.items()
            if abs(now - at) < READY_SECONDS
        }

    def _merge(self, data: Mapping[str, str | None]) -> dict[str, str]:
        def patch() -> Manifest:
            return self._client.patch(kinds.CONFIG_MAP, self._name, {"data": data}, self._namespace)

        try:
            return dict(patch().get("data") or {})
        except KubeError as error:
            if error.status != 404:
                raise
        # Unlike a POST, an apply can be granted for this one name.
        metadata = {"name": self._name, "namespace": self._namespace}
        self._client.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
        return dict(patch().get("data") or {})


def _is_replica(key: str, own: str) -> bool:
    return key.startswith(_REPLICA_PREFIX) and key != own


def _time(text: str) -> float:
    with suppress(ValueError):
        return times.parse_timestamp(text)
    return 0.0


def why_not_cycling(client: KubeClient, now: float, *, dry_run: bool) -> str:
    """Say, from the API alone, what is wrong with the deployed compactor, if anything."""
    name = scope.lease_name(dry_run=dry_run)
    leader = lease.holding(client.get(kinds.LEASE, name, scope.NAMESPACE) or {})
    cycled_at = Store(client, scope.NAMESPACE, dry_run=dry_run).load().cycled_at
    if now - cycled_at <= STOPPED_CYCLING_SECONDS and leader and leader.lapses_at > now:
        return ""
    last = (
        f"its last successful cycle was {times.readable_duration(max(0, now - cycled_at))} ago"
        if cycled_at
        else "it has not yet completed a cycle"
    )
    if leader is None:
        return f"no replica holds the Lease {scope.NAMESPACE}/{name}, and {last}"
    if leader.lapses_at <= now:
        silence = times.readable_duration(now - leader.renewed_at)
        return f"its leader {leader.holder} has not renewed the Lease for {silence}, and {last}"
    return f"{leader.holder} leads, but {last}"
