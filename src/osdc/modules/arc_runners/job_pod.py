"""The template from which the container hooks make a job's pod."""

from collections.abc import Sequence

from osdc.model import names
from osdc.model.kube import quantities, resources, selectors
from osdc.model.kube.manifests import Manifest
from osdc.model.kube.selectors import Requirement
from osdc.modules import objects, pods
from osdc.modules.arc import access, priorities
from osdc.modules.arc_runners.resolve import ScaleSet
from osdc.modules.declaration import JobAdditions

JOB_CONTAINER = "$job"


def _placement(scale_set: ScaleSet) -> Manifest:
    """Return where a job may run. The fleet's taint, not a selector, keeps it to its fleet."""
    runner = scale_set.runner
    tolerations = [pods.tolerate(names.FLEET, runner.fleet), pods.tolerate(names.INSTANCE_TYPE)]
    preferred = {names.FLEET: runner.fleet, names.WORKLOAD_TYPE: names.RUNNER_WORKLOAD}
    if runner.gpu:
        tolerations.append(pods.tolerate(resources.GPU, "true"))
        preferred[resources.GPU] = "true"
    if runner.runner_class:
        of_class = Requirement(names.RUNNER_CLASS, "In", (runner.runner_class,))
    else:
        of_class = Requirement(names.RUNNER_CLASS, "DoesNotExist")
    affinity = pods.node_affinity([of_class], selectors.equal_to(preferred), weight=50)
    return objects.present(
        {"schedulerName": scale_set.scheduler, "tolerations": tolerations, "affinity": affinity}
    )


def job_pod(scale_set: ScaleSet, additions: Sequence[JobAdditions] = ()) -> Manifest:
    """Build the template. `additions` bring no requests and no placement."""
    runner = scale_set.runner
    variables = {"TORCH_CI_MAX_MEMORY": str(quantities.units(runner.memory))}
    if runner.imex_channels is not None:
        variables["NVIDIA_IMEX_CHANNELS"] = runner.imex_channels
    volumes: list[Manifest] = [
        {"name": "dshm", "emptyDir": {"medium": "Memory", "sizeLimit": "2Gi"}}
    ]
    mounts = [pods.mount("dshm", "/dev/shm")]
    for addition in additions:
        variables.update(addition.env)
        volumes += addition.volumes
        mounts += addition.mounts
    amounts = {
        "cpu": str(runner.vcpu),
        "memory": runner.memory,
        resources.DISK: f"{runner.disk_size}Gi",
        **({resources.GPU: str(runner.gpu)} if runner.gpu else {}),
    }
    container = {
        "name": JOB_CONTAINER,
        "env": pods.env(variables),
        "resources": {"requests": amounts, "limits": amounts},
        "volumeMounts": mounts,
    }
    return {
        "metadata": {"annotations": {names.DO_NOT_DISRUPT: "true"}},
        "spec": {
            "serviceAccountName": access.JOB_ACCOUNT,
            "automountServiceAccountToken": False,
            "priorityClassName": priorities.JOB,
            **_placement(scale_set),
            "containers": [container],
            "volumes": volumes,
        },
    }
