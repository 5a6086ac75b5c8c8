"""Short ways to look at a running sandbox, and to put pods into it."""

from osdc.clients.kube import kinds
from osdc.model.kube.manifests import dig
from osdc.modules import objects
from tests.support.waiting import eventually


def name(found):
    return found["metadata"]["name"]


def pod(name, cpu="1", *, annotations=None, labels=None, image="app", memory="1Gi", **spec):
    requests = {"cpu": cpu, "memory": memory}
    containers = [{"name": "main", "image": image, "resources": {"requests": requests}}]
    whole = {"containers": containers, **spec}
    return objects.manifest(
        "v1", "Pod", name, "default", annotations=annotations, labels=labels, spec=whole
    )


def in_phase(client, pod_name, phase="Running", namespace="default"):
    """Wait for a pod to reach a phase, and return it."""

    def reached():
        found = client.get(kinds.POD, pod_name, namespace)
        return dig(found, "status", "phase") == phase and found

    return eventually(reached, what=f"{pod_name} is {phase}")


def gone(client, kind, object_name, namespace=""):
    eventually(lambda: not client.get(kind, object_name, namespace), what=f"{object_name} is gone")


def waiting_state(client, pod_name, namespace="default"):
    """Wait for a pod's first container to wait, and return why."""

    def state():
        statuses = dig(client.get(kinds.POD, pod_name, namespace), "status", "containerStatuses")
        return statuses and statuses[0]["state"].get("waiting")

    return eventually(state, what=f"{pod_name} waits")
