"""Reach a Service from here. The API server's own proxy would drop our Authorization header."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from osdc.clients import programs, waiting
from osdc.model.errors import OsdcError

_LISTENING = re.compile(r"Forwarding from (127\.0\.0\.1:\d+) ")


@contextmanager
def forwarded(
    kubeconfig: Path, namespace: str, service: str, port: int, seconds: int = 60
) -> Iterator[str]:
    """Yield a loopback URL that leads to the Service."""
    command = [
        *(str(programs.find("kubectl")), f"--kubeconfig={kubeconfig}", "-n", namespace),
        *("port-forward", "--address=127.0.0.1", f"service/{service}", f":{port}"),
    ]
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as kubectl,
    ):
        try:
            for _ in waiting.rounds(seconds, every=0.05):
                ended, said = kubectl.poll() is not None, Path(log.name).read_text()
                if (listening := _LISTENING.search(said)) or ended:
                    break
            if not listening:
                cause = said.strip() or "no answer in time"
                raise OsdcError(f"cannot forward a port to {namespace}/{service}: {cause}")
            yield f"http://{listening[1]}"
        finally:
            kubectl.kill()
