"""What a job needs: its pods, read from a scale set and its hook ConfigMap, rendered or live."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import yaml

from osdc.model import names, yaml_text
from osdc.model.arc.scale_sets import HOOKS_VOLUME, ScaleSet
from osdc.model.kube.manifests import Manifest, by_name, dig
from osdc.model.kube.pods import Pod, Template
from osdc.model.kube.scheduling import PodShape
from osdc.model.yaml_loader import SafeLoader

Role = Literal["runner", "job"]
ROLES: tuple[Role, ...] = ("runner", "job")
"""ARC makes the runner pod. The container hooks in it, if it has them, make the job pod."""
PLACEMENT = ("nodeSelector", "affinity", "tolerations", "schedulerName")

ConfigMaps = Callable[[str], Manifest | None]
"""Finds one of the runners' ConfigMaps by its name."""


def roles(runner: Template) -> tuple[Role, ...]:
    """Name the pods of a job whose runner pod this is."""
    return ROLES if runner.config_map(HOOKS_VOLUME) else ROLES[:1]


def live(role: Role, runner_pod: Pod, job_pods: Mapping[str, Sequence[Pod]]) -> Sequence[Pod]:
    """Return the pods that one job has in a role. `job_pods` go by their runner pod's name."""
    return [runner_pod] if role == "runner" else job_pods.get(runner_pod.name, ())


def fleet_of(pod: PodShape) -> str:
    """Name the fleet whose taint a pod tolerates, or else the one that it selects."""
    tolerated = (t.value for t in pod.tolerations if t.key == names.FLEET)
    selected = (value for r in pod.selector if r.key == names.FLEET for value in r.values)
    return next(filter(None, (*tolerated, *selected)), "")


@dataclass(frozen=True)
class NeededPod:
    role: Role
    template: Template
    fault: str = ""
    """What is wrong with its ConfigMap, if no such pod can be made. Its template is then empty."""

    @classmethod
    def of(cls, role: Role, runner: Template, config_maps: ConfigMaps) -> "NeededPod":
        if role == "runner":
            return cls(role, runner)
        found = config_maps(runner.config_map(HOOKS_VOLUME))
        text = dig(found, "data", names.JOB_TEMPLATE_FILE, default="")
        state = "holds no usable job template" if found else "is missing"
        return _job_pod(text) or cls(role, Template(), state)

    @property
    def name(self) -> str:
        return f"{self.role} pod"

    @cached_property
    def shape(self) -> PodShape:
        return self.template.shape

    @property
    def placement(self) -> Manifest:
        return {key: value for key, value in self.template.spec.items() if key in PLACEMENT}

    @property
    def fleet(self) -> str:
        return fleet_of(self.shape)

    @property
    def scheduler(self) -> str:
        return str(self.template.spec.get("schedulerName", ""))

    @property
    def priority_class(self) -> str:
        return str(self.template.spec.get("priorityClassName", ""))


_WRITTEN: dict[str, Manifest] = {}


def job_template_text(template: Manifest) -> str:
    """Write the hook ConfigMap's template, and keep it: parsing it back would slow `check`."""
    text = yaml_text.dump(template)
    _WRITTEN[text] = template
    return text


@lru_cache(maxsize=1024)
def _job_pod(text: str) -> NeededPod | None:
    with suppress(yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError):
        written = _WRITTEN.get(text) or yaml.load(text, SafeLoader)
        pod = NeededPod("job", Template.of(written))
        if "spec" in written and pod.shape:
            return pod
    return None


class JobNeeds(NamedTuple):
    pods: tuple[NeededPod, ...]
    """Each is made once the one before it runs, and all stay until the job ends."""

    @classmethod
    def of(cls, runner: Template, config_maps: ConfigMaps) -> "JobNeeds":
        return cls(tuple(NeededPod.of(role, runner, config_maps) for role in roles(runner)))

    @property
    def worker(self) -> NeededPod:
        """Return the pod that runs the steps, whose size the runner's definition sets."""
        return self.pods[-1]

    @property
    def helpers(self) -> tuple[NeededPod, ...]:
        return self.pods[:-1]


def read(objects: Iterable[Manifest]) -> dict[str, JobNeeds]:
    """Return what the jobs of each scale set among these objects need, by its name."""
    ours = [o for o in objects if o["metadata"].get("namespace") == names.RUNNER_NAMESPACE]
    config_maps = by_name([o for o in ours if o["kind"] == "ConfigMap"])
    scale_sets = (ScaleSet.of(o) for o in ours if o["kind"] == "AutoscalingRunnerSet")
    return {s.name: JobNeeds.of(s.spec.template, config_maps.get) for s in scale_sets}
