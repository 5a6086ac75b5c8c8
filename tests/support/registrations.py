"""Tamper with the scale sets that the sandbox's GitHub knows."""

from osdc.clients.kube import kinds
from osdc.sandbox import marks
from osdc.sandbox.stand_ins.arc.github import REGISTRY


def forget(client, scale_set):
    """Have GitHub lose a scale set. Its listener then crashes until it is registered again."""
    client.patch(kinds.CONFIG_MAP, REGISTRY, {"data": {scale_set: None}}, marks.NAMESPACE)
