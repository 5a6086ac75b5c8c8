"""Declare and render `arc-runners*`: per runner, a scale set and its hook ConfigMap."""

from collections.abc import Iterator, Sequence

from osdc.config.project import Cluster, Project
from osdc.model import names, wording
from osdc.model.arc import chart, job_needs
from osdc.model.findings import Finding
from osdc.model.kube.manifests import Manifest
from osdc.modules import facts, objects
from osdc.modules.arc.settings import ArcSettings
from osdc.modules.arc_runners import listener, placeholders, resolve, runner_pod
from osdc.modules.arc_runners.definitions import DEFAULT_CAP, RunnerFile
from osdc.modules.arc_runners.job_pod import job_pod
from osdc.modules.arc_runners.resolve import ScaleSet
from osdc.modules.arc_runners.settings import RunnerModuleSettings, RunnersSettings
from osdc.modules.declaration import Defined, Module, Need, RenderContext, Rendered, asset

RUNNER_REPOSITORY = "ghcr.io/actions/actions-runner"


def _scale_set(context: RenderContext, scale_set: ScaleSet, peers: Sequence[str]) -> Manifest:
    controller = context.cluster.settings(ArcSettings)
    settings = context.cluster.settings(RunnersSettings)
    tag = controller.runner_image_tag
    labels = {
        chart.VERSION_LABEL: controller.chart_version,
        "app.kubernetes.io/name": scale_set.label,
        "app.kubernetes.io/instance": scale_set.label,
        "app.kubernetes.io/component": "autoscaling-runner-set",
        "app.kubernetes.io/part-of": "gha-rs",
        "actions.github.com/scale-set-name": scale_set.label,
        "actions.github.com/scale-set-namespace": names.RUNNER_NAMESPACE,
    }
    spec = {
        "githubConfigUrl": settings.github_config_url.rstrip("/"),
        "githubConfigSecret": settings.github_secret_name,
        "runnerGroup": scale_set.group,
        "runnerScaleSetName": scale_set.label,
        "minRunners": 0,
        "maxRunners": scale_set.max_runners,
        "listenerMetrics": listener.metrics(context.cluster),
        "listenerTemplate": listener.listener_pod(scale_set, context.cluster, peers),
        "template": runner_pod.runner_pod(
            scale_set.hook_config_map,
            image=f"{RUNNER_REPOSITORY}:{tag}" if tag else context.facts[facts.RUNNER_IMAGE],
            prepare_timeout=settings.prepare_job_timeout_seconds,
            patched_hooks=controller.is_fork,
        ),
    }
    return objects.manifest(
        "actions.github.com/v1alpha1",
        "AutoscalingRunnerSet",
        scale_set.name,
        names.RUNNER_NAMESPACE,
        labels=labels,
        spec=objects.present(spec),
    )


def render(context: RenderContext) -> Iterator[Rendered]:
    peers = resolve.peers(context.project, context.cluster, context.name)
    additions = context.job_additions()
    wrapper = asset(__file__, names.WRAPPER_FILE)
    # Most clusters of a project give a runner the same template, and writing it is slow.
    templates: dict[tuple[int, str], str]
    templates = context.project.derived(("job templates", repr(additions)), dict)
    for scale_set in resolve.module_scale_sets(context.project, context.cluster, context.name):
        origin = scale_set.runner.origin("name")
        key = (id(scale_set.runner), scale_set.scheduler)
        if key not in templates:
            templates[key] = job_needs.job_template_text(job_pod(scale_set, additions))
        files = {names.JOB_TEMPLATE_FILE: templates[key], names.WRAPPER_FILE: wrapper}
        manifests = [
            _scale_set(context, scale_set, peers),
            objects.config_map(scale_set.hook_config_map, names.RUNNER_NAMESPACE, files),
        ]
        if scale_set.keeps_capacity:
            needs = job_needs.read(manifests)[scale_set.name]
            manifests += placeholders.render(scale_set, needs)
        yield from (Defined(manifest, origin) for manifest in manifests)


def validate(project: Project, cluster: Cluster, module: str) -> Iterator[Finding]:
    for scale_set in resolve.module_scale_sets(project, cluster, module):
        runner = scale_set.runner
        yield from placeholders.validate(scale_set, cluster)
        for key in runner.max_runners if isinstance(runner.max_runners, dict) else ():
            if key != DEFAULT_CAP and key not in project.sources:
                message = f"max_runners of {runner.name} names {key}, which is not a cluster"
                fix = wording.suggest(key, project.sources)
                origin = runner.origin("max_runners", key)
                yield Finding("unknown-cluster", "error", message, fix, origin, subject=runner.name)
        burst = runner.max_burst_capacity
        floors = {
            "proactive_capacity": scale_set.proactive,
            "hud_failure_base_capacity": scale_set.hud_base,
        }
        key = max(floors, key=floors.__getitem__)
        if 0 < burst < floors[key]:
            message = f"max_burst_capacity of {runner.name} is {burst}, below its {key}"
            enough = max(runner.proactive_capacity, runner.hud_failure_base_capacity)
            fix = f"raise it to {enough}, or lower {key}"
            origin = runner.origin("max_burst_capacity")
            yield Finding("burst-below-floor", "error", message, fix, origin, subject=runner.name)


def needs(_cluster: Cluster) -> list[Need]:
    return [
        Need("arc", "it brings the controller, the CRDs and the runners' namespace"),
        Need("nodepools", "runner and job pods need nodes", before=False),
    ]


MODULE = Module(
    name="arc-runners",
    blocks=(RunnersSettings,),
    variant_block=RunnerModuleSettings,
    definition=RunnerFile,
    render=render,
    validate=validate,
    needs=needs,
)
