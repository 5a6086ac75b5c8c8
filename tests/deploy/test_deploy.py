"""Deploys of objects to a real API server."""

import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import typing
from unittest.mock import Mock

import pytest

from osdc.clients.kube import kinds
from osdc.clients.kube.errors import KindMissing
from osdc.clients.kube.lease import Lease
from osdc.cluster import audit, lock, records, removal
from osdc.cluster.inventory import Inventory
from osdc.cluster.target import Target
from osdc.deploy import arc_version, prune, settling
from osdc.deploy.apply import wait_until_established
from osdc.deploy.rollout import Rollout, named
from osdc.model.errors import OsdcError
from osdc.modules import objects
from osdc.modules.actions import Action, Objects
from tests.support import projects
from tests.support.everything import enable_everything
from tests.support.sandbox_fixtures import sandbox_in
from tests.support.waiting import eventually


def scale_set(cluster, name="ac-small"):
    return cluster.client.get(kinds.SCALE_SET, name, "arc-runners")


def serves(client, kind):
    try:
        client.list_metadata(kind)
    except KindMissing:
        return False
    return True


def outside_records(writes):
    return [write for write in writes if "/namespaces/osdc-system/" not in write]


def own_module(root, script="", manifest=None):
    projects.edit(root, "clusters.yaml", "      - nodepools\n", "      - mine\n      - nodepools\n")
    if script:
        projects.create(root, "modules/mine/deploy.sh", f"#!/bin/sh\n{script}\n").chmod(0o755)
    if manifest:
        projects.create(
            root, "modules/mine/kubernetes/kustomization.yaml", "resources: [all.yaml]\n"
        )
        projects.create(root, "modules/mine/kubernetes/all.yaml", manifest)


def test_every_module_deploys_once_and_prunes_exactly(small_project, writes):
    root = enable_everything(small_project, base={"base_node_count": 6})
    small = projects.project_file(root, "runners/small.yaml").read_text()
    spares = [
        projects.create(root, f"runners/spare-{n}.yaml", small.replace("small", f"spare-{n}"))
        for n in range(7)
    ]

    def osdc(*arguments):
        writes.clear()
        return projects.osdc("-C", root, "--sandbox", *arguments, env={"OSDC_CONFIRM": "yes"})

    assert "no sandbox is up" in osdc("deploy", "east").stderr
    with sandbox_in(root, "api-server") as sandbox:
        first = osdc("deploy", "east")
        assert first.exit_code == 0, first.stderr
        assert "Skipped:\n  OpenTofu root base" in first.stderr
        assert len(sandbox.client.list_metadata(kinds.SCALE_SET)) == 10
        assert len(sandbox.client.list_metadata(kinds.NODE, labels="role=base-infrastructure")) == 6

        assert (osdc("deploy", "east").exit_code, outside_records(writes)) == (0, [])
        assert not [write for write in writes if "inventory" in write]
        assert osdc("diff", "east").stdout == "No changes.\n"

        spares.pop().unlink()
        projects.edit(root, "clusters.yaml", "base_node_count: 6", "base_node_count: 5")
        assert osdc("deploy", "east").exit_code == 0
        assert outside_records(writes) == [
            "DELETE /api/v1/nodes/stand-in-base-5",
            f"DELETE {kinds.SCALE_SET.path('arc-runners', 'ac-spare-6')}",
            "DELETE /api/v1/namespaces/arc-runners/configmaps/arc-runner-hook-spare-6",
        ]

        for path in spares:
            path.unlink()
        assert "--allow-mass-delete" in osdc("deploy", "east").stderr
        assert outside_records(writes) == []
        assert osdc("deploy", "east", "--allow-mass-delete").exit_code == 0
        assert len(sandbox.client.list_metadata(kinds.SCALE_SET)) == 3


def test_objects_alone_leave_out_what_is_unknown_and_say_so(run, cluster, small_project):
    result = run("deploy", "west")
    assert "Helm release arc" in result.stderr
    assert "Deployment kube-system/node-compactor (needs agent-image)" in result.stderr
    for kind in (kinds.SERVICE_ACCOUNT, kinds.DAEMON_SET, kinds.CONFIG_MAP):
        found = [
            o
            for o in cluster.client.list_objects(kind)
            if o["metadata"]["namespace"] != "osdc-system"
        ]
        assert "osdc-placeholder" not in json.dumps(found)
    projects.edit(
        small_project,
        "clusters.yaml",
        "defaults:\n",
        "defaults:\n  artifacts: {agent_image: acme/agent:1}\n",
    )
    run("deploy-base", "west")
    assert cluster.client.get(kinds.DEPLOYMENT, "node-compactor", "kube-system")
    projects.edit(small_project, "clusters.yaml", '    runner_image_tag: "2.334.0"\n', "")
    assert "arc.runner_image_tag" in run("deploy", "west", code=1).stderr


def test_what_others_changed_is_put_back_and_what_they_added_stays(run, cluster, writes):
    run("deploy", "west")
    client = cluster.client
    for name in ("ac-small", "ac-arm-large"):
        client.patch(kinds.SCALE_SET, name, {"spec": {"maxRunners": 0}}, "arc-runners")
    client.patch(
        kinds.SCALE_SET,
        "ac-a100",
        {"metadata": {"annotations": {"runner-scale-set-id": "7"}}},
        "arc-runners",
    )
    client.patch(kinds.NODE_POOL, "r7g-16xlarge", {"spec": {"weight": None}})
    client.delete(kinds.NODE_CLASS, "p4d-24xlarge")
    changes = json.loads(run("diff", "west", "--format", "json").stdout)["changes"]
    assert {(c["name"], *c["fields"]) for c in changes} == {
        ("ac-small", "spec.maxRunners"),
        ("ac-arm-large", "spec.maxRunners"),
        ("r7g-16xlarge", "spec.weight"),
        ("p4d-24xlarge",),
    }
    writes.clear()
    run("deploy", "west")
    assert {w.rpartition("/")[2] for w in outside_records(writes)} == {c["name"] for c in changes}
    assert scale_set(cluster)["spec"]["maxRunners"] == 20
    assert "maxRunners" not in scale_set(cluster, "ac-arm-large")["spec"]
    assert scale_set(cluster, "ac-a100")["metadata"]["annotations"] == {"runner-scale-set-id": "7"}


def test_the_diff_counts_nodes_and_nothing_changes_without_a_yes(
    run, cluster, small_project, writes
):
    run("deploy", "west")
    for number, pool in enumerate(["m7i-12xlarge"] * 6 + ["m7i-24xlarge"]):
        cluster.client.create(
            objects.manifest("v1", "Node", f"n{number}", labels={"karpenter.sh/nodepool": pool})
        )
    projects.edit(small_project, "pools/m7i.yaml", "950", "951")
    projects.edit(small_project, "pools/m7i.yaml", "1900", "1901")
    writes.clear()
    assert (
        "replaces every node of 2 pools: 7 nodes, up to 3 at once"
        in run("deploy", "west", confirm="no", code=1).stderr
    )
    assert (
        "set OSDC_CONFIRM=yes"
        in run("deploy-module", "west", "nodepools", confirm="", code=1).stderr
    )
    assert "set OSDC_SMOKE=yes" in run("deploy", "west", OSDC_SMOKE="ask", code=1).stderr
    assert [write for write in writes if "/leases/" not in write] == []


def test_a_new_group_recreates_the_scale_set_but_a_new_cap_does_not(run, cluster, small_project):
    run("deploy", "west")
    uid = scale_set(cluster)["metadata"]["uid"]
    projects.edit(small_project, "runners/small.yaml", "runners: 20", "runners: 21")
    run("deploy-module", "west", "arc-runners", confirm="", ARC_RUNNERS_MAX_PARALLEL="2")
    assert (scale_set(cluster)["metadata"]["uid"], scale_set(cluster)["spec"]["maxRunners"]) == (
        uid,
        21,
    )
    projects.edit(small_project, "clusters.yaml", "group-west", "other")
    assert (
        "ARC_RUNNERS_MAX_PARALLEL"
        in run("deploy", "west", ARC_RUNNERS_MAX_PARALLEL="0", code=1).stderr
    )
    run("deploy-module", "west", "arc-runners", "force")
    assert scale_set(cluster)["metadata"]["uid"] != uid


def test_a_definition_moves_between_modules_and_an_unlisted_module_is_left_running(
    run, cluster, small_project
):
    run("deploy", "west")
    uid = scale_set(cluster)["metadata"]["uid"]
    old = projects.project_file(small_project, "runners/small.yaml")
    projects.create(small_project, "modules/arc-runners-x/defs/small.yaml", old.read_text())
    old.unlink()
    assert "does not list" in run("deploy-module", "west", "arc-runners-x").stderr
    assert "no module arc-runnres" in run("deploy-module", "west", "arc-runnres", code=1).stderr
    projects.edit(
        small_project,
        "clusters.yaml",
        "      - arc-runners\n",
        "      - arc-runners\n      - arc-runners-x\n",
    )
    run("deploy-module", "west", "arc-runners")
    run("deploy", "west")
    assert scale_set(cluster)["metadata"]["uid"] == uid
    inventory = Inventory.read(cluster.client)
    assert [
        m
        for m, record in inventory.modules.items()
        if any(k.name == "ac-small" for k in record.objects)
    ] == ["arc-runners-x"]
    projects.edit(small_project, "clusters.yaml", "      - arc-runners-x\n", "")
    assert "osdc remove-module west arc-runners-x" in run("deploy", "west").stderr
    assert scale_set(cluster)
    inventory.forget("arc-runners-x")
    assert "arc-runners-x" not in Inventory.read(cluster.client).modules


def test_only_this_clusters_errors_stop_it_and_a_skipped_check_is_audited(
    run, cluster, small_project
):
    projects.edit(small_project, "clusters.yaml", "us-east-1", "virginia")
    run("deploy", "west")
    projects.edit(small_project, "runners/small.yaml", "vcpu: 8", "vcpu: 400")
    assert "--skip-check" in run("deploy", "west", code=1).stderr
    run("deploy", "west", "--skip-check", "the fleet is down")
    assert (
        "completed (check skipped: the fleet is down)"
        in run("deploy-status", "west", "deploy").stdout
    )


def test_half_of_a_change_may_not_strand_a_runner_or_end_a_drain_unasked(
    run, cluster, small_project
):
    run("deploy", "west")
    cluster.client.patch(kinds.SCALE_SET, "ac-a100", {"spec": {"maxRunners": 0}}, "arc-runners")
    assert (
        "lets 1 scale set take jobs again"
        in run("deploy-module", "west", "arc-runners", confirm="", code=1).stderr
    )
    projects.edit(small_project, "pools/m7i.yaml", "name: m7i", "name: general")
    projects.edit(small_project, "runners/small.yaml", "gpu: 0", "node_fleet: general")
    for module, fleet in (("nodepools", "m7i"), ("arc-runners", "general")):
        assert (
            f"no pool for ac-small (fleet {fleet})"
            in run("deploy-module", "west", module, code=1).stderr
        )
    run("deploy", "west")


def test_a_cluster_refuses_another_id(run, cluster):
    run("deploy", "west")
    assert "is west, not east" in run("deploy", "east", "--adopt", code=1).stderr
    assert "is west, not east" in run("diff", "east", code=1).stderr
    cluster.client.delete(kinds.CONFIG_MAP, "osdc-cluster", "osdc-system")
    assert "by its audit trail" in run("deploy", "east", code=1).stderr
    cluster.client.transport.request("DELETE", kinds.CONFIG_MAP.path("osdc-system"))
    assert "--adopt" in run("deploy", "west", code=1).stderr
    run("deploy", "west", "--adopt")


@pytest.mark.parametrize(
    ("content", "message"), [("{", "is damaged"), ('{"version": 2}', "newer osdc")]
)
def test_a_record_that_cannot_be_read_stops_the_deploy(run, cluster, content, message):
    records.ensure_namespace(cluster.client)
    cluster.client.create(
        objects.config_map("osdc-cluster", "osdc-system", {"record.json": content})
    )
    assert message in run("deploy", "west", code=1).stderr


def test_own_modules_get_their_arguments_variables_and_crds_first(run, cluster, small_project):
    crd = """\
{apiVersion: acme.io/v1, kind: Widget, metadata: {name: w}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.acme.io}
spec:
  group: acme.io
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: mine}, value: 1}
"""
    own_module(
        small_project,
        'echo "$@" "$KUBECONFIG" "$CLUSTERS_YAML" "$HELM_FORCE_UPGRADE" > "$OSDC_ROOT/seen"',
        crd,
    )
    run("deploy-module", "west", "mine", "force")
    assert (small_project / "seen").read_text().split() == [
        "west",
        "acme-ci-west",
        "us-west-2",
        str(cluster.kubeconfig),
        str(small_project / "clusters.yaml"),
        "1",
    ]
    widgets = cluster.client.kind("acme.io/v1", "Widget")
    assert cluster.client.get(widgets, "w", "default")

    immutable = crd.split("---\n")[2].replace("value: 1", "value: 2")
    projects.create(small_project, "modules/mine/kubernetes/all.yaml", immutable)
    run("deploy-module", "west", "mine")
    assert cluster.client.get(kinds.PRIORITY_CLASS, "mine")["value"] == 2
    assert cluster.client.list_objects(widgets) == []
    assert cluster.client.get(kinds.CRD, "widgets.acme.io")

    projects.create(small_project, "modules/mine/deploy.sh", "#!/bin/sh\nexit 3\n")
    assert "it exited with 3" in run("deploy-module", "west", "mine", code=1).stderr
    projects.create(small_project, "modules/mine/deploy.sh", "no first line").chmod(0o755)
    assert "check its #! line" in run("deploy-module", "west", "mine", code=1).stderr


def test_an_object_whose_key_alone_changes_is_not_pruned(run, cluster, small_project):
    names = {"kind": "Issuer", "plural": "issuers"}
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object"}},
    }
    spec = {"group": "acme.io", "scope": "Cluster", "names": names, "versions": [version]}
    cluster.client.apply(objects.manifest(*kinds.CRD[:2], "issuers.acme.io", spec=spec))
    wait_until_established(cluster.client, "issuers.acme.io")
    own_module(
        small_project, manifest="{apiVersion: acme.io/v1, kind: Issuer, metadata: {name: i}}"
    )
    for namespace in ("one", "two"):
        kustomization = f"namespace: {namespace}\nresources: [all.yaml]\n"
        projects.create(small_project, "modules/mine/kubernetes/kustomization.yaml", kustomization)
        run("deploy-module", "west", "mine")
    assert cluster.client.get(cluster.client.kind("acme.io/v1", "Issuer"), "i")
    assert [key.namespace for key in Inventory.read(cluster.client).of("mine").objects] == ["two"]


def test_every_rejected_object_is_named_and_nothing_is_pruned(run, cluster, small_project):
    good = "{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME, namespace: default}}\n"
    own_module(small_project, manifest=good.replace("NAME", "old"))
    run("deploy-module", "west", "mine")
    bad = [good.replace("NAME", name).replace("}}", "}, dta: {}}") for name in ("a", "b")]
    projects.create(
        small_project,
        "modules/mine/kubernetes/all.yaml",
        "---\n".join([*bad, good.replace("NAME", "c")]),
    )
    error = run("deploy-module", "west", "mine", code=1).stderr
    assert all(
        text in error
        for text in ("mine: applying its objects failed", "default/a", "default/b", "dta")
    )
    assert {"old", "c"} <= {
        c["name"] for c in cluster.client.list_metadata(kinds.CONFIG_MAP, "default")
    }


def test_whichever_step_fails_is_named_and_audited_and_a_rerun_completes(
    run, cluster, small_project, monkeypatch
):
    own_module(small_project, "true")
    faults = itertools.cycle([OsdcError("refused"), OSError("disk full")])
    perform, failed = Rollout._perform, []

    def fail_each_once(self, module, action):
        if (module, action) not in (step for step, _ in failed):
            failed.append(((module, action), next(faults)))
            raise failed[-1][1]
        perform(self, module, action)

    monkeypatch.setattr(Rollout, "_perform", fail_each_once)
    for module in projects.render(small_project, "west").modules:
        command = ("deploy-module", "west", module.name, "--skip-check", "a test")
        for action in module.actions:
            error = run(*command, code=1).stderr
            what = "applying its objects" if isinstance(action, Objects) else action
            assert f"{module.name}: {what} failed: " in error
            assert str(failed[-1][1]) in error
            trail = {s.name: s.finish["status"] for s in audit.subjects(cluster.client)}
            assert trail[f"deploy-module-{module.name}"] == "failed"
        run(*command)
    assert {type(action) for (_, action), _ in failed} == set(typing.get_args(Action))

    with monkeypatch.context() as patch:
        patch.setattr(prune, "prune", Mock(side_effect=OSError("disk full")))
        assert "pruning failed: disk full" in run("deploy", "west", code=1).stderr
    run("deploy", "west")
    assert run("diff", "west").stdout == "No changes.\n"


def test_a_fault_of_ours_names_its_step_too():
    with (
        pytest.raises(OsdcError, match=r"(?s)^pruning failed: unexpected KeyError: 'x'.*--debug"),
        named("pruning"),
    ):
        raise KeyError("x")


@pytest.mark.parametrize(
    ("stop", "status"),
    [(signal.SIGKILL, None), (signal.SIGTERM, "failed")],
)
def test_a_deploy_stopped_half_way_is_finished_by_the_next(
    run, cluster, small_project, stop, status
):
    own_module(small_project, "[ -e started ] && exit; touch started; exec sleep 120")
    command = [
        sys.executable,
        "-m",
        "osdc",
        "-C",
        small_project,
        "--kubeconfig",
        cluster.kubeconfig,
        "deploy",
        "west",
    ]
    with subprocess.Popen(
        command,
        env={**os.environ, "OSDC_CONFIRM": "yes"},
        start_new_session=True,
        stderr=subprocess.DEVNULL,
    ) as deploy:
        eventually(lambda: (small_project / "started").exists() or deploy.poll() is not None)
        os.killpg(deploy.pid, stop)
    (whole,) = (s for s in audit.subjects(cluster.client) if s.name == "deploy")
    assert (whole.in_progress, whole.finish and whole.finish["status"]) == (status is None, status)
    assert ("in progress" in run("deploy-status", "west").stdout) == (status is None)
    assert scale_set(cluster) is None
    run("deploy", "west")
    assert run("diff", "west").stdout == "No changes.\n"


def test_the_lease_keeps_a_live_rival_out_and_outwaits_a_dead_one(cluster):
    target = Target("west", cluster.kubeconfig, cluster.client)
    records.ensure_namespace(cluster.client)
    rival = Lease(cluster.client, lock.LEASE_NAME, "osdc-system", "them@elsewhere:1", 60)
    rival.claim()
    done = threading.Event()
    renewing = threading.Thread(
        target=lambda: [rival.claim() for _ in iter(lambda: done.wait(0.05), True)]
    )
    renewing.start()
    with (
        pytest.raises(OsdcError, match="them@elsewhere:1 holds the Lease"),
        lock.deploy_lock(target),
    ):
        pass
    done.set()
    renewing.join()

    Lease(cluster.client, lock.LEASE_NAME, "osdc-system", "them@elsewhere:1", 1).claim()
    with lock.deploy_lock(target, seconds=6) as ensure_held:
        ensure_held()
        eventually(lambda: rival.claim(is_dead=lambda _: True) is None)
        with pytest.raises(OsdcError, match="Lease was lost"):
            eventually(ensure_held)


def test_a_lease_that_cannot_be_released_is_only_a_warning(cluster, capsys):
    with lock.deploy_lock(Target("west", cluster.kubeconfig, cluster.client)):
        cluster.stop_api_server()
    cluster.start_api_server()
    assert "the deploy Lease stays" in capsys.readouterr().err


def test_a_deletion_that_a_finalizer_holds_is_reported(run, cluster, clock, capsys):
    run("deploy", "west")
    held = cluster.client.patch(
        kinds.SCALE_SET, "ac-small", {"metadata": {"finalizers": ["a.io/b"]}}, "arc-runners"
    )
    key = removal.ObjectKey.of(held)
    with pytest.raises(OsdcError, match=r"still being deleted .* arc-runners/ac-small"):
        removal.delete_objects(cluster.client, [(held["apiVersion"], key)], wait_seconds=9)
    assert capsys.readouterr().err.count("Waiting for the deletion of") == 1
    assert "+ AutoscalingRunnerSet arc-runners/ac-small  [recreates" in run("diff", "west").stdout
    cluster.client.patch(
        kinds.SCALE_SET, "ac-small", {"metadata": {"finalizers": None}}, "arc-runners"
    )
    removal.delete_objects(cluster.client, [("gone.io/v1", key._replace(kind="Gone"))])


def test_a_taint_remover_is_kept_while_a_live_pool_sets_its_taint(run, cluster, small_project):
    run("deploy", "west")
    projects.edit(
        small_project,
        "clusters.yaml",
        "defaults:\n",
        "defaults:\n  node_init: {algif_mitigation: false}\n",
    )
    assert "startup taint node-init.osdc.io/algif-mitigation" in run("deploy-base", "west").stderr
    assert cluster.client.get(kinds.DAEMON_SET, "algif-mitigation", "kube-system")
    run("deploy", "west")
    assert not cluster.client.get(kinds.DAEMON_SET, "algif-mitigation", "kube-system")


def test_a_rollout_is_awaited_and_a_slow_one_is_a_warning(cluster, monkeypatch, capsys):
    client, pod = cluster.client, {"containers": [{"name": "c", "image": "i"}]}
    written = [
        client.apply(objects.workload(kind, "w", "default", pod))
        for kind in ("Deployment", "DaemonSet")
    ]
    seen = {"observedGeneration": 1}
    client.patch(
        kinds.DAEMON_SET,
        "w",
        {"status": {**seen, "currentNumberScheduled": 2, "updatedNumberScheduled": 1}},
        "default",
        subresource="status",
    )
    monkeypatch.setenv("OSDC_ROLLOUT_TIMEOUT_SECS", "0")
    settling.wait_for_rollouts(client, written, "west")
    assert "after 0 s, DaemonSet default/w has 1 old replica left" in capsys.readouterr().err

    done = {
        **seen,
        **dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 1),
    }
    threading.Timer(
        0.2,
        client.patch,
        (kinds.DEPLOYMENT, "w", {"status": done}, "default"),
        {"subresource": "status"},
    ).start()
    monkeypatch.delenv("OSDC_ROLLOUT_TIMEOUT_SECS")
    monkeypatch.setattr(settling, "_POLL_SECONDS", 0.05)
    settling.wait_for_rollouts(client, written[:1], "west")
    assert "warning" not in capsys.readouterr().err


def test_the_end_of_a_deploy_taints_or_recycles(run, cluster, small_project):
    cluster.client.create(
        objects.manifest("v1", "Node", "n", labels={"workload-type": "github-runner"})
    )
    run("deploy", "west", OSDC_TAINT_NODES="yes", OSDC_SMOKE="no")
    assert "deploy.osdc.io/refresh-pending" in str(cluster.client.get(kinds.NODE, "n")["spec"])
    projects.edit(
        small_project, "clusters.yaml", "  west:\n", "  west:\n    recycle_karpenter_nodes: true\n"
    )
    projects.edit(small_project, "pools/m7i.yaml", "weight: 50", "weight: 60")
    told = run("deploy", "west").stderr
    assert "Taint the runner nodes" not in told
    assert "This replaces every Karpenter node" in told


def test_a_cluster_without_arcs_crds_has_no_runners_to_guard(run, cluster, small_project):
    # Last in this file, since it takes a CRD away.
    run("deploy", "west")
    client = cluster.client
    client.delete(kinds.CRD, "autoscalingrunnersets.actions.github.com")
    eventually(lambda: not serves(client, kinds.SCALE_SET))
    assert arc_version.of_scale_sets(client) == {}
    assert "is its CRD installed?" in run("deploy", "west", code=1).stderr
    projects.edit(small_project, "pools/m7i.yaml", "weight: 100", "weight: 99")
    run("deploy-module", "west", "nodepools")
    assert 99 in [pool["spec"].get("weight") for pool in client.list_objects(kinds.NODE_POOL)]
