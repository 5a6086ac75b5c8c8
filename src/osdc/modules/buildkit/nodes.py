"""The builders' nodes: per architecture, one EC2NodeClass and a weighted pool per type."""

import math
from collections.abc import Iterator

from osdc.model import names
from osdc.model.kube.taints import Taint
from osdc.modules import declaration
from osdc.modules.buildkit.resolve import Builders
from osdc.modules.declaration import Defined, RenderContext
from osdc.modules.nodepools import builders as karpenter
from osdc.modules.nodepools import dedicated
from osdc.modules.nodepools.user_data import user_data

WEIGHTS = range(100, 0, -10)


def pools(context: RenderContext, builders: Builders) -> Iterator[Defined]:
    first = builders.choices[0]
    node_class = f"buildkit-{builders.arch}"
    for choice, weight in zip(builders.choices, WEIGHTS, strict=False):
        instance = choice.instance
        labels = {names.WORKLOAD_TYPE: names.BUILDKIT_WORKLOAD, names.INSTANCE_TYPE: instance.name}
        pool = karpenter.node_pool(
            node_class if choice is first else f"{node_class}-{instance.name.replace('.', '-')}",
            node_class=node_class,
            instance_type=instance.name,
            arch=builders.arch,
            weight=weight,
            # Each pool can carry every builder, for when the others are out of stock.
            limits=dedicated.pool_limits(instance, math.ceil(builders.most / choice.pods)),
            node_labels=labels,
            taints=[Taint(builders.taint, "true")],
            startup_taints=declaration.taints_for(context.startup_taints(), labels),
            disruption=karpenter.disruption("WhenEmpty", "5m", "1"),
        )
        yield Defined(pool, choice.origin)
    shared = karpenter.node_class(
        node_class,
        context.cluster,
        image=karpenter.ami(context.cluster),
        user_data=user_data("restricted"),
        disk_gib=100,
        iops=3000,
        throughput=125,
        instance_store=True,
        tags={"Architecture": builders.arch},
    )
    yield Defined(shared, first.origin)
