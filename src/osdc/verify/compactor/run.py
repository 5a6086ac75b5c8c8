"""Check the deployed compactor, then play the scenarios."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple

from osdc.agents.compactor import scope, store
from osdc.clients.kube import kinds
from osdc.cluster import target
from osdc.model import progress
from osdc.model.errors import OsdcError
from osdc.modules.node_compactor.settings import CompactorSettings
from osdc.verify.compactor import scenarios, stage

_DEPLOYED = "The deployed compactor leads and completes cycles"
_START_SECONDS = 45


class Result(NamedTuple):
    scenario: str
    description: str
    outcome: Literal["passed", "failed", "skipped"]
    seconds: float
    detail: str


def _attempt(name: str, description: str, play: Callable[[], None]) -> Result:
    progress.say(f"{name}: {description}")
    began = time.monotonic()
    try:
        play()
    except OsdcError as error:
        return Result(name, description, "failed", round(time.monotonic() - began, 1), str(error))
    return Result(name, description, "passed", round(time.monotonic() - began, 1), "")


def _check_deployed(cluster: target.Target, settings: CompactorSettings) -> None:
    def trouble() -> str:
        return store.why_not_cycling(cluster.client, time.time(), dry_run=settings.dry_run)

    try:
        stage.wait_for("the deployed compactor", lambda: not trouble(), _START_SECONDS)
    except stage.Failed as failure:
        raise stage.Failed(f"{failure}: {trouble()}") from None


def _play(scratch: stage.Stage) -> Iterator[Result]:
    failed = ""
    for scenario in scenarios.ALL:
        name, description = scenario.__name__.replace("_", "-"), scenario.__doc__ or ""
        if failed:
            yield Result(name, description, "skipped", 0, f"it builds on {failed}")
            continue
        result = _attempt(name, description, partial(scenario, scratch))
        failed = name if result.outcome == "failed" else ""
        yield result


def pool_to_copy(cluster: target.Target, settings: CompactorSettings) -> stage.Model:
    if cluster.client.get(kinds.DEPLOYMENT, scope.NAME, scope.NAMESPACE) is None:
        advice = "deploy its base" if settings.enabled else "`node_compactor.enabled` is false"
        raise OsdcError(f"{cluster.cluster_id} has no compactor; {advice}")
    return stage.smallest_pool(cluster.client, settings.nodepool_label)


def run_scenarios(
    cluster: target.Target, settings: CompactorSettings, model: stage.Model
) -> list[Result]:
    deployed = _attempt("deployed", _DEPLOYED, partial(_check_deployed, cluster, settings))
    scratch = stage.Stage(cluster, model)
    with scratch.built():
        return [deployed, *_play(scratch)]
