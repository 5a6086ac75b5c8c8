"""Run one sweep."""

import sys

from osdc.agents import upkeep
from osdc.agents.zombie_cleanup import sweep
from osdc.agents.zombie_cleanup.verdicts import Settings

sys.exit(upkeep.run(Settings, sweep.run))
