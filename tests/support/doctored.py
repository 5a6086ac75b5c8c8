"""A cluster as it once answered, with some of its objects changed in memory."""

import copy
import json

from osdc.clients.kube.errors import KubeError


class Doctored:
    """Stands in for a client's transport. Reads are kept in `answers`; writes go through."""

    def __init__(self, client, answers):
        self._real = client.transport
        self._answers = answers
        self._edits = []
        self.forbidden = None
        self.client = copy.copy(client)
        self.client.transport = self

    def request(self, method, path, **options):
        if method != "GET":
            return self._real.request(method, path, **options)
        if self.forbidden and path.endswith(self.forbidden):
            raise KubeError(f"GET {path} is forbidden", 403)
        key = repr((path, options.get("params"), options.get("headers")))
        if key not in self._answers:
            try:
                self._answers[key] = self._real.request(method, path, **options)
            except KubeError as error:
                self._answers[key] = error
        recorded = self._answers[key]
        answer = recorded if isinstance(recorded, KubeError) else json.loads(recorded)
        for kind, namespace, edit in self._edits:
            if path in {kind.path(), kind.path(namespace)}:
                items = edit(answer["items"] or [])
                selector = options["params"].get("labelSelector", "")
                answer = {**answer, "items": [o for o in items if _selected(o, selector)]}
            elif path.rpartition("/")[0] == kind.path(namespace):
                items = edit([] if isinstance(answer, KubeError) else [answer])
                named = (o for o in items if path.endswith("/" + o["metadata"]["name"]))
                answer = next(named, KubeError("not found", 404))
        if isinstance(answer, KubeError):
            raise answer
        return json.dumps(answer).encode()

    def edit(self, kind, namespace, edit):
        self._edits.append((kind, namespace, edit))

    def add(self, kind, namespace, name, labels=None, annotations=None, **body):
        metadata = {"name": name, "namespace": namespace, "labels": labels or {}}
        metadata |= {"annotations": annotations or {}, "creationTimestamp": "2020-01-01T00:00:00Z"}
        self.drop(kind, namespace, name)
        self.edit(kind, namespace, lambda items: [*items, {"metadata": metadata, **body}])

    def drop(self, kind, namespace, prefix):
        self.edit(kind, namespace, lambda items: [o for o in items if not _named(o, prefix)])

    def merge(self, kind, namespace, prefix, **patch):
        """Apply a merge patch to the objects whose names start with `prefix`."""
        self.edit(
            kind,
            namespace,
            lambda items: [_merged(o, patch) if _named(o, prefix) else o for o in items],
        )


def _selected(found, selector):
    labels = found["metadata"].get("labels", {})
    terms = (term.partition("=") for term in selector.split(",") if term)
    return all(key in labels and value in {"", labels[key]} for key, _, value in terms)


def _named(found, prefix):
    return found["metadata"]["name"].startswith(prefix)


def _merged(old, patch):
    if not isinstance(patch, dict):
        return patch
    old = old if isinstance(old, dict) else {}
    new = {**old, **{key: _merged(old.get(key), value) for key, value in patch.items()}}
    return {key: value for key, value in new.items() if value is not None}
