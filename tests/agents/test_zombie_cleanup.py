"""Zombie cleanup on a real API server, under its rendered ServiceAccount."""

import json
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from osdc.agents import upkeep
from osdc.agents.zombie_cleanup import Settings, Sweep
from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.clients.kube.errors import KubeError
from osdc.modules import objects
from tests.support.projects import find
from tests.support.rendered_agents import grant_access, render_everything, run_job
from tests.support.scripted_server import scripted_server
from tests.support.waiting import eventually

NAMESPACE = "arc-runners"
AT_ONCE = {"PENDING_MAX_AGE_HOURS": "1e-9", "RUNNING_MAX_AGE_HOURS": "1e-9"}


class Runners:
    def __init__(self, sandbox, bundle):
        self.sandbox = sandbox
        self.client = sandbox.client
        self.bundle = bundle
        grant_access(sandbox, bundle, "zombie-cleanup")
        kubeconfig = sandbox.account_kubeconfig("zombie-cleanup", NAMESPACE)
        self.agent = KubeClient.from_kubeconfig(kubeconfig)

    def clear(self):
        for kind in (kinds.POD, kinds.RUNNER):
            self.client.transport.request("DELETE", kind.path(NAMESPACE))

    def pod(self, name, phase="Running", owner="", **metadata):
        spec = {"containers": [{"name": "main", "image": "sandbox.invalid/main"}]}
        pod = objects.manifest("v1", "Pod", name, NAMESPACE, spec=spec)
        if owner:
            metadata["ownerReferences"] = [
                {"apiVersion": "v1", "kind": owner, "name": name, "uid": name}
            ]
        pod["metadata"].update(metadata)
        self.client.create(pod)
        self._status(kinds.POD, name, phase=phase)

    def runner(self, name, phase="Running", **status):
        spec = {
            "githubConfigUrl": "https://sandbox.invalid/acme",
            "githubConfigSecret": "app",
            "runnerScaleSetId": 1,
        }
        self.client.create(
            objects.manifest(
                kinds.RUNNER.api_version, kinds.RUNNER.name, name, NAMESPACE, spec=spec
            )
        )
        self.assign(name, **status)
        self.pod(name, phase, "EphemeralRunner")

    def assign(self, name, **status):
        self._status(kinds.RUNNER, name, **status)

    def job(self, runner, phase="Running"):
        self.pod(f"{runner}-workflow", phase, labels={"runner-pod": runner})

    def _status(self, kind, name, **status):
        self.client.patch(kind, name, {"status": status}, NAMESPACE, subresource="status")

    def allow(self, *rules):
        """Replace the agent's rights, and wait until the server goes by the new ones."""
        role = {**find(self.bundle, "Role", "zombie-cleanup"), "rules": list(rules)}
        self.client.apply(role)
        wanted = {(*rule["resources"], *sorted(rule["verbs"])) for rule in rules}
        review = {"spec": {"namespace": NAMESPACE}}
        path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"

        def granted():
            answer = self.agent.transport.request("POST", path, body=review)
            found = json.loads(answer)["status"]["resourceRules"]
            listed = {(*rule["resources"], *sorted(rule["verbs"])) for rule in found}
            return {rule for rule in listed if rule[0] in ("pods", "ephemeralrunners")}

        eventually(lambda: granted() == wanted)

    def sweep(self, hours_later, meanwhile=lambda: None, **settings):
        """The sweep reads the clock once it has listed everything, so `meanwhile` comes after."""
        pending = [meanwhile]

        def clock():
            while pending:
                pending.pop()()
            return time.time() + hours_later * 3600

        sweep = Sweep(self.agent, Settings(**settings), clock)
        return sweep.run(), sweep.figures

    def run(self, **variables):
        cron_job = find(self.bundle, "CronJob", "zombie-cleanup")
        return run_job(self.sandbox, cron_job, **{"PUSHGATEWAY_URL": "", **variables})

    @property
    def left(self):
        return {pod["name"] for pod in self.client.list_metadata(kinds.POD, NAMESPACE)}


@pytest.fixture(scope="module")
def namespace(api_server, tmp_path_factory):
    runners = Runners(api_server, render_everything(tmp_path_factory.mktemp("everything")))
    with runners.agent:
        yield runners


@pytest.fixture
def runners(namespace):
    namespace.clear()
    namespace.allow(*find(namespace.bundle, "Role", "zombie-cleanup")["rules"])
    return namespace


def pushed(gateway):
    (request,) = gateway.requests
    assert request.path == "/metrics/job/zombie-cleanup"
    return {
        (sample.name.removeprefix("zombie_cleanup_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(request.body.decode())
        for sample in family.samples
    }


def test_the_rendered_job_deletes_an_idle_runner_keeps_a_busy_one_and_reports(runners):
    runners.runner("idle")
    runners.runner("busy", jobId="7")
    with scripted_server() as gateway:
        assert runners.run(**AT_ONCE, PUSHGATEWAY_URL=gateway.url).returncode == 0
    assert runners.left == {"busy"}
    expected = {("runs_total", "success"), ("pods_deleted",), ("runner_pods_busy_skipped",)}
    assert {key for key, value in pushed(gateway).items() if value == 1} >= expected


def test_each_kind_of_pod_goes_at_its_own_limit_and_no_sooner(runners):
    runners.runner("idle")
    runners.runner("unknown", "Unknown")
    runners.runner("pending", "Pending")
    runners.runner("busy", jobId="7")
    runners.runner("busy-on-old-arc", jobRequestId=7)
    runners.runner("has-job-pod")
    runners.job("has-job-pod", "Pending")
    runners.runner("job-ended")
    runners.job("job-ended", "Succeeded")
    runners.job("vanished")
    runners.pod("failed", "Failed")
    runners.pod("placeholder", "Pending", "ReplicaSet")
    runners.pod("warmer", owner="DaemonSet")

    def deleted_at(hours):
        before = runners.left
        assert runners.sweep(hours, pending_max_age_hours=12)[0]
        return before - runners.left

    assert deleted_at(11.9) == set()
    assert deleted_at(12.1) == {"pending"}
    assert deleted_at(23.9) == set()
    assert deleted_at(24.1) == {"idle", "unknown", "job-ended", "vanished-workflow"}
    assert deleted_at(47.9) == set()
    assert deleted_at(48.1) == {"busy", "busy-on-old-arc", "has-job-pod", "has-job-pod-workflow"}
    assert deleted_at(10_000) == set()


def test_it_keeps_everything_when_it_cannot_read_the_runners(runners):
    runners.runner("idle")
    runners.runner("busy", jobId="7")
    runners.job("vanished")
    runners.allow(objects.rule("pods", "get list delete"))
    with scripted_server() as gateway:
        result = runners.run(**AT_ONCE, BUSY_MAX_AGE_HOURS="1e-9", PUSHGATEWAY_URL=gateway.url)
    assert (result.returncode, len(runners.left)) == (1, 3)
    assert "keeping every pod" in result.stderr
    assert pushed(gateway)["failsafe_protected",] == 3
    assert pushed(gateway)["runs_total", "failure"] == 1


def test_pods_that_cannot_be_listed_are_a_failure_and_not_an_empty_namespace(runners):
    runners.allow(objects.rule("pods", "delete"))
    result = runners.run()
    assert result.returncode == 1
    assert "forbidden" in result.stderr


def test_whatever_changes_between_the_two_looks_saves_the_pod(runners):
    for name in ("takes-a-job", "gets-a-job-pod", "ends", "replaced"):
        runners.runner(name)

    def meanwhile():
        runners.assign("takes-a-job", jobId="7")
        runners.job("gets-a-job-pod")
        runners.client.delete(kinds.POD, "ends", NAMESPACE)
        runners.client.delete(kinds.POD, "replaced", NAMESPACE)
        runners.pod("replaced")

    succeeded, figures = runners.sweep(30, meanwhile)
    assert runners.left >= {"takes-a-job", "gets-a-job-pod", "replaced"}
    assert (succeeded, figures["recheck_skipped"], figures["pods_deleted"]) == (True, 4, 0)


def test_a_second_look_that_fails_keeps_the_pod(runners):
    runners.runner("idle")
    runners.sweep(30, lambda: runners.allow(objects.rule("pods", "get list delete")))
    assert runners.left == {"idle"}


def test_one_run_deletes_ten_pods_or_a_tenth(runners):
    for number in range(120):
        runners.pod(f"stuck-{number}")
    assert runners.sweep(30)[1]["pods_skipped"] == 108
    assert runners.sweep(30)[1]["pods_deleted"] == 10
    assert len(runners.left) == 98


def test_a_dry_run_deletes_nothing_and_a_dead_gateway_only_warns(runners):
    runners.runner("idle")
    result = runners.run(**AT_ONCE, DRY_RUN="true", PUSHGATEWAY_URL="http://127.0.0.1:9")
    assert (result.returncode, runners.left) == (0, {"idle"})
    assert "would delete idle" in result.stderr
    assert "cannot push" in result.stderr


def test_a_refused_delete_fails_the_run(runners):
    runners.runner("idle")
    runners.allow(
        objects.rule("pods", "list"), objects.rule("ephemeralrunners", "list", "actions.github.com")
    )
    succeeded, figures = runners.sweep(30)
    assert (succeeded, figures["pods_failed"]) == (False, 1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("BUSY_MAX_AGE_HOURS", "23"),
        ("PENDING_MAX_AGE_HOURS", "0"),
        ("RUNNING_MAX_AGE_HOURS", "nan"),
        ("DRY_RUN", "maybe"),
        ("TARGET_NAMESPACE", ""),
    ],
)
def test_a_bad_setting_is_named_and_no_work_starts(name, value, monkeypatch, caplog):
    monkeypatch.setenv(name, value)
    assert upkeep.run(Settings, pytest.fail) == 1
    assert name in caplog.text


def test_outside_a_pod_and_without_a_kubeconfig_it_connects_nowhere(monkeypatch):
    monkeypatch.delenv("KUBECONFIG")
    with pytest.raises(KubeError, match="not running in a pod"):
        upkeep.connect()
