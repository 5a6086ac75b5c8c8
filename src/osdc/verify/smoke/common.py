"""The checks that every module gets from what it renders."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from osdc.cluster.inventory import ReleaseKey
from osdc.diff import live
from osdc.model import wording
from osdc.model.kube import workloads
from osdc.model.kube.manifests import Manifest, ObjectKey, dig
from osdc.model.kube.pods import Template
from osdc.model.kube.views import Status
from osdc.model.kube.workloads import Workload
from osdc.modules import facts
from osdc.modules.actions import HelmRelease, Objects
from osdc.modules.bundle import Bundle, ModuleBundle
from osdc.modules.smoke import Problem, Skipped
from osdc.verify.smoke import daemons
from osdc.verify.smoke.reads import Reads

_WITH_READY_CONDITION = {"NodePool", "EC2NodeClass", "ScaledObject"}
_ROLE = re.compile(r'"eks\.amazonaws\.com/role-arn": "arn:[^"]*/([^"/]+)"')


class Planned(NamedTuple):
    module: ModuleBundle
    check: str
    subject: str
    look: Callable[[Reads], Iterable[Problem]]


def _objects(bundle: Bundle, module: ModuleBundle, reads: Reads) -> Iterator[Problem]:
    wanted = module.objects
    if not reads.on_eks:
        wanted = list(map(facts.without_unknown_annotations, wanted))
    known = tuple(manifest for manifest in wanted if not facts.unknown_facts(manifest))
    comparable, listed = replace(module, actions=(Objects(known),)), reads.live()
    for change in live.object_changes(
        reads.client, bundle, [comparable], reads.inventory(), listed
    ):
        paths = wording.listing(field.path for field in change.fields)
        how = {"create": "is missing", "update": f"differs in {paths}", "delete": "is stale"}
        yield Problem(f"the {change.key} {how[change.action]}", key=change.key)
    for manifest in known:
        key = ObjectKey.of(manifest)
        if dig(listed.metadata(manifest["apiVersion"], key), "deletionTimestamp"):
            yield Problem(f"the {key} is being deleted", key=key)
    if unknown := facts.unknown_facts(wanted):
        cause = f"no deploy has recorded {wording.listing(unknown)}"
        if not reads.on_eks:
            raise Skipped(cause)
        yield Problem(f"objects of {module.name} cannot be compared, as {cause}")


def _require_installed(release: HelmRelease, reads: Reads) -> None:
    secret = release.requires_secret
    if secret and secret not in reads.secret_names(release.namespace):
        raise Skipped(f"it is not installed without the Secret {release.namespace}/{secret}")


def _release(release: HelmRelease, reads: Reads) -> Iterator[Problem]:
    reads.require_eks("a chart registry")
    _require_installed(release, reads)
    found = reads.releases().get(ReleaseKey(release.namespace, release.name))
    if not found or found.status != "deployed":
        status = found.status if found else "not installed"
        yield Problem(f"the Helm release {release.namespace}/{release.name} is {status}")


def _iam_roles(roles: list[str], reads: Reads) -> Iterator[Problem]:
    for role in roles:
        if not reads.aws("iam", "get_role", "NoSuchEntity", RoleName=role):
            yield Problem(f"the IAM role {role}, which a ServiceAccount names, does not exist")


def _least_ready(module: ModuleBundle, wanted: Manifest, found: Workload) -> int:
    for scaler in (m["spec"] for m in module.objects if m["kind"] == "ScaledObject"):
        # What an autoscaler has only just asked for is load, and no fault.
        if dig(scaler, "scaleTargetRef", "name") == found.name:
            return max(int(scaler.get("minReplicaCount", 0)), min(found.spec.replicas, 1))
    return max(found.spec.replicas, int(dig(wanted, "spec", "replicas", default=0)))


def _workload(module: ModuleBundle, wanted: Manifest, reads: Reads) -> Iterator[Problem]:
    key = ObjectKey.of(wanted)
    if wanted in module.provided:
        reads.require_eks("a chart or an add-on")
        for release in _releases(module):
            if release.name == key.name:
                _require_installed(release, reads)
    if not (manifest := reads.find(key)):
        yield Problem(f"the {key} is missing", key=key)
        return
    found = Workload.of(manifest)
    least = _least_ready(module, wanted, found)
    if lag := found.lag(least):
        fix = f"kubectl -n {key.namespace} describe {key.kind.lower()} {key.name}, then its pods"
        yield Problem(f"the {key} {lag}", fix, key, rolling=bool(found.rolling))
    elif not least:
        raise Skipped("it is scaled to no replicas")
    if key.kind == "DaemonSet":
        # Also during a rollout, which a pod that fails would stall.
        with suppress(Skipped) if lag else nullcontext():
            yield from daemons.problems(reads, key, found)


def _cron_job(key: ObjectKey, reads: Reads) -> Iterator[Problem]:
    found = reads.find(key)
    status = dig(found, "status", default={})
    if found is None:
        yield Problem(f"the {key} is missing", key=key)
    elif dig(found, "spec", "suspend"):
        patch = """'{"spec":{"suspend":false}}'"""
        fix = f"kubectl -n {key.namespace} patch cronjob {key.name} -p {patch}"
        yield Problem(f"the {key} is suspended", fix, key)
    elif "lastScheduleTime" not in status or (
        status.get("active") and "lastSuccessfulTime" not in status
    ):
        raise Skipped("it has not finished a run yet")
    elif (
        not status.get("active")
        and status.get("lastSuccessfulTime", "") < status["lastScheduleTime"]
    ):
        fix = f"kubectl -n {key.namespace} describe cronjob {key.name}, then its newest Job's log"
        yield Problem(f"the last run of the {key} failed", fix, key)


def _accepted(keys: list[ObjectKey], reads: Reads) -> Iterator[Problem]:
    statuses = {key: Status.of(dig(reads.find(key), "status", default={})) for key in keys}
    conditions = {key: status.condition("Ready") for key, status in statuses.items()}
    for key, ready in conditions.items():
        if ready.status != "True" and (ready.type or reads.on_eks):
            cause = ready.message or ready.reason or "no controller has accepted it"
            fix = f"kubectl describe {key.kind.lower()} {key.name}"
            where = f" -n {key.namespace}" if key.namespace else ""
            yield Problem(f"the {key} is not ready: {cause}", fix + where, key)
    if not all(ready.type for ready in conditions.values()):
        reads.require_eks("the real controller")


def _releases(module: ModuleBundle) -> list[HelmRelease]:
    return [action for action in module.actions if isinstance(action, HelmRelease)]


def checks_of(bundle: Bundle, module: ModuleBundle) -> Iterator[Planned]:
    plan = partial(Planned, module)
    if module.objects:
        yield plan("objects", "", partial(_objects, bundle, module))
    for release in _releases(module):
        yield plan("release", release.name, partial(_release, release))
    accounts = [m for m in module.objects if m["kind"] == "ServiceAccount"]
    values = [dict(release.values) for release in _releases(module)]
    if roles := sorted(set(_ROLE.findall(json.dumps([accounts, values], default=str)))):
        yield plan("iam-roles", "", partial(_iam_roles, roles))
    accepted = []
    for manifest in (*module.objects, *module.provided):
        key = ObjectKey.of(manifest)
        if key.group == "apps" and key.kind in workloads.KINDS:
            # Placeholders are there to be preempted, so they are often not ready.
            if Template.of(dig(manifest, "spec", "template", default={})).is_placeholder:
                continue
            check = "daemon-set" if key.kind == "DaemonSet" else "replicas"
            yield plan(check, key.name, partial(_workload, module, manifest))
        elif (key.group, key.kind) == ("batch", "CronJob"):
            yield plan("cron-job", key.name, partial(_cron_job, key))
        elif key.kind in _WITH_READY_CONDITION:
            accepted.append(key)
    if accepted:
        yield plan("accepted", "", partial(_accepted, accepted))
