"""Where the platform's DaemonSets run."""

from osdc.model import names
from osdc.model.resources import GPU
from osdc.model.selectors import Requirement
from osdc.modules import pods

WORKERS = (
    Requirement(names.WORKLOAD_TYPE, "In", (names.RUNNER_WORKLOAD, names.BUILDKIT_WORKLOAD)),
)

AFTER_STARTUP = [
    pods.tolerate(key)
    for key in (
        names.BASE_TAINT,
        names.FLEET,
        names.INSTANCE_TYPE,
        GPU,
        "workload",
        "workload/buildkit-amd64",
        "workload/buildkit-arm64",
        names.REFRESH_TAINT,
        names.COMPACTOR_TAINT,
    )
]
"""Tolerates all our taints but the startup ones, so the image is pulled through the mirror."""
