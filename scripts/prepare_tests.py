"""Fetch beforehand all that the tests need, so that they themselves reach only loopback."""

import subprocess
import sys
from contextlib import suppress

from osdc.clients import agent_layer, paths, programs
from osdc.model.instances import MACHINES
from osdc.sandbox import lifecycle
from osdc.sandbox.node import agents, machine

PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"

for package in programs.PINS:
    programs.package_prefix(package)
agents.python()
with suppress(machine.NoContainers):
    lifecycle.fetch(containers=True)

wheels = paths.cache_dir() / "test-wheels"
pip = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check"]
for arch in MACHINES:
    target = agent_layer.pip_target(arch, PYTHON_VERSION)
    subprocess.run([*pip, f"--dest={wheels}", *target], check=True)
