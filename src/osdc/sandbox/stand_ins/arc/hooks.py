"""What the container hooks make of a runner pod's template: the job's pod."""

from functools import partial

from osdc.clients.kube import kinds
from osdc.model import names
from osdc.model.arc.job_needs import JobNeeds, NeededPod, Role
from osdc.model.arc.scale_sets import HOOKS_VOLUME
from osdc.model.errors import OsdcError
from osdc.model.kube.pods import RUNNER_POD_LABEL, Pod, Template
from osdc.sandbox import marks
from osdc.sandbox.jobs import Job
from osdc.sandbox.stand_ins.world import World, made_by

_NAME_KEPT = 54
_DEFAULT_PREPARE_SECONDS = 600


def prepare_seconds(runner_pod: Template) -> int:
    written = runner_pod.variables("runner").get(names.PREPARE_TIMEOUT_VARIABLE, "")
    return int(written) if written.isdecimal() else _DEFAULT_PREPARE_SECONDS


def _job_pod_name(runner: str) -> str:
    return f"{runner[:_NAME_KEPT]}-workflow"


def find(world: World, runner: str, role: Role) -> Pod | None:
    """Two runners with long names can ask for the same job pod, which only the first gets."""
    name = runner if role == "runner" else _job_pod_name(runner)
    pod = world.find(Pod, kinds.POD, name, names.RUNNER_NAMESPACE)
    return pod if pod and pod.runner == runner else None


def needs(world: World, runner_pod: Pod) -> JobNeeds:
    """Go by the pod, which may be older than its scale set's template."""
    config_maps = partial(world.get, kinds.CONFIG_MAP, namespace=runner_pod.namespace)
    return JobNeeds.of(world.template(runner_pod), config_maps)


def start_job_pod(world: World, runner_pod: Pod, needed: NeededPod, job: Job) -> str:
    """Create the job's pod with the rights of the runner's ServiceAccount, and name it."""
    runner = world.template(runner_pod)
    path = runner.variables("runner").get("ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE", "")
    mounted = runner.config_map(HOOKS_VOLUME), names.JOB_TEMPLATE_FILE
    if runner.mounted_file(path, "runner") != mounted:
        raise OsdcError(f"the container runner has no hook template at {path!r}")
    if needed.fault:
        raise OsdcError(f"the hook ConfigMap {needed.fault}")
    spec, head, namespace = needed.template.spec, needed.template.metadata, runner_pod.namespace
    written = {container.get("name", ""): container for container in spec.get("containers", ())}
    main = {**written.get("$job", {}), "name": "job", "image": job.image}
    notes = head.get("annotations") or {}
    if job.command is None:
        notes = {**notes, marks.RUN_SECONDS: str(job.seconds)}
    else:
        # Kubernetes would expand `$(NAME)`, and halves each `$$`.
        main |= {"command": ["sh", "-c", job.command.replace("$", "$$")], "args": []}
    others = [container for name, container in written.items() if not name.startswith("$")]
    metadata = {
        "name": _job_pod_name(job.runner),
        "namespace": namespace,
        "labels": {**(head.get("labels") or {}), RUNNER_POD_LABEL: job.runner},
        "annotations": notes,
    }
    whole = {"restartPolicy": "Never", **spec, "containers": [main, *others]}
    account = runner.spec["serviceAccountName"]
    user = f"system:serviceaccount:{namespace}:{account}"
    world.create(made_by("arc", kinds.POD, metadata, spec=whole), user=user)
    return _job_pod_name(job.runner)
