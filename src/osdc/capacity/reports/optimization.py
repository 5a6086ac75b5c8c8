"""The report of `optimize`."""

from osdc.capacity.load.kinds import Trace
from osdc.capacity.optimizer import search
from osdc.capacity.optimizer.proposal import Judged, Proposal, Request
from osdc.capacity.reports import simulation, utilization
from osdc.capacity.reports.report import Report, Table, change, dollars
from osdc.capacity.simulation.results import Figures
from osdc.capacity.simulation.run import Experiment
from osdc.model import wording
from osdc.modules.nodepools.settings import NodepoolsSettings


def _saving(before: float, after: float) -> float:
    return round(100 * (1 - after / before), 2) if before else 0.0


def _json(judged: Judged) -> Figures:
    return {"peak": utilization.peak_json(judged.peak), **judged.results.to_json()}


def report(proposal: Proposal, request: Request) -> Report:
    changes, before, after, notes = proposal
    peaks = before.peak.usd_per_hour, after.peak.usd_per_hour
    bills = [judged.results.overall["cost_usd"] for judged in (before, after)]
    patch = changes.patch()
    made = simulation.describe(
        f"A cheaper {changes.cluster}"
        if changes
        else f"Nothing cheaper found for {changes.cluster}",
        [Experiment(judged.setup, request.load, request.days) for judged in (before, after)],
        [before.results, after.results],
        {
            "search_seeds": list(request.search_seeds),
            "saving_percent": {"peak": _saving(*peaks), "simulated": _saving(*bills)},
            "before": _json(before),
            "after": _json(after),
            "weights": {x.fleet: x.weights(order) for x, order in changes.orders.items()},
            "delays": dict(changes.delays),
            "patch": patch,
        },
    )
    made.patch = patch
    made.headline = {
        "cost at peak": f"{dollars(peaks[1])} an hour ({change(*peaks)})",
        **{name: made.headline[name] for name in ("cost", "wait p95", "failed jobs")},
    }
    made.tables[0] = made.tables[0]._replace(
        title="Overall, on seeds that the search never saw",
        rows=[["an hour at peak", *map(dollars, peaks), change(*peaks)], *made.tables[0].rows],
    )
    delays = changes.project.cluster(changes.cluster).settings(NodepoolsSettings)
    rows = [
        [f"fleet {x.fleet}", " ".join(x.order), " ".join(new)] for x, new in changes.orders.items()
    ]
    rows += [[f"nodepools.{key}", getattr(delays, key), new] for key, new in changes.delays.items()]
    made.tables.append(Table("Changes, highest weight first", ["", "today", "proposed"], rows))
    made.assumptions[1:1] = [
        f"The search saw only the seeds {simulation.seed_span(request.search_seeds)}. It "
        f"lets the cluster's p95 wait rise by {request.wait_slack:.1%}, and one fleet's by "
        f"{request.wait_slack + search.FLEET_WAIT_SLACK:.1%}.",
        *notes,
    ]
    if changes and isinstance(request.load, Trace):
        made.warnings.append(
            "every seed plays the same trace, so the saving is on jobs that the search saw; try "
            "it on another trace with `simulate-cluster --against`"
        )
    if files := changes.beyond_a_patch():
        made.warnings.append(
            f"the patch does not apply to {wording.listing(files)}: a link, outside the project, "
            "or not UTF-8; take the files from --out"
        )
    modules = {pool.module for ladder in changes.orders for pool in ladder.pools}
    if sharing := [
        cluster.id
        for cluster in changes.project.clusters.values()
        if cluster.id != changes.cluster and modules.intersection(cluster.modules)
    ]:
        made.warnings.append(
            f"the new weights also apply to {wording.listing(sharing, most=20)}; try their loads "
            "with `simulate-cluster --against`"
        )
    return made
