"""The alerts of `assets/alerts.yaml`, as PrometheusRules."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from string import Template

import yaml

from osdc.model.kube.manifests import Manifest
from osdc.model.yaml_loader import SafeLoader
from osdc.modules import objects
from osdc.modules.declaration import asset
from osdc.modules.monitoring.monitors import API_VERSION
from osdc.modules.monitoring.settings import MonitoringSettings


@cache
def _by_module() -> dict[str, list[dict[str, str]]]:
    return dict(yaml.load(asset(__file__, "alerts.yaml"), SafeLoader))


def rules(
    settings: MonitoringSettings, running: Collection[str], control_plane: Sequence[str]
) -> Iterator[Manifest]:
    for module, alerts in _by_module().items():
        if module not in running:
            continue
        group = [
            {
                "alert": alert["alert"],
                "expr": Template(alert["expr"]).substitute(control_plane="|".join(control_plane)),
                "for": alert["for"],
                "labels": {**settings.alert_labels, "severity": alert["severity"]},
                "annotations": {key: alert[key] for key in ("summary", "description")},
            }
            for alert in alerts
        ]
        spec = {"groups": [{"name": module, "rules": group}]}
        yield objects.manifest(
            API_VERSION, "PrometheusRule", f"{module}-alerts", settings.namespace, spec=spec
        )
