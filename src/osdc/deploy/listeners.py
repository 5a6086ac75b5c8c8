"""After ARC or its scale sets were deployed, see that the listeners came back."""

import os
import time

from osdc.cli import terminal
from osdc.clients import variables
from osdc.clients.kube import kinds
from osdc.cluster import arc_faults
from osdc.cluster.snapshot import Snapshot
from osdc.cluster.target import Target
from osdc.model import names, progress, wording

RESTART = "ARC_RESTART_LISTENERS"

_POLL_SECONDS = 5


def _drift(target: Target) -> list[arc_faults.Drift]:
    return arc_faults.detect(Snapshot(target.client, *arc_faults.LISTINGS))


def restart_outdated(target: Target) -> None:
    """Offer to replace listeners that still run the former controller's image."""
    stale = {
        d.listener["metadata"]["name"]
        for d in _drift(target)
        if d.listener and d.rule == "listener-left-over"
    }
    if stale and terminal.offer(
        f"Restart {wording.count(len(stale), 'outdated listener')}?", RESTART
    ):
        for name in sorted(stale):
            target.client.delete(kinds.LISTENER, name, names.ARC_NAMESPACE)


def warn_of_faults(target: Target) -> None:
    if os.environ.get("ARC_LISTENER_CHECK") == "skip":
        return
    deadline = time.monotonic() + variables.preset_number("ARC_LISTENER_CHECK_TIMEOUT", 60)
    while (faults := _drift(target)) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    for fault in faults:
        progress.warn(f"{fault.message}; see `{fault.finding(target.cluster_id).fix}`")
