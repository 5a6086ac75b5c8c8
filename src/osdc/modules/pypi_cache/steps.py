"""Empty nginx's cache when a deploy is asked to."""

from datetime import UTC, datetime

from osdc.clients.kube import kinds
from osdc.clients.variables import PYPI_CACHE_CLEAR
from osdc.model import progress
from osdc.modules.pypi_cache import addresses
from osdc.modules.pypi_cache.settings import PypiCacheSettings
from osdc.modules.steps import StepContext


def clear_if_asked(context: StepContext) -> None:
    """Replace the pods one by one. The cache lives and dies with its pod."""
    asked = PYPI_CACHE_CLEAR.answer("no") != "no"
    if not (asked and context.offer("Empty the package cache?", PYPI_CACHE_CLEAR)):
        return
    annotations = {"kubectl.kubernetes.io/restartedAt": datetime.now(UTC).isoformat()}
    change = {"spec": {"template": {"metadata": {"annotations": annotations}}}}
    for slug in context.cluster.settings(PypiCacheSettings).slugs:
        name = addresses.service_name(slug)
        context.client.patch(kinds.DEPLOYMENT, name, change, addresses.NAMESPACE)
        progress.say(f"{name}: restarting with an empty cache")
