"""What the container hooks make of a runner pod's template: the job's pod."""

import yaml

from osdc.clients.kube import kinds
from osdc.model import names
from osdc.model.errors import OsdcError
from osdc.model.kube.manifests import Manifest, dig
from osdc.model.kube.pods import RUNNER_POD_LABEL, Pod, Template
from osdc.model.yaml_loader import SafeLoader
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


def job_pod(world: World, runner: str) -> Pod | None:
    """Two runners with long names can ask for the same pod, which only the first gets."""
    pod = world.find(Pod, kinds.POD, _job_pod_name(runner), names.RUNNER_NAMESPACE)
    return pod if pod and pod.runner == runner else None


def _template(world: World, runner_pod: Pod) -> Manifest:
    runner = world.template(runner_pod)
    if not runner.container("runner"):
        raise OsdcError("the runner pod has no container named runner")
    path = runner.variables("runner").get("ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE")
    if not path:
        return {}
    name, key = runner.mounted_file(path, "runner")
    text = world.file(name, key, runner_pod.namespace)
    if text is None:
        raise OsdcError(f"the hook template {path} is not in the runner pod")
    try:
        template = yaml.load(text, SafeLoader)
    except yaml.YAMLError:
        template = None
    if not isinstance(template, dict):
        raise OsdcError(f"the hook template {key} in the ConfigMap {name} is not a YAML mapping")
    return template


def start_job_pod(world: World, runner_pod: Pod, job: Job) -> str:
    """Create the job's pod with the rights of the runner's ServiceAccount, and name it."""
    template, namespace = _template(world, runner_pod), runner_pod.namespace
    spec = dig(template, "spec", default={})
    written = {container.get("name", ""): container for container in spec.get("containers", ())}
    main = {**written.get("$job", {}), "name": "job", "image": job.image}
    notes = dig(template, "metadata", "annotations", default={})
    if job.command is None:
        notes = {**notes, marks.RUN_SECONDS: str(job.seconds)}
    else:
        # Kubernetes would expand `$(NAME)`, and halves each `$$`.
        main |= {"command": ["sh", "-c", job.command.replace("$", "$$")], "args": []}
    others = [container for name, container in written.items() if not name.startswith("$")]
    metadata = {
        "name": _job_pod_name(job.runner),
        "namespace": namespace,
        "labels": {**dig(template, "metadata", "labels", default={}), RUNNER_POD_LABEL: job.runner},
        "annotations": notes,
    }
    whole = {"restartPolicy": "Never", **spec, "containers": [main, *others]}
    account = world.template(runner_pod).spec["serviceAccountName"]
    user = f"system:serviceaccount:{namespace}:{account}"
    world.create(made_by("arc", kinds.POD, metadata, spec=whole), user=user)
    return _job_pod_name(job.runner)
