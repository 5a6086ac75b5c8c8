"""One round's snapshot: whatever the checks ask for, read once and side by side."""

import base64
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future
from threading import Lock
from typing import Any, TypeVar

import httpx

from osdc.agents.compactor import store
from osdc.clients.aws.api import Service
from osdc.clients.kube import kinds
from osdc.clients.parallel import in_background
from osdc.cluster import arc_faults, ownership, runner_image
from osdc.cluster.inventory import Inventory, ReleaseKey
from osdc.cluster.live_metadata import LiveMetadata
from osdc.cluster.snapshot import Listing, Snapshot
from osdc.cluster.target import Target
from osdc.model.errors import OsdcError
from osdc.model.findings import Finding
from osdc.model.kube.manifests import Manifest, ObjectKey, by_name, dig
from osdc.model.kube.pods import Pod
from osdc.modules.bundle import Bundle
from osdc.modules.smoke import Skipped

T = TypeVar("T")

_KINDS = {kind.name: kind for kind in kinds.KNOWN.values()}
_QUERY_SECONDS = 30


class Reads:
    """Implements `osdc.modules.smoke.Live`, and has more for the checks that all modules get."""

    def __init__(self, target: Target, bundle: Bundle) -> None:
        self.target = target
        self.client = target.client
        self.on_eks = not target.lacks("AWS")
        self._bundle = bundle
        self._snapshot = Snapshot(target.client)
        self.now = self._snapshot.now
        self._reads: dict[Hashable, Future[Any]] = {}
        self._lock = Lock()

    def once(self, key: Hashable, read: Callable[[], T]) -> T:
        with self._lock:
            if key not in self._reads:
                self._reads[key] = in_background(read)
        result: T = self._reads[key].result()
        return result

    def require_eks(self, needed: str) -> None:
        if cause := self.target.lacks(needed):
            raise Skipped(cause)

    def objects(self, kind: str, namespace: str = "") -> Mapping[str, Manifest]:
        def read() -> dict[str, Manifest]:
            header = {"apiVersion": _KINDS[kind].api_version, "kind": kind}
            listed = Listing(Manifest, _KINDS[kind], namespace).read(self.client)
            return by_name([header | found for found in listed])

        return self.once((kind, namespace), read)

    def find(self, key: ObjectKey) -> Manifest | None:
        namespace = (key.namespace or "default") if _KINDS[key.kind].namespaced else ""
        return self.objects(key.kind, namespace).get(key.name)

    def pods(self, namespace: str) -> list[Pod]:
        listing = Listing(Pod, kinds.POD, namespace)
        return self.once(("pods", namespace), lambda: listing.read(self.client))

    def inventory(self) -> Inventory:
        return self.once("inventory", lambda: Inventory.read(self.client))

    def live(self) -> LiveMetadata:
        def read() -> LiveMetadata:
            live = LiveMetadata(self.client)
            live.cover((m["apiVersion"], ObjectKey.of(m)) for m in self._bundle.objects)
            return live

        return self.once("live", read)

    def releases(self) -> dict[ReleaseKey, ownership.Release]:
        return self.once("releases", lambda: ownership.releases(self.client))

    def secret_names(self, namespace: str) -> set[str]:
        return self.once(
            ("secret names", namespace),
            lambda: {m["name"] for m in self.client.list_metadata(kinds.SECRET, namespace)},
        )

    def secret(self, name: str, namespace: str) -> dict[str, str] | None:
        found = self.once(
            ("secret", name, namespace), lambda: self.client.get(kinds.SECRET, name, namespace)
        )
        return found and {
            key: base64.b64decode(value).decode(errors="replace").strip()
            for key, value in dig(found, "data", default={}).items()
        }

    def aws(self, service: str, operation: str, absent: str = "", **parameters: Any) -> Any:
        self.require_eks("AWS")
        api = self.once(("aws", service), lambda: Service(service, self._bundle.cluster.region))
        # An error without a code is one without an answer, which never means "absent".
        return self.once(
            (service, operation, repr(parameters)),
            lambda: (
                api.find(operation, absent, **parameters)
                if absent
                else api.call(operation, **parameters)
            ),
        )

    def query(self, url: str, expression: str, user: str, password: str) -> list[Any]:
        try:
            answer = httpx.get(
                url, params={"query": expression}, auth=(user, password), timeout=_QUERY_SECONDS
            )
        except httpx.TransportError as error:
            raise Skipped(f"{url} cannot be reached from here: {error}") from error
        try:
            return list(answer.raise_for_status().json()["data"]["result"])
        except (httpx.HTTPStatusError, ValueError, KeyError, TypeError) as error:
            raise OsdcError(
                f"{url} gave no query result, with HTTP {answer.status_code}"
            ) from error

    def why_compactor_is_idle(self, *, dry_run: bool) -> str:
        return store.why_not_cycling(self.client, self.now, dry_run=dry_run)

    def arc_faults(self) -> list[Finding]:
        faults = self.once("arc", lambda: arc_faults.detect(self._snapshot))
        return [fault.finding(self.target.cluster_id) for fault in faults]

    def locked_runner_images(self) -> list[str]:
        return [
            entry.image for entry in self.once("lock", lambda: runner_image.history(self.client))
        ]
