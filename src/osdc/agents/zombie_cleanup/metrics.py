"""Push the figures of one run."""

from collections.abc import Mapping
from http.client import HTTPException

from prometheus_client import CollectorRegistry, Counter, Gauge, push_to_gateway

from osdc.agents.upkeep import log

_PREFIX = "zombie_cleanup"
_TIMEOUT_SECONDS = 10
_GAUGES = {
    "pods_total": "Pods in the namespace",
    "zombies_found": "Pods past their limit",
    "pods_deleted": "Zombies deleted",
    "pods_failed": "Zombies that could not be deleted",
    "pods_skipped": "Zombies left for the next run by the cap",
    "pods_managed_skipped": "Pods left to their controller",
    "duration_seconds": "Length of the run",
    "oldest_zombie_age_hours": "Age of the oldest zombie",
    "runner_pods_busy_skipped": "Old runners kept because they have a job",
    "job_pods_protected": "Old job pods kept because their runner lives",
    "failsafe_protected": "Old pods kept because EphemeralRunners could not be read",
    "ephemeralrunner_read_errors": "Failed attempts to list EphemeralRunners",
    "recheck_skipped": "Zombies kept after a second look",
    "busy_hardcap_deletions_total": "Pods deleted in spite of a job",
}


def push(url: str, figures: Mapping[str, float], *, succeeded: bool) -> None:
    """A gateway that is down only warns."""
    registry = CollectorRegistry()
    runs = Counter("runs", "Runs by outcome", ["status"], namespace=_PREFIX, registry=registry)
    runs.labels("success" if succeeded else "failure").inc()
    for name, meaning in _GAUGES.items():
        Gauge(name, meaning, namespace=_PREFIX, registry=registry).set(figures.get(name, 0))
    try:
        push_to_gateway(url, "zombie-cleanup", registry, timeout=_TIMEOUT_SECONDS)
    except (OSError, HTTPException) as error:
        log.warning("cannot push metrics to %s: %s", url, error)
