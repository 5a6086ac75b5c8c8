"""Strict NUMA policies. The scheduler does not see them, so the kubelet rejects the pod later."""

from collections.abc import Iterator

from osdc.checks import fitting
from osdc.checks.context import ClusterView, Fault, each_cluster, error, note, warning
from osdc.checks.fitting import Job
from osdc.model import wording
from osdc.model.findings import Finding, Origin
from osdc.model.karpenter.pools import Offering

_POLICY = "topology_manager_policy"


def _policy_line(view: ClusterView, offering: Offering, job: Job) -> Origin:
    spec = view.pools.get(offering.pool.name)
    return spec.entry.origin(_POLICY) if spec else job.runner.origin()


def _strict_pools(view: ClusterView) -> Iterator[tuple[Offering, list[Job]]]:
    users: dict[str, tuple[Offering, list[Job]]] = {}
    for job in view.jobs:
        for offering in job.fitting:
            if offering.pool.topology_policy in fitting.STRICT_NUMA:
                users.setdefault(offering.pool.name, (offering, []))[1].append(job)
    return iter(users.values())


@each_cluster
def jobs_fit_a_cell(view: ClusterView) -> Iterator[Fault]:
    for offering, jobs in _strict_pools(view):
        rejected = [job for job in jobs if not fitting.kubelet_admits(job.pod.requests, offering)]
        if not rejected:
            continue
        runner, cell = rejected[0].runner, fitting.cell(offering.instance)
        sizes = wording.listing(
            f"{r.name} ({r.vcpu} CPUs, {wording.count(r.gpu, 'GPU')})"
            for r in (job.runner for job in rejected)
        )
        message = (
            f"the kubelet of {offering.pool.name} rejects {sizes}: its NUMA policy is "
            f"{offering.pool.topology_policy}, "
            f"and a cell has {cell.cpu // 1000} CPUs and {cell.gpu} GPUs"
        )
        policy = _policy_line(view, offering, rejected[0])
        fix = (
            f"set {_POLICY}: best-effort at {policy}, or give such jobs a fleet of their own, "
            "or keep them within one cell"
        )
        line = runner.origin("gpu" if runner.gpu > cell.gpu else "vcpu")
        origin, subject = (
            (line, runner.name) if len(rejected) == 1 else (policy, offering.pool.name)
        )
        # On a fallback pool, the jobs fail only while the first choice is sold out.
        report = error if any(job.fitting[0] is offering for job in rejected) else warning
        yield Fault(report("numa-too-large", origin, subject, message, fix), cause=policy)


@each_cluster
def cells_do_not_fragment(view: ClusterView) -> Iterator[Fault]:
    for offering, jobs in _strict_pools(view):
        admitted = [
            j for j in jobs if j.runner.gpu and fitting.kubelet_admits(j.pod.requests, offering)
        ]
        smallest = min((job.runner.gpu for job in admitted), default=0)
        cell = fitting.cell(offering.instance)
        larger = [job.runner.name for job in admitted if smallest < job.runner.gpu <= cell.gpu]
        if larger and offering.instance.numa_cells:
            message = (
                f"{smallest}-GPU jobs can leave the free GPUs of {offering.pool.name} split "
                f"between NUMA cells; the scheduler then places {wording.listing(larger)} there, "
                "and the kubelet rejects it"
            )
            fix = f"set {_POLICY}: best-effort, or give each job size a fleet of its own"
            origin = _policy_line(view, offering, admitted[0])
            finding = warning("numa-fragmentation", origin, offering.pool.name, message, fix)
            yield Fault(finding, badness=len(larger))


@each_cluster
def cells_are_known(view: ClusterView) -> Iterator[Finding]:
    for pool in view.pools.values():
        policy = pool.entry.topology_manager_policy
        if policy in fitting.STRICT_NUMA and not pool.instance.numa_cells:
            message = (
                f"osdc does not know the NUMA cells of {pool.instance.name}, "
                f"so it cannot tell which jobs {policy} rejects"
            )
            fix = "compare the jobs with `lscpu` on such a node, or use best-effort"
            yield note("numa-unknown", pool.entry.origin(_POLICY), pool.name, message, fix)
