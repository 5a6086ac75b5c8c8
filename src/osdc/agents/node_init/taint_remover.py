"""Take one taint off the node that this runs on: `taint_remover.py KEY`, with NODE_NAME set.

Stands alone, since users' own modules mount this one file.
"""

from __future__ import annotations

import http.client
import json
import os
import random
import ssl
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
TIMEOUT_SECONDS = 15
OUTAGE_PAUSES = (5, 10, 30)
LONGEST_RACE_PAUSE = 5.0
REGISTRATION_PAUSES = (0.5, 0.5, 1, 1, 2, 2, 5)

# A rival moved the taint (422) or wrote the node (409), or our token was just rotated (401).
_RACES = (401, 409, 422)


class Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


class Unregistered(Exception):
    """Karpenter may copy the startup taints to the node again when it registers it."""


def _taint_keys(node: dict[str, Any]) -> list[str]:
    return [taint["key"] for taint in node["spec"].get("taints") or ()]


def awaits_registration(node: dict[str, Any]) -> bool:
    """Never true of a node that is not Karpenter's. Custom user data may lack the taint."""
    labels = node["metadata"].get("labels") or {}
    return "karpenter.sh/unregistered" in _taint_keys(node) or (
        "karpenter.sh/nodepool" in labels and "karpenter.sh/registered" not in labels
    )


def _request(method: str, node: str, patch: object = None) -> dict[str, Any]:
    """Read or patch the node, and return it."""
    folder = Path(os.environ.get("SERVICE_ACCOUNT_DIR", SERVICE_ACCOUNT))
    tls = ssl.create_default_context(cafile=str(folder / "ca.crt"))
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # The authorities of older EKS clusters fail it.
    headers = {
        "Authorization": f"Bearer {(folder / 'token').read_text().strip()}",
        "Content-Type": "application/json-patch+json",
    }
    connection = http.client.HTTPSConnection(
        os.environ["KUBERNETES_SERVICE_HOST"],
        int(os.environ.get("KUBERNETES_SERVICE_PORT", "443")),
        timeout=TIMEOUT_SECONDS,
        context=tls,
    )
    try:
        body = None if patch is None else json.dumps(patch)
        connection.request(method, f"/api/v1/nodes/{node}", body, headers)
        response = connection.getresponse()
        answer = response.read()
    finally:
        connection.close()
    if response.status != 200:
        raise Refused(response.status, answer[:400].decode(errors="replace"))
    return dict(json.loads(answer))


def _attempt(node: str, key: str) -> None:
    found = _request("GET", node)
    if awaits_registration(found):
        raise Unregistered
    # Others edit the list at the same time, so remove one element, and only if it is still ours.
    keys = _taint_keys(found)
    while key in keys:
        path = f"/spec/taints/{keys.index(key)}"
        patch = [
            {"op": "test", "path": f"{path}/key", "value": key},
            {"op": "remove", "path": path},
        ]
        keys = _taint_keys(_request("PATCH", node, patch))


def remove_taint(node: str, key: str, sleep: Callable[[float], None] = time.sleep) -> None:
    """Return once the taint is gone for good. Only a refusal that waiting cannot cure raises."""
    races = outages = waits = 0
    while True:
        try:
            return _attempt(node, key)
        except Unregistered:
            if not waits:
                print(f"waiting for Karpenter to register {node}", file=sys.stderr)
            pause = REGISTRATION_PAUSES[min(waits, len(REGISTRATION_PAUSES) - 1)]
            waits += 1
        except (Refused, OSError, http.client.HTTPException, json.JSONDecodeError) as error:
            status = error.status if isinstance(error, Refused) else 503
            if status in _RACES:
                races += 1
                pause = min(0.1 * races, LONGEST_RACE_PAUSE) * random.uniform(0.5, 1)
            elif status == 429 or status >= 500:
                pause = OUTAGE_PAUSES[min(outages, len(OUTAGE_PAUSES) - 1)]
                outages += 1
            else:
                raise
            print(f"{key} is not removed yet ({error}); again in {pause:.1f} s", file=sys.stderr)
        sleep(pause)


def main(arguments: Sequence[str]) -> int:
    node = os.environ.get("NODE_NAME")
    if len(arguments) != 1 or not node or not os.environ.get("KUBERNETES_SERVICE_HOST"):
        print("usage: taint_remover.py KEY, in a pod that sets NODE_NAME", file=sys.stderr)
        return 2
    try:
        remove_taint(node, arguments[0])
    except Refused as error:
        print(f"cannot take {arguments[0]} off {node}: {error}", file=sys.stderr)
        return 1
    print(f"{node} is free of {arguments[0]}")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
