"""NodePools of the user's own that Karpenter accepts, but launches nothing from."""

from collections.abc import Iterator

from osdc.checks.survey import ClusterView, each_cluster, error, warning
from osdc.model import instances, names, wording
from osdc.model.findings import Finding
from osdc.model.manifests import dig
from osdc.model.selectors import Requirement


@each_cluster
def own_pools_can_launch(view: ClusterView) -> Iterator[Finding]:
    for pool, origin in view.own_objects("NodePool"):
        name, template = pool["metadata"]["name"], pool["spec"]["template"]["spec"]
        unknown = [
            value
            for key, operator, values in map(Requirement.parse, template.get("requirements", ()))
            if (key, operator) == (names.KUBERNETES_INSTANCE_TYPE, "In")
            for value in values
            if value not in instances.catalogue()
        ]
        if unknown:
            message = f"EC2 has no instance type {unknown[0]}, which the NodePool {name} names"
            fix = wording.suggest(unknown[0], instances.catalogue())
            yield error("unknown-instance-type", origin, name, message, fix)
        wanted = dig(template, "nodeClassRef", "name", default="")
        objects = view.bundle.of_kind("EC2NodeClass") if view.bundle else ()
        classes = [node_class["metadata"]["name"] for node_class in objects]
        if wanted not in classes:
            # Not an error, as a deploy.sh or a kustomize patch may yet bring it.
            message = f"the NodePool {name} launches nothing without the EC2NodeClass {wanted}"
            fix = "define that EC2NodeClass, or correct the name in nodeClassRef"
            yield warning("no-node-class", origin, name, message, fix)
