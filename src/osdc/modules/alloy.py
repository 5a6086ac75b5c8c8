"""A release of Grafana Alloy with its configuration, as `monitoring` and `logging` use it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from osdc.config.project import Cluster
from osdc.model.kube import quantities
from osdc.model.kube.manifests import Manifest
from osdc.modules import objects, pods
from osdc.modules.actions import HelmRelease
from osdc.modules.declaration import Rendered

CREDENTIALS = "grafana-cloud-credentials"
PASSWORD_FILE = "/etc/grafana-cloud/password"
"""Alloy reads it at each request, so a rotated password needs no restart."""
PORT = 12345


@dataclass(frozen=True, kw_only=True)
class Alloy:
    name: str
    namespace: str
    config: str
    username_key: str
    password_key: str
    resources: Manifest
    controller: Manifest
    timeout_seconds: int
    env: Mapping[str, Manifest] = field(default_factory=dict)
    process: Mapping[str, Any] = field(default_factory=dict)
    """More values under the chart's `alloy`."""
    values: Mapping[str, Any] = field(default_factory=dict)
    """More values at the top."""

    def render(self, cluster: Cluster) -> Iterator[Rendered]:
        yield objects.config_map(self._config_map, self.namespace, {"config.alloy": self.config})
        yield HelmRelease(
            name=self.name,
            namespace=self.namespace,
            repository="https://grafana.github.io/helm-charts",
            chart="alloy",
            version=cluster.general.alloy_chart_version,
            values=self._chart_values(),
            timeout_seconds=self.timeout_seconds,
            requires_secret=CREDENTIALS,
        )

    @property
    def _config_map(self) -> str:
        return f"{self.name}-config"

    def _chart_values(self) -> Manifest:
        limit_mib = quantities.units(self.resources["limits"]["memory"]) // quantities.MI
        variables: dict[str, str | Manifest] = {
            "GOMEMLIMIT": f"{limit_mib * 85 // 100}MiB",
            "GOMAXPROCS": self.resources["limits"]["cpu"],
            "GRAFANA_CLOUD_USERNAME": pods.secret_key(CREDENTIALS, self.username_key),
            **self.env,
        }
        folder, _, file = PASSWORD_FILE.rpartition("/")
        secret = {"secretName": CREDENTIALS, "items": [{"key": self.password_key, "path": file}]}
        return {
            # Releases would otherwise share the names of their cluster-wide roles.
            "fullnameOverride": self.name,
            "crds": {"create": False},
            "configReloader": {"enabled": False},
            "alloy": {
                "configMap": {"create": False, "name": self._config_map, "key": "config.alloy"},
                "listenAddr": "[::]",
                "listenPort": PORT,
                "enableReporting": False,
                "resources": self.resources,
                "extraEnv": pods.env(variables),
                **self.process,
                "mounts": {
                    **self.process.get("mounts", {}),
                    "extra": [pods.mount("credentials", folder, readOnly=True)],
                },
            },
            "controller": {
                **self.controller,
                "podAnnotations": {"osdc.io/checksum": objects.checksum(self.config)},
                "volumes": {"extra": [{"name": "credentials", "secret": secret}]},
            },
            **self.values,
        }
