"""What the upkeep agents share: settings from the environment, the API server, and exit codes."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from osdc.clients.kube import endpoint
from osdc.clients.kube.client import KubeClient
from osdc.model.errors import OsdcError

SettingsT = TypeVar("SettingsT", bound=msgspec.Struct)

log = logging.getLogger("osdc")


def connect() -> KubeClient:
    """Use the pod's ServiceAccount, or the file that KUBECONFIG names."""
    if kubeconfig := os.environ.get("KUBECONFIG"):
        return KubeClient.from_kubeconfig(Path(kubeconfig))
    return KubeClient(endpoint.in_cluster())


def run(shape: type[SettingsT], work: Callable[[SettingsT], bool]) -> int:
    """Read settings whose fields are named after variables, do the work, and give the exit code."""
    logging.basicConfig(format="%(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    try:
        settings = msgspec.convert(dict(os.environ), shape, strict=False)
    except msgspec.ValidationError as error:
        log.error("bad setting: %s", str(error).replace("`$.", "`"))
        return 1
    try:
        return 0 if work(settings) else 1
    except OsdcError as error:
        log.error("%s", error)
        return 1
