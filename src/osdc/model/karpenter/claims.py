"""A NodeClaim: Karpenter's request for one instance."""

from typing import Any

import msgspec

from osdc.model import names
from osdc.model.kube.views import Named, Status, View


class ClaimSpec(View):
    termination_grace_period: str = ""


class ClaimStatus(Status):
    node_name: str = ""
    capacity: dict[str, Any] = {}


class NodeClaim(Named):
    """A Karpenter NodeClaim."""

    spec: ClaimSpec = msgspec.field(default_factory=ClaimSpec)
    status: ClaimStatus = msgspec.field(default_factory=ClaimStatus)

    @property
    def pool(self) -> str:
        return self.metadata.labels.get(names.NODE_POOL, "")
