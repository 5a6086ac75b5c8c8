"""The priority ladder. Each real pod can preempt its own kind of placeholder."""

from osdc.model.kube.manifests import Manifest
from osdc.model.names import JOB_PLACEHOLDER, RUNNER_PLACEHOLDER
from osdc.modules import objects

RUNNER = "arc-runner"
JOB = "arc-workflow"

# A runner stands below a job's placeholder, so that it never takes capacity held for a job.
_LADDER = (
    (RUNNER_PLACEHOLDER, -10, "Never"),
    (RUNNER, 0, "PreemptLowerPriority"),
    (JOB_PLACEHOLDER, 10, "Never"),
    (JOB, 20, "PreemptLowerPriority"),
)


def ladder() -> list[Manifest]:
    return [
        objects.manifest(
            "scheduling.k8s.io/v1", "PriorityClass", name, value=value, preemptionPolicy=policy
        )
        for name, value, policy in _LADDER
    ]
