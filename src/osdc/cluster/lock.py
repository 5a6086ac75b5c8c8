"""The Lease that keeps two deploys of one cluster apart."""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from osdc.clients import variables, waiting
from osdc.clients.kube.errors import KubeError
from osdc.clients.kube.lease import Lease
from osdc.cluster import records
from osdc.cluster.target import Target
from osdc.model import names, progress
from osdc.model.errors import OsdcError

LEASE_NAME = "osdc-deploy"
LEASE_SECONDS = 60

_RENEWALS_PER_LEASE = 12


def _machine() -> str:
    """Name the space in which our process id means something; containers may share a host name."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
        return f"{socket.gethostname()}/{boot}-{Path('/proc/self/ns/pid').stat().st_ino}"
    return socket.gethostname()


def died_here(holder: str) -> bool:
    machine, _, pid = holder.partition("@")[2].rpartition(":")
    if machine != _machine() or not pid.isdigit():
        return False
    try:
        os.kill(int(pid), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _acquire(lease: Lease, cluster_id: str, pause: float) -> None:
    """Outwait a holder that has died, and give way to one that shows life."""
    first = None
    for _ in waiting.rounds(every=pause):
        if not (rival := lease.claim(died_here)):
            return
        if first is None:
            first, lapse = rival, max(0, rival.lapses_at - time.time())
            progress.say(
                f"{rival.holder} holds the deploy Lease, which lapses in {lapse:.0f} s "
                "unless renewed"
            )
        elif rival != first:
            raise OsdcError(
                f"another deploy of {cluster_id} is running: {rival.holder} holds the Lease"
            )


@contextmanager
def deploy_lock(target: Target, seconds: int = LEASE_SECONDS) -> Iterator[Callable[[], None]]:
    """Hold the Lease. Yields a function that raises once we can no longer be sure that we do."""
    records.ensure_namespace(target.client)
    identity = f"{variables.USER.text or 'unknown'}@{_machine()}:{os.getpid()}"
    lease = Lease(target.client, LEASE_NAME, names.SYSTEM_NAMESPACE, identity, seconds)
    interval = seconds / _RENEWALS_PER_LEASE
    _acquire(lease, target.cluster_id, min(1, interval))
    held_until = time.time() + seconds
    done = threading.Event()

    def keep() -> None:
        nonlocal held_until
        while not done.wait(interval) and time.time() < held_until:
            began = time.time()
            with suppress(KubeError):
                held_until = 0 if lease.claim() else began + seconds

    def ensure_held() -> None:
        if time.time() >= held_until:
            raise OsdcError(
                "the deploy Lease was lost, so another deploy may be running; run again"
            )

    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield ensure_held
    finally:
        done.set()
        keeper.join()
        try:
            lease.release()
        except KubeError as error:
            progress.warn(f"the deploy Lease stays for up to {seconds} s: {error}")
