"""The report of `analyze-utilization`."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from osdc.capacity import analysis, packing
from osdc.capacity.analysis import Fit, Packing
from osdc.capacity.load.kinds import Load
from osdc.capacity.reports import caveats
from osdc.capacity.reports.report import Bars, Report, Table, dollars, number, unique
from osdc.capacity.setup import Setup
from osdc.model.kube import resources, scheduling
from osdc.model.kube.resources import Resources

_SHOWN = ("cpu", "memory", "disk", "gpu")


def report(setups: Sequence[Setup], load: Load | None) -> Report:
    """With a load there is one setup."""
    made = Report(f"Packing of {', '.join(s.cluster for s in setups)}", {"clusters": []})
    for setup in setups:
        packings = analysis.packings(setup)
        overheads = _overheads(setup)
        made.data["clusters"].append(
            {
                "cluster": setup.cluster,
                "runners": [_packing_json(p) for p in packings],
                "daemon_sets": [
                    {"name": name, **_amounts(pod.requests)} for name, pod in setup.daemons.items()
                ],
                "overhead": [
                    {**_amounts(amount), "daemon_sets": daemons, "pools": pools}
                    for (amount, daemons), pools in overheads.items()
                ],
            }
        )
        made.tables += [_packing_table(setup, packings), *_daemon_tables(setup, overheads)]
        made.charts += [] if load else [packing_chart(setup)]
    made.assumptions = unique(line for setup in setups for line in caveats.of_packing(setup))
    made.assumptions.append("A job-hour is a job and its runner pod, on nodes full of their like.")
    if load:
        _add_peak(made, setups[0], load)
    return made


def _amounts(amount: Resources) -> dict[str, int]:
    keys = ("cpu_millicores", "memory_bytes", "disk_bytes", "gpus", "pods")
    return dict(zip(keys, amount, strict=True))


def _cells(amount: Resources, fields: Sequence[str] = _SHOWN) -> list[str]:
    return [resources.readable(field, getattr(amount, field)) for field in fields]


def _fit_json(fit: Fit) -> dict[str, Any]:
    offering = fit.offering
    return {
        "pool": offering.pool.name,
        "instance_type": offering.instance.name,
        "weight": offering.pool.weight,
        "pods_per_node": fit.pods,
        "binding_resource": fit.binds,
        "left_over": _amounts(fit.left),
        "usd_per_node_hour": fit.offering.price,
    }


def _packing_json(found: Packing) -> dict[str, Any]:
    costs = map(found.usd_per_job_hour, found.fits)
    return {
        "runner": found.runner.name,
        "fleet": found.runner.fleet,
        "obstacle": found.obstacle or None,
        "runner_pod": next((_fit_json(fit) for fit in found.helpers if fit), None),
        "pools": [
            {**_fit_json(fit), "usd_per_job_hour": cost and round(cost, 4)}
            for fit, cost in zip(found.fits, costs, strict=True)
        ],
    }


def _packing_table(setup: Setup, packings: Sequence[Packing]) -> Table:
    def row(name: str, fit: Fit, cost: float | None, note: str) -> list[str]:
        pool = fit.offering.pool
        price = "no price" if cost is None else f"${cost:.3f}"
        packed = [str(pool.weight), str(fit.pods), fit.binds, *_cells(fit.left)]
        return [name, pool.name, *packed, price, note]

    rows, helpers = [], {}
    for found in packings:
        name, costs = found.runner.name, [found.usd_per_job_hour(fit) for fit in found.fits]
        for fit, cost in zip(found.fits, costs, strict=True):
            note = found.obstacle or "first choice" if fit is found.fits[0] else ""
            if cost and costs[0] and cost == min(filter(None, costs)) and cost < costs[0] * 0.995:
                note = f"{1 - cost / costs[0]:.0%} cheaper when full"
            rows.append(row(name, fit, cost, note))
        if not found.fits:
            rows.append([name, *"-" * 9, found.obstacle])
        for pod, first in zip(found.runner.needs.helpers, found.helpers, strict=True):
            if first:
                helpers[pod.shape] = row(f"({pod.name})", first, first.usd_per_pod_hour, "")
    rows += helpers.values()
    left = [f"{field} left" for field in _SHOWN]
    headings = ["runner", "pool", "weight", "pods", "binds", *left, "job-hour", "note"]
    return Table(f"{setup.cluster}: pods per node", headings, rows)


Overheads = dict[tuple[Resources, tuple[str, ...]], list[str]]
"""Pools, by the sum and the names of the DaemonSets on their nodes."""


def _overheads(setup: Setup) -> Overheads:
    overheads: Overheads = {}
    for offering in setup.offerings:
        daemons = (
            n for n, pod in setup.daemons.items() if not scheduling.mismatch(pod, offering.node)
        )
        overheads.setdefault((offering.overhead, tuple(daemons)), []).append(offering.pool.name)
    return overheads


def _daemon_tables(setup: Setup, overheads: Overheads) -> list[Table]:
    pools: Counter[str] = Counter()
    for (_, daemons), names in overheads.items():
        pools.update(dict.fromkeys(daemons, len(names)))
    fields = _SHOWN[:3]
    return [
        Table(
            f"{setup.cluster}: DaemonSets on runner nodes",
            ["DaemonSet", *fields, "pools"],
            [[n, *_cells(setup.daemons[n].requests, fields), str(on)] for n, on in pools.items()],
        ),
        Table(
            f"{setup.cluster}: DaemonSet overhead per node",
            [*fields, "pods", "pools", "such as"],
            [
                [*_cells(amount, (*fields, "pods")), str(len(names)), ", ".join(names[:3])]
                for (amount, _), names in overheads.items()
            ],
        ),
    ]


def packing_chart(setup: Setup, only: Collection[str] | None = None) -> Bars:
    first_choices = {
        found.runner.name: found.fits[0]
        for found in analysis.packings(setup)
        if found.fits and (only is None or found.runner.name in only)
    }
    return Bars(
        f"Packing of a full first-choice node, {setup.cluster}",
        "% requested",
        list(first_choices),
        {
            name: [100 * fit.used.get(resource, 0) for fit in first_choices.values()]
            for name, resource in (("CPU", "cpu"), ("memory", "memory"))
        },
    )


def peak_json(peak: packing.Peak) -> dict[str, Any]:
    return {"nodes": peak.nodes.total(), "usd_per_hour": round(peak.usd_per_hour, 2)}


def _add_peak(made: Report, setup: Setup, load: Load) -> None:
    made.warnings = caveats.load_warnings(setup, load)
    peak = packing.at_peak(setup, load.peaks())
    made.warnings += caveats.price_warnings(
        offering.instance.name for offering in peak.nodes if offering.price is None
    )
    pools = sorted(
        ((m, nodes, m.usd_per_hour * nodes) for m, nodes in peak.nodes.items()),
        key=lambda row: (-row[2], row[0].pool.name),
    )
    made.data |= {
        "cluster": setup.cluster,
        **peak_json(peak),
        "pools": {
            m.pool.name: {"fleet": m.fleet, "nodes": nodes, "usd_per_hour": round(cost, 2)}
            for m, nodes, cost in pools
        },
        "peaks": {n: {"wanted": peak.wanted[n], "running": jobs} for n, jobs in peak.jobs.items()},
        "unknown_labels": caveats.unknown_labels(setup, load),
    }
    made.headline = {
        "jobs at peak": number(sum(peak.jobs.values())),
        "nodes at peak": number(peak.nodes.total()),
        "cost at peak": f"{dollars(peak.usd_per_hour)} an hour",
    }
    rows = [
        [m.pool.name, m.instance.name, number(nodes), dollars(cost)] for m, nodes, cost in pools
    ]
    capped = [
        [name, number(peak.wanted[name]), number(jobs)]
        for name, jobs in peak.jobs.items()
        if jobs < peak.wanted[name]
    ]
    made.tables += [
        Table("Every runner at its peak", ["pool", "type", "nodes", "an hour"], rows),
        Table("Runners that cannot reach their peak", ["runner", "peak", "can run"], capped),
    ]
    made.assumptions.append(
        "At the peak, every runner has its own peak at once, up to its cap. No pool has limits."
    )
