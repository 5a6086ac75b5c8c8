"""Placeholders under the real scheduler."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from osdc.clients.kube import kinds
from osdc.model import names
from osdc.model.kube.manifests import dig
from osdc.modules import objects, pods
from osdc.modules.arc import priorities
from osdc.modules.arc_runners.placeholders import LABEL
from osdc.project import starter
from osdc.sandbox import jobs, marks
from tests.support import live, projects
from tests.support.sandbox_fixtures import deploy, sandbox_in
from tests.support.still_fleet import YES, Fleet
from tests.support.waiting import eventually

RUNNERS = names.RUNNER_NAMESPACE


def window(opens_in_hours, count):
    start = datetime.now(UTC) + timedelta(hours=opens_in_hours)
    return {"hours": f"{start:%H:%M}-{start + timedelta(hours=4):%H:%M}", "count": count}


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    root = tmp_path_factory.mktemp("warm")
    starter.write_project(root)
    projects.edit(root, "clusters.yaml", "      - arc-runners", "      - keda\n      - arc-runners")
    projects.edit(root, "runners/linux-gpu-t4.yaml", "gpu: 1", "gpu: 1\n  proactive_capacity: 1")
    schedule = json.dumps([window(-2, count=2), window(6, count=5)])
    projects.edit(
        root, "runners/linux-8cpu.yaml", "vcpu: 8", f"vcpu: 8\n  warm_schedule: {schedule}"
    )
    with sandbox_in(root) as sandbox:
        deploy(sandbox)
        yield sandbox


def placeholders(client, role, runner, count):
    """Wait until exactly so many are running, and return them."""

    def settled():
        chosen = f"{LABEL}={role},osdc.io/runner={runner}"
        found = client.list_objects(kinds.POD, RUNNERS, labels=chosen)
        return [pod["status"]["phase"] for pod in found] == ["Running"] * count and found

    return eventually(settled, what=f"{count} {role} placeholders of {runner}")


def test_a_job_pod_preempts_its_placeholder_and_starts_with_no_new_node(sandbox):
    client = sandbox.client
    (held,) = placeholders(client, "job", "linux-gpu-t4", 1)
    placeholders(client, "runner", "linux-gpu-t4", 1)
    # With the pool at its limit, the placeholder's room is all there is.
    limit = {"spec": {"limits": {"nvidia.com/gpu": "1"}}}
    client.patch(kinds.NODE_POOL, "g4dn-2xlarge", limit)

    (job,) = jobs.wait(client, jobs.queue(client, ["linux-gpu-t4"], 0), patience=60)

    assert (job.state, job.node) == ("succeeded", held["spec"]["nodeName"])
    chosen = f"reason=Preempted,involvedObject.name={live.name(held)}"
    eventually(lambda: client.list_objects(kinds.EVENT, RUNNERS, fields=chosen))
    assert len(client.list_metadata(kinds.NODE, labels=f"{names.FLEET}=g4dn")) == 1
    placeholders(client, "job", "linux-gpu-t4", 1)


def test_a_job_takes_the_warm_node_and_the_new_node_goes_to_the_next_placeholder(sandbox):
    client = sandbox.client
    client.patch(kinds.NODE_POOL, "g4dn-2xlarge", {"spec": {"limits": None}})
    (held,) = placeholders(client, "job", "linux-gpu-t4", 1)

    (job,) = jobs.queue(client, ["linux-gpu-t4"], 3600)

    def node():
        return next(each.node for each in jobs.read(client) if each.name == job.name)

    assert eventually(node) == held["spec"]["nodeName"]
    assert placeholders(client, "job", "linux-gpu-t4", 1)[0]["spec"]["nodeName"] != node()


def test_a_runner_pod_preempts_a_runners_placeholder_but_never_a_jobs(sandbox):
    client = sandbox.client
    room = {"cpu": "2", "memory": "8Gi", "pods": "9"}
    taints = [{"key": "shared", "effect": "NoSchedule"}]
    node = {"labels": {"shared": "1"}, "spec": {"taints": taints}, "status": {"capacity": room}}
    client.create(objects.manifest("v1", "Node", "shared", **node))
    place = {"nodeSelector": {"shared": "1"}, "tolerations": [pods.tolerate("shared")]}

    def start(name, priority):
        client.create(live.pod(name, "700m", priorityClassName=priority, **place))

    def verdict():
        conditions = dig(client.get(kinds.POD, "second-runner", "default"), "status", "conditions")
        return conditions and conditions[0].get("message")

    start("job-placeholder", names.JOB_PLACEHOLDER)
    start("runner-placeholder", names.RUNNER_PLACEHOLDER)
    live.in_phase(client, "job-placeholder")
    live.in_phase(client, "runner-placeholder")
    start("first-runner", priorities.RUNNER)
    live.in_phase(client, "first-runner")
    assert not client.get(kinds.POD, "runner-placeholder", "default")

    start("second-runner", priorities.RUNNER)

    assert "No preemption victims found" in eventually(verdict)
    assert "deletionTimestamp" not in live.in_phase(client, "job-placeholder")["metadata"]


def test_the_open_window_sets_the_count_and_a_deploy_leaves_it_alone(sandbox):
    held = placeholders(sandbox.client, "job", "linux-8cpu", 2)
    placeholders(sandbox.client, "runner", "linux-8cpu", 2)

    assert "0 objects written" in deploy(sandbox).stderr

    again = placeholders(sandbox.client, "job", "linux-8cpu", 2)
    assert list(map(live.name, again)) == list(map(live.name, held))


@pytest.mark.parametrize("reopen", ["deploy", "resume-runners"])
def test_a_drain_gives_up_all_warm_capacity_until_a_resume_or_a_deploy(sandbox, reopen):
    client, fleet = sandbox.client, Fleet(sandbox, "ci")
    for job in jobs.read(client):
        client.delete(kinds.CONFIG_MAP, job.name, marks.NAMESPACE)
    placeholders(client, "job", "linux-8cpu", 2)
    planned = fleet.osdc("drain-runners", "--dry-run").stdout
    assert "warm-job-linux-8cpu: placeholders 2 -> 0" in planned
    assert "warm-job-linux-8cpu: pause the warm schedule" in planned
    claims = {claim["name"] for claim in client.list_metadata(kinds.NODE_CLAIM)}

    assert fleet.osdc("drain-runners", "--timeout", 60).exit_code == 0

    eventually(lambda: not client.list_metadata(kinds.POD, labels=LABEL))
    assert {claim["name"] for claim in client.list_metadata(kinds.NODE_CLAIM)} <= claims
    assert fleet.json("drain-runners")[1]["counts"]["changed"] == 0
    rules = [finding["rule"] for finding in fleet.faults("doctor")]
    assert ("scale-set-drained" in rules, "live-drift" in rules) == (True, False)

    assert fleet.osdc(reopen, env=YES).exit_code == 0

    for role in ("job", "runner"):
        placeholders(client, role, "linux-8cpu", 2)
        placeholders(client, role, "linux-gpu-t4", 1)
    assert "live-drift" not in [finding["rule"] for finding in fleet.faults("doctor")]
