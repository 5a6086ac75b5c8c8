"""What the typed views of all kinds share. A view decodes the fields that it names, no others."""

import msgspec

from osdc.model.kube import times


class View(msgspec.Struct, rename="camel", gc=False):
    pass


class Reference(View):
    kind: str = ""
    name: str = ""


class Metadata(View):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    creation_timestamp: str = ""
    deletion_timestamp: str = ""
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[Reference, ...] = ()

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def age(self, now: float) -> float:
        return since(self.creation_timestamp, now)

    def owner(self, kind: str) -> str:
        return next((owner.name for owner in self.owner_references if owner.kind == kind), "")


def since(timestamp: str, now: float) -> float:
    return max(0.0, now - times.parse_timestamp(timestamp))


class Condition(View):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class Status(View):
    conditions: tuple[Condition, ...] = ()

    def condition(self, name: str) -> Condition:
        """Return a condition. One that nobody has set has no status."""
        return next((found for found in self.conditions if found.type == name), Condition())


class Named(View):
    metadata: Metadata

    @property
    def name(self) -> str:
        return self.metadata.name


class Event(Named):
    involved_object: Reference = msgspec.field(default_factory=Reference)
    reason: str = ""
    message: str = ""
    last_timestamp: str | None = None

    def age(self, now: float) -> float:
        return since(self.last_timestamp or self.metadata.creation_timestamp, now)
