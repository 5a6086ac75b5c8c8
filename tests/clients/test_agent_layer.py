import re
import shutil
import sys
import sysconfig

import pytest

from osdc.clients import agent_layer
from osdc.model.kube.manifests import pod_template
from osdc.modules.facts import AGENT_IMAGE
from tests.support import projects
from tests.support.rendered_agents import render_everything
from tests.support.system_programs import finished

# Without `site`, the editable install is not found. The libraries come after the image's files.
START = """
import runpy, sys
sys.path.append({libraries!r})
sys.modules.update(dict.fromkeys(["click", "pydantic"]))
sys.argv = sys.argv[1:]
runpy.run_module(sys.argv[0], run_name="__main__")
"""


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    image = tmp_path_factory.mktemp("image")
    for name, path in agent_layer.own_files().items():
        projects.create(image, name, path.read_text())
    script = START.format(libraries=sysconfig.get_path("purelib"))
    env = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": "http://127.0.0.1:9"}
    return lambda *words: finished([sys.executable, "-S", "-c", script, *words], env=env, cwd=image)


def test_the_images_files_start_every_agent(start, tmp_path):
    templates = filter(None, map(pod_template, render_everything(tmp_path).objects))
    pods = [template["spec"] for template in templates]
    containers = [c for pod in pods for c in (*pod.get("initContainers", ()), *pod["containers"])]
    commands = {tuple(c["command"][2:]) for c in containers if c["image"] == AGENT_IMAGE.sample}
    assert ("osdc", "compactor", "run") in commands
    for command in {*commands, ("osdc.agents.janitor_trial",)}:
        # With no settings and no cluster each one stops at once, but only after its imports.
        started = start(*command)
        assert started.returncode in (1, 2), started
        assert not re.search("Traceback|No module named|unexpected|only", started.stderr), started


def test_the_image_runs_no_other_command(start):
    assert "the only command" in start("osdc", "compactor", "plan").stderr
    # Coverage does not see the image's copy.
    refused = finished([sys.executable, "-m", "osdc.agents", "compactor", "plan"])
    assert (refused.returncode, "the only command" in refused.stderr) == (1, True)


def test_no_file_of_the_image_reads_data_beside_it():
    assert not [n for n, path in agent_layer.own_files().items() if "__file__" in path.read_text()]


def test_only_an_edit_to_an_agent_or_what_it_imports_changes_the_tag(tmp_path, monkeypatch):
    shutil.copytree(projects.REPOSITORY / "src/osdc", tmp_path / "osdc")
    monkeypatch.setattr(agent_layer, "_SOURCE", tmp_path)

    def tag_after(*edited):
        for name in edited:
            path = tmp_path / "osdc" / name
            path.write_text(path.read_text() + "# edited\n")
        return agent_layer.content_tag("base", "3.12")

    outside = ("__main__.py", "cli/main.py", "clients/helm.py", "agents/git_cache/warmer.py")
    assert tag_after() == tag_after(*outside, "model/data/prices.csv")
    assert tag_after() != tag_after("clients/kube/transport.py")
