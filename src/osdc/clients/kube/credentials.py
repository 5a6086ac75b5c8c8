"""Bearer tokens that change while we run."""

import json
import os
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from osdc.clients.kube.errors import KubeError
from osdc.model.kube import times

# The kubelet rewrites a projected token minutes before it expires.
_FILE_REREAD_SECONDS = 60
_EXPIRY_MARGIN_SECONDS = 30
_EXEC_TIMEOUT_SECONDS = 60


class Token:
    """Caches what `fetch` returns: a token, and the time from which to fetch it again."""

    def __init__(self, fetch: Callable[[], tuple[str, float]]) -> None:
        self._fetch = fetch
        self._lock = threading.Lock()
        self._value = ""
        self._stale_at = 0.0

    def get(self) -> str:
        with self._lock:
            if time.time() >= self._stale_at:
                self._value, self._stale_at = self._fetch()
            return self._value

    def rejected(self, value: str) -> None:
        """Fetch again next time, unless another thread already has."""
        with self._lock:
            if value == self._value:
                self._stale_at = 0.0


def fixed(value: str) -> Token:
    return Token(lambda: (value, float("inf")))


def from_file(path: Path) -> Token:
    def read() -> tuple[str, float]:
        try:
            return path.read_text().strip(), time.time() + _FILE_REREAD_SECONDS
        except OSError as error:
            raise KubeError(f"cannot read the token file {path}: {error.strerror}") from error

    return Token(read)


def from_plugin(plugin: Mapping[str, Any], folder: Path) -> Token:
    """Use a kubeconfig's `exec` plugin, of either API version."""
    command = plugin["command"]
    request = {
        "apiVersion": plugin.get("apiVersion"),
        "kind": "ExecCredential",
        "spec": {"interactive": False},
    }
    env = {variable["name"]: variable["value"] for variable in plugin.get("env") or ()}

    def run() -> tuple[str, float]:
        try:
            output = subprocess.run(
                [folder / command if os.sep in command else command, *(plugin.get("args") or ())],
                env={**os.environ, **env, "KUBERNETES_EXEC_INFO": json.dumps(request)},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=_EXEC_TIMEOUT_SECONDS,
                check=True,
            ).stdout
            status = json.loads(output)["status"]
            expiry = status.get("expirationTimestamp")
            expires_at = times.parse_timestamp(expiry) if expiry else float("inf")
            return status["token"], expires_at - _EXPIRY_MARGIN_SECONDS
        except subprocess.CalledProcessError as error:
            raise KubeError(
                f"the credential plugin {command} failed: {error.stderr.strip()}"
            ) from error
        except (OSError, subprocess.TimeoutExpired) as error:
            raise KubeError(f"cannot run the credential plugin {command}: {error}") from error
        except (ValueError, KeyError, TypeError) as error:
            raise KubeError(f"the credential plugin {command} printed no token") from error

    return Token(run)
