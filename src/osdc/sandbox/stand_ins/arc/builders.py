"""The objects that ARC's controller creates, with its names, labels and owners."""

from osdc.clients.kube import kinds
from osdc.model import names
from osdc.model.kube.manifests import Manifest, dig
from osdc.modules import objects
from osdc.sandbox.stand_ins import reading

ID = "runner-scale-set-id"
SCALE_SET_NAME = "actions.github.com/scale-set-name"
SCALE_SET_NAMESPACE = "actions.github.com/scale-set-namespace"
SPEC_HASH = "actions.github.com/runner-spec-hash"
SCALE_SET_FINALIZER = "autoscalingrunnerset.actions.github.com/finalizer"
RUNNER_SET_FINALIZER = "ephemeralrunnerset.actions.github.com/finalizer"
RUNNER_FINALIZERS = (
    "ephemeralrunner.actions.github.com/finalizer",
    "ephemeralrunner.actions.github.com/runner-registration-finalizer",
)
UNCAPPED = 2**31 - 1

_NAME = "arc"
_COMPONENT = "app.kubernetes.io/component"
_GITHUB = ("githubConfigUrl", "githubConfigSecret")
_RUNNER_FIELDS = (*_GITHUB, "runnerGroup", "runnerScaleSetName", "template")


def _labels(scale_set: Manifest, component: str) -> dict[str, str]:
    return reading.labels(scale_set) | {
        SCALE_SET_NAME: reading.name(scale_set),
        SCALE_SET_NAMESPACE: reading.namespace(scale_set),
        "app.kubernetes.io/part-of": "gha-runner-scale-set",
        _COMPONENT: component,
    }


def _link(scale_set: Manifest) -> Manifest:
    github = {key: scale_set["spec"][key] for key in _GITHUB}
    return {**github, "runnerScaleSetId": int(reading.annotations(scale_set)[ID])}


def runner_hash(scale_set: Manifest) -> str:
    return objects.checksum([scale_set["spec"].get(key) for key in _RUNNER_FIELDS])


def listener_hash(scale_set: Manifest) -> str:
    return objects.checksum(scale_set["spec"])


def runner_set(scale_set: Manifest) -> Manifest:
    metadata = {
        "generateName": f"{reading.name(scale_set)}-",
        "namespace": reading.namespace(scale_set),
        "labels": _labels(scale_set, "runner-set"),
        "annotations": {SPEC_HASH: runner_hash(scale_set)},
        "finalizers": [RUNNER_SET_FINALIZER],
    }
    runner = {**_link(scale_set), **scale_set["spec"]["template"]}
    spec = {"replicas": 0, "patchID": 0, "ephemeralRunnerSpec": runner}
    return reading.made_by(_NAME, kinds.RUNNER_SET, metadata, parent=scale_set, spec=spec)


def listener(scale_set: Manifest, current: Manifest, image: str) -> Manifest:
    written, namespace = scale_set["spec"], reading.namespace(scale_set)
    scope = objects.checksum([namespace, written.get("runnerGroup"), written["githubConfigUrl"]])
    metadata = {
        "name": f"{reading.name(scale_set)}-{scope[:8]}-listener",
        "namespace": names.ARC_NAMESPACE,
        "labels": _labels(scale_set, "runner-scale-set-listener"),
        "annotations": {SPEC_HASH: listener_hash(scale_set)},
    }
    spec = {
        **_link(scale_set),
        "autoscalingRunnerSetName": reading.name(scale_set),
        "autoscalingRunnerSetNamespace": namespace,
        "ephemeralRunnerSetName": reading.name(current),
        "minRunners": written.get("minRunners", 0),
        "maxRunners": written.get("maxRunners", UNCAPPED),
        "image": image,
        "template": written.get("listenerTemplate"),
    }
    return reading.made_by(_NAME, kinds.LISTENER, metadata, spec=objects.present(spec))


def _pod_of(parent: Manifest, template: Manifest, spec: Manifest, **labels: str) -> Manifest:
    metadata = {
        "name": reading.name(parent),
        "namespace": reading.namespace(parent),
        "labels": reading.labels(parent) | reading.labels(template) | labels,
        "annotations": reading.annotations(template),
    }
    whole = {"restartPolicy": "Never", **spec}
    return reading.made_by(_NAME, kinds.POD, metadata, parent=parent, spec=whole)


def listener_pod(parent: Manifest) -> Manifest:
    template = dig(parent, "spec", "template", default={})
    spec = template.get("spec", {})
    containers = spec.get("containers") or [{"name": "listener"}]
    with_image = [{"image": parent["spec"]["image"], **container} for container in containers]
    return _pod_of(parent, template, {**spec, "containers": with_image})


def runner(parent: Manifest) -> Manifest:
    metadata = {
        "generateName": f"{reading.name(parent)}-runner-",
        "namespace": reading.namespace(parent),
        "labels": reading.labels(parent) | {_COMPONENT: "runner"},
        "finalizers": list(RUNNER_FINALIZERS),
    }
    spec = parent["spec"]["ephemeralRunnerSpec"]
    return reading.made_by(_NAME, kinds.RUNNER, metadata, parent=parent, spec=spec)


def runner_pod(parent: Manifest) -> Manifest:
    template = parent["spec"]
    return _pod_of(parent, template, template["spec"], **{"actions-ephemeral-runner": "True"})
