"""`sandbox jobs --workflow`, with act and the real node."""

import json
import os
import signal
import subprocess
import sys

import pytest

from osdc.clients.kube import kinds
from osdc.model import names
from osdc.model.errors import OsdcError
from osdc.project import starter
from osdc.sandbox import jobs
from osdc.sandbox.node import images
from osdc.sandbox.workflows import files
from tests.support import projects
from tests.support.sandbox_fixtures import deploy, sandbox_in
from tests.support.waiting import eventually

ACTIONS = {
    "greet/action.yml": """
name: greet
description: A composite action
inputs: {who: {description: Whom}}
outputs: {text: {description: The greeting, value: "${{ steps.say.outputs.text }}"}}
runs:
  using: composite
  steps: [{id: say, shell: bash, run: 'echo "text=hi ${{ inputs.who }}" >> $GITHUB_OUTPUT'}]
""",
    "script/action.yml": """
name: script
description: A JavaScript action
inputs: {my-word: {description: A word}}
runs: {using: node24, main: index.js}
""",
    "script/index.js": 'console.log("the script got", process.env["INPUT_MY-WORD"])',
    "remote/action.yml": """
name: remote
description: Uses another
runs: {using: composite, steps: [{uses: actions/setup-go@v5}]}
""",
    "docker/action.yml": """
name: docker
description: A container action
runs: {using: docker, image: "docker://alpine"}
""",
}
WORKFLOW = """
on: [pull_request, push]
jobs:
  build:
    runs-on: small
    outputs: {text: "${{ steps.greet.outputs.text }}"}
    steps:
      - uses: actions/checkout@v4
      - run: |
          wc -c < large.bin
          test ! -e .osdc/sandbox
          echo "[$FROM_DOT_ENV$FROM_ACTRC$FROM_HOST${{ secrets.TOKEN }}${{ github.token }}]"
          echo /extra >> $GITHUB_PATH
          sleep 600 &
          printf 'no line end\\n%s' $GITHUB_EVENT_NAME
      - {run: exit 9, continue-on-error: true}
      - {id: greet, uses: ./actions/greet, with: {who: "O'Neil"}}
      - {uses: ./actions/script, with: {my-word: Größe}}
      - run: echo "${PATH%%:*}"; ls -d /dev/shm
  test:
    needs: build
    strategy:
      matrix:
        include: [{code: 3, runner: small}, {code: 0, runner: [self-hosted, Linux-8CPU]}]
    runs-on: ${{ matrix.runner }}
    container: {image: own, env: {WORD: word, EMPTY: }}
    steps:
      - name: Test
        run: |
          echo "${{ needs.build.outputs.text }} $WORD$EMPTY $OF_THE_IMAGE"
          echo "::warning::careful"
          exit ${{ matrix.code }}
  publish:
    needs: test
    runs-on: small
    steps: [{run: echo never}]
"""
FAULTS = """
on: workflow_dispatch
jobs:
  label:
    runs-on: ${{ 'huge' }}
    steps: [{run: "true"}]
  image:
    runs-on: small
    container: absent:1
    steps: [{run: "true"}]
  matrix:
    runs-on: small
    strategy: {matrix: "${{ fromJSON('[') }}"}
    steps: [{run: "true"}]
  remote:
    runs-on: small
    steps: [{uses: actions/checkout@v4}, {uses: ./actions/remote}]
  docker:
    runs-on: small
    steps: [{uses: actions/checkout@v4}, {uses: ./actions/docker}]
  expression:
    runs-on: small
    steps: [{name: Parse, run: "echo ${{ fromJSON('{') }}"}]
  cut:
    runs-on: small
    steps: [{name: Cut, run: kill -9 $PPID}]
  memory:
    runs-on: small
    steps: [{run: "node -e 'Buffer.alloc(600e6, 1)'"}]
  later:
    needs: label
    runs-on: small
    steps: [{run: "true"}]
"""
JOB = "on: push\njobs:\n  one:\n    runs-on: small\n    steps:\n      - run: sleep 600\n"


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    root = tmp_path_factory.mktemp("workflows")
    starter.write_project(root)
    small = "{name: small, instance_type: m7i.8xlarge, vcpu: 1, memory: 256Mi, disk_size: 1}"
    projects.create(root, "runners/small.yaml", f"runner: {small}")
    for name, text in ACTIONS.items():
        projects.create(root, f"actions/{name}", text)
    with sandbox_in(root, real_crds=False, containers=True) as sandbox:
        deploy(sandbox)
        yield sandbox


def run(sandbox, text, *arguments):
    path = projects.create(sandbox.root, ".github/workflows/ci.yml", text)
    return projects.osdc("-C", sandbox.root, "sandbox", "jobs", "--workflow", path, *arguments)


def results(sandbox, text):
    result = run(sandbox, text, "--format", "json")
    assert result.exit_code == 1 and result.stdout, result.stderr
    return {job["title"]: job for job in json.loads(result.stdout)["jobs"]}


def test_each_job_runs_on_its_runner(sandbox, monkeypatch):
    images.load(sandbox.plane, images.Image(["own"], [images.base()], env=["OF_THE_IMAGE=own"]))
    projects.create(sandbox.root, "large.bin", os.urandom(500_000))
    projects.create(sandbox.root, ".env", "FROM_DOT_ENV=1")
    projects.create(sandbox.root, ".secrets", "TOKEN=1")
    projects.create(sandbox.root, ".actrc", "--env FROM_ACTRC=1")
    monkeypatch.setenv("FROM_HOST", "1")
    monkeypatch.setenv("GITHUB_TOKEN", "1")
    monkeypatch.chdir(sandbox.root)

    found = results(sandbox, WORKFLOW)

    assert [(title, j["scale_set"], j["state"], j["exit_code"]) for title, j in found.items()] == [
        ("build", "small", "succeeded", 0),
        ('test (code=0, runner=["self-hosted", "Linux-8CPU"])', "linux-8cpu", "succeeded", 0),
        ("test (code=3, runner=small)", "small", "failed", 3),
        ("publish", "", "skipped", None),
    ]
    build, _, failed, _ = found.values()
    assert build["log"].splitlines() == [
        *("500000", "[]", "no line end", "push", "the script got Größe", "/extra", "/dev/shm")
    ]
    assert build["pool"] == "m7i-8xlarge" and build["node"]
    assert failed["log"] == "hi O'Neil word own\n::warning::careful\n"
    assert failed["reason"] == "the step `Test` exited with 3"
    stored = {job.name: job for job in jobs.read(sandbox.client)}[failed["name"]]
    assert (stored.exit_code, stored.log) == (3, failed["log"])


def test_a_job_that_cannot_do_its_work_fails_and_says_why(sandbox):
    found = results(sandbox, FAULTS)

    assert found.pop("later")["state"] == "skipped"
    assert {job["state"] for job in found.values()} == {"failed"}
    for title, reason in {
        "label": "has the label huge; the labels are linux-8cpu, linux-gpu-t4, small",
        "image": "no image absent:1, and reaches no registry; add it with `osdc sandbox load-image",
        "matrix": "its matrix has no values, or its expression is bad",
        "remote": "no network to fetch actions/setup-go; copy it into the checkout",
        "docker": "the sandbox runs no container but the job's own",
        "expression": "the step `Parse` failed: bad expression: Invalid JSON",
        "cut": "the step `Cut` failed: it lost its connection",
        "memory": "it ran out of memory; its limit is 256Mi",
    }.items():
        assert reason in found[title]["reason"]


def test_a_workflow_that_act_cannot_plan_does_not_pass(sandbox):
    matrix = "    strategy: {matrix: {n: \"${{ fromJSON('[') }}\"}}\n"
    result = run(sandbox, JOB + matrix)
    assert result.exit_code == 1
    assert "one failed: act did not finish it: Error while evaluating matrix" in result.stderr


def test_a_workflow_whose_jobs_are_skipped_passes(sandbox):
    result = run(sandbox, JOB + "    if: github.event_name == 'schedule'\n")
    assert result.exit_code == 0
    assert result.stdout.splitlines()[1].split()[:3] == ["one", "-", "skipped"]
    assert run(sandbox, JOB, "small").exit_code == 2


def test_an_interrupt_leaves_no_job(sandbox):
    path = projects.create(sandbox.root, "slow.yml", JOB)
    main = "from osdc.cli.main import main; main()"
    arguments = ("-C", sandbox.root, "sandbox", "jobs", "--workflow", path)

    def open_jobs():
        return [job for job in jobs.read(sandbox.client) if not job.finished]

    with subprocess.Popen([sys.executable, "-c", main, *arguments]) as osdc:
        [job] = eventually(lambda: [job for job in open_jobs() if job.state == "running"])
        osdc.send_signal(signal.SIGTERM)  # As Ctrl-C, which a background job would ignore.
    assert osdc.returncode != 0
    assert not open_jobs()
    eventually(lambda: not sandbox.client.get(kinds.POD, job.pod, names.RUNNER_NAMESPACE))


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", 1, "workflow is empty"),
        (JOB.replace("    steps", "\tsteps"), 5, "tab"),
        (JOB.replace("on: push", "on:\xa0push"), 1, "no-break space"),
        (JOB.replace("steps", "stepz"), 5, 'unexpected key "stepz"'),
        (JOB + "---\n" + JOB, 8, "a second document"),
        (JOB + "    needs: other\n", 3, '"other" which does not exist'),
        (JOB + "      - run: echo ${{ a b }}\n", 7, "parser did not reach end"),
        (
            JOB.replace("small", "ubuntu-latest"),
            4,
            "label ubuntu-latest; the labels are big, small",
        ),
        (JOB.replace("small", "small\xa0"), 4, r"label 'small\xa0'; the"),
        (JOB + "    container: {image: a, env: '${{ fromJSON(vars.A) }}'}\n", 7, "no expression"),
        (JOB + "      - uses: actions/cache@v4\n", 7, "no network to fetch actions/cache@v4"),
        (JOB + "      - uses: docker://alpine\n", 7, "no container but the job's own"),
        (JOB + "      - {uses: actions/checkout@v4, with: {Ref: x}}\n", 7, "only the local"),
        (JOB + "    services: {db: {image: postgres}}\n", 7, "no container but the job's own"),
        (JOB + "  two: {uses: ./.github/workflows/x.yml}\n", 7, "reusable workflows"),
    ],
)
def test_a_workflow_that_cannot_run_is_refused_at_its_line(tmp_path, text, line, cause):
    path = projects.create(tmp_path, "ci.yml", text)
    with pytest.raises(OsdcError) as raised:
        files.read(path, ["small", "big"])
    lines = str(raised.value).splitlines()
    assert any(each.startswith(f"{path}:{line}: ") and cause in each for each in lines), lines


@pytest.mark.parametrize(
    "content",
    [JOB.replace("\n", "\r\n").encode("utf-16"), f"---\n{JOB}---\n"],
    ids=["Windows", "---"],
)
def test_a_file_saved_another_way_reads_the_same(tmp_path, content):
    clean = projects.create(tmp_path, "clean.yml", JOB)
    saved = projects.create(tmp_path, "saved.txt", content)
    assert files.read(saved, ["small"]) == files.read(clean, ["small"])
