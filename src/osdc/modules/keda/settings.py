"""The block `keda`."""

from osdc.config.settings import Settings
from osdc.config.values import Version


class KedaSettings(Settings):
    """The KEDA operator."""

    key = "keda"

    chart_version: Version = "2.16.1"
    """The version of KEDA's chart."""
