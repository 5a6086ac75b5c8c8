"""Both rendered tiers run with real git and rsync, and a job clones against the node's copy."""

import itertools
import sys

import pytest

from tests.support import hosts
from tests.support.everything import everything_bundle
from tests.support.git_origins import GIT_ENV, commit, create_origins, git
from tests.support.local_pods import LocalPod
from tests.support.waiting import eventually

FAST = "--interval=0.4"


class Tiers:
    def __init__(self, host):
        self.host = host
        self.origins = create_origins(host.folder / "github")
        bundle = everything_bundle(host.folder)
        host.replace_file("/etc/hosts", "::1 git-cache-central.kube-system.svc.cluster.local\n")
        self.central = LocalPod(bundle, "StatefulSet", "git-cache-central", host.folder / "central")
        self.warmer = LocalPod(bundle, "DaemonSet", "git-cache-warmer", host.folder / "node")
        self.cache = self.warmer.volume("git-cache")
        self.ready = self.warmer.volume("signal") / "ready"
        self._clones = itertools.count()

    def start_central(self):
        github = {
            "GIT_CONFIG_COUNT": "2",
            "GIT_CONFIG_KEY_1": f"url.file://{self.host.folder}/github/.insteadOf",
            "GIT_CONFIG_VALUE_1": "https://github.com/",
        }
        # Not as root: the server would change to a user that this namespace lacks.
        return self.central.start(self.host, "central", FAST, env=GIT_ENV | github, user=1000)

    def start_warmer(self):
        return self.warmer.start(self.host, "warmer", FAST)

    def clone(self, name, reference, *options):
        target = self.host.folder / f"job-{next(self._clones)}"
        source = f"file://{self.origins[name]}"
        git("/", "clone", "-q", *options, "--reference", self.cache / reference, source, target)
        return target

    def cached_head(self):
        return git(self.cache / "acme/tools.git", "rev-parse", "main")

    def metric(self, port, series):
        response = self.host.request(port, "/metrics")
        lines = response.text.splitlines() if response else ()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(series))


@pytest.fixture
def tiers(tmp_path):
    hosts.require("git", "rsync")
    with hosts.Host(tmp_path) as host:
        yield Tiers(host)


def own_objects(clone):
    counts = dict(line.split(": ") for line in git(clone, "count-objects", "-v").splitlines())
    return int(counts["count"]) + int(counts["in-pack"])


def test_a_clone_borrows_every_object_and_clones_stay_whole_while_both_tiers_refresh(tiers):
    tiers.start_central()
    tiers.start_warmer()
    eventually(tiers.ready.exists)
    bare = tiers.clone("tools", "acme/tools.git")
    nested = tiers.clone("app", "acme/app", "--recurse-submodules")
    assert [own_objects(clone) for clone in (bare, nested, nested / "lib")] == [0, 0, 0]
    assert (nested / "lib/file").read_text() == "first of lib"

    clones = [bare, nested, nested / "lib"]
    for number in range(4):
        head = commit(tiers.origins["tools"], f"change {number}")

        def clone_and_look(head=head):
            clones.append(tiers.clone("tools", "acme/tools.git"))
            return tiers.cached_head() == head

        eventually(clone_and_look)
    assert own_objects(tiers.clone("tools", "acme/tools.git")) == 0
    for clone in clones:
        git(clone, "fsck", "--connectivity-only")
    assert tiers.metric(9101, "git_cache_central_last_success_timestamp_seconds") > 0


def test_a_node_is_not_ready_before_its_first_copy_and_keeps_it_when_the_centre_dies(tiers):
    tiers.start_warmer()
    eventually(lambda: tiers.metric(9102, "git_cache_node_failures_total"))
    assert not tiers.ready.exists()
    assert git("/", "config", "--file", tiers.cache / ".gitconfig", "safe.directory") == "*"

    central = tiers.start_central()
    eventually(tiers.ready.exists)
    central.stop()
    failures = tiers.metric(9102, "git_cache_node_failures_total")
    eventually(lambda: tiers.metric(9102, "git_cache_node_failures_total") > failures)
    assert own_objects(tiers.clone("tools", "acme/tools.git")) == 0


def test_the_centre_exits_for_a_restart_if_its_server_cannot_run(tiers):
    tiers.host.listen(873)
    central = tiers.start_central()
    assert central.wait() == 1
    assert "the rsync server exited" in central.output


@pytest.mark.parametrize("tier", ["central", "warmer"])
def test_the_programs_need_only_their_config_map_and_the_standard_library(tiers, tier):
    _, env, _ = getattr(tiers, tier).prepare(tier)
    command = (sys.executable, "-S", "-m", f"osdc.agents.git_cache.{tier}", "--help")
    assert "--metrics-port" in tiers.host.run(*command, env=env).stdout
