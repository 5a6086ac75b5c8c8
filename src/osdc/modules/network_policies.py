"""Builders for NetworkPolicies that limit who may connect to a pod."""

from collections.abc import Mapping, Sequence

from osdc.config.project import Cluster
from osdc.model.manifests import Manifest
from osdc.modules import objects
from osdc.modules.monitoring.settings import MonitoringSettings


def from_namespace(name: str) -> Manifest:
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}}


def from_pods(labels: Mapping[str, str]) -> Manifest:
    """Name pods of the policy's own namespace."""
    return {"podSelector": {"matchLabels": dict(labels)}}


def allow(ports: Sequence[int], *peers: Manifest) -> Manifest:
    """Without `peers`, allow everyone."""
    tcp = [{"protocol": "TCP", "port": port} for port in ports]
    return objects.present({"from": list(peers), "ports": tcp})


def ingress(name: str, namespace: str, labels: Mapping[str, str], *rules: Manifest) -> Manifest:
    """Refuse every connection to the pods with these labels that no rule allows."""
    spec = {**from_pods(labels), "policyTypes": ["Ingress"], "ingress": list(rules)}
    return objects.manifest("networking.k8s.io/v1", "NetworkPolicy", name, namespace, spec=spec)


def from_monitoring(cluster: Cluster) -> Manifest:
    return from_namespace(cluster.settings(MonitoringSettings).namespace)
