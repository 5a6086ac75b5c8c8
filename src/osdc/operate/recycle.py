"""Replace every Karpenter node. A job keeps its node until it ends, unless that is forced."""

from osdc.cli import terminal
from osdc.clients.kube import kinds
from osdc.cluster.snapshot import Snapshot
from osdc.cluster.target import Target
from osdc.model import progress, wording
from osdc.model.karpenter.claims import NodeClaim
from osdc.model.kube.pods import Pod
from osdc.operate import refresh
from osdc.operate.outcome import Done, Outcome

_KARPENTER_FINALIZER = "karpenter.sh/termination"


def recycle_nodes(target: Target, *, force: bool = False, dry_run: bool = False) -> Outcome:
    """Delete every NodeClaim, and say which jobs hold which nodes. It does not wait for them."""
    claims = target.client.list_as(NodeClaim, kinds.NODE_CLAIM)
    snapshot = Snapshot(target.client, Snapshot.nodes, Snapshot.pods, Snapshot.runners)
    recycler = _Recycler(snapshot, force=force, dry_run=dry_run)
    # Describing the jobs reads every list, so a failed read stops us before the first write.
    held = {claim.status.node_name: recycler.holders(claim) for claim in claims}
    held = {node: holders for node, holders in held.items() if holders}
    if force and held and not dry_run:
        for node, holders in held.items():
            progress.show(f"{node}: {holders}")
        jobs = {pod.runner for claim in claims for pod in recycler.jobs_on(claim)}
        terminal.require_confirmation(f"End {wording.count(len(jobs), 'running job')}?")
    outcome = Outcome()
    outcome.each("NodeClaim", ((claim.name, claim) for claim in claims), recycler.recycle)
    return outcome


def _waits_for_jobs(claim: NodeClaim, jobs: list[Pod]) -> bool:
    """Tell whether Karpenter would let these jobs finish once the claim is deleted."""
    return (
        _KARPENTER_FINALIZER in claim.metadata.finalizers
        and not claim.spec.termination_grace_period
        and all(pod.protected for pod in jobs)
    )


class _Recycler:
    def __init__(self, snapshot: Snapshot, *, force: bool, dry_run: bool) -> None:
        self._snapshot = snapshot
        self._client = snapshot.client
        self._nodes = snapshot.nodes_by_name
        self._force = force
        self._dry_run = dry_run

    def jobs_on(self, claim: NodeClaim) -> list[Pod]:
        return [pod for pod in self._snapshot.pods_on(claim.status.node_name) if pod.runner]

    def holders(self, claim: NodeClaim) -> str:
        return ", ".join(map(self._snapshot.describe, self.jobs_on(claim)))

    def recycle(self, claim: NodeClaim) -> Done:
        node, jobs, holders = claim.status.node_name, self.jobs_on(claim), self.holders(claim)
        if not self._force and node and not _waits_for_jobs(claim, jobs):
            if late := self._close(node):
                return "waiting", (
                    f"node {node} is held by {late}; Karpenter would not wait for them, so "
                    "the node is only tainted: run this again when they have ended"
                )
            jobs = []
        deleted_before = bool(claim.metadata.deletion_timestamp)
        if not deleted_before and not self._dry_run:
            self._client.delete(kinds.NODE_CLAIM, claim.name, uid=claim.metadata.uid)
        if jobs and not self._force:
            return "waiting", f"node {node} goes when these have ended: {holders}"
        if jobs:
            for pod in () if self._dry_run else jobs:
                self._client.delete(
                    kinds.POD, pod.name, pod.metadata.namespace, uid=pod.metadata.uid
                )
            return "changed", f"delete node {node} and end {holders}"
        if deleted_before:
            return "unchanged", "already being deleted"
        return "changed", f"delete node {node}" if node else "delete; it has no node yet"

    def _close(self, node: str) -> str:
        """Taint a node, and only then name its jobs, so that none can slip in unseen."""
        if node in self._nodes:
            refresh.set_taint(self._client, self._nodes[node], tainted=True, dry_run=self._dry_run)
        pods = self._client.list_as(Pod, kinds.POD, fields=f"spec.nodeName={node}")
        return ", ".join(self._snapshot.describe(p) for p in pods if p.runner and not p.finished)
