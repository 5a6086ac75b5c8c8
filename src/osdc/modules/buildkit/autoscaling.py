"""Scale an architecture's builders to the connections that the balancer holds for it."""

from osdc.model.kube.manifests import Manifest
from osdc.modules import objects
from osdc.modules.buildkit import balancer
from osdc.modules.buildkit.resolve import NAMESPACE, Builders, Scaling

# A builder's cache is worth keeping through a lull.
_PATIENCE_SECONDS = 1200


def scaled_object(builders: Builders, scaling: Scaling) -> Manifest:
    scale_down = {
        "stabilizationWindowSeconds": _PATIENCE_SECONDS,
        "selectPolicy": "Max",
        "policies": [
            {"type": "Pods", "value": 10, "periodSeconds": _PATIENCE_SECONDS},
            {"type": "Percent", "value": 20, "periodSeconds": _PATIENCE_SECONDS},
        ],
    }
    demand = {
        "url": balancer.METRICS_URL,
        "format": "prometheus",
        "valueLocation": f'haproxy_backend_current_sessions{{proxy="bk_{builders.arch}"}}',
        "targetValue": "1",
    }
    spec = {
        "scaleTargetRef": {"name": builders.name},
        "minReplicaCount": scaling.minimum,
        "maxReplicaCount": scaling.maximum,
        # A client waits about 20 s, and must be seen in that time.
        "pollingInterval": 10,
        "cooldownPeriod": _PATIENCE_SECONDS,
        "advanced": {"horizontalPodAutoscalerConfig": {"behavior": {"scaleDown": scale_down}}},
        "triggers": [{"type": "metrics-api", "metricType": "AverageValue", "metadata": demand}],
    }
    if scaling.fallback:
        spec["fallback"] = {"failureThreshold": 3, "replicas": scaling.fallback}
    return objects.manifest("keda.sh/v1alpha1", "ScaledObject", builders.name, NAMESPACE, spec=spec)
