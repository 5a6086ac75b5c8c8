"""AWS regions. A misspelt one in `exclude_regions` would exclude nothing, in silence."""

from collections.abc import Iterator

from osdc.checks.context import ClusterView, each_cluster, error
from osdc.model import wording
from osdc.model.findings import Finding

_NUMBERS = {
    "af-south": "1",
    "ap-east": "12",
    "ap-northeast": "123",
    "ap-south": "12",
    "ap-southeast": "1234567",
    "ca-central": "1",
    "ca-west": "1",
    "cn-north": "1",
    "cn-northwest": "1",
    "eu-central": "12",
    "eu-north": "1",
    "eu-south": "12",
    "eu-west": "123",
    "eusc-de-east": "1",
    "il-central": "1",
    "me-central": "1",
    "me-south": "1",
    "mx-central": "1",
    "sa-east": "1",
    "us-east": "12",
    "us-gov-east": "1",
    "us-gov-west": "1",
    "us-west": "12",
}
REGIONS = [f"{area}-{number}" for area, numbers in _NUMBERS.items() for number in numbers]


@each_cluster
def regions_exist(view: ClusterView) -> Iterator[Finding]:
    general = view.cluster.general
    written = [(getattr(general, key), general.origin(key)) for key in ("region", "state_region")]
    written += [
        (region, pool.group.origin("exclude_regions", index))
        for pool in view.all_pools
        for index, region in enumerate(pool.group.exclude_regions)
    ]
    for region, origin in written:
        if region not in REGIONS:
            fix = f"{wording.suggest(region, REGIONS)} (a new region can go in check.ignore)"
            yield error("unknown-region", origin, region, f"AWS has no region {region}", fix)
