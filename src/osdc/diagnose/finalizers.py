"""Objects that were deleted and have not gone."""

from collections.abc import Iterator

from osdc.clients import parallel
from osdc.clients.kube import kinds
from osdc.cluster import ownership
from osdc.diagnose.case import Case
from osdc.model import wording
from osdc.model.findings import Finding
from osdc.model.kube import times
from osdc.model.kube.manifests import ObjectKey
from osdc.model.kube.views import Metadata, since

_FINALIZER_SECONDS = 15 * 60
_JOB_SECONDS = 6 * 3600
_WAIT_FOR_JOBS = (
    kinds.SCALE_SET,
    kinds.RUNNER_SET,
    kinds.RUNNER,
    kinds.NODE_POOL,
    kinds.NODE_CLASS,
    kinds.NODE_CLAIM,
    kinds.NODE,
)
_GO_AT_ONCE = (
    kinds.LISTENER,
    kinds.NAMESPACE,
    kinds.CRD,
    kinds.VOLUME_CLAIM,
    kinds.SCALED_OBJECT,
    kinds.SERVICE,
    kinds.SERVICE_ACCOUNT,
    kinds.ROLE,
    kinds.ROLE_BINDING,
    kinds.CONFIG_MAP,
    kinds.DEPLOYMENT,
    kinds.DAEMON_SET,
)
_WITH_A_CONTROLLER = ("actions.github.com", "karpenter.sh", "k8s.aws", "kubernetes.io", "keda.sh")
_CLEANUP_PROTECTION = "actions.github.com/cleanup-protection"


def _stuck(case: Case, key: ObjectKey, metadata: Metadata, patience: float) -> Finding:
    finalizers = metadata.finalizers
    waited = since(metadata.deletion_timestamp, case.now)
    abandoned = [
        name
        for name in finalizers
        if name == _CLEANUP_PROTECTION
        or ("/" in name and not name.partition("/")[0].endswith(_WITH_A_CONTROLLER))
    ]
    held_by = f"the finalizer {wording.listing(finalizers)}" if finalizers else "what it holds"
    message = (
        f"the {key} has been deleting for {times.readable_duration(waited)}, held by {held_by}"
    )
    if waited < patience and not abandoned:
        return Finding("deletion-in-progress", "note", message)
    where = f"-n {key.namespace} " if key.namespace else ""
    fix = (
        "bring back the controller that the finalizer waits for; only if it is gone for good, "
        f"remove the finalizer with kubectl {where}edit {key.kind.lower()} {key.name}"
    )
    return Finding("stuck-finalizer", "warning", message, fix)


def stuck_objects(case: Case) -> Iterator[Finding]:
    searched = (*_WAIT_FOR_JOBS, *_GO_AT_ONCE)
    lists = parallel.run_all(
        lambda kind: ownership.metadata_of(case.target.client, kind), searched, lambda k: k.plural
    )
    jobs_run = any(pod.runner and not pod.finished for pod in case.snapshot.pods)
    found = [
        _stuck(
            case,
            ownership.key_of(kind, metadata),
            Metadata.of(metadata),
            _JOB_SECONDS if jobs_run and kind in _WAIT_FOR_JOBS else _FINALIZER_SECONDS,
        )
        for kind, listed in zip(searched, lists, strict=True)
        for metadata in listed
        if "deletionTimestamp" in metadata
    ]
    found += [
        _stuck(case, ownership.key_of(kinds.POD, pod), pod.metadata, _FINALIZER_SECONDS)
        for pod in case.snapshot.pods
        if pod.deleting and pod.metadata.finalizers
    ]
    yield from (finding for finding in found if finding.severity != "note")
    if recent := [finding.message for finding in found if finding.severity == "note"]:
        more = f"; so are {len(recent) - 1} more objects" if recent[1:] else ""
        yield Finding("deletion-in-progress", "note", recent[0] + more)
