"""How each runner's pods pack onto each pool that can hold them."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from osdc.capacity.setup import PricedOffering, Runner, Setup
from osdc.model.kube.resources import Resources
from osdc.model.kube.scheduling import PodShape


class Fit(NamedTuple):
    """A node full of one kind of pod."""

    offering: PricedOffering
    pods: int
    binds: str
    """The field of `Resources` that runs out first."""
    left: Resources
    used: dict[str, float]
    """Per resource, the pods' share of what the DaemonSets leave."""

    @property
    def usd_per_pod_hour(self) -> float | None:
        return None if self.offering.price is None else self.offering.price / self.pods


class Packing(NamedTuple):
    runner: Runner
    fits: list[Fit]
    """Of the pod that runs the steps, highest weight first."""
    helpers: list[Fit | None]
    """The first choice of each of the job's other pods."""
    obstacle: str
    """Why its jobs cannot run, if they cannot."""

    def usd_per_job_hour(self, fit: Fit) -> float | None:
        """Return what a job's pods cost on full nodes."""
        costs = [each and each.usd_per_pod_hour for each in (fit, *self.helpers)]
        return None if None in costs else sum(filter(None, costs))


def _fits(setup: Setup, pod: PodShape) -> Iterator[Fit]:
    for offering in setup.offerings_for(pod):
        pods = pod.requests.copies_in(offering.free)
        amounts = zip(Resources._fields, pod.requests, offering.free, strict=True)
        used = {name: need * pods / free for name, need, free in amounts if need}
        left = offering.free.minus(pod.requests.times(pods))
        yield Fit(offering, pods, max(used, key=used.__getitem__), left, used)


def _obstacle(setup: Setup, runner: Runner, fits: list[Fit], helpers: list[Fit | None]) -> str:
    if runner.cap == 0:
        return "it is capped at 0: paused, or excluded in this region"
    if fits:
        homeless = (pod for pod, fit in zip(runner.needs.helpers, helpers, strict=True) if not fit)
        return next((f"no pool holds its {pod.name}" for pod in homeless), "")
    own = [offering for offering in setup.offerings if offering.fleet == runner.fleet]
    if not own:
        return f"the cluster has no pool of the fleet {runner.fleet}"
    largest = max(own, key=lambda offering: offering.free)
    return f"on {largest.instance.name} its job {largest.why_not(runner.needs.worker.shape)}"


def packings(setup: Setup) -> list[Packing]:
    first_choice = cache(lambda pod: next(_fits(setup, pod), None))
    found = []
    for runner in setup.runners:
        fits = list(_fits(setup, runner.needs.worker.shape))
        helpers = [first_choice(pod.shape) for pod in runner.needs.helpers]
        found.append(Packing(runner, fits, helpers, _obstacle(setup, runner, fits, helpers)))
    return found
