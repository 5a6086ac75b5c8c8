"""Run the pinned shellcheck on every shell script."""

import subprocess
import sys
from pathlib import Path

from osdc.clients import programs

scripts = [path for top in ("src", "scripts", "tests") for path in Path(top).rglob("*.sh")]
command = [programs.find("shellcheck"), ".ci/run", *sorted(scripts)]
sys.exit(subprocess.run(command, check=False).returncode)
