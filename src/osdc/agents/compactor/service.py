"""One replica, put together: `osdc compactor run`."""

import gc
import logging
import os
import re
import secrets
import signal
import socket
import threading
import time
from pathlib import Path

from osdc.agents.compactor import controller, election, scope, server, settings
from osdc.agents.compactor.actions import Actions, Events
from osdc.agents.compactor.cache import Cache
from osdc.agents.compactor.leaving import Departure
from osdc.agents.compactor.memory import Memory
from osdc.agents.compactor.metrics import Metrics
from osdc.agents.compactor.scope import Scope
from osdc.agents.compactor.server import Health
from osdc.agents.compactor.settings import Settings
from osdc.agents.compactor.store import Store
from osdc.agents.compactor.writer import NodeWriter
from osdc.clients.kube import endpoint
from osdc.clients.kube.client import KubeClient
from osdc.clients.kube.lease import Lease

log = logging.getLogger(__name__)

# A failed request is repeated by the loop that made it, which also reports it.
_REQUEST_SECONDS = 5
_LIST_PAGE_SECONDS = 30
_HEALTH_MARGIN_SECONDS = 10
_LAST_CYCLE_SECONDS = 15
_LAST_EVENTS_SECONDS = 3
# A plan makes thousands of short-lived objects and no cycles; collecting among them is waste.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


class Replica:
    def __init__(
        self, where: endpoint.Endpoint, chosen: Settings, within: Scope = scope.DEPLOYED
    ) -> None:
        host = re.sub(r"[^\w.-]", "-", socket.gethostname(), flags=re.ASCII)
        self.identity = f"{host}_{secrets.token_hex(4)}"
        self.health = Health(2 * controller.rest_seconds(chosen) + _HEALTH_MARGIN_SECONDS)
        self._dry_run = dry_run = chosen.dry_run
        self._client = client = KubeClient(where, timeout=_REQUEST_SECONDS, attempts=1)
        self._reader = KubeClient(where, timeout=_LIST_PAGE_SECONDS, attempts=1)
        self._alarm = alarm = controller.Alarm()
        self._cache = cache = Cache(self._reader, chosen, within, alarm.check_burst)
        store = Store(client, within.namespace, dry_run=dry_run)
        name = scope.lease_name(dry_run=dry_run)
        lease = Lease(client, name, within.namespace, self.identity, election.LEASE_SECONDS)
        self._election = election.Election(
            lease, store, self.identity, cache, self.health, alarm.cycle_now
        )
        self.metrics = Metrics(chosen, self.leads, lambda: cache.snapshot(Memory()).nodes)
        writer = NodeWriter(client, chosen, within)
        self._events = Events(client, self.identity)
        actions = Actions(writer, self._events, self.metrics, cache.note_write)
        loop = controller.Controller(
            chosen, alarm, cache, self._election, store, actions, self.health, self.metrics
        )
        self._loop = threading.Thread(target=loop.run, name="controller", daemon=True)
        self._departure = Departure(client, lease, store, self.identity, writer.read, actions)

    def leads(self) -> bool:
        return bool(self._election.term())

    def has_standby(self) -> bool:
        return self.leads() and self._election.has_company

    def start(self) -> None:
        self._cache.start()
        self._election.start()
        self._loop.start()

    def stop(self) -> None:
        """Finish the cycle, then hand over or clean up. Raise if the clean-up fails."""
        self._alarm.stop()
        self._election.stop()
        self._loop.join(_LAST_CYCLE_SECONDS)
        self.health.fail("stopping")
        self._cache.stop()
        try:
            if self._dry_run:
                self._departure.slip_away()
            else:
                self._departure.leave()
        finally:
            self._events.finish(_LAST_EVENTS_SECONDS)
            self._reader.close()
            self._client.close()


def _log_to_stderr() -> None:
    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logger = logging.getLogger(__package__)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)


def _catch_signals() -> int:
    """Return a pipe of signal numbers. A handler would not run if another thread got the signal."""
    readable, writable = os.pipe()
    os.set_blocking(writable, False)
    signal.set_wakeup_fd(writable)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda _number, _frame: None)
    return readable


def run(kubeconfig: Path | None) -> None:
    """Run until SIGTERM or SIGINT."""
    chosen = Settings.from_environment(os.environ)
    where = endpoint.from_kubeconfig(kubeconfig) if kubeconfig else endpoint.in_cluster()
    _log_to_stderr()
    for warning in settings.unknown_variables(os.environ):
        log.warning("%s", warning)
    signals = _catch_signals()
    replica = Replica(where, chosen)
    http = server.serve(
        chosen.metrics_host, chosen.metrics_port, replica.metrics.registry, replica.health
    )
    mode = " in a dry run" if chosen.dry_run else ""
    log.info("watching %s%s; metrics on port %d", where.server, mode, http.server_address[1])
    gc.freeze()  # Spares the collector the imported modules.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    replica.start()
    log.info("stopping on %s", signal.Signals(os.read(signals, 1)[0]).name)
    replica.stop()
    log.info("stopped")
