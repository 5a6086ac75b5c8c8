"""Version changes of ARC, on a sandbox whose stand-in deletes scale sets as ARC does."""

import pytest

from osdc.cli import terminal
from osdc.clients.kube import kinds
from osdc.cluster import target as targets
from osdc.deploy import cloud
from osdc.model.errors import OsdcError
from osdc.sandbox import jobs
from tests.support import projects, registrations
from tests.support.sandbox_fixtures import sandbox_in
from tests.support.waiting import eventually


def test_a_minor_upgrade_is_refused_as_a_deploy_and_loses_no_job_as_an_upgrade(
    small_project, monkeypatch, capsys
):
    def osdc(*arguments, where=("--sandbox",)):
        return projects.osdc("-C", small_project, *where, *arguments, env={"OSDC_CONFIRM": "yes"})

    with sandbox_in(small_project, real_crds=False) as sandbox:
        client = sandbox.client
        assert osdc("deploy", "west").exit_code == 0
        running = jobs.queue(client, ["small"], seconds=6)
        eventually(lambda: all(job.node for job in jobs.read(client)))

        projects.edit(small_project, "clusters.yaml", '"0.14.1"', '"0.15.0"')
        objects_only = ("--kubeconfig", sandbox.kubeconfig)
        for refused in (
            osdc("deploy", "west"),
            osdc("deploy-module", "west", "arc-runners"),
            osdc("upgrade-arc", "west", where=objects_only),
        ):
            assert (refused.exit_code, "runs ARC 0.14.1" in refused.stderr) == (1, True)
        upgraded = osdc("upgrade-arc", "west")
        assert upgraded.exit_code == 0, upgraded.stderr
        versions = [
            m["labels"]["app.kubernetes.io/version"] for m in client.list_metadata(kinds.SCALE_SET)
        ]
        assert versions == ["0.15.0"] * 3
        later = jobs.queue(client, ["small"], seconds=0)
        assert [job.state for job in jobs.wait(client, [*running, *later], patience=60)] == [
            "succeeded"
        ] * 2

        target = targets.Sandbox("west", sandbox.kubeconfig, client)
        monkeypatch.setattr(cloud, "_LISTENER_POLL_SECONDS", 0.1)
        cloud.warn_of_arc_faults(target)
        assert capsys.readouterr().err == ""
        stale = client.list_metadata(kinds.LISTENER)[0]
        client.patch(
            kinds.LISTENER, stale["name"], {"spec": {"image": "former:0.15.0"}}, "arc-systems"
        )
        monkeypatch.setenv("ARC_RESTART_LISTENERS", "yes")
        cloud.restart_outdated_listeners(client, terminal.offer)
        eventually(lambda: stale["uid"] not in str(client.list_metadata(kinds.LISTENER)))

        monkeypatch.setenv("ARC_LISTENER_CHECK_TIMEOUT", "0")
        registrations.forget(client, "ac-small")
        eventually(
            lambda: (
                cloud.warn_of_arc_faults(target)
                or "GitHub has forgotten" in capsys.readouterr().err
            )
        )
        monkeypatch.setenv("ARC_LISTENER_CHECK_TIMEOUT", "soon")
        with pytest.raises(OsdcError, match="whole number"):
            cloud.warn_of_arc_faults(target)
        monkeypatch.setenv("ARC_LISTENER_CHECK", "skip")
        cloud.warn_of_arc_faults(target)
        assert capsys.readouterr().err == ""
