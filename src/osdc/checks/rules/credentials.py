"""Credentials that the settings call for. A deploy's preflight looks at the Secrets themselves."""

from collections.abc import Iterator

from osdc.checks.context import ClusterView, Fault, each_cluster, note, warning
from osdc.model import names, wording
from osdc.model.arc import chart, credentials, fork
from osdc.model.arc.scale_sets import ScaleSet
from osdc.modules.arc.settings import ArcSettings
from osdc.modules.arc_runners.settings import RunnersSettings


@each_cluster
def fork_has_a_queue(view: ClusterView) -> Iterator[Fault]:
    settings = view.cluster.settings(ArcSettings)
    if not (view.scale_sets and settings.is_fork):
        return
    rendered = map(ScaleSet.of, view.bundle.of_kind("AutoscalingRunnerSet") if view.bundle else ())
    cold = sorted(scale_set.name for scale_set in rendered if fork.needed_queue(scale_set))
    outcome = f"with no proactive_capacity, no job reaches {wording.listing(cold, 3)}"
    if not settings.queue_url:
        message = (
            "the ARC fork holds capacity for the jobs that it reads from arc.queue_url, which is "
            f"not set; {outcome if cold else 'its listeners know only of their fixed capacity'}"
        )
        fix = "set arc.queue_url, or use a stock chart_version such as 0.14.1"
        origin = settings.origin("chart_version")
        yield Fault(warning("no-queue-url", origin, "queue_url", message, fix), badness=len(cold))
    elif cold:
        secret = f"{names.ARC_NAMESPACE}/{settings.queue_token_secret}"
        message = f"without the Secret {secret}, the ARC fork does not read the queue; {outcome}"
        fix = "create that Secret with the key token before you deploy; `osdc doctor` looks for it"
        finding = note("queue-token-needed", settings.origin("queue_url"), secret, message, fix)
        yield Fault(finding, badness=len(cold))


@each_cluster
def enterprises_get_a_token(view: ClusterView) -> Iterator[Fault]:
    if not view.scale_sets:
        return
    settings = view.cluster.settings(RunnersSettings)
    if chart.is_enterprise_url(url := settings.github_config_url):
        message = (
            f"no GitHub App can register runners for the enterprise {url}; "
            f"the Secret {settings.github_secret_name} must hold {credentials.ENTERPRISE_TOKEN}"
        )
        fix = "store one with `osdc github-secret CLUSTER --token-file FILE`"
        origin = settings.origin("github_config_url")
        yield Fault(note("enterprise-needs-token", origin, url, message, fix))
