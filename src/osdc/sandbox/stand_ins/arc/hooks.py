"""What the container hooks make of a runner pod's template: the job's pod."""

import yaml

from osdc.clients.kube import kinds
from osdc.model import names
from osdc.model.errors import OsdcError
from osdc.model.kube.manifests import Manifest, dig
from osdc.model.yaml_loader import SafeLoader
from osdc.sandbox import marks
from osdc.sandbox.jobs import Job
from osdc.sandbox.stand_ins import reading
from osdc.sandbox.stand_ins.world import World

RUNNER_POD = "runner-pod"

_NAME_KEPT = 54
_DEFAULT_PREPARE_SECONDS = 600


def _runner(pod: Manifest) -> Manifest:
    for container in pod["spec"]["containers"]:
        if container["name"] == "runner":
            return dict(container)
    raise OsdcError("the runner pod has no container named runner")


def prepare_seconds(runner_pod: Manifest) -> int:
    written = reading.variables(_runner(runner_pod)).get(names.PREPARE_TIMEOUT_VARIABLE, "")
    return int(written) if written.isdecimal() else _DEFAULT_PREPARE_SECONDS


def job_pod_name(runner: str) -> str:
    return f"{runner[:_NAME_KEPT]}-workflow"


def _template(world: World, runner_pod: Manifest) -> Manifest:
    container = _runner(runner_pod)
    path = reading.variables(container).get("ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE")
    if not path:
        return {}
    name, key = reading.mounted_file(runner_pod, container, path) or ("", "")
    text = dig(world.get(kinds.CONFIG_MAP, name, reading.namespace(runner_pod)), "data", key)
    if text is None:
        raise OsdcError(f"the hook template {path} is not in the runner pod")
    try:
        template = yaml.load(text, SafeLoader)
    except yaml.YAMLError:
        template = None
    if not isinstance(template, dict):
        raise OsdcError(f"the hook template {key} in the ConfigMap {name} is not a YAML mapping")
    return template


def start_job_pod(world: World, runner_pod: Manifest, job: Job) -> Manifest:
    """Create the job's pod with the rights of the runner's ServiceAccount."""
    template, namespace = _template(world, runner_pod), reading.namespace(runner_pod)
    spec = dig(template, "spec", default={})
    written = {container.get("name", ""): container for container in spec.get("containers", ())}
    main = {**written.get("$job", {}), "name": "job", "image": job.image}
    notes = reading.annotations(template)
    if job.command is None:
        notes = {**notes, marks.RUN_SECONDS: str(job.seconds)}
    else:
        # Kubernetes would expand `$(NAME)`, and halves each `$$`.
        main |= {"command": ["sh", "-c", job.command.replace("$", "$$")], "args": []}
    others = [container for name, container in written.items() if not name.startswith("$")]
    metadata = {
        "name": job_pod_name(job.runner),
        "namespace": namespace,
        "labels": {**reading.labels(template), RUNNER_POD: job.runner},
        "annotations": notes,
    }
    whole = {"restartPolicy": "Never", **spec, "containers": [main, *others]}
    account = f"system:serviceaccount:{namespace}:{runner_pod['spec']['serviceAccountName']}"
    return world.create(reading.made_by("arc", kinds.POD, metadata, spec=whole), user=account)
