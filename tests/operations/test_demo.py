import json
import tempfile
from collections import Counter

import pytest

from osdc.model.errors import OsdcError
from osdc.operations import demo
from tests.support.projects import osdc


def test_the_demo_runs_jobs_compacts_nodes_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    someone_elses = {"CLUSTERS_YAML": "/nowhere/clusters.yaml", "OSDC_CONFIRM": "no"}

    result = osdc("demo", env=someone_elses)

    assert result.exit_code == 0, result.stderr
    story = result.stderr
    assert story.index("launched") < story.index("running on") < story.rindex("removed")
    assert "(linux-gpu-t4) running on sandbox-g4dn" in story
    assert "compactor  sandbox-m7i" in story
    assert "Jobs       9 succeeded" in result.stdout
    assert "Stand-ins  the kubelet, Karpenter and EC2, ARC and GitHub" in result.stdout
    assert list(tmp_path.iterdir()) == []


def test_the_summary_comes_as_json_too(monkeypatch):
    summary = demo.Summary(launched=Counter({"m7i.8xlarge": 2}), removed=2, closed={"a"})
    monkeypatch.setattr(demo, "run", lambda: summary)

    printed = json.loads(osdc("demo", "--format", "json").stdout)

    assert printed["nodes_launched"] == {"m7i.8xlarge": 2}
    assert (printed["nodes_closed"], printed["nodes_removed"]) == (1, 2)


def test_a_deploy_that_fails_shows_its_own_message(tmp_path):
    with pytest.raises(OsdcError, match=r"(?s)did not deploy.*clusters\.yaml"):
        demo._deploy(tmp_path)
