"""The stages of a scale set's jobs: its cap, its runners, their pods, and the next pods."""

from collections.abc import Iterator
from dataclasses import replace

import yaml

from osdc.diagnose import admission, containers, placement
from osdc.diagnose.case import Case
from osdc.diagnose.placement import Applicant, Step
from osdc.model import names, wording
from osdc.model.arc import scale_sets
from osdc.model.findings import Finding
from osdc.model.kube.manifests import Manifest, by_name, dig
from osdc.model.kube.pods import Pod
from osdc.model.kube.scheduling import PodShape
from osdc.model.yaml_loader import SafeLoader
from osdc.modules.arc_runners.definitions import Runner

_HOOKS_VOLUME = "hook-extensions"


def hook_config_map(scale_set: Manifest) -> str:
    volumes = dig(scale_set, "spec", "template", "spec", "volumes", default=())
    hooks = (dig(v, "configMap", "name") for v in volumes if v.get("name") == _HOOKS_VOLUME)
    return next(hooks, None) or ""


def definition(case: Case, name: str) -> Runner | None:
    return case.defined[name].runner if name in case.defined else None


def closed(case: Case, name: str) -> Finding:
    """Explain a cap of 0."""
    defined, start = case.defined.get(name), f"the scale set {name} takes no job: its cap is 0"
    if defined and case.cluster and defined.excluded:
        message = f"{start}, as exclude_regions keeps its hardware out of {case.cluster.region}"
        origin = defined.runner.origin("instance_type")
        return Finding("runner-excluded", "error", message, "use another cluster", origin)
    if case.cluster and case.cluster.general.pause_runners:
        fix = f"remove pause_runners, then `{case.redeploy()}`"
        origin = case.cluster.general.origin("pause_runners")
        return Finding("runners-paused", "error", f"{start}, by pause_runners", fix, origin)
    message = f"{start} (maxRunners), as after a drain; it is drained"
    if defined:
        message += f", and its configured cap is {scale_sets.cap_text(defined.max_runners)}"
    return Finding("scale-set-drained", "error", message, f"osdc resume-runners {case.id}")


def cap(case: Case, name: str, scale_set: Manifest) -> Iterator[Step]:
    limit = scale_sets.live_cap(scale_set)
    # ARC counts a failed runner against the cap until someone deletes it.
    counted = {r.name for r in case.snapshot.runners_of(name) if r.status.phase != "Succeeded"}
    taken = len(counted | {pod.name for pod in case.snapshot.runner_pods_of(name)})
    if limit == 0:
        yield closed(case, name)
    elif limit is None or taken < limit:
        yield f"{wording.count(taken, 'runner')}; the cap is {scale_sets.cap_text(limit)}"
    else:
        defined = case.defined.get(name)
        fix = f"wait for a job to end, or raise max_runners and run `{case.redeploy()}`"
        if defined and (defined.max_runners is None or defined.max_runners > limit):
            wanted = scale_sets.cap_text(defined.max_runners)
            fix = f"osdc resume-runners {case.id} gives it the configured cap, which is {wanted}"
        yield Finding(
            "cap-reached",
            "warning",
            f"the scale set {name} is at its cap, with {taken} of {limit} runners (max_runners); "
            "more jobs wait on GitHub",
            fix,
            defined.runner.origin("max_runners") if defined else None,
        )


def credential(case: Case, scale_set: Manifest) -> Iterator[Finding]:
    secret = dig(scale_set, "spec", "githubConfigSecret")
    # A scale set with a vault reads its credential there, and a sandbox needs none.
    needed = case.target.has_cloud and not dig(scale_set, "spec", "vaultConfig")
    if needed and secret not in case.runner_secrets:
        message = f"GitHub's credential, the Secret {names.RUNNER_NAMESPACE}/{secret}, is missing"
        yield Finding("github-secret-missing", "error", message, f"osdc github-secret {case.id}")


def failed_runners(case: Case, name: str, scale_set: Manifest) -> Iterator[Finding]:
    own = case.snapshot.runners_of(name)
    if "Outdated" in (dig(scale_set, "status", "phase"), *(r.status.phase for r in own)):
        message = f"GitHub refuses the runners of {name} as too old, and ARC has stopped it"
        fix = f"raise or remove arc.runner_image_tag, then `{case.redeploy()}`"
        yield Finding("runner-version-refused", "error", message, fix)
    if failed := [runner for runner in own if runner.status.phase == "Failed"]:
        first = failed[0]
        yield Finding(
            "runner-failed",
            "error" if len(failed) == len(own) else "warning",
            f"{name} has {wording.count(len(failed), 'failed runner')}, counted against its cap; "
            f"{first.name} says {first.status.reason}: {first.status.message[:400]}",
            "cure that, then "
            f"kubectl -n {names.RUNNER_NAMESPACE} delete ephemeralrunner {first.name}",
        )


def one_pod(case: Case, pod: Pod, runner: Runner | None = None) -> Iterator[Step]:
    if pod.spec.node_name or pod.finished:
        yield from containers.on_its_node(case, pod)
    else:
        waiting = Applicant(f"the pod {pod.name}", pod.shape, pod, runner, pod.spec.scheduler_name)
        yield from placement.steps(case, waiting)


def _stage(case: Case, pods: list[Pod], following: Applicant) -> Iterator[Step]:
    """Examine the oldest pod in each state, and the next pod if none waits for a node."""
    alike: dict[object, list[Pod]] = {}
    for pod in pods:
        fault, node = containers.fault(pod), case.snapshot.nodes_by_name.get(pod.spec.node_name)
        state = fault.rule if fault else (pod.status.phase, node and node.ready)
        alike.setdefault(state if pod.spec.node_name else pod.shape, []).append(pod)
    for first, *others in alike.values():
        for step in one_pod(case, first, following.definition):
            if others and isinstance(step, Finding) and first.name in step.message:
                more = wording.count(len(others), "more pod")
                yield replace(step, message=f"{step.message} (and {more} alike)")
            else:
                yield step
    if all(pod.spec.node_name for pod in pods):
        yield from placement.steps(case, following)


def runner_stage(case: Case, name: str, scale_set: Manifest) -> Iterator[Step]:
    spec = dig(scale_set, "spec", "template", "spec", default={})
    yield from admission.missing_references(case, "runner pod", spec)
    yield from admission.runners_without_pods(case, name)
    pods = [p for p in case.snapshot.runner_pods_of(name) if not p.metadata.deletion_timestamp]
    yield from _stage(case, pods, Applicant("a runner pod", PodShape.parse(spec)))


def job_stage(case: Case, name: str, scale_set: Manifest) -> Iterator[Step]:
    config_map = hook_config_map(scale_set)
    if not config_map:
        yield "its jobs run in the runner pod"
        return
    found = by_name(case.snapshot.hook_config_maps).get(config_map)
    try:
        template = yaml.load(dig(found, "data", names.JOB_TEMPLATE_FILE), SafeLoader)
        shape = PodShape.parse(template["spec"])
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError):
        state = "holds no usable job template" if found else "is missing"
        message = f"the ConfigMap {config_map} of {name} {state}, so no job pod can be made"
        module = case.defined[name].module if name in case.defined else ""
        yield Finding("job-template-broken", "error", message, case.redeploy(module))
        return
    pods = [
        pod
        for runner_pod in case.snapshot.runner_pods_of(name)
        for pod in case.snapshot.job_pods.get(runner_pod.name, ())
        if not pod.metadata.deletion_timestamp
    ]
    yield from admission.missing_references(case, "job pod", template["spec"])
    yield from admission.missing_rights(case, scale_set["spec"]["template"]["spec"])
    scheduler = template["spec"].get("schedulerName", "")
    following = Applicant(f"a job of {name}", shape, None, definition(case, name), scheduler)
    yield from _stage(case, pods, following)
