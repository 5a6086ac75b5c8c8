"""Programs of the operating system, and ports for them."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.projects import missing

PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin:/sbin"


def system_program(name):
    """Return a program's path. Without it a test skips, or fails under CI."""
    path = shutil.which(name, path=PATH)
    if not path:
        missing(f"{name} is not installed")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def finished(command, **options):
    """Run a command to its end, whatever its exit code."""
    return subprocess.run(
        command, capture_output=True, text=True, timeout=120, check=False, **options
    )


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
