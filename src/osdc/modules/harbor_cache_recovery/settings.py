"""The block `harbor_cache_recovery`."""

from osdc.config.settings import Settings
from osdc.config.values import Count, Url
from osdc.modules.cron_jobs import Schedule
from osdc.modules.harbor import registries


class CacheRecoverySettings(Settings):
    """The purge of cached repositories that pods fail to pull because they are corrupt."""

    key = "harbor_cache_recovery"

    enabled: bool = True
    """Deploy the CronJob."""
    dry_run: bool = False
    """Log what would be purged, and purge nothing."""
    schedule: Schedule = "*/5 * * * *"
    """When it runs."""
    min_pod_age_seconds: Count = 120
    """Younger pods are left to the kubelet's own retries."""
    harbor_url: Url = f"http://{registries.SERVICE_HOST}"
    """Harbor, as a pod reaches it."""
