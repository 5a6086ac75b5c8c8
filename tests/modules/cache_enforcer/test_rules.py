"""The rendered enforcer sets real iptables rules on a node that routes between a pod and a site."""

import select
import ssl
import time
from contextlib import suppress

import pytest

from tests.support import hosts
from tests.support.everything import FILES_HOST, everything_bundle
from tests.support.local_pods import LocalPod
from tests.support.waiting import eventually

MODULE = ["python3", "-m", "osdc.agents.node_init.cache_enforcer"]


def client_hello(name):
    sent = ssl.MemoryBIO()
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(
        ssl.MemoryBIO(), sent, server_hostname=name
    )
    with suppress(ssl.SSLWantReadError):
        client.do_handshake()
    return sent.read()


class Node:
    def __init__(self, host, **settings):
        self.host, self.job, self.site = host, host.peer(), host.peer()
        bundle = everything_bundle(host.folder, cache_enforcer=settings)
        self.pod = LocalPod(bundle, "DaemonSet", "cache-enforcer", host.folder, {"host": "/"})
        self.listeners = {port: self.site.listen(port) for port in (80, 443)}
        self.status = {"harbor": 200, "pypi-cache": 200}
        self.probes = 0
        names = "harbor.harbor-system.svc.cluster.local pypi-cache-cpu.pypi-cache.svc.cluster.local"
        host.replace_file("/etc/hosts", f"::1 {names}\n")
        host.serve(80, lambda _: (self.status["harbor"], ""))
        host.serve(8082, self._pypi_health)

    def _pypi_health(self, _request):
        self.probes += 1
        return self.status["pypi-cache"], ""

    def start(self, command=MODULE, env=None):
        ready = self.pod.volume("signal") / "ready"
        ready.unlink(missing_ok=True)
        process = self.pod.start(self.host, "enforce", "--interval=0.1", command=command, env=env)
        eventually(lambda: ready.exists() or not process.running)
        return process

    def passes(self, payload, port=443, source=None, address=None):
        """Tell whether the site receives what a client sends, or the client is reset instead."""
        with (source or self.job).connect(address or self.site.ipv6, port) as client:
            server = self.listeners[port].accept()[0]
            with server:
                client.sendall(payload)
                if client in select.select([client, server], [], [], 60)[0]:
                    with pytest.raises(ConnectionResetError):
                        client.recv(1)
                    return False
                return bool(server.recv(1))

    def rules(self):
        return self.host.shell("iptables -S; ip6tables -S")

    def with_broken(self, *programs):
        folder = self.host.folder / "broken"
        folder.mkdir()
        for name in programs:
            (folder / name).write_text("#!/bin/sh\necho no such match >&2; exit 2\n")
            (folder / name).chmod(0o755)
        return {"PATH": f"{folder}:{hosts.PATH}"}


@pytest.fixture
def host(tmp_path):
    hosts.require("iptables", "ip6tables", "chroot")
    with hosts.Host(tmp_path) as made:
        yield made


@pytest.fixture
def node(host):
    return Node(host)


def http_request(name):
    return f"GET /about/ghcr.io HTTP/1.1\r\nhost: {name}\r\n\r\n".encode()


def test_listed_names_are_reset_and_others_pass_in_both_families_from_pod_and_node(node):
    assert node.start(command=None).running
    for source in (node.job, node.host):
        for address in (node.site.ipv4, node.site.ipv6):
            route = {"source": source, "address": address}
            for name in ("ghcr.io", FILES_HOST):
                assert not node.passes(client_hello(name), **route)
                assert not node.passes(http_request(name), 80, **route)
                assert not node.passes(http_request(f"{name.upper()}:80"), 80, **route)
            for name in ("public.ecr.aws", "not-ghcr.io", "ghcr.io.example.org"):
                assert node.passes(client_hello(name), **route)
                assert node.passes(http_request(name), 80, **route)


def test_a_block_lifts_while_its_cache_is_down_and_returns_with_it(node):
    node.start()
    node.status["harbor"] = 503
    eventually(lambda: "ghcr.io" not in node.rules())
    assert node.passes(client_hello("ghcr.io"))
    assert not node.passes(client_hello(FILES_HOST))
    node.status["harbor"] = 200
    eventually(lambda: not node.passes(client_hello("ghcr.io")))


def test_a_strict_enforcer_has_no_health_check_to_lift_a_block(host):
    node = Node(host, lift_when_cache_is_down=False, pypi_domains=["only.example.org"])
    node.status = dict.fromkeys(node.status, 503)
    node.start()
    time.sleep(0.6)  # Six intervals, twice what would lift a block.
    assert node.probes == 0
    assert not node.passes(client_hello("only.example.org"))
    assert node.passes(client_hello(FILES_HOST))


def test_a_restart_adds_no_rule_twice_and_a_stop_leaves_only_the_rules_of_others(node):
    node.host.shell("iptables -A FORWARD -j ACCEPT; ip6tables -A FORWARD -j ACCEPT")
    before = node.rules()
    crashed = node.start()
    once = node.rules()
    crashed.kill()
    restarted = node.start()
    assert node.rules() == once
    assert not node.passes(client_hello("quay.io"))
    restarted.stop()
    assert (restarted.popen.returncode, node.rules()) == (0, before)


def test_a_broken_family_is_skipped(node):
    enforcer = node.start(env=node.with_broken("ip6tables-restore"))
    assert "skipping ip6tables-restore: no such match" in enforcer.output
    assert not node.passes(client_hello("quay.io"), address=node.site.ipv4)


def test_it_fails_without_reporting_ready_if_no_rule_can_be_set(node):
    enforcer = node.start(env=node.with_broken("iptables-restore", "ip6tables-restore"))
    assert enforcer.wait() == 1
    assert "xt_string" in enforcer.output
    assert not (node.pod.volume("signal") / "ready").exists()
