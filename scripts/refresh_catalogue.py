"""Update the instance catalogue from the EC2 API. Usage: refresh_catalogue.py REGION...

No region offers every type, so rows that these regions lack are kept.
"""

import datetime
import sys
from pathlib import Path

import boto3

from osdc.model import instances
from osdc.model.instances import InstanceType

TABLE = Path(instances.__file__).with_name("data") / "instance-types.csv"
ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}


def instance_type(described: dict) -> InstanceType | None:
    supported = described["ProcessorInfo"]["SupportedArchitectures"]
    arch = next((ARCHITECTURES[name] for name in supported if name in ARCHITECTURES), None)
    if arch is None:
        return None
    network = described["NetworkInfo"]
    # The CNI uses the default network card alone.
    cards = network.get("NetworkCards") or [network]
    interfaces = cards[network.get("DefaultNetworkCardIndex", 0)]["MaximumNetworkInterfaces"]
    storage = described.get("InstanceStorageInfo", {})
    has_nvme = storage.get("NvmeSupport", "unsupported") != "unsupported"
    gpus = described.get("GpuInfo", {}).get("Gpus") or [{}]
    return InstanceType(
        name=described["InstanceType"],
        arch=arch,
        vcpu=described["VCpuInfo"]["DefaultVCpus"],
        memory_mib=described["MemoryInfo"]["SizeInMiB"],
        max_pods=interfaces * (network["Ipv4AddressesPerInterface"] - 1) + 2,
        nvme_gb=storage["TotalSizeInGB"] if has_nvme else 0,
        gpus=sum(gpu.get("Count", 0) for gpu in gpus),
        gpu_vendor=gpus[0].get("Manufacturer", "").lower(),
        gpu_name=gpus[0].get("Name", "").lower().replace(" ", "-"),
    )


def refresh(regions: list[str], table: Path = TABLE) -> None:
    rows = dict(instances.catalogue())
    for region in regions:
        pages = boto3.client("ec2", region).get_paginator("describe_instance_types").paginate()
        found = (instance_type(described) for page in pages for described in page["InstanceTypes"])
        rows.update((row.name, row) for row in found if row)
    sources = [line for line in TABLE.read_text().splitlines() if line.startswith("# Source")]
    refreshed = f"# Refreshed from the EC2 API in {' '.join(regions)} on {datetime.date.today()}"
    lines = [",".join(map(str, row)) for row in (InstanceType._fields, *sorted(rows.values()))]
    table.write_text("\n".join([*sources, refreshed, *lines]) + "\n")


if __name__ == "__main__":
    refresh(sys.argv[1:] or sys.exit(__doc__))
