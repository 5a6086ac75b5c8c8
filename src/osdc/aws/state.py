"""Where a root's state is, and what it holds. Reading it needs no OpenTofu and takes no lock."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from osdc.clients.aws.api import AwsError
from osdc.config.project import Cluster
from osdc.model.errors import OsdcError
from osdc.project.tofu_roots import key_of, store_of


@dataclass(frozen=True)
class Outputs:
    """Keyed `<root>.<output>`. What is not a string is JSON."""

    facts: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict, repr=False)


class Resource(NamedTuple):
    """One instance of a managed resource."""

    block: str
    """The address of its block, such as `module.vpc.aws_subnet.private`."""
    type: str
    instance: dict[str, Any]

    @property
    def attributes(self) -> dict[str, Any]:
        return dict(self.instance["attributes"])


@dataclass(frozen=True)
class State:
    content: bytes = field(default=b"", repr=False)
    document: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def is_empty(self) -> bool:
        return not any(self.resources()) and "encrypted_data" not in self.document

    def resources(self, of_type: str = "") -> Iterator[Resource]:
        for block in self.document.get("resources", ()):
            if block["mode"] == "managed" and of_type in {"", block["type"]}:
                address = ".".join(
                    filter(None, (block.get("module"), block["type"], block["name"]))
                )
                yield from (Resource(address, block["type"], one) for one in block["instances"])

    def output(self, name: str) -> Any:
        return self.document.get("outputs", {}).get(name, {}).get("value")

    def outputs(self, root_name: str) -> Outputs:
        outputs = Outputs()
        for name, output in self.document.get("outputs", {}).items():
            value = output["value"]
            kept = outputs.secrets if output.get("sensitive") else outputs.facts
            kept[f"{root_name}.{name}"] = value if isinstance(value, str) else json.dumps(value)
        return outputs


def missing_bucket(cluster: Cluster) -> OsdcError:
    return OsdcError(
        f"the state bucket {cluster.state_bucket} does not exist; run `osdc bootstrap {cluster.id}`"
    )


def read(cluster: Cluster, root_name: str) -> State:
    """Return a root's state, which is empty if the root was never applied."""
    key = key_of(cluster, root_name)
    try:
        content = store_of(cluster).read(key)
    except AwsError as error:
        if error.code == "NoSuchBucket":
            raise missing_bucket(cluster) from error
        raise
    try:
        return State(content, dict(json.loads(content))) if content else State()
    except (TypeError, ValueError):
        raise OsdcError(
            f"s3://{cluster.state_bucket}/{key} is not an OpenTofu state; "
            "restore an earlier version of that object"
        ) from None
