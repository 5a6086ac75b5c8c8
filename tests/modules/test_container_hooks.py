"""Node.js runs the hook wrapper, and sh the scripts that bring the real hooks to a runner."""

import hashlib
import io
import json
import os
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest

from osdc import modules
from tests.support.scripted_server import scripted_server
from tests.support.system_programs import finished, system_program

MODULES = Path(modules.__file__).parent
WRAPPER = MODULES / "arc_runners/assets/wrapper.js"
ECHO = 'process.stdout.write(require("fs").readFileSync(0));'
SECRET = "dummy-secret-value"


def step(command="run_script_step", **variables):
    return json.dumps({"command": command, "args": {"environmentVariables": variables}})


def wrapper(tmp_path, hook):
    (tmp_path / "hook.js").write_text(hook)
    env = {"OSDC_REAL_HOOKS": str(tmp_path / "hook.js")}
    return {"args": [system_program("node"), WRAPPER], "env": env}


def wrap(tmp_path, request, hook=ECHO):
    process = wrapper(tmp_path, hook)
    return finished(process["args"], env=process["env"], input=request)


@pytest.mark.parametrize(
    "request_text",
    [
        step(GREETING="héllo " * 50_000, NUMBER=1, SHORT="<html>"),
        step(GITHUB_CONTEXT='{"message": "Bad credentials", "quoted": "in an issue"}'),
        step("prepare_job", PAGE="<!DOCTYPE html><html><body>Unicorn</body></html>"),
        '{"command": "run_script_step", "args": null}',
        "null",
        "not JSON",
    ],
    ids=["large", "exempt", "not a step", "no arguments", "null", "unparsable"],
)
def test_the_real_hook_gets_the_request_unchanged(tmp_path, request_text):
    result = wrap(tmp_path, request_text)
    assert (result.returncode, result.stdout) == (0, request_text)


@pytest.mark.parametrize(
    "body",
    [
        '{"message": "API rate limit exceeded for %s"}',
        '{"message": "Bad credentials", "token": "%s"}',
        '{"message":"Not Found","path":"%s"}',
        '{"documentation_url": "https://docs.github.com/rest", "id": "%s"}',
        "\n<!DOCTYPE html><html>%s</html>",
    ],
)
def test_an_error_body_stops_the_step_and_is_named_but_never_shown(tmp_path, body):
    result = wrap(tmp_path, step("run_container_step", **{"TAG\n::X": body % SECRET}))
    (line,) = result.stdout.splitlines()
    assert result.returncode == 1
    assert line.startswith("::error::[OSDC] TAG%0A::X holds ")
    assert SECRET not in line + result.stderr


@pytest.mark.parametrize(
    ("hook", "code", "words"),
    [
        ("process.exit(3)", 3, "failed with exit code 3"),
        ("process.exit(130)", 130, "cancelled"),
        ('process.kill(process.pid, "SIGKILL")', 128, "cancelled (SIGKILL)"),
    ],
)
def test_a_steps_end_is_explained_even_if_the_hook_never_read(tmp_path, hook, code, words):
    result = wrap(tmp_path, step(LARGE="x" * 500_000), hook)
    assert result.returncode == code
    assert words in result.stdout


def test_other_commands_keep_their_exit_code_without_a_comment(tmp_path):
    result = wrap(tmp_path, step("cleanup_job"), "process.exit(3)")
    assert (result.returncode, result.stdout) == (3, "")


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_a_cancellation_reaches_the_hook(tmp_path, sent, code):
    process = wrapper(tmp_path, 'console.log("started"); setTimeout(() => {}, 100000);')
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(**process, **pipes, text=True) as running:
        running.stdin.write(step())
        running.stdin.close()
        assert running.stdout.readline() == "started\n"
        running.send_signal(sent)
        assert f"cancelled ({sent.name})" in running.stdout.read()
    assert running.returncode == code


def archive(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for name, text in files.items():
            zipped.writestr(name, text)
    return buffer.getvalue()


def fetch(folder, version, answer, sha256=""):
    for needed in ("wget", "unzip"):
        system_program(needed)
    with scripted_server(answer) as server:
        env = {
            "PATH": os.environ["PATH"],
            "HOOKS_DIR": str(folder),
            "HOOKS_VERSION": version,
            "HOOKS_URL": f"{server.url}/hooks.zip",
            "HOOKS_SHA256": sha256,
        }
        result = finished(["sh", MODULES / "arc/assets/fetch-hooks.sh"], env=env)
    return result.returncode, len(server.requests)


def contents(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def test_hooks_are_fetched_once_per_version_and_replaced_whole(tmp_path):
    first, second = archive({"index.js": "1", "old.js": ""}), archive({"dist/index.js": "2"})
    assert fetch(tmp_path, "1", (200, first), hashlib.sha256(first).hexdigest()) == (0, 1)
    assert fetch(tmp_path, "1", 500) == (0, 0)
    assert fetch(tmp_path, "2", (200, second)) == (0, 1)
    assert contents(tmp_path) == {"dist/index.js": "2", ".version": "2\n"}


@pytest.mark.parametrize(
    ("answer", "sha256"),
    [
        (404, ""),
        ((200, b"<html>"), ""),
        ((200, archive({"README": ""})), ""),
        ((200, archive({"index.js": "2"})), "0" * 64),
    ],
    ids=["absent", "no archive", "no hooks", "wrong checksum"],
)
def test_a_bad_download_leaves_the_installed_hooks_alone(tmp_path, answer, sha256):
    fetch(tmp_path, "1", (200, archive({"index.js": "1"})))
    assert fetch(tmp_path, "2", answer, sha256)[0] != 0
    assert contents(tmp_path) == {"dist/index.js": "1", ".version": "1\n"}


def wait_for_hooks(tmp_path, while_sleeping):
    for name in ("bin", "host", "pod"):
        (tmp_path / name).mkdir()
    (tmp_path / "bin/sleep").write_text(f"#!/bin/sh\n{while_sleeping}\n")
    (tmp_path / "bin/sleep").chmod(0o755)
    env = {
        "PATH": f"{tmp_path}/bin:{os.environ['PATH']}",
        "HOST_HOOKS": "host",
        "POD_HOOKS": "pod",
        "WAIT_SECONDS": "300",
    }
    return finished(["sh", MODULES / "arc_runners/assets/wait-for-hooks.sh"], env=env, cwd=tmp_path)


def test_a_runner_waits_for_the_hooks_and_takes_its_own_copy(tmp_path):
    arrive = "mkdir host/dist; echo hook >host/dist/index.js; echo 1 >host/.version"
    assert wait_for_hooks(tmp_path, arrive).returncode == 0
    assert contents(tmp_path / "pod") == {"dist/index.js": "hook\n", ".version": "1\n"}


def test_a_runner_gives_up_and_names_the_daemon_that_is_missing(tmp_path):
    result = wait_for_hooks(tmp_path, ":")
    assert result.returncode == 1
    assert "after 300 s: is runner-hooks-warmer running" in result.stderr
