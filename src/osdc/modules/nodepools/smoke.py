"""Smoke check of the pools, beyond their match with the definitions."""

from collections.abc import Iterator

from osdc.modules.smoke import Problem, SmokeContext, strays


def stale_pools(context: SmokeContext) -> Iterator[Problem]:
    """Every NodePool and EC2NodeClass with the module's label has a definition."""
    yield from strays(context, "NodePool")
    yield from strays(context, "EC2NodeClass")
