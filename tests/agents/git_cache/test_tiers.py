"""One refresh at a time, with real git and a real rsync server."""

import os
import shutil
import socket

import pytest

from osdc.agents.git_cache import slots
from osdc.agents.git_cache.central import Central
from osdc.agents.git_cache.slots import CacheError
from osdc.agents.git_cache.warmer import KEEP_OBJECTS_SECONDS, Warmer
from tests.support import hosts
from tests.support.git_origins import GIT_ENV, commit, create_origins, git
from tests.support.waiting import eventually

TOOLS = "acme/tools.git"


class Tiers:
    def __init__(self, folder, port):
        self.folder, self.node = folder, folder / "node"
        self.node.mkdir()
        self.origins = create_origins(folder / "github")
        self.work = folder / "central/work" / TOOLS
        self.central = self.central_of(TOOLS)
        self.warmer = Warmer(self.node, f"rsync://127.0.0.1:{port}/cache")

    def central_of(self, *repositories):
        return Central(self.folder / "central", f"file://{self.folder}/github", repositories)

    def refresh(self, now=0):
        self.central.refresh()
        self.warmer.refresh(now)

    def head(self, repository=TOOLS):
        return git(self.node / repository, "rev-parse", "HEAD")


@pytest.fixture
def tiers(tmp_path, monkeypatch):
    hosts.require("git", "rsync")
    for name, value in GIT_ENV.items():
        monkeypatch.setenv(name, value)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    config = tmp_path / "rsyncd.conf"
    config.write_text(
        f"use chroot = no\nlog file = /dev/stdout\n[cache]\npath = {tmp_path}/central/.current\n"
        + ("uid = 0\ngid = 0\n" if os.geteuid() == 0 else "")
    )
    where = ("--address=127.0.0.1", f"--port={port}", f"--config={config}")
    server = hosts.Process(["rsync", "--daemon", "--no-detach", *where], tmp_path / "log", None)
    eventually(lambda: "listening on port" in server.output)
    yield Tiers(tmp_path, port)
    server.kill()


def test_a_running_jobs_objects_outlive_a_force_push_and_a_repack_but_not_for_ever(tiers):
    origin, job = tiers.origins["tools"], tiers.folder / "job"
    commit(origin, "soon gone")
    tiers.refresh()
    git("/", "clone", "-q", "--reference", tiers.node / TOOLS, f"file://{origin}", job)
    borrowed = slots.object_files(tiers.node / ".current")

    git(origin, "reset", "--hard", "HEAD~")
    new_head = commit(origin, "instead")
    tiers.central.refresh()
    git(tiers.work, "gc", "--prune=now")
    for now in (1, 2, 3):
        tiers.refresh(now)
    assert tiers.head() == new_head
    assert git(job, "show", "HEAD:file") == "soon gone"

    for now in (4, 5):
        tiers.refresh(KEEP_OBJECTS_SECONDS + now)
        assert not borrowed & slots.object_files(tiers.node / ".current")
    git(tiers.node / TOOLS, "fsck")


def test_a_nodes_two_folders_share_their_packs(tiers):
    tiers.refresh()
    tiers.refresh()
    (pack,) = (tiers.node / TOOLS).glob("objects/pack/*.pack")
    assert pack.stat().st_nlink == 2


def test_a_repository_that_cannot_be_fetched_keeps_its_copy_and_holds_up_no_other(tiers):
    tiers.central = tiers.central_of("acme/missing.git", TOOLS, "acme/app")
    tiers.refresh()
    old_head = tiers.head()
    shutil.rmtree(tiers.origins["tools"])
    library = commit(tiers.origins["lib"], "newer")
    git(tiers.origins["app"], "submodule", "update", "--remote")
    app = commit(tiers.origins["app"], "bump")
    tiers.refresh()
    assert [tiers.head(r) for r in (TOOLS, "acme/app", "acme/app/lib")] == [old_head, app, library]
    assert 'failures_total{repository="acme/missing.git"} 2' in tiers.central.metrics.text()


def test_an_empty_centre_publishes_nothing(tiers):
    with pytest.raises(CacheError, match="nothing to serve"):
        tiers.central_of("acme/missing.git").refresh()
    with pytest.raises(CacheError):
        tiers.warmer.refresh(0)
    assert not (tiers.node / ".current").exists()


def test_what_a_killed_git_left_does_not_block_the_next_refresh(tiers):
    (tiers.folder / "central/partial/objects").mkdir(parents=True)
    tiers.refresh()
    (tiers.work / "refs/heads/main.lock").touch()
    head = commit(tiers.origins["tools"], "after the crash")
    tiers.refresh()
    assert tiers.head() == head


def test_a_repository_that_is_no_longer_listed_is_dropped(tiers):
    tiers.refresh()
    tiers.refresh()
    tiers.central = tiers.central_of("acme/lib.git")
    tiers.refresh()
    assert not (tiers.node / TOOLS / "HEAD").exists()
    assert tiers.head("acme/lib.git")


def test_a_copy_that_the_centre_overtakes_is_never_published(tiers, monkeypatch):
    tiers.refresh()
    old_head = tiers.head()
    commit(tiers.origins["tools"], "newer")
    tiers.central.refresh()
    # An rsync after each of whose runs the centre is at another generation.
    manifest = tiers.folder / "central/.current" / slots.MANIFEST
    wrapper = tiers.folder / "rsync"
    wrapper.write_text(
        f'#!/bin/sh\n{shutil.which("rsync")} "$@" || exit\n'
        f"""sed -i 's/"generation": "/&x/' {manifest}\n"""
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tiers.folder}:{hosts.PATH}")
    with pytest.raises(CacheError, match="moved on"):
        tiers.warmer.refresh(0)
    assert tiers.head() == old_head


def test_a_manifest_of_another_version_is_refused(tiers):
    tiers.central.refresh()
    (tiers.folder / "central/.current" / slots.MANIFEST).write_text('{"version": 2}')
    with pytest.raises(CacheError, match="version 2"):
        tiers.warmer.refresh(0)
