"""A scratch pool and namespace, with compactors that can see nothing else."""

import copy
import secrets
import ssl
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from osdc.agents.compactor import scope
from osdc.agents.compactor.service import Replica
from osdc.agents.compactor.settings import Settings
from osdc.clients import waiting
from osdc.clients.kube import credentials, endpoint, kinds
from osdc.clients.kube.client import KubeClient
from osdc.cluster.target import Target
from osdc.model import names, progress
from osdc.model.errors import OsdcError
from osdc.model.instances import InstanceType
from osdc.model.karpenter import pools
from osdc.model.kube import quantities
from osdc.model.kube.manifests import Manifest, dig
from osdc.model.kube.nodes import Node
from osdc.model.kube.selectors import Requirement
from osdc.modules import objects, pods

NODES = 3
LABEL = "osdc.io/compactor-test"
SCOPE_RESERVED = "compactor-test.osdc.io/capacity-reserved"

_SETTINGS = Settings(
    nodepool_label=LABEL,
    taint_key="compactor-test.osdc.io/consolidating",
    interval_seconds=0.2,
    min_node_age_seconds=0,
    peak_window_seconds=0,
    fleet_cooldown_seconds=0,
    taint_cooldown_seconds=0,
    spare_capacity_nodes=0,
    spare_capacity_ratio=0,
)
_SMALLEST_VCPU = 4
# If the test is killed, its pods end and its nodes go by themselves.
_POD_SECONDS = 3600
_EMPTY_NODE_LIFE = "20m"
_WAIT_SECONDS = 120
_POLL_SECONDS = 0.25


class Failed(OsdcError):
    """A scenario did not see what it expected."""


def wait_for(what: str, condition: Callable[[], object], seconds: float = _WAIT_SECONDS) -> None:
    if not any(condition() for _ in waiting.rounds(seconds, every=_POLL_SECONDS)):
        raise Failed(f"waited {seconds:g} s for {what}")


class Model(NamedTuple):
    """The pool whose nodes the test's are like."""

    node_pool: Manifest
    instance: InstanceType


def smallest_pool(client: KubeClient, managed_label: str) -> Model:
    managed = client.list_objects(kinds.NODE_POOL, labels=f"{managed_label}=true")
    by_name = {pool["metadata"]["name"]: pool for pool in managed}
    choices = [
        Model(by_name[pool.name], instance)
        for pool in pools.read(managed, client.list_objects(kinds.NODE_CLASS)).values()
        for instance in pool.instance_types
        if pool.has_class and not instance.gpus and instance.vcpu >= _SMALLEST_VCPU
    ]
    if not choices:
        raise OsdcError(
            f"the compactor manages no pool of CPU nodes with {_SMALLEST_VCPU} cores or more, "
            "which the test would copy; deploy `nodepools` first"
        )
    return min(
        choices, key=lambda m: ("metal" in m.instance.size, m.instance.vcpu, m.instance.name)
    )


class Stage:
    def __init__(self, target: Target, model: Model) -> None:
        self.client = target.client
        self.name = f"compactor-test-{secrets.token_hex(3)}"
        self._target = target
        self._model = model
        self._scope = scope.Scope(self.name, f"{names.NODE_POOL}={self.name}", SCOPE_RESERVED)

    @contextmanager
    def built(self) -> Iterator[None]:
        role = self.client.get(kinds.ROLE, scope.NAME, scope.NAMESPACE)
        if role is None:
            raise OsdcError(
                f"{self._target.cluster_id} lacks the compactor's Role; deploy its base"
            )
        account = objects.account(scope.NAME, scope.NAMESPACE)
        with ExitStack() as undo:
            undo.callback(self._remove, kinds.NODE_POOL)
            undo.callback(self._remove, kinds.NAMESPACE)
            for manifest in (
                objects.manifest("v1", "Namespace", self.name, labels={LABEL: "true"}),
                objects.service_account(self.name, self.name),
                *objects.grant(scope.NAME, self.name, account, *role["rules"]),
                self._node_pool(),
            ):
                self.client.apply(manifest)
            yield

    @contextmanager
    def compactor(self, **settings: Any) -> Iterator[Replica]:
        """Run a replica with the deployed ServiceAccount's rights, and wait until it is ready."""
        replica = Replica(self._as_account(), replace(_SETTINGS, **settings), self._scope)
        replica.start()
        try:
            try:
                wait_for("a compactor to be ready", lambda: not replica.health.why_unready())
            except Failed as failure:
                raise Failed(f"{failure}: {replica.health.why_unready()}") from None
            yield replica
        except BaseException:
            with suppress(OsdcError):  # The first failure is the one to report.
                replica.stop()
            raise
        replica.stop()

    def add_pod(self, name: str, share_of_a_node: float) -> None:
        cpu = quantities.cpu_quantity(int(self._model.instance.vcpu * 1000 * share_of_a_node))
        container = {
            "name": "sleep",
            "image": pods.ALPINE,
            "command": ["sleep", str(_POD_SECONDS)],
            "resources": pods.resources((cpu, "64Mi")),
        }
        spec = {
            "serviceAccountName": self.name,
            "automountServiceAccountToken": False,
            "restartPolicy": "Never",
            "activeDeadlineSeconds": _POD_SECONDS,
            "terminationGracePeriodSeconds": 0,
            "nodeSelector": {names.NODE_POOL: self.name},
            "tolerations": [pods.tolerate(taint["key"]) for taint in self._taints()],
            "containers": [container],
        }
        self.client.create(objects.manifest("v1", "Pod", name, self.name, spec=spec))

    def remove_pod(self, name: str) -> None:
        self.client.delete(kinds.POD, name, self.name, grace_seconds=0)

    def node_of(self, pod: str) -> str:
        return str(dig(self.client.get(kinds.POD, pod, self.name), "spec", "nodeName", default=""))

    def nodes(self) -> dict[str, Node]:
        found = self.client.list_as(Node, kinds.NODE, labels=self._scope.node_labels)
        return {node.name: node for node in found}

    def tainted(self) -> set[str]:
        return {name for name, node in self.nodes().items() if node.taint(_SETTINGS.taint_key)}

    def annotated(self, key: str) -> set[str]:
        return {name for name, node in self.nodes().items() if node.annotations.get(key)}

    def let_empty_nodes_go(self) -> None:
        change = {"spec": {"disruption": {"consolidateAfter": "0s"}}}
        self.client.patch(kinds.NODE_POOL, self.name, change)

    def _taints(self) -> list[Manifest]:
        """Return the model's taints, and a fleet of our own to keep every runner away."""
        theirs = dig(self._model.node_pool, "spec", "template", "spec", "taints", default=())
        own = {"key": names.FLEET, "value": self.name, "effect": "NoSchedule"}
        return [own, *(taint for taint in theirs if taint["key"] != names.FLEET)]

    def _node_pool(self) -> Manifest:
        instance = self._model.instance
        template = copy.deepcopy(self._model.node_pool["spec"]["template"])
        template.setdefault("metadata", {}).setdefault("labels", {})[names.FLEET] = self.name
        template["spec"]["taints"] = self._taints()
        only = Requirement(names.KUBERNETES_INSTANCE_TYPE, "In", (instance.name,))
        others = [r for r in template["spec"]["requirements"] if r["key"] != only.key]
        template["spec"]["requirements"] = [*others, only.to_manifest()]
        spec = {
            "template": template,
            "limits": {"cpu": str(NODES * instance.vcpu)},
            "disruption": {
                "consolidationPolicy": "WhenEmpty",
                "consolidateAfter": _EMPTY_NODE_LIFE,
                "budgets": [{"nodes": "100%"}],
            },
        }
        return objects.manifest(
            "karpenter.sh/v1", "NodePool", self.name, labels={LABEL: "true"}, spec=spec
        )

    def _as_account(self) -> endpoint.Endpoint:
        path = kinds.SERVICE_ACCOUNT.path(scope.NAMESPACE, scope.NAME, "token")
        answer = self.client.transport.request("POST", path, body={"spec": {}}, repeatable=True)
        token = credentials.fixed(msgspec.json.decode(answer)["status"]["token"])
        where = endpoint.from_kubeconfig(self._target.kubeconfig)
        return replace(where, tls=_without_client_certificate(where.tls), token=token)

    def _remove(self, kind: kinds.Kind) -> None:
        try:
            self.client.delete(kind, self.name)
        except OsdcError as error:
            progress.warn(f"delete the {kind.name} {self.name} yourself: {error}")


def _without_client_certificate(tls: ssl.SSLContext) -> ssl.SSLContext:
    """The server would go by the user's certificate and overlook the token."""
    authorities = b"".join(tls.get_ca_certs(binary_form=True))
    plain = ssl.create_default_context(cadata=authorities or None)
    plain.check_hostname = tls.check_hostname
    plain.verify_mode = tls.verify_mode
    plain.verify_flags = tls.verify_flags
    return plain
