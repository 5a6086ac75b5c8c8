"""Ask the remote store whether what Alloy ships arrives there."""

from osdc.modules import alloy
from osdc.modules.smoke import Skipped, SmokeContext


def has_series(
    context: SmokeContext, url: str, expression: str, namespace: str, keys: tuple[str, str]
) -> bool:
    """`keys` name the user and a token that may read, in the namespace's credentials."""
    context.live.require_eks("Grafana")
    secret = context.live.secret(alloy.CREDENTIALS, namespace) or {}
    if lacking := [key for key in keys if key not in secret]:
        raise Skipped(f"there is no {lacking[0]} in the Secret {namespace}/{alloy.CREDENTIALS}")
    return bool(context.live.query(url, expression, *(secret[key] for key in keys)))
