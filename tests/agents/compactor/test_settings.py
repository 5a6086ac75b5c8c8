import subprocess
import sys

import pytest

from osdc.agents.compactor.settings import Settings, unknown_variables
from osdc.model.errors import OsdcError
from tests.support.projects import osdc


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("INTERVAL", "0"),
        ("INTERVAL", "nan"),
        ("INTERVAL", "inf"),
        ("INTERVAL", "7s"),
        ("TAINT_RATE", "-0.1"),
        ("TAINT_RATE", "30"),
        ("MIN_NODES", "-1"),
        ("MIN_NODES", "1.5"),
        ("DRY_RUN", "maybe"),
        ("TAINT_KEY", "two words"),
        ("METRICS_PORT", "70000"),
        ("METRICS_HOST", "http://host"),
        ("PEAK_WINDOW_SECONDS", "-1"),
        ("PENDING_POD_MAX_AGE_SECONDS", "0"),
        ("PENDING_POD_MIN_AGE_SECONDS", "14400"),
    ],
)
def test_weakness_16_a_senseless_value_is_refused_by_name(name, text):
    with pytest.raises(OsdcError, match=f"COMPACTOR_{name} .*must be"):
        Settings.from_environment({f"COMPACTOR_{name}": text})


@pytest.mark.parametrize("text", ["on", "true", "YES", "1", " True "])
def test_weakness_16_every_way_to_ask_for_a_dry_run_gives_one(text):
    assert Settings.from_environment({"COMPACTOR_DRY_RUN": text}).dry_run


def test_settings_survive_the_trip_through_the_environment():
    chosen = Settings(interval_seconds=0.5, min_nodes=0, taint_rate=1.0, taint_key="acme.io/v1.0")
    assert Settings.from_environment(chosen.to_environment()) == chosen
    assert Settings.from_environment({"COMPACTOR_INTERVAL": ""}) == Settings()


def test_a_misspelt_variable_gets_a_suggestion():
    assert unknown_variables({"COMPACTOR_DRYRUN": "true", "HOME": "/"}) == [
        "COMPACTOR_DRYRUN is not a setting; did you mean COMPACTOR_DRY_RUN?"
    ]


def test_the_command_names_every_fault_before_it_touches_a_cluster():
    result = osdc("compactor", "run", env={"COMPACTOR_INTERVAL": "0", "COMPACTOR_MIN_NODES": "-1"})
    assert (result.exit_code, result.stderr.splitlines()) == (
        1,
        [
            "error: COMPACTOR_INTERVAL is '0', but must be a number above 0",
            "COMPACTOR_MIN_NODES is '-1', but must be a whole number, 0 or more",
        ],
    )


def test_outside_a_pod_the_command_needs_exactly_one_way_to_the_cluster():
    assert "pass --sandbox or --kubeconfig" in osdc("compactor", "run").stderr
    assert osdc("--sandbox", "compactor", "run", "--kubeconfig", __file__).exit_code == 2


def test_the_command_imports_nothing_that_the_agent_image_lacks():
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['pydantic', 'rich', 'osdc.modules']));"
        "from osdc.cli.main import main; main()"
    )
    result = subprocess.run(
        [sys.executable, "-c", program, "compactor", "run"],
        capture_output=True,
        text=True,
        check=False,
    )
    assert "not running in a pod" in result.stderr
