"""One pass of Karpenter: launch, register, initialize, report and disrupt."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from osdc.clients.kube import kinds
from osdc.model import names
from osdc.model.karpenter import pools
from osdc.model.karpenter.allocatable import MemoryModel
from osdc.model.karpenter.pools import Offering, Pool
from osdc.model.kube.manifests import Manifest, dig
from osdc.model.kube.resources import NOTHING
from osdc.model.kube.scheduling import PodShape
from osdc.sandbox import marks
from osdc.sandbox.stand_ins import reading
from osdc.sandbox.stand_ins.karpenter import machines, provisioning
from osdc.sandbox.stand_ins.karpenter.disruption import Disruption
from osdc.sandbox.stand_ins.karpenter.machines import Machine
from osdc.sandbox.stand_ins.world import Obstacle, World, log

_DEPLOYMENT = ("karpenter", "karpenter")


class _Usable(NamedTuple):
    """A NodePool whose EC2NodeClass exists."""

    pool: Pool
    hashes: dict[str, str]
    revision: tuple[object, ...]


def _conditions(found: Manifest, **states: bool) -> list[Manifest]:
    built = reading.conditions(found, states, message="")
    return [{**condition, "reason": condition["type"]} for condition in built]


def _spec_revision(*found: Manifest) -> tuple[object, ...]:
    return tuple((reading.uid(each), each["metadata"]["generation"]) for each in found)


def _destination(pod: Manifest) -> str:
    return reading.node_of(pod) or str(pod["status"].get("nominatedNodeName", ""))


class Karpenter:
    def __init__(self, world: World) -> None:
        self._world = world
        self._disruption = Disruption(world)
        self._usable: dict[str, _Usable] = {}
        self._reported: dict[str, Obstacle] = {}

    def reconcile(self) -> None:
        world = self._world
        pods = world.all(kinds.POD)
        pending = list(filter(provisioning.is_pending, pods))
        if down := world.outage(*_DEPLOYMENT):
            world.obstacles.update(dict.fromkeys(map(reading.uid, pending), down))
            return
        self._read_pools()
        by_node = reading.grouped(pods, _destination)
        fleet = []
        for claim in world.all(kinds.NODE_CLAIM):
            name = machines.node_name(claim)
            fleet.append(Machine(claim, world.get(kinds.NODE, name), by_node[name]))
            with world.handling(claim):
                self._tend(fleet[-1])
        self._release_orphans()
        awaited = self._provision(pending, fleet, by_node) if pending else set()
        usage = provisioning.Usage(fleet)
        for node_pool in world.all(kinds.NODE_POOL):
            name = reading.name(node_pool)
            with world.handling(node_pool):
                if name in self._usable and usage.nodes[name]:
                    members = [machine for machine in fleet if machine.pool == name]
                    self._disruption.choose(self._usable[name].pool, node_pool, members, awaited)
                self._report(node_pool, usage)

    def _release_orphans(self) -> None:
        """Let a deleted Node go if its NodeClaim has been forced away."""
        world = self._world
        for node in filter(reading.deleting, world.all(kinds.NODE)):
            if not world.get(kinds.NODE_CLAIM, reading.owner(node, "name")):
                with world.handling(node):
                    world.release(node, machines.FINALIZER)

    def _read_pools(self) -> None:
        world, known = self._world, self._usable
        self._usable = {}
        for node_pool in world.all(kinds.NODE_POOL):
            name = reading.name(node_pool)
            reference = dig(node_pool, "spec", "template", "spec", "nodeClassRef", "name")
            node_class = world.get(kinds.NODE_CLASS, reference)
            if not node_class or reading.deleting(node_pool):
                continue
            revision = _spec_revision(node_pool, node_class)
            if name in known and known[name].revision == revision:
                self._usable[name] = known[name]
                continue
            with world.handling(node_pool):
                world.set_status(node_class, {"conditions": _conditions(node_class, Ready=True)})
                hashes = machines.hashes(node_pool, node_class)
                self._usable[name] = _Usable(Pool.parse(node_pool, node_class), hashes, revision)

    def _report(self, node_pool: Manifest, usage: provisioning.Usage) -> None:
        name = reading.name(node_pool)
        usable = name in self._usable
        amounts = dict.fromkeys(dig(node_pool, "status", "resources", default=()), "0")
        amounts |= usage.amounts.get(name, NOTHING).to_quantities()
        status = {
            "conditions": _conditions(node_pool, NodeClassReady=usable, Ready=usable),
            "nodes": usage.nodes[name],
            "resources": {**amounts, "nodes": str(usage.nodes[name])},
        }
        self._world.set_status(node_pool, status)

    def _tend(self, machine: Machine) -> None:
        world, claim = self._world, machine.claim
        launched = dig(claim, "status", "providerID")
        registered = reading.condition(claim, "Registered").get("status") == "True"
        if machine.leaving or not launched or (registered and not machine.node):
            self._disruption.drain(machine)
            return
        if machine.node is None:
            machine.node = self._boot(claim)
        node_pool, usable = world.get(kinds.NODE_POOL, machine.pool), self._usable.get(machine.pool)
        if not machine.registered:
            if node_pool and marks.UNREGISTERED in reading.annotations(node_pool):
                return
            machine.node = world.patch(machine.node, machines.registration(claim, machine.node))
        if not machine.initialized and not machine.startup_taints:
            change = {"metadata": {"labels": {machines.INITIALIZED: "true"}}}
            machine.node = world.patch(machine.node, change)
        states = dict.fromkeys(("Launched", "Registered"), True)
        states |= dict.fromkeys(("Initialized", "Ready"), machine.initialized)
        if node_pool and usable and machines.drifted(claim, node_pool, usable.hashes):
            states["Drifted"] = True
        status = {
            "nodeName": reading.name(machine.node),
            "conditions": _conditions(claim, **states),
        }
        machine.claim = world.set_status(claim, status)

    def _boot(self, claim: Manifest) -> Manifest:
        node_class = self._world.get(kinds.NODE_CLASS, dig(claim, "spec", "nodeClassRef", "name"))
        return self._world.create(machines.new_node(claim, node_class))

    def _memory(self) -> MemoryModel:
        deployment = self._world.get(kinds.DEPLOYMENT, *_DEPLOYMENT) or {}
        return MemoryModel(
            **json.loads(reading.annotations(deployment).get(marks.MEMORY_MODEL, "{}"))
        )

    def _provision(
        self,
        pending: Sequence[Manifest],
        fleet: Sequence[Machine],
        by_node: dict[str, list[Manifest]],
    ) -> set[str]:
        world, memory = self._world, self._memory()
        templates = [daemon["spec"]["template"] for daemon in world.all(kinds.DAEMON_SET)]
        daemons = [(PodShape.parse(template["spec"]), template) for template in templates]
        machine_of = {machines.node_name(machine.claim): machine for machine in fleet}
        rooms = []
        for node in world.all(kinds.NODE):
            name = reading.name(node)
            machine = machine_of.get(name)
            if not (machine and machine.leaving):
                rooms.append(
                    provisioning.room_on(node, by_node[name], machine, daemons, world.obstacles)
                )
        ranked = sorted((u.pool for u in self._usable.values()), key=lambda p: (-p.weight, p.name))
        offerings = [
            (offer, machines.capacity(offer, memory.real(offer.instance)))
            for offer in pools.offerings(ranked, [shape for shape, _ in daemons], memory)
        ]
        plan = provisioning.plan(pending, rooms, offerings, provisioning.Usage(fleet))
        world.obstacles.update(plan.obstacles)
        for offer in plan.launches:
            self._launch(offer, memory)
        self._explain(plan.refused)
        return plan.awaited

    def _launch(self, offer: Offering, memory: MemoryModel) -> None:
        world, name = self._world, offer.pool.name
        node_pool = world.get(kinds.NODE_POOL, name)
        assert node_pool
        with world.handling(node_pool):
            claim = world.create(machines.new_claim(offer, node_pool, self._usable[name].hashes))
            status = {
                "providerID": f"sandbox:///{reading.name(claim)}",
                "capacity": machines.capacity(offer, memory.real(offer.instance)).to_quantities(),
                "allocatable": offer.node.allocatable.to_quantities(),
            }
            node = self._boot(world.set_status(claim, status))
            instance_type = reading.labels(node)[names.KUBERNETES_INSTANCE_TYPE]
            log.info("Karpenter: launched %s (%s)", reading.name(node), instance_type)

    def _explain(self, refused: Sequence[Manifest]) -> None:
        """Give each pod that no pool takes an Event, as Karpenter does."""
        world, before = self._world, self._reported
        self._reported = {reading.uid(pod): world.obstacles[reading.uid(pod)] for pod in refused}
        for pod in refused:
            obstacle = self._reported[reading.uid(pod)]
            if before.get(reading.uid(pod)) == obstacle:
                continue
            subject = {key: pod["metadata"][key] for key in ("name", "namespace", "uid")}
            event = reading.made_by(
                "karpenter",
                kinds.EVENT,
                {"generateName": f"{subject['name']}-", "namespace": subject["namespace"]},
                involvedObject={"apiVersion": "v1", "kind": "Pod", **subject},
                type="Warning",
                reason="FailedScheduling",
                message=f"Failed to schedule pod, {obstacle.text}",
                source={"component": "karpenter"},
                lastTimestamp=reading.stamp(),
            )
            with world.handling(pod):
                world.create(event)
