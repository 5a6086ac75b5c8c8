"""Checks that the settings leave nothing to look at."""

import pytest

from osdc.modules.facts import OFFLINE
from osdc.modules.monitoring.smoke import fresh_metrics
from osdc.modules.node_compactor.smoke import compactor_cycling
from osdc.modules.smoke import Skipped, SmokeContext
from tests.support.everything import everything_bundle


@pytest.mark.parametrize(
    ("check", "cause"), [(compactor_cycling, "switched off"), (fresh_metrics, "read_url")]
)
def test_a_check_of_what_is_not_set_up_is_skipped(tmp_path, check, cause):
    bundle = everything_bundle(tmp_path, node_compactor={"enabled": False})
    with pytest.raises(Skipped, match=cause):
        list(check(SmokeContext(None, bundle, bundle.modules[0], OFFLINE, None)))
