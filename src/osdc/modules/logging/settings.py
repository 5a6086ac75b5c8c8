"""The block `logging`."""

from osdc.config.settings import Settings
from osdc.config.values import DnsLabel, Url


class LoggingSettings(Settings):
    """Node journals and Kubernetes events, stored in Grafana Cloud or another Loki."""

    key = "logging"

    namespace: DnsLabel = "logging"
    """The namespace of both Alloy releases."""
    grafana_cloud_loki_url: Url
    """Where they push."""
