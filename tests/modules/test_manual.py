"""The manual's tables keep up with the modules and the alerts."""

import re

from osdc.modules import registry
from tests.support.projects import REPOSITORY
from tests.support.rendered_agents import render_everything


def test_every_module_has_a_row():
    rows = re.findall(r"^\| `([\w-]+)\*?` \|", (REPOSITORY / "docs/modules.md").read_text(), re.M)
    assert {module.name for module in registry.built_in().values()} <= set(rows)


def test_every_alert_has_a_row_with_its_delay_and_severity(tmp_path):
    text = (REPOSITORY / "docs/monitoring.md").read_text()
    rows = re.findall(r"^\| (\w+) \| .+ \| (\d+m) \| (\w+) \|$", text, re.M)
    assert set(rows) == {
        (rule["alert"], rule["for"], rule["labels"]["severity"])
        for rules in render_everything(tmp_path).of_kind("PrometheusRule")
        for rule in rules["spec"]["groups"][0]["rules"]
    }
