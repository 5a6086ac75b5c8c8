"""One sandbox with every module. Most faults are put into its recorded answers."""

import base64
import json
import sys
import time
from functools import partial
from types import SimpleNamespace
from urllib.parse import unquote_plus
from xml.etree import ElementTree

import pytest

from osdc.cli import deploying
from osdc.clients.kube import kinds
from osdc.cluster import runner_image
from osdc.cluster import target as targets
from osdc.model import names
from osdc.model.arc import chart
from osdc.model.errors import OsdcError
from osdc.model.kube import times
from osdc.modules import registry, rendering
from osdc.modules.facts import Facts
from osdc.modules.harbor import registries
from osdc.modules.karpenter.smoke import INTERRUPTIONS
from osdc.verify.smoke import own_tests, run
from tests.support import projects
from tests.support.doctored import Doctored
from tests.support.everything import enable_everything
from tests.support.sandbox_fixtures import sandbox_in
from tests.support.scripted_server import HANG_UP, scripted_server
from tests.support.waiting import eventually

SYSTEM, RUNNERS, ARC = "kube-system", names.RUNNER_NAMESPACE, names.ARC_NAMESPACE
NAME = "acme-ci-east"
QUEUE = f"{NAME}-karpenter"
SERIES = (200, b'{"data": {"result": [{"value": [0, "1"]}]}}')
NO_SERIES = (200, b'{"data": {"result": []}}')
IMAGE = "sandbox.invalid/actions/actions-runner:sandbox"


def ago(minutes):
    return times.timestamp(time.time() - 60 * minutes)


def ready(status="True", **more):
    return {"conditions": [{"type": "Ready", "status": status, **more}]}


def record_sample_facts(target, project):
    """Record what a deploy to EKS would have learnt."""
    samples = {}

    class Noting(Facts):
        def __getitem__(self, fact):
            return samples.setdefault(fact.name, fact.sample)

    rendering.render(project, project.cluster("east"), Noting())
    target.record_facts(Facts(samples))


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    root = projects.copy_project(projects.SMALL, tmp_path_factory.mktemp("smoke") / "p")
    with scripted_server() as store, sandbox_in(root, real_crds=False) as sandbox:
        enable_everything(
            root,
            base={"base_node_instance_type": "m5.12xlarge", "base_node_count": 2},
            coredns={"replicas": 2},
            monitoring={"grafana_cloud_read_url": f"{store.url}/api/prom"},
            logging={"grafana_cloud_loki_url": f"{store.url}/loki/api/v1/push"},
        )
        projects.edit(root, "clusters.yaml", "    - logging\n", "    - logging\n    - mine\n")
        projects.edit(root, "clusters.yaml", "    runner_image_tag: 2.334.0\n", "")
        projects.edit(
            root, "runners/small.yaml", "  gpu: 0\n", "  gpu: 0\n  proactive_capacity: 1\n"
        )
        projects.create(root, "modules/mine/deploy.sh", "#!/bin/sh\n").chmod(0o755)

        def osdc(*arguments, **env):
            return projects.osdc("-C", root, "--sandbox", *arguments, env=env)

        before = osdc("test-janitor", "east")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(run, "retry_delays", lambda: [2] * 90)
            patch.setattr(run, "_ROLLOUT_DELAYS", ())
            deployed = osdc("deploy", "east", OSDC_CONFIRM="yes", OSDC_SMOKE="yes")
        assert deployed.exit_code == 0, deployed.stderr[-5000:]
        project = registry.load_project(root)
        target = targets.Sandbox("east", sandbox.kubeconfig, sandbox.client)
        record_sample_facts(target, project)
        found = SimpleNamespace(root=root, store=store, sandbox=sandbox, osdc=osdc, answers={})
        vars(found).update(before=before, deployed=deployed, project=project, target=target)

        def recorded_while_healthy():
            found.answers.clear()
            return not suite_of(found, Doctored(sandbox.client, found.answers)).run(()).failed

        eventually(recorded_while_healthy)
        yield found


def suite_of(fleet, cluster, kind=targets.Sandbox, path=""):
    target = kind("east", fleet.target.kubeconfig, cluster.client)
    suite = run.Suite(fleet.project, fleet.project.cluster("east"), target)
    suite.checks = [
        c for c in suite.checks if f"{c.module.name}/{c.check}/{c.subject}".startswith(path)
    ]
    return suite


def look(fleet, cluster, path, kind=targets.Sandbox):
    return suite_of(fleet, cluster, kind, path).run(()).results[0]


@pytest.fixture
def cluster(fleet):
    return Doctored(fleet.sandbox.client, fleet.answers)


def lease(cluster, name, minutes=0):
    spec = {"holderIdentity": "a", "renewTime": ago(minutes), "leaseDurationSeconds": 300}
    cluster.add(kinds.LEASE, SYSTEM, name, spec=spec)


def credentials(cluster, namespace, *keys):
    data = {key: base64.b64encode(key.encode()).decode() for key in keys}
    cluster.add(kinds.SECRET, namespace, "grafana-cloud-credentials", data=data)


def release(cluster, status):
    labels = {"owner": "helm", "name": "keda", "version": "2", "status": status}
    cluster.add(kinds.SECRET, "keda", "sh.helm.release.v1.keda.v2", labels)


def pod_spec(**spec):
    return {"template": {"spec": spec}}


@pytest.fixture
def eks(cluster):
    """Add what only a real cluster has."""
    switches = ("ENABLE_IPv6", "ENABLE_PREFIX_DELEGATION", "ENABLE_V4_EGRESS")
    env = [{"name": name, "value": "true"} for name in switches]
    cluster.merge(kinds.DAEMON_SET, SYSTEM, "aws-node", spec=pod_spec(containers=[{"env": env}]))
    spread = [{"topologyKey": k} for k in ("topology.kubernetes.io/zone", "kubernetes.io/hostname")]
    cluster.merge(
        kinds.DEPLOYMENT, SYSTEM, "coredns", spec=pod_spec(topologySpreadConstraints=spread)
    )
    cluster.add(kinds.DISRUPTION_BUDGET, SYSTEM, "coredns")
    for name in (registries.ADMIN_SECRET, registries.DATABASE_SECRET, registries.S3_SECRET):
        cluster.add(kinds.SECRET, registries.NAMESPACE, name)
    cluster.add(kinds.SECRET, RUNNERS, "acme-app-east")
    role = {"eks.amazonaws.com/role-arn": "arn:aws:iam::000000000000:role/sandbox"}
    cluster.add(kinds.SERVICE_ACCOUNT, "karpenter", "karpenter", annotations=role)
    release(cluster, "deployed")
    for name in ("node-compactor", "bin-pack-scheduler"):
        lease(cluster, name)
    state = json.dumps({"version": 1, "cycled_at": time.time()})
    cluster.add(kinds.CONFIG_MAP, SYSTEM, "node-compactor-state", data={"state.json": state})
    for kind in (kinds.NODE_POOL, kinds.NODE_CLASS):
        cluster.merge(kind, "", "", status=ready())
    ran = {"lastScheduleTime": ago(2), "lastSuccessfulTime": ago(1), "active": None}
    cluster.merge(kinds.CRON_JOB, RUNNERS, "", status=ran)
    entry = runner_image.Locked("commit", "2.334.0", "sha256:0")
    history = {"history.json": json.dumps([entry._asdict()])}
    cluster.add(kinds.CONFIG_MAP, names.SYSTEM_NAMESPACE, runner_image.LOCK, data=history)
    runner = {"name": "runner", "image": entry.image}
    cluster.merge(kinds.SCALE_SET, RUNNERS, "", spec=pod_spec(containers=[runner]))
    return cluster


def merge(kind, namespace, prefix, **patch):
    return lambda cluster: cluster.merge(kind, namespace, prefix, **patch)


def drop(kind, namespace, prefix):
    return lambda cluster: cluster.drop(kind, namespace, prefix)


def stray(kind, namespace, module):
    return lambda cluster: cluster.add(kind, namespace, "old", {names.MODULE: module})


controller = partial(merge, kinds.DEPLOYMENT, ARC, chart.CONTROLLER)
cleanup = partial(merge, kinds.CRON_JOB, RUNNERS, "")
base_node = partial(merge, kinds.NODE, "", "stand-in-base-0")
scale_set = partial(merge, kinds.SCALE_SET, RUNNERS, "ac-small")
DEFAULT = {"storageclass.kubernetes.io/is-default-class": "true"}
FAULTS = [
    ("keda/objects", drop(kinds.NAMESPACE, "", "keda"), "Namespace keda is missing"),
    (
        "keda/objects",
        merge(kinds.NAMESPACE, "", "keda", metadata={"deletionTimestamp": ago(1)}),
        "being deleted",
    ),
    ("keda/release", lambda c: release(c, "pending-upgrade"), "is pending-upgrade"),
    ("keda/release", drop(kinds.SECRET, "keda", "sh.helm"), "not installed"),
    ("arc/replicas", controller(status={"availableReplicas": 0}), "has 0 of"),
    ("arc/replicas", controller(spec={"replicas": 0}, status={"availableReplicas": 0}), "has 0 of"),
    ("arc/replicas", controller(status={"updatedReplicas": 0}), "old replica"),
    ("arc/replicas", controller(metadata={"generation": 99}), "has not acted"),
    ("arc/replicas", drop(kinds.DEPLOYMENT, ARC, chart.CONTROLLER), "is missing"),
    ("eks/daemon-set/kube-proxy", drop(kinds.DAEMON_SET, SYSTEM, "kube-proxy"), "is missing"),
    ("zombie-cleanup/cron-job", cleanup(spec={"suspend": True}), "suspended"),
    ("zombie-cleanup/cron-job", cleanup(status={"lastSuccessfulTime": ago(60)}), "last run"),
    ("zombie-cleanup/cron-job", drop(kinds.CRON_JOB, RUNNERS, ""), "is missing"),
    (
        "nodepools/accepted",
        merge(kinds.NODE_CLASS, "", "", status=ready("False", message="no subnet")),
        "no subnet",
    ),
    ("nodepools/stale-pools", stray(kinds.NODE_POOL, "", "nodepools"), "NodePool old has no"),
    (
        "eks/pod-network",
        merge(kinds.DAEMON_SET, SYSTEM, "aws-node", spec=pod_spec(containers=[])),
        "ENABLE_IPv6",
    ),
    ("eks/coredns-spread", drop(kinds.DISRUPTION_BUDGET, SYSTEM, "coredns"), "no PodDisruption"),
    (
        "eks/coredns-spread",
        merge(kinds.DEPLOYMENT, SYSTEM, "coredns", spec=pod_spec(topologySpreadConstraints=None)),
        "not spread",
    ),
    ("eks/base-nodes", base_node(status=ready("False")), "1 of 2 base nodes"),
    ("eks/base-nodes", base_node(spec={"taints": []}), "lacks the taint"),
    (
        "cluster-basics/default-storage-class",
        drop(kinds.STORAGE_CLASS, "", "gp3"),
        "not the default",
    ),
    (
        "cluster-basics/default-storage-class",
        lambda c: c.add(kinds.STORAGE_CLASS, "", "gp2", annotations=DEFAULT),
        "gp2",
    ),
    ("harbor/harbor-secrets", drop(kinds.SECRET, registries.NAMESPACE, "harbor-s3"), "harbor-s3"),
    ("node-compactor/compactor-cycling", lambda c: lease(c, "node-compactor", 60), "not renewed"),
    ("bin-pack-scheduler/scheduler-lease", lambda c: lease(c, "bin-pack-scheduler", 60), "nobody"),
    ("bin-pack-scheduler/scheduler-lease", drop(kinds.LEASE, SYSTEM, "bin-pack"), "nobody"),
    ("karpenter/controller-role", drop(kinds.SERVICE_ACCOUNT, "karpenter", ""), "Karpenter's role"),
    (
        "pypi-cache/wheel-volume",
        merge(kinds.VOLUME_CLAIM, "pypi-cache", "", status={"phase": "Lost"}),
        "is Lost",
    ),
    ("arc-runners/stale-runners", stray(kinds.CONFIG_MAP, RUNNERS, "arc-runners"), "old has no"),
    ("arc-runners/github-secret", drop(kinds.SECRET, RUNNERS, "acme"), "acme-app-east does not"),
    ("arc-runners/listeners", drop(kinds.LISTENER, ARC, "ac-small"), "ac-small has no listener"),
    ("arc-runners/listeners", drop(kinds.SCALE_SET, RUNNERS, "ac-small"), "scale set is missing"),
    ("arc-runners/listeners", scale_set(status={"phase": "Outdated"}), "GitHub refuses"),
    (
        "arc-runners/listener-environment",
        merge(kinds.POD, ARC, "ac-small", spec={"containers": [{"name": "listener"}]}),
        "GOMEMLIMIT",
    ),
    (
        "arc-runners/placeholder-placement",
        merge(kinds.DEPLOYMENT, RUNNERS, "warm-job", spec=pod_spec(schedulerName="other")),
        "schedulerName",
    ),
    (
        "arc-runners/placeholder-placement",
        merge(kinds.CONFIG_MAP, RUNNERS, "", data={names.JOB_TEMPLATE_FILE: "["}),
        "tolerations",
    ),
    (
        "arc-runners/runner-image-lock",
        scale_set(spec=pod_spec(containers=[{"name": "runner", "image": IMAGE}])),
        "lock does not hold",
    ),
]


def test_a_deploy_ends_with_smoke_and_a_healthy_sandbox_has_only_notes(fleet, tmp_path):
    assert " passed, 0 failed, " in fleet.deployed.stderr
    junit = tmp_path / "reports" / "smoke.xml"
    result = fleet.osdc("smoke", "east", "--format", "json", "--junit", junit)
    report = json.loads(result.stdout)
    assert (result.exit_code, {f["severity"] for f in report["findings"]}) == (0, {"note"})
    outside = {path.split("/")[1] for path in (*AWS_FAULTS, *STORE_CHECKS)} | {"release"}
    assert {c["state"] for c in report["checks"] if c["check"] in outside} == {"skipped"}
    cases = ElementTree.parse(junit)
    assert len(cases.findall(".//testcase")) == len(report["checks"])
    assert len(cases.findall(".//skipped")) == len(report["findings"])
    quiet = fleet.osdc("smoke", "east", "--module", "arc", AGENT_ENVIRONMENT="true")
    assert (quiet.exit_code, quiet.output) == (0, "")


def test_every_check_has_a_fault_here(fleet, cluster):
    paths = (*(path for path, *_ in FAULTS), *AWS_FAULTS, *STORE_CHECKS)
    assert {c.check for c in suite_of(fleet, cluster).checks} == {p.split("/")[1] for p in paths}


@pytest.mark.parametrize(("path", "fault", "said"), FAULTS, ids=[f"{f[0]}: {f[2]}" for f in FAULTS])
def test_a_check_passes_until_its_own_fault(fleet, eks, path, fault, said):
    kind = targets.Sandbox if path.endswith("objects") else targets.Eks
    healthy = look(fleet, eks, path, kind)
    assert healthy.state == "passed", healthy
    fault(eks)
    assert said in " ".join(error.message for error in look(fleet, eks, path, kind).errors)


@pytest.mark.parametrize(
    ("path", "kind", "change", "cause"),
    [
        (
            "logging/replicas",
            targets.Eks,
            drop(kinds.DEPLOYMENT, "logging", ""),
            "without the Secret",
        ),
        (
            "logging/fresh-events",
            targets.Eks,
            drop(kinds.SECRET, "logging", ""),
            "no loki-username",
        ),
        ("keda/replicas", targets.Target, drop(kinds.DEPLOYMENT, "keda", ""), "needs a chart"),
        ("arc-runners/listener-environment", targets.Eks, drop(kinds.POD, ARC, ""), "no listener"),
        (
            "arc-runners/placeholder",
            targets.Eks,
            drop(kinds.DEPLOYMENT, RUNNERS, ""),
            "no runner has",
        ),
        ("node-compactor/compactor", targets.Sandbox, drop(kinds.LEASE, SYSTEM, ""), "not an EKS"),
        ("zombie-cleanup/cron-job", targets.Eks, cleanup(status=None), "not finished a run"),
    ],
)
def test_what_cannot_apply_is_skipped(fleet, cluster, path, kind, change, cause):
    change(cluster)
    result = look(fleet, cluster, path, kind)
    assert (result.state, cause in result.skipped) == ("skipped", True), result


@pytest.mark.parametrize(("kind", "state"), [(targets.Eks, "failed"), (targets.Target, "skipped")])
def test_objects_that_need_an_unrecorded_fact_never_pass(fleet, cluster, kind, state):
    cluster.drop(kinds.CONFIG_MAP, names.SYSTEM_NAMESPACE, "osdc-facts")
    result = look(fleet, cluster, "image-cache-janitor/objects", kind)
    assert (result.state, "agent-image" in repr(result)) == (state, True)


def account(client):
    """Create what OpenTofu would. Each step cures the check that it is listed under."""
    eks, iam, events = client("eks"), client("iam"), client("events")

    def make_cluster(version):
        eks.create_cluster(
            name=NAME,
            version=version,
            roleArn="arn:aws:iam::123456789012:role/eks",
            resourcesVpcConfig={},
            kubernetesNetworkConfig={"ipFamily": "ipv6"},
        )

    make_cluster("1.30")
    yield "eks/eks-cluster"
    eks.delete_cluster(name=NAME)
    make_cluster("1.35")
    yield "eks/oidc-provider"
    issuer = eks.describe_cluster(name=NAME)["cluster"]["identity"]["oidc"]["issuer"]
    iam.create_open_id_connect_provider(Url=issuer, ThumbprintList=["0" * 40])
    yield "eks/addons"
    for name in ("vpc-cni", "kube-proxy", "coredns", "aws-ebs-csi-driver"):
        eks.create_addon(clusterName=NAME, addonName=name)
    yield "karpenter/iam-roles"
    iam.create_role(RoleName="sandbox", AssumeRolePolicyDocument="{}")
    yield "harbor/image-mirrors"
    ecr = client("ecr")
    image = {"mediaType": "application/vnd.docker.distribution.manifest.v2+json", "layers": []}
    for name in (f"{registries.MIRROR_PATH}/{name}" for name in registries.BOOTSTRAP_IMAGES):
        ecr.create_repository(repositoryName=name)
        ecr.put_image(
            repositoryName=name, imageTag=registries.IMAGE_TAG, imageManifest=json.dumps(image)
        )
    yield "karpenter/interruption-queue"
    client("sqs").create_queue(QueueName=QUEUE)
    for event in INTERRUPTIONS[1:]:
        events.put_rule(Name=f"{QUEUE}-{event}", EventPattern='{"source": ["aws.ec2"]}')
    yield "karpenter/interruption-rules"
    events.put_rule(Name=f"{QUEUE}-{INTERRUPTIONS[0]}", EventPattern='{"source": ["aws.ec2"]}')
    for event in INTERRUPTIONS:
        target = {"Id": "1", "Arn": f"arn:aws:sqs:us-east-1:123456789012:{QUEUE}"}
        events.put_targets(Rule=f"{QUEUE}-{event}", Targets=[target])
    yield "hf-cache/model-bucket"


AWS_FAULTS = {
    "eks/eks-cluster": "version is 1.30, not 1.35",
    "eks/oidc-provider": "no OIDC provider",
    "eks/addons": "vpc-cni is missing",
    "karpenter/iam-roles": "IAM role sandbox",
    "harbor/image-mirrors": "ECR lacks",
    "karpenter/interruption-queue": f"{QUEUE} does not exist",
    "karpenter/interruption-rules": "does not send to the queue",
    "hf-cache/model-bucket": "the bucket",
}


def test_each_aws_check_fails_until_its_resource_is_right(fleet, cluster, aws):
    said = {}
    for path in account(aws.client):
        said[path] = " ".join(e.message for e in look(fleet, cluster, path, targets.Eks).errors)
    aws.client("s3").create_bucket(Bucket=said["hf-cache/model-bucket"].split()[2])
    assert {path: text for path, text in said.items() if AWS_FAULTS[path] not in text} == {}
    after = [look(fleet, cluster, path, targets.Eks) for path in AWS_FAULTS]
    assert [result for result in after if result.state != "passed"] == []


def test_the_interruption_rules_are_those_of_the_root():
    root = projects.REPOSITORY / "src/osdc/modules/karpenter/terraform/main.tf"
    lines = [line for line in root.read_text().splitlines() if "detail-type" in line]
    assert tuple(line.split()[0] for line in lines) == INTERRUPTIONS


LOKI = f'/loki/api/v1/query?query=sum(count_over_time({{cluster="{NAME}"'
MIMIR = f'/api/prom/api/v1/query?query=count(max_over_time(up{{cluster="{NAME}"'
STORE_CHECKS = {
    "monitoring/fresh-metrics": MIMIR,
    "logging/fresh-journal": f"{LOKI}, unit",
    "logging/fresh-events": f"{LOKI}, kind",
}


@pytest.mark.parametrize("path", STORE_CHECKS)
def test_the_store_must_have_fresh_data(fleet, cluster, path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    credentials(cluster, "monitoring", "username", "password-read")
    credentials(cluster, "logging", "loki-username", "loki-api-key-read")
    fleet.store.script[:] = [SERIES, NO_SERIES, 401, HANG_UP]
    results = [look(fleet, cluster, path, targets.Eks) for _ in range(4)]
    assert [result.state for result in results] == ["passed", "failed", "failed", "skipped"]
    assert "HTTP 401" in results[2].errors[0].message
    request = fleet.store.requests[-1]
    assert unquote_plus(request.path).startswith(STORE_CHECKS[path])
    assert base64.b64decode(request.headers["Authorization"].split()[1]).endswith(b"-read")


def waiting(reason):
    return {"containerStatuses": [{"state": {"waiting": {"reason": reason}}}], **ready("False")}


STARTING, CRASHING = waiting("ContainerCreating"), waiting("CrashLoopBackOff")


@pytest.mark.parametrize(
    ("node_age", "ready_for", "taint", "pod_age", "pod", "state"),
    [
        (60, 60, "", 60, CRASHING, "failed"),
        (60, 9, "", 60, CRASHING, "passed"),
        (20, 20, "", 1, CRASHING, "failed"),
        (29, 29, "", 20, STARTING, "passed"),
        (31, 31, "", 16, STARTING, "failed"),
        (31, 31, "", 14, STARTING, "passed"),
        (29, 29, "", 0, None, "passed"),
        (31, 31, "", 0, None, "failed"),
        (60, 60, "karpenter.sh/disrupted", 60, CRASHING, "passed"),
        (60, 60, names.COMPACTOR_TAINT, 60, CRASHING, "passed"),
        (60, 60, "acme.io/closing", 60, CRASHING, "passed"),
        (60, 60, "acme.io/other", 60, CRASHING, "failed"),
        (60, 60, "node.kubernetes.io/unreachable", 60, CRASHING, "passed"),
    ],
)
def test_a_daemon_set_is_excused_only_by_churn(
    fleet, cluster, node_age, ready_for, taint, pod_age, pod, state
):
    base_node(
        metadata={"creationTimestamp": ago(node_age)},
        spec={"taints": [{"key": taint, "effect": "NoSchedule"}] if taint else []},
        status=ready(lastTransitionTime=ago(ready_for)),
    )(cluster)
    cluster.merge(kinds.DAEMON_SET, SYSTEM, "kube-proxy", status={"numberReady": 1})
    keyed = {"containers": [{"env": [{"name": "COMPACTOR_TAINT_KEY", "value": "acme.io/closing"}]}]}
    cluster.merge(kinds.DEPLOYMENT, SYSTEM, "node-compactor", spec={"template": {"spec": keyed}})

    def spoil(pods):
        there = [p for p in pods if p["spec"].get("nodeName") == "stand-in-base-0"]
        for found in there:
            found["status"], found["metadata"]["creationTimestamp"] = pod, ago(pod_age)
        return pods if pod else [p for p in pods if p not in there]

    cluster.edit(kinds.POD, SYSTEM, spoil)
    assert look(fleet, cluster, "eks/daemon-set/kube-proxy").state == state


@pytest.mark.parametrize(("pod", "state"), [(CRASHING, "failed"), (STARTING, "skipped")])
def test_a_daemon_set_that_works_nowhere_does_not_pass_on_new_nodes(fleet, cluster, pod, state):
    cluster.merge(kinds.NODE, "", "", status=ready(lastTransitionTime=ago(1)))
    cluster.merge(kinds.DAEMON_SET, SYSTEM, "kube-proxy", status={"numberReady": 0})
    cluster.merge(kinds.POD, SYSTEM, "kube-proxy", status=pod)
    assert look(fleet, cluster, "eks/daemon-set/kube-proxy").state == state


def test_failing_checks_share_one_schedule_after_a_rollout_has_had_its_time(
    fleet, cluster, monkeypatch, clock
):
    monkeypatch.delenv("CI", raising=False)
    controller(status={"updatedReplicas": 0})(cluster)
    cluster.drop(kinds.DEPLOYMENT, "keda", "")
    suite = suite_of(fleet, cluster, path=("arc/replicas", "keda/replicas"))
    assert len(suite.run(run.retry_delays()).errors()) == 4
    assert clock.pauses == [5] * 18 + [10, 17, 28.9, 49.1, 83.4]
    monkeypatch.setenv("CI", "true")
    assert run.retry_delays()[5:] == (141.78, 241.03)
    monkeypatch.setenv("OSDC_SMOKE_RETRIES", "1")
    assert (run.retry_delays(), run.retry_delays(0)) == ((10,), ())
    monkeypatch.setenv("OSDC_SMOKE_RETRIES", "many")
    with pytest.raises(OsdcError, match="a whole number of at least 0"):
        run.retry_delays()


def test_a_retry_reads_afresh_and_stops_once_all_is_well(fleet, cluster, clock):
    cluster.edit(kinds.DEPLOYMENT, "keda", lambda items: items if clock.pauses else [])
    suite = suite_of(fleet, cluster, path="keda/replicas")
    assert (suite.run([1, 1]).failed, clock.pauses) == (False, [1])


@pytest.mark.parametrize(
    "plural", ["/deployments", "/nodes", "/nodepools", "/autoscalinglisteners"]
)
def test_a_forbidden_list_fails_at_once(fleet, cluster, plural, clock):
    suite = suite_of(fleet, cluster, path=("eks/", "nodepools/", "arc-runners/listeners"))
    cluster.forbidden = plural
    assert {error.rule for error in suite.run([1]).errors()} == {"unreadable"}
    assert clock.pauses == []


OWN_TESTS = """\
import os, pathlib, pytest
def test_variables():
    assert pathlib.Path(os.environ["KUBECONFIG"]).is_file() and os.environ["OSDC_CLUSTER"] == "east"
    assert pathlib.Path(os.environ["CLUSTERS_YAML"]).parent.samefile(os.environ["OSDC_ROOT"])
def test_broken():
    pytest.fail("no answer")
def test_elsewhere():
    pytest.skip("no GPU")
"""


@pytest.fixture
def own_test(fleet):
    path = projects.create(fleet.root, "modules/mine/tests/smoke/test_mine.py", "")
    yield path
    path.unlink()
    path.parent.rmdir()


def test_the_tests_of_an_own_module_count(fleet, own_test):
    own_test.write_text(OWN_TESTS)
    result = fleet.osdc("smoke", "east", "--module", "mine", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert (result.exit_code, "east: 1 passed, 1 failed, 1 skipped" in result.stdout) == (1, True)
    assert "modules/mine/tests/smoke/test_mine.py:5: error: test_broken of mine" in result.stdout


def test_own_tests_that_cannot_run_fail(fleet, own_test, monkeypatch):
    def said():
        result = fleet.osdc("smoke", "east", "--module", "mine", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
        assert result.exit_code == 1
        return result.stdout

    own_test.write_text("import no_such_helper\n")
    assert "no_such_helper" in said()
    monkeypatch.setattr(own_tests, "TIME_LIMIT_SECONDS", 0)
    assert "did not finish" in said()
    monkeypatch.setitem(sys.modules, "pytest", None)
    monkeypatch.setenv("PATH", "")
    assert "pytest is not installed" in said()


def test_the_janitor_test_is_skipped_on_a_sandbox_and_needs_a_janitor(fleet):
    assert (fleet.before.exit_code, "is not deployed" in fleet.before.stderr) == (1, True)
    result = fleet.osdc("test-janitor", "east")
    assert (result.exit_code, "0 passed, 0 failed, 6 skipped" in result.stdout) == (0, True)
    assert fleet.osdc("test-janitor", "east", "--image", "one").exit_code == 2
    assert "cannot write" in fleet.osdc("test-janitor", "east", "--junit", "/dev/null/a").stderr


def test_a_live_cluster_that_is_broken_fails_with_the_line_to_look_at(fleet, tmp_path, monkeypatch):
    client = fleet.sandbox.client
    client.patch(kinds.SCALE_SET, "ac-small", {"spec": {"maxRunners": 3}}, RUNNERS)
    client.delete(kinds.DAEMON_SET, "image-cache-janitor", SYSTEM)
    result = fleet.osdc(
        "smoke",
        "east",
        "--retries",
        "0",
        "--junit",
        tmp_path / "smoke.xml",
        AGENT_ENVIRONMENT="true",
    )
    assert result.exit_code == 1
    assert "defs/small.yaml:" in result.stdout
    assert "ac-small differs in spec.maxRunners" in result.stdout
    assert "image-cache-janitor is missing" in (tmp_path / "smoke.xml").read_text()
    monkeypatch.setenv("OSDC_SMOKE_RETRIES", "0")
    monkeypatch.setenv("OSDC_SMOKE", "yes")
    with pytest.raises(OsdcError, match="deployed, but its smoke checks failed"):
        deploying._offer_extras(fleet.project, fleet.project.cluster("east"), fleet.target)


def test_an_unreachable_api_server_is_a_failure_in_every_format(fleet, tmp_path):
    fleet.sandbox.stop_api_server()
    result = fleet.osdc("smoke", "east", "--format", "json", "--junit", tmp_path / "smoke.xml")
    (finding,) = json.loads(result.stdout)["findings"]
    assert (result.exit_code, finding["severity"]) == (1, "error")
    assert ElementTree.parse(tmp_path / "smoke.xml").find(".//failure") is not None
