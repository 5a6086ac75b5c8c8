import pytest

from osdc.model.kube import manifests, resources, scheduling
from osdc.model.kube.nodes import Node
from osdc.model.kube.quantities import GI
from osdc.model.kube.resources import Resources
from osdc.model.kube.scheduling import PodShape

NODE = Node.of(
    {
        "metadata": {"name": "n", "labels": {"size": "8", "zone": "a"}},
        "spec": {"taints": [{"key": "soft", "effect": "PreferNoSchedule"}]},
        "status": {"allocatable": {"cpu": "4", "memory": "8Gi", "pods": "10"}},
    }
).shape


def container(cpu, **more):
    return {"resources": {"requests": {"cpu": cpu}}, **more}


def affinity(*terms):
    required = {"nodeSelectorTerms": list(terms)}
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    }


def term(key, operator, *values, of="matchExpressions"):
    return {of: [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("spec", "cpu"),
    [
        ({"containers": [container("1"), {"resources": {"limits": {"cpu": "2"}}}]}, 3000),
        ({"initContainers": [container("5")], "containers": [container("1")]}, 5000),
        (
            {
                "initContainers": [container("1", restartPolicy="Always"), container("3")],
                "containers": [container("1")],
            },
            4000,
        ),
        (
            {
                "initContainers": [container("3"), container("1", restartPolicy="Always")],
                "containers": [container("1")],
            },
            3000,
        ),
        ({"containers": [container("1")], "overhead": {"cpu": "250m"}}, 1250),
        ({"containers": [container("1")], "resources": {"requests": {"cpu": "2"}}}, 2000),
        ({"containers": [container("1")], "resources": {"limits": {"cpu": "2"}}}, 1000),
        ({"containers": [{}], "resources": {"limits": {"cpu": "2"}}}, 2000),
    ],
)
def test_what_the_scheduler_books(spec, cpu):
    assert resources.pod_requests(spec) == Resources(cpu=cpu, pods=1)


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({}, "None"),
        ({"containers": [container("4100m")]}, "needs 4.1 cpu; the node leaves 4"),
        (
            {"containers": [{"resources": {"limits": {"nvidia.com/gpu": 1}}}]},
            "needs 1 gpu; the node leaves 0",
        ),
        (
            {"containers": [{"resources": {"limits": {"memory": "9Gi"}}}]},
            "needs 9Gi memory; the node leaves 8Gi",
        ),
        ({"nodeSelector": {"zone": "b"}}, "needs a node with zone=b"),
        (affinity(term("size", "Gt", "8"), term("size", "Lt", "9")), "None"),
        (affinity(term("zone", "Gt", "1")), "needs a node with zone Gt 1"),
        (affinity(term("absent", "Lt", "1")), "needs a node with absent Lt 1"),
        (affinity(term("absent", "NotIn", "x")), "None"),
        (affinity(term("zone", "Exists")), "None"),
        (affinity(term("zone", "DoesNotExist")), "needs a node with zone DoesNotExist"),
        (
            affinity(term("metadata.name", "In", "m", of="matchFields")),
            "needs a node with metadata.name=m",
        ),
        (affinity({}), "needs a node with an empty affinity term"),
    ],
)
def test_the_first_obstacle_is_named(spec, reason):
    assert str(scheduling.why_not(PodShape.parse(spec), NODE)) == reason


def test_a_cordon_is_a_taint():
    node = Node.of({"metadata": {"name": "n"}, "spec": {"unschedulable": True}}).shape
    barred = scheduling.mismatch(PodShape.parse({}), node)
    assert str(barred) == "does not tolerate the taint node.kubernetes.io/unschedulable:NoSchedule"


def test_room_arithmetic():
    pod = Resources(cpu=1500, memory=GI, pods=1)
    assert pod.copies_in(NODE.allocatable) == 2
    assert not pod.fits_in(NODE.allocatable.minus(pod.times(2)))
    assert Resources(pods=1).fits_in(Resources(cpu=-5, pods=1))
    assert Resources.parse(pod.to_quantities()) == pod


def test_pod_templates():
    pod = {"kind": "Pod", "spec": {}}
    job = {"kind": "Job", "spec": {"template": pod}}
    holders = [pod, job, {"kind": "CronJob", "spec": {"jobTemplate": job}}, {"kind": "Service"}]
    assert [manifests.pod_template(holder) for holder in holders] == [pod, pod, pod, None]
