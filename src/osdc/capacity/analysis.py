"""How each runner's pods pack onto each pool that can hold them."""

from collections.abc import Iterator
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
    """Highest weight first."""
    runner_pod: Fit | None
    obstacle: str
    """Why its jobs cannot run, if they cannot."""

    def usd_per_job_hour(self, fit: Fit) -> float | None:
        """Return what a job and its runner pod cost on full nodes."""
        job, pod = fit.usd_per_pod_hour, self.runner_pod and self.runner_pod.usd_per_pod_hour
        return None if job is None or pod is None else job + pod


def _fits(setup: Setup, pod: PodShape) -> Iterator[Fit]:
    for offering in setup.offerings_for(pod):
        pods = pod.requests.copies_in(offering.free)
        amounts = zip(Resources._fields, pod.requests, offering.free, strict=True)
        used = {name: need * pods / free for name, need, free in amounts if need}
        left = offering.free.minus(pod.requests.times(pods))
        yield Fit(offering, pods, max(used, key=used.__getitem__), left, used)


def _obstacle(setup: Setup, runner: Runner, fits: list[Fit], runner_pod: Fit | None) -> str:
    if runner.cap == 0:
        return "it is capped at 0: paused, or excluded in this region"
    if fits:
        return "" if runner_pod else "no pool holds its runner pod"
    own = [offering for offering in setup.offerings if offering.fleet == runner.fleet]
    if not own:
        return f"the cluster has no pool of the fleet {runner.fleet}"
    largest = max(own, key=lambda offering: offering.free)
    return f"on {largest.instance.name} its job {largest.why_not(runner.job)}"


def packings(setup: Setup) -> list[Packing]:
    runner_pods = {pod: next(_fits(setup, pod), None) for pod in {r.pod for r in setup.runners}}
    found = []
    for runner in setup.runners:
        fits, runner_pod = list(_fits(setup, runner.job)), runner_pods[runner.pod]
        found.append(Packing(runner, fits, runner_pod, _obstacle(setup, runner, fits, runner_pod)))
    return found
