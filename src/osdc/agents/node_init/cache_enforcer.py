"""Refuse direct connections to names that a cache serves, for as long as that cache answers.

Runs in the node's network namespace, with the node's own iptables.
"""

from __future__ import annotations

import argparse
import http.client
import json
import logging
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

log = logging.getLogger(__name__)

CHAIN = "CACHE_ENFORCER"
_HOOKS = ("OUTPUT", "FORWARD")
_FAMILIES = ("iptables", "ip6tables")
_FAILURES_TO_LIFT = 3
_PROBE_SECONDS = 5
_COMMAND_SECONDS = 60
# The name comes early in a connection's first packet; searching whole uploads would be slow.
_SEARCHED_BYTES = 4096


class FirewallError(Exception):
    """The node refused a change to its rules."""


class Cache(NamedTuple):
    name: str
    domains: list[str]
    health_url: str
    """Empty to block its domains whatever the cache's state."""


def _rules(domain: str) -> Iterator[str]:
    """Match the whole name, so that one which only contains it passes."""
    name = domain.encode()
    server_name_entry = b"\0" + len(name).to_bytes(2, "big") + name
    host_header = b"\nHost: " + name
    patterns = ((443, server_name_entry), (80, host_header + b"\r"), (80, host_header + b":"))
    for port, pattern in patterns:
        # Boyer-Moore misses a match that spans two fragments of a packet's buffer.
        yield (
            f"-A {CHAIN} -p tcp --dport {port} -m string --algo kmp --icase "
            f'--to {_SEARCHED_BYTES} --hex-string "|{pattern.hex()}|" '
            f"-m comment --comment {domain} -j REJECT --reject-with tcp-reset"
        )


class Firewall:
    def __init__(self, root: Path) -> None:
        self._root = root

    def _run(self, *command: str, stdin: str = "") -> str:
        done = subprocess.run(
            ["chroot", str(self._root), *command],
            input=stdin,
            capture_output=True,
            text=True,
            timeout=_COMMAND_SECONDS,
            check=False,
        )
        if done.returncode:
            raise FirewallError(f"{command[0]}: {done.stderr.strip()}")
        return done.stdout

    def _replace(self, family: str, domains: list[str]) -> None:
        """Swap in the new rules in one transaction. Naming the chain empties it."""
        lines = ["*filter", f":{CHAIN} - [0:0]"]
        for hook in _HOOKS:
            jumps = self._run(family, "-w", "-S", hook).splitlines().count(f"-A {hook} -j {CHAIN}")
            lines += [f"-D {hook} -j {CHAIN}"] * jumps
        if domains:
            lines += [f"-I {hook} 1 -j {CHAIN}" for hook in _HOOKS]
            lines += [rule for domain in domains for rule in _rules(domain)]
        else:
            lines.append(f"-X {CHAIN}")
        self._run(f"{family}-restore", "-w", "--noflush", stdin="\n".join([*lines, "COMMIT\n"]))

    def block(self, domains: list[str]) -> None:
        """Block these names and no others. One IP family may be broken, but not both."""
        faults = []
        for family in _FAMILIES:
            try:
                self._replace(family, domains)
            except FirewallError as error:
                log.warning("skipping %s", error)
                faults.append(str(error))
        if len(faults) == len(_FAMILIES):
            raise FirewallError(f"no rule could be set; does xt_string load? {faults[0]}")
        log.info("blocking: %s", ", ".join(domains) or "nothing")


def _answers(cache: Cache) -> bool:
    if not cache.health_url:
        return True
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        direct.open(cache.health_url, timeout=_PROBE_SECONDS).close()
    except (OSError, http.client.HTTPException) as error:
        log.warning("%s does not answer: %s", cache.name, error)
        return False
    return True


def _domains(caches: Iterable[Cache]) -> list[str]:
    return sorted({domain for cache in caches for domain in cache.domains})


def enforce(firewall: Firewall, caches: list[Cache], ready_file: Path, seconds: float) -> None:
    blocked = _domains(caches)
    firewall.block(blocked)
    ready_file.touch()
    failures = {cache.name: 0 for cache in caches}
    while True:
        time.sleep(seconds)
        for cache in caches:
            failures[cache.name] = 0 if _answers(cache) else failures[cache.name] + 1
        wanted = _domains(cache for cache in caches if failures[cache.name] < _FAILURES_TO_LIFT)
        if wanted != blocked:
            firewall.block(wanted)
            blocked = wanted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--caches", type=Path, required=True)
    parser.add_argument("--ready-file", type=Path, required=True)
    parser.add_argument("--interval", type=float, default=10)
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    caches = [Cache(**entry) for entry in json.loads(options.caches.read_text(encoding="utf-8"))]
    firewall = Firewall(options.root)
    try:
        enforce(firewall, caches, options.ready_file, options.interval)
    except FirewallError as error:
        sys.exit(f"error: {error}")
    except SystemExit:
        # Rules that outlived the DaemonSet would block with nobody left to lift them.
        firewall.block([])
        raise


if __name__ == "__main__":
    main()
