"""`osdc test-janitor`: try the janitor against a real node's container runtime."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import msgspec
from prometheus_client.parser import text_string_to_metric_families

from osdc.agents import janitor_trial
from osdc.agents.janitor_trial import Verdict
from osdc.clients import waiting
from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.cluster.target import Target
from osdc.model.errors import OsdcError
from osdc.model.findings import Finding
from osdc.model.kube import times
from osdc.model.kube.manifests import Manifest
from osdc.model.kube.pods import ContainerState, Halt, Pod
from osdc.modules import objects, pods
from osdc.modules.image_cache_janitor.module import NAME
from osdc.verify.smoke.results import Report, Result

NAMESPACE = "kube-system"
TRIAL_POD = f"{NAME}-trial"
DEPLOYED = "deployed-janitor-cycles"
# Small, of clearly different sizes, and too old for a job to ask for.
IMAGES = tuple(
    f"public.ecr.aws/docker/library/{name}"
    for name in ("debian:12.0-slim", "alpine:3.18.0", "busybox:1.36.0")
)
TIME_LIMIT_SECONDS = 600

_POLL_SECONDS = 2
_MISSED_CYCLES = 3
_GONE = {"metadata": {"name": TRIAL_POD}, "spec": {}, "status": {"phase": "gone"}}


def all_skipped(target: Target, cause: str) -> Report:
    scenarios = (DEPLOYED, *janitor_trial.SCENARIOS)
    return Report(target.cluster_id, [Result(NAME, name, skipped=cause) for name in scenarios])


def _result(scenario: str, verdict: Verdict, node: str) -> Result:
    result = Result(NAME, scenario, skipped=verdict.skipped)
    if not verdict.fault:
        return result
    fix = f"kubectl -n {NAMESPACE} logs daemonset/{NAME} shows what the janitor does"
    return replace(result, errors=(Finding(scenario, "error", f"on {node}, {verdict.fault}", fix),))


def janitor_pod(client: KubeClient, node: str) -> Manifest:
    """Return the newest janitor that is ready, as its node is the least likely to go soon."""
    found = client.list_objects(kinds.POD, NAMESPACE, labels=f"app={NAME}")
    ready = [
        manifest
        for manifest in found
        if (pod := Pod.of(manifest)).ready and node in {"", pod.spec.node_name}
    ]
    if not ready:
        raise OsdcError(
            f"no janitor is ready on {node or 'any node'}; "
            "it runs on runner and BuildKit nodes, so start a job or name another node"
        )
    return max(ready, key=lambda pod: pod["metadata"]["creationTimestamp"])


def _deployed(client: KubeClient, janitor: Manifest) -> Verdict:
    container = janitor["spec"]["containers"][0]
    variables = {variable["name"]: variable.get("value") for variable in container["env"]}
    address = f"{janitor['metadata']['name']}:{variables['METRICS_PORT']}"
    page = client.transport.request("GET", kinds.POD.path(NAMESPACE, address, "proxy") + "/metrics")
    families = text_string_to_metric_families(page.decode())
    values = {sample.name: sample.value for family in families for sample in family.samples}
    last = values.get("image_cache_janitor_last_cycle_timestamp", 0)
    if time.time() - last <= _MISSED_CYCLES * float(variables["CHECK_INTERVAL_SECONDS"]):
        return Verdict()
    when = f"since {times.timestamp(last)}" if last else "yet"
    return Verdict(f"the deployed janitor has not finished a check {when}")


def _trial_pod(janitor: Manifest, images: tuple[str, ...]) -> Manifest:
    spec, container = janitor["spec"], janitor["spec"]["containers"][0]
    trial = {
        **{key: container[key] for key in ("name", "image", "securityContext", "volumeMounts")},
        "command": ["python3", "-m", janitor_trial.__name__],
        "env": [*container["env"], *pods.env({"TRIAL_IMAGES": " ".join(images)})],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    # No requests and no priority: the kubelet would end a job to admit a critical pod.
    pod = {
        "nodeName": spec["nodeName"],
        "restartPolicy": "Never",
        "activeDeadlineSeconds": TIME_LIMIT_SECONDS,
        "automountServiceAccountToken": False,
        "tolerations": pods.TOLERATE_EVERYTHING,
        "containers": [trial],
        "volumes": spec["volumes"],
    }
    return objects.manifest("v1", "Pod", TRIAL_POD, NAMESPACE, spec=pod)


@contextmanager
def _running(client: KubeClient, pod: Manifest) -> Iterator[None]:
    # One that an interrupted run left behind.
    client.delete(kinds.POD, TRIAL_POD, NAMESPACE, grace_seconds=0)
    try:
        client.create(pod)
        yield
    finally:
        client.delete(kinds.POD, TRIAL_POD, NAMESPACE)


def _verdicts(client: KubeClient) -> dict[str, Verdict]:
    for _ in waiting.rounds(TIME_LIMIT_SECONDS, every=_POLL_SECONDS):
        pod = Pod.of(client.get(kinds.POD, TRIAL_POD, NAMESPACE) or _GONE)
        if pod.status.phase not in {"Pending", "Running"}:
            break
    state = pod.containers[0].state if pod.containers else ContainerState()
    halt = state.terminated or state.waiting or Halt()
    try:
        return msgspec.json.decode(halt.message, type=dict[str, Verdict])
    except msgspec.DecodeError:
        cause, phase = str(halt) or pod.status.message or "no word", pod.status.phase
        raise OsdcError(f"the pod {TRIAL_POD} is {phase}, with no result: {cause}") from None


def require_deployed(target: Target) -> None:
    if target.client.get(kinds.DAEMON_SET, NAME, NAMESPACE) is None:
        raise OsdcError(f"the janitor is not deployed; run `osdc deploy-base {target.cluster_id}`")


def try_janitor(target: Target, janitor: Manifest, images: tuple[str, ...]) -> Report:
    client, node = target.client, janitor["spec"]["nodeName"]
    results = [_result(DEPLOYED, _deployed(client, janitor), node)]
    with _running(client, _trial_pod(janitor, images)):
        verdicts = _verdicts(client)
    absent = Verdict("the trial did not report on this scenario")
    results += [_result(name, verdicts.get(name, absent), node) for name in janitor_trial.SCENARIOS]
    return Report(target.cluster_id, results)
