"""What turns one edit into an outage: all nodes replaced at once, and too slowly for the jobs."""

from collections.abc import Iterator

from osdc.checks.survey import (
    ClusterView,
    Fault,
    each_cluster,
    error,
    line_or_default,
    note,
    warning,
)
from osdc.model.findings import Finding, Origin
from osdc.model.kube.manifests import Manifest, dig
from osdc.modules.arc_runners.settings import RunnersSettings
from osdc.modules.nodepools.settings import NodepoolsSettings

_TIMEOUT = "prepare_job_timeout_seconds"
_MANY_NODES = 10


def _judge(budget: str, origin: Origin, subject: str, fix: str) -> Iterator[Finding]:
    number = int(budget.removesuffix("%"))
    start = f"a disruption budget of {budget} lets Karpenter replace"
    if budget.endswith("%") and number >= 100:
        message = f"{start} every node of a pool at once, after one edit or a new AMI"
        yield error("disruption-budget", origin, subject, message, fix)
    elif budget.endswith("%") and number > 50:
        message = f"{start} most nodes of a pool at once, after one edit or a new AMI"
        yield warning("disruption-budget", origin, subject, message, fix)
    elif not budget.endswith("%") and number >= _MANY_NODES:
        message = f"{start} {number} nodes at once, not {number}%: all of any smaller pool"
        yield warning("disruption-budget", origin, subject, message, fix)


def _drift_budget(node_pool: Manifest) -> str:
    """Return the tightest percentage that always limits drift. A count is taken as meant."""
    budgets = dig(node_pool, "spec", "disruption", "budgets") or [{"nodes": "10%"}]
    always = [
        str(budget["nodes"])
        for budget in budgets
        if "schedule" not in budget and "Drifted" in str(budget.get("reasons") or "Drifted")
    ]
    return f"{min((int(b[:-1]) if b.endswith('%') else 0 for b in always), default=100)}%"


@each_cluster
def budgets_leave_capacity(view: ClusterView) -> Iterator[Finding]:
    settings = view.cluster.settings(NodepoolsSettings)
    in_use = {
        "gpu_disruption_budget" if pool.group.gpu else "cpu_disruption_budget"
        for pool in view.pools.values()
        if not pool.group.gpu or pool.compacted(view.cluster)
    }
    for key in sorted(in_use):
        budget, origin, fix = getattr(settings, key), settings.origin(key), f'set {key}: "20%"'
        yield from _judge(budget, origin, key, fix)
        if int(budget.removesuffix("%")) == 0:
            message = (
                f"with a disruption budget of {budget}, Karpenter removes not even empty nodes"
            )
            yield warning("disruption-budget", origin, key, message, fix)
    for manifest, origin in view.own_objects("NodePool"):
        fix = 'add a budget `nodes: "20%"` with no reasons and no schedule'
        yield from _judge(_drift_budget(manifest), origin, manifest["metadata"]["name"], fix)


@each_cluster
def timeout_covers_a_cold_start(view: ClusterView) -> Iterator[Fault]:
    if not view.scale_sets:
        return
    settings = view.cluster.settings(RunnersSettings)
    parts = {"node_launch_seconds": "to launch a node", "image_pull_seconds": "to pull the image"}
    if "git-cache" in view.modules:
        parts["git_cache_sync_seconds"] = "to copy the git cache"
    cold = sum(getattr(settings, key) for key in parts)
    timeout = settings.prepare_job_timeout_seconds
    if timeout < cold:
        terms = " + ".join(f"{getattr(settings, key)} s {what}" for key, what in parts.items())
        message = (
            f"{_TIMEOUT} is {timeout}, but a cold start takes {cold} s ({terms}), "
            "so jobs that need a new node fail"
        )
        blamed = next((key for key in (_TIMEOUT, *parts) if settings.is_written(key)), _TIMEOUT)
        fix = f"set {_TIMEOUT}: {(cold * 5 // 4 // 100 + 1) * 100}"
        finding = error("prepare-timeout", settings.origin(blamed), _TIMEOUT, message, fix)
        yield Fault(finding, cause=line_or_default(settings, blamed), badness=cold)


@each_cluster
def ami_is_pinned(view: ClusterView) -> Iterator[Fault]:
    settings = view.cluster.settings(NodepoolsSettings)
    floating = [pool for pool in view.pools.values() if not pool.entry.ami_selector_tags]
    if floating and settings.ami_version is None:
        message = "nodepools.ami_version is not set, so each new AMI replaces every node unasked"
        if any(pool.group.gpu for pool in floating):
            message += ", and GPU pools take the newest one of any Kubernetes version"
        fix = "set it to an EKS AMI release, such as v20260318, and raise it when you choose"
        finding = note("ami-unpinned", settings.origin(), "ami_version", message, fix)
        yield Fault(finding, cause="ami_version")
