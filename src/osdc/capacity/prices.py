"""What an instance costs an hour: the shipped list prices, with the user's laid over them."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from osdc.capacity.load import numbers, sheets
from osdc.model import instances, wording

_LAYOUT = sheets.Layout(
    {
        "instance_type": ("name", "type", "instance"),
        "usd_per_hour": ("price", "usd", "on_demand_usd_per_hour", "price_per_hour"),
    }
)


class Prices(NamedTuple):
    usd_per_hour: Mapping[str, float]
    source: str


def read_prices(override: Path | None = None) -> Prices:
    table = Path(instances.__file__).with_name("data") / "prices.csv"
    with table.open(encoding="utf-8") as file:
        source = file.readline().strip("# \n")
    if override is None:
        return Prices(instances.list_prices(), source)
    columns = sheets.read(override, _LAYOUT)
    types = columns["instance_type"]
    own: dict[str, float] = {}
    for row, price in enumerate(numbers.numbers(columns["usd_per_hour"], money=True)):
        name = types.cells[row].lower()
        if name not in instances.catalogue():
            match = wording.closest(name, instances.catalogue())
            fix = f"did you mean {match}?" if match else "name one such as m7i.4xlarge"
            raise types.fault(row, "which is no EC2 instance type", fix)
        if own.setdefault(name, price) != price:
            raise types.fault(row, "which has another price above", "keep one")
    source += f", and {override.name} for {wording.count(len(own), 'type')}"
    return Prices({**instances.list_prices(), **own}, source)
