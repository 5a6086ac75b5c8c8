"""The April incident: a dead compactor, a disk change under a 100% budget, a 900 s timeout."""

from dataclasses import replace
from pathlib import Path

from osdc.capacity import setup
from osdc.capacity.load.files import read_load
from osdc.capacity.prices import Prices
from osdc.capacity.simulation.meter import HOUR
from osdc.capacity.simulation.run import Experiment, Faults
from osdc.model.karpenter.budgets import Budget
from osdc.modules import registry

PROJECT = Path(__file__).with_name("scenarios") / "april"
RUNS = 3

_FAULTS = Faults(compactor_dies_at=9 * HOUR, drift_at=12 * HOUR)
_SAFE_BUDGET = "20%"
_SAFE_TIMEOUT = 1500


def _with_live_compactor(broken: Experiment) -> Experiment:
    return broken._replace(faults=Faults(drift_at=broken.faults.drift_at))


def _with_safe_budget(broken: Experiment) -> Experiment:
    return broken._replace(setup=broken.setup.with_pools(budgets=(Budget(_SAFE_BUDGET),)))


def _with_safe_timeout(broken: Experiment) -> Experiment:
    timings = replace(broken.setup.timings, prepare_timeout=_SAFE_TIMEOUT)
    return broken._replace(setup=replace(broken.setup, timings=timings))


def variants(prices: Prices) -> dict[str, Experiment]:
    """Return the day with no fix, with each alone, and with all three."""
    project = registry.load_project(PROJECT)
    cluster = setup.build(project, setup.default_cluster(project), prices)
    broken = Experiment(cluster, read_load(PROJECT / "load.csv"), faults=_FAULTS)
    return {
        "no fix": broken,
        "live compactor": _with_live_compactor(broken),
        f"{_SAFE_BUDGET} budget": _with_safe_budget(broken),
        f"{_SAFE_TIMEOUT} s timeout": _with_safe_timeout(broken),
        "all three": _with_live_compactor(_with_safe_budget(_with_safe_timeout(broken))),
    }
