"""CoreDNS serves our Corefile, in a network namespace that has the node's addresses."""

import sys

from osdc.clients import programs
from osdc.modules.facts import SANDBOX
from tests.support import hosts, projects
from tests.support.system_programs import finished, system_program

KUBE_DNS, COREDNS, RESOLVER = "fd00:1::a", "fd00:1::b", "fd00:1::c"
UPSTREAMS = f"""
.:53 {{
    bind {COREDNS}
    template IN TXT {{
        answer "{{{{ .Name }}}} 60 IN TXT from-coredns"
    }}
}}
.:53 {{
    bind {RESOLVER}
    template IN TXT {{
        answer "{{{{ .Name }}}} 60 IN TXT from-resolver"
    }}
}}
"""
INSIDE = """
import contextlib, http.client, socket, subprocess, sys
from tests.support.system_programs import running
from tests.support.waiting import eventually

ip, coredns, kube_dns, *others = sys.argv[1:]
for address in ("fd00::10", kube_dns, *others):
    subprocess.run([ip, "address", "add", address, "dev", "lo", "nodad"], check=True)

def ask(server, name):
    labels = b"".join(bytes([len(label)]) + label for label in name.encode().split(b"."))
    with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as client, contextlib.suppress(OSError):
        client.settimeout(2)
        client.connect((server, 53))
        client.send(b"id\\1\\0\\0\\1" + bytes(6) + labels + b"\\0\\0\\x10\\0\\1")
        return client.recv(512).partition(b"from-")[2].decode()

with running([coredns, "-conf", "upstreams"], stdout=2), running([coredns], stdout=2):
    for server in ("fd00::10", kube_dns):
        for name in ("a.b.svc.cluster.local", "1.in-addr.arpa", "1.ip6.arpa", "example.test"):
            print(eventually(lambda: ask(server, name)))
    health = http.client.HTTPConnection("fd00::10", 8080, timeout=30)
    health.request("GET", "/health")
    print(health.getresponse().status)
"""


def test_cluster_names_go_to_coredns_and_the_rest_to_the_nodes_resolver(small_project, tmp_path):
    bundle = projects.render(small_project, facts=SANDBOX.adding({"kube_dns_address": KUBE_DNS}))
    corefile = projects.find(bundle, "ConfigMap", "node-local-dns")["data"]["Corefile"]
    corefile = corefile.replace("__PILLAR__CLUSTER__DNS__", COREDNS)
    (tmp_path / "Corefile").write_text(corefile.replace("__PILLAR__UPSTREAM__SERVERS__", RESOLVER))
    (tmp_path / "upstreams").write_text(UPSTREAMS)
    with hosts.Host(tmp_path) as host:
        tools = [system_program("ip"), programs.find("coredns")]
        inside = [sys.executable, "-c", INSIDE, *tools, KUBE_DNS, COREDNS, RESOLVER]
        env = {"PYTHONPATH": str(projects.REPOSITORY), "PATH": "/usr/bin:/bin"}
        result = finished(host.command(inside, cwd=tmp_path), env=env)
    expected = ["coredns", "coredns", "coredns", "resolver"] * 2 + ["200"]
    assert result.stdout.split() == expected, result.stderr


def test_a_new_upstream_service_rolls_the_pods(small_project):
    def template(upstream):
        facts = SANDBOX.adding({"kube_dns_upstream_address": upstream})
        bundle = projects.render(small_project, facts=facts)
        return projects.find(bundle, "DaemonSet", "node-local-dns")["spec"]["template"]

    assert template("fd00::1") == template("fd00::1") != template("fd00::2")
