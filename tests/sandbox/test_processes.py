import os
import shutil
import subprocess
import threading

from osdc.sandbox import processes
from osdc.sandbox.processes import WATCHMAN, Processes
from tests.support.waiting import eventually


def test_a_stale_id_is_not_taken_for_a_program_and_gets_no_signal(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        (tmp_path / "pids").mkdir()
        (tmp_path / "pids" / "etcd").write_text(str(bystander.pid))

        Processes(tmp_path).stop(["etcd"])

        assert Processes(tmp_path).running() == {}
        assert bystander.poll() is None


def test_a_program_that_ignores_the_request_to_stop_is_killed(tmp_path):
    group = Processes(tmp_path)
    group.start("deaf", ["sh", "-c", "trap '' TERM; echo ready; exec sleep 600"])
    eventually(lambda: group.last_words("deaf") == "ready")

    group.stop(["deaf"], grace_seconds=0.1)

    assert group.pid("deaf") is None


def test_the_watchman_ends_every_program_when_the_folder_is_deleted(tmp_path):
    group, ended = Processes(tmp_path), threading.Event()
    group.start("sleeper", ["sleep", "600"], on_exit=ended.set)
    group.start_watchman(None)
    eventually(lambda: "sleeper" in group.last_words(WATCHMAN))

    shutil.rmtree(tmp_path)

    assert ended.wait(60)


def test_the_watchman_ends_every_program_when_its_lifeline_closes(tmp_path):
    group = Processes(tmp_path)
    group.start("sleeper", ["sleep", "600"])
    (tmp_path / "pids" / WATCHMAN).touch()
    lifeline, held = os.pipe()
    os.close(held)

    processes.watch(tmp_path, [lifeline])

    os.close(lifeline)
    assert group.running() == {}
