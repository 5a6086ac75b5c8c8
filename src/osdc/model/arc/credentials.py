"""The two kinds of credential with which ARC signs in to GitHub: an App, or a token."""

import re
from collections.abc import Mapping

from osdc.model import wording
from osdc.model.arc import chart

APP_KEYS = ("github_app_id", "github_app_installation_id", "github_app_private_key")
TOKEN_KEY = "github_token"
ENTERPRISE_TOKEN = "a classic personal access token with the scope manage_runners:enterprise"

_FINE_GRAINED = b"github_pat_"


def is_token(text: bytes) -> bool:
    """ARC puts it into a header as it is, where a line break fails every request."""
    return bool(re.fullmatch(rb" *[!-~]+ *", text))


def _damage(data: Mapping[str, bytes]) -> str:
    missing = [key for key in APP_KEYS if not data.get(key)]
    if token := data.get(TOKEN_KEY):
        if not missing:
            return "has both a token and a GitHub App"
        return "" if is_token(token) else f"has a {TOKEN_KEY} with white space in or after it"
    if missing:
        return f"lacks {wording.listing(missing)}, and has no {TOKEN_KEY}"
    if not data["github_app_installation_id"].isdigit():
        return "has a github_app_installation_id that is not a bare number"
    return ""


def refused_kind(data: Mapping[str, bytes], github_config_url: str) -> str:
    """Name the credential's kind, if GitHub lets none of it register runners at the URL."""
    if not chart.is_enterprise_url(github_config_url):
        return ""
    if token := data.get(TOKEN_KEY):
        return "a fine-grained token" if token.startswith(_FINE_GRAINED) else ""
    return "a GitHub App"


def fault(data: Mapping[str, bytes], github_config_url: str) -> str:
    """Say why a Secret with this data registers no runner at the URL. It quotes no value."""
    if damage := _damage(data):
        return damage
    kind = refused_kind(data, github_config_url)
    return kind and f"holds {kind}, but an enterprise takes only {ENTERPRISE_TOKEN}"
