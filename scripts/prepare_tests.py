"""Fetch beforehand all that the tests need, so that they themselves reach only loopback."""

import subprocess
import sys

from osdc.clients import agent_layer, paths, programs
from osdc.model.instances import MACHINES

PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"

for package in programs.PINS:
    programs.package_prefix(package)

wheels = paths.cache_dir() / "test-wheels"
pip = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check"]
for arch in MACHINES:
    target = agent_layer.pip_target(arch, PYTHON_VERSION)
    subprocess.run([*pip, f"--dest={wheels}", *target], check=True)
