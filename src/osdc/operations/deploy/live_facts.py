"""The facts of the last deploy, kept in the cluster so that reading them needs no AWS."""

from osdc.modules.facts import Facts
from osdc.operations import records
from osdc.operations.target import Target

_RECORD = "osdc-facts"


def read(target: Target) -> Facts:
    record = records.read(target.client, _RECORD) or {}
    return Facts(record.get("facts", {}), use_samples=target.kind == "sandbox")


def write(target: Target, facts: Facts) -> None:
    if read(target).known != facts.known:
        records.write(target.client, "facts", _RECORD, {"facts": dict(facts.known)})
