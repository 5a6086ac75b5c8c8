"""The cluster as the stand-ins see it: watched copies that already show their own writes."""

import logging
import math
import queue
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import msgspec

from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.clients.kube.errors import KubeError
from osdc.clients.kube.kinds import Kind
from osdc.clients.kube.mirror import Key, Mirror
from osdc.model.kube import times
from osdc.model.kube.manifests import Manifest, being_deleted, dig
from osdc.model.kube.pods import Pod, Template
from osdc.model.kube.views import Named, Status
from osdc.model.kube.workloads import Workload
from osdc.modules import objects
from osdc.sandbox import marks

V = TypeVar("V", bound=Named)
Subject = Manifest | Named
"""An object, or a view of it that the world gave out."""

log = logging.getLogger("stand-ins")

SLOW_START = 30
"""Seconds in which a pod starts, even on a busy machine."""

_FIELD_MANAGER = "osdc-sandbox-stand-in"
_LONGEST_GATHER_SECONDS = 0.05
_RETRY_SECONDS = 1.0
_WATCH_SECONDS = 300
_RACES = {404, 409}


class Obstacle(NamedTuple):
    """Why a pod or a job waits."""

    text: str
    lasting: bool = True
    """Whether it stays until someone changes the cluster."""
    doubt_seconds: float = 3
    """For so long, a rollout or a race could look the same."""


def _decode(kind: Kind, raw: bytes | msgspec.Raw) -> Manifest:
    found: Manifest = msgspec.json.decode(raw)
    found["metadata"].pop("managedFields", None)
    return found | {"apiVersion": kind.api_version, "kind": kind.name}


def _key(found: Manifest) -> Key:
    return found["metadata"].get("namespace", ""), found["metadata"]["name"]


def _uid(found: Manifest) -> str:
    return str(found["metadata"]["uid"])


def version(found: Manifest) -> int:
    """Return etcd's revision. Other API servers promise no order."""
    return int(found["metadata"]["resourceVersion"])


def stamp() -> str:
    return times.timestamp(time.time())


def conditions(before: Status, states: Mapping[str, bool], **details: str) -> list[Manifest]:
    """Build conditions. One that stays as it is keeps its time."""
    built = []
    for type_, holds in states.items():
        old, status = before.condition(type_), str(holds)
        since = (old.status == status and old.last_transition_time) or stamp()
        built.append({"type": type_, "status": status, "lastTransitionTime": since, **details})
    return built


def made_by(
    stand_in: str, kind: Kind, metadata: Manifest, *, parent: Manifest | None = None, **body: Any
) -> Manifest:
    """Build an object that says which stand-in made it."""
    notes = {**metadata.get("annotations", {}), marks.STAND_IN: stand_in}
    whole = {**metadata, "annotations": notes}
    if parent:
        reference = {key: parent[key] for key in ("apiVersion", "kind")}
        reference |= {key: parent["metadata"][key] for key in ("name", "uid")}
        whole["ownerReferences"] = [{**reference, "controller": True}]
    header = {"apiVersion": kind.api_version, "kind": kind.name}
    return {**header, "metadata": objects.present(whole), **body}


class World:
    """For one thread. A stand-in looks at all of it on each pass, and so keeps little state."""

    def __init__(self, client: KubeClient, watched: Iterable[Kind]) -> None:
        self.client = client
        self.now = time.time()
        self.obstacles: dict[str, Obstacle] = {}
        """By the uid of a pod: what this pass has found in its way."""
        self._alarm = 0.0
        self._cpu_before_pass = time.thread_time()
        self._complaints: dict[str, str] = {}
        self._changes: queue.SimpleQueue[tuple[Manifest | None, Manifest | None]]
        self._changes = queue.SimpleQueue()
        self._objects: dict[str, dict[Key, Manifest]] = {}
        self._views: dict[str, tuple[Manifest, Any]] = {}
        """By uid: the latest view, and the copy that it was made from."""
        self._mirrors = [
            Mirror(
                client,
                kind,
                partial(_decode, kind),
                on_change=lambda old, new: self._changes.put((old, new)),
                watch_seconds=_WATCH_SECONDS,
            )
            for kind in watched
        ]

    def start(self) -> None:
        for mirror in self._mirrors:
            self._objects[mirror.kind.name] = {}
            mirror.start()
        for mirror in self._mirrors:
            mirror.listed.wait()

    def wake(self) -> None:
        """Ask for a pass, from any thread or a signal handler."""
        self._changes.put((None, None))

    def next_pass(self) -> None:
        """Sleep until an object changes or a time asked about in `reached` comes."""
        pause = None if self._alarm == math.inf else max(0, self._alarm - time.time())
        # A job takes five passes to start, so changes gather only as long as a pass is costly.
        gather = min(_LONGEST_GATHER_SECONDS, time.thread_time() - self._cpu_before_pass)
        with suppress(queue.Empty):
            first = self._changes.get(timeout=pause)
            time.sleep(gather)
            self._take(*first)
        self._cpu_before_pass = time.thread_time()
        for _ in range(self._changes.qsize()):
            self._take(*self._changes.get())
        self.now, self._alarm, self.obstacles = time.time(), math.inf, {}

    def reached(self, moment: float) -> bool:
        """Tell whether a time has come. If not, there will be a pass when it does."""
        if moment > self.now:
            self._alarm = min(self._alarm, moment)
        return moment <= self.now

    def _take(self, old: Manifest | None, new: Manifest | None) -> None:
        if new:
            self._keep(new)
        elif old:
            self._drop(old)
            self._views.pop(_uid(old), None)

    def _keep(self, new: Manifest) -> Manifest:
        store = self._objects.get(new["kind"], {})
        known = store.get(_key(new))
        if known is None or version(known) <= version(new):
            store[_key(new)] = new
        return new

    def _drop(self, old: Manifest) -> None:
        store = self._objects[old["kind"]]
        if dig(store.get(_key(old)), "metadata", "uid") == _uid(old):
            del store[_key(old)]

    def all(self, kind: Kind) -> list[Manifest]:
        return list(self._objects[kind.name].values())

    def get(self, kind: Kind, name: str, namespace: str = "") -> Manifest | None:
        return self._objects[kind.name].get((namespace, name))

    def view(self, shape: type[V], found: Manifest) -> V:
        """View an object. Most are the same from pass to pass, and so is their view."""
        source, view = self._views.get(_uid(found), (None, None))
        if source is not found or not isinstance(view, shape):
            view = shape.of(found)
            self._views[_uid(found)] = found, view
        return view

    def views(self, shape: type[V], kind: Kind) -> list[V]:
        viewed = []
        for found in self.all(kind):
            try:
                viewed.append(self.view(shape, found))
            except msgspec.ValidationError as error:
                self._complain(found, error)
        return viewed

    def find(self, shape: type[V], kind: Kind, name: str, namespace: str = "") -> V | None:
        found = self.get(kind, name, namespace)
        return self.view(shape, found) if found else None

    def whole(self, subject: Subject) -> Manifest:
        """Return the object behind a view, for the fields that are only copied."""
        return self._views[subject.uid][0] if isinstance(subject, Named) else subject

    def template(self, pod: Pod) -> Template:
        return Template(self.whole(pod)["spec"])

    def outage(self, deployment: str, namespace: str) -> Obstacle | None:
        """Tell if a controller is deployed but has no ready pod. Its stand-in then rests."""
        found = self.find(Workload, kinds.DEPLOYMENT, deployment, namespace)
        if not found or found.serves:
            return None
        if not found.spec.replicas:
            return Obstacle(f"the Deployment {deployment} is scaled to 0")
        return Obstacle(f"the Deployment {deployment} has no ready pod", doubt_seconds=SLOW_START)

    @contextmanager
    def handling(self, subject: Subject) -> Iterator[None]:
        """Keep one object's trouble from stopping the work on the others."""
        try:
            yield
        except Exception as error:  # A schemaless CRD lets any shape in.
            self._complain(self.whole(subject), error)

    def _complain(self, subject: Manifest, error: Exception) -> None:
        if isinstance(error, KubeError):
            self.reached(time.time() + _RETRY_SECONDS)
        name = f"{subject['kind']} {subject['metadata']['name']}"
        if self._complaints.get(name) != str(error):
            self._complaints[name] = str(error)
            race = isinstance(error, KubeError) and error.status in _RACES
            level = logging.INFO if race else logging.WARNING
            log.log(level, "%s: %s", name, error, exc_info=not isinstance(error, KubeError))

    def _send(self, method: str, path: str, body: object, headers: Mapping[str, str]) -> bytes:
        params = {"fieldManager": _FIELD_MANAGER, "fieldValidation": "Strict"}
        return self.client.transport.request(
            method, path, params=params, body=body, headers=headers
        )

    def create(self, manifest: Manifest, *, user: str = "") -> Manifest:
        """Create an object, if a user is given with only that one's rights."""
        kind = self.client.kind_of(manifest)
        path = kind.path(manifest["metadata"].get("namespace", ""))
        headers = {"Impersonate-User": user} if user else {}
        return self._keep(_decode(kind, self._send("POST", path, manifest, headers)))

    def patch(self, subject: Subject, change: Manifest, subresource: str = "") -> Manifest:
        """Send a merge patch. It never reaches another object of the same name."""
        found = self.whole(subject)
        kind = self.client.kind_of(found)
        body = {**change, "metadata": {"uid": _uid(found), **change.get("metadata", {})}}
        headers = {"Content-Type": "application/merge-patch+json"}
        try:
            answer = self._send("PATCH", kind.path(*_key(found), subresource), body, headers)
        except KubeError as error:
            if error.status == 404:
                self._drop(found)
            raise
        return self._keep(_decode(kind, answer))

    def replace_list(self, subject: Subject, section: str, key: str, items: list[Any]) -> Manifest:
        """Replace a list that others write too. A rival's write makes this fail with 409."""
        change: Manifest = {"metadata": {"resourceVersion": str(version(self.whole(subject)))}}
        change.setdefault(section, {})[key] = items
        return self.patch(subject, change)

    def release(self, subject: Subject, *finalizers: str) -> None:
        found = self.whole(subject)
        held = found["metadata"].get("finalizers", [])
        if (kept := [name for name in held if name not in finalizers]) != held:
            self.replace_list(found, "metadata", "finalizers", kept)

    def set_status(self, subject: Subject, status: Manifest) -> Manifest:
        """Write these fields of the status, if any of them differs."""
        found = self.whole(subject)
        if all(dig(found, "status", key) == value for key, value in status.items()):
            return found
        return self.patch(found, {"status": status}, "status")

    def delete(self, subject: Subject, *, at_once: bool = False) -> None:
        found = self.whole(subject)
        metadata = found["metadata"]
        if being_deleted(found) and not (at_once and metadata.get("deletionGracePeriodSeconds")):
            return
        namespace, name = _key(found)
        grace = 0 if at_once else None
        if not self.client.delete(
            self.client.kind_of(found), name, namespace, uid=metadata["uid"], grace_seconds=grace
        ):
            self._drop(found)
        self._note_deletion(found)

    def evict(self, subject: Subject) -> None:
        """Delete a pod if its disruption budget allows. If not, this fails with 429."""
        pod = self.whole(subject)
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": _key(pod)[1]}}
        self._send("POST", kinds.POD.path(*_key(pod), "eviction"), body, {})
        self._note_deletion(pod)

    def _note_deletion(self, found: Manifest) -> None:
        # Until the watch brings the real values.
        pending = {"deletionTimestamp": stamp(), "deletionGracePeriodSeconds": 0}
        for copy in (found, self._objects[found["kind"]].get(_key(found))):
            if copy and _uid(copy) == _uid(found):
                copy["metadata"].update(pending)
        if viewed := self._views.get(_uid(found)):
            viewed[1].metadata.deletion_timestamp = stamp()
