"""The EC2 instance catalogue. `scripts/refresh_catalogue.py` rewrites its table."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
"""Per Kubernetes architecture, what `uname -m` prints."""

_DATA = Path(__file__).with_name("data")
_TWO_SOCKET_TYPES = {"p4d.24xlarge", "p5.48xlarge", "p6-b200.48xlarge"}


class InstanceType(NamedTuple):
    name: str
    arch: str
    vcpu: int
    memory_mib: int
    max_pods: int
    """What the network interfaces allow, which also sets the kubelet's memory reserve."""
    nvme_gb: int
    gpus: int
    gpu_vendor: str
    gpu_name: str

    @property
    def family(self) -> str:
        return family_of(self.name)

    @property
    def size(self) -> str:
        return self.name.partition(".")[2]

    @property
    def nvidia_gpus(self) -> int:
        return self.gpus if self.gpu_vendor == "nvidia" else 0

    @property
    def numa_cells(self) -> int | None:
        """None where we do not know."""
        return 2 if self.name in _TWO_SOCKET_TYPES else None


def family_of(instance_type: str) -> str:
    return instance_type.partition(".")[0]


def _rows(table: str) -> list[list[str]]:
    lines = (_DATA / table).read_text(encoding="utf-8").splitlines()
    return [line.split(",") for line in lines if not line.startswith("#")][1:]


@cache
def catalogue() -> Mapping[str, InstanceType]:
    return {
        name: InstanceType(name, arch, int(cpu), int(mib), int(pods), int(nvme), int(gpus), by, gpu)
        for name, arch, cpu, mib, pods, nvme, gpus, by, gpu in _rows("instance-types.csv")
    }


@cache
def list_prices() -> Mapping[str, float]:
    """Return on-demand US dollars an hour. The table's first line gives its region and date."""
    return {name: float(price) for name, price in _rows("prices.csv")}
