"""The Secret with which ARC signs in to GitHub."""

import base64

from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.cluster import records
from osdc.config.project import Cluster
from osdc.model import names, wording
from osdc.model.errors import OsdcError
from osdc.model.findings import Finding
from osdc.model.kube.manifests import Manifest
from osdc.modules import objects
from osdc.modules.arc_runners.settings import RunnersSettings

_APP_KEYS = ("github_app_id", "github_app_installation_id", "github_app_private_key")
_TOKEN_KEY = "github_token"


def _is_rsa_key(pem: bytes) -> bool:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    try:
        return isinstance(serialization.load_pem_private_key(pem, None), rsa.RSAPrivateKey)
    except (TypeError, ValueError, UnsupportedAlgorithm):
        return False


def _fault(data: dict[str, bytes]) -> str:
    """Say why ARC could not use a Secret's data, if it could not."""
    missing = [key for key in _APP_KEYS if not data.get(key)]
    if data.get(_TOKEN_KEY):
        return "" if missing else "has both a token and a GitHub App"
    if missing:
        return f"lacks {wording.listing(missing)}"
    if not data["github_app_installation_id"].isdigit():
        return "has a github_app_installation_id that is not a bare number"
    if not _is_rsa_key(data["github_app_private_key"]):
        return "has a github_app_private_key that is not an RSA key in PEM form"
    return ""


def check_github_secret(client: KubeClient, cluster: Cluster) -> list[Finding]:
    if not any(module.startswith(RunnersSettings.key) for module in cluster.modules):
        return []
    settings = cluster.blocks.get(RunnersSettings.key)
    if not isinstance(settings, RunnersSettings):
        return []
    name = settings.github_secret_name
    secret = client.get(kinds.SECRET, name, names.RUNNER_NAMESPACE)
    encoded = (secret or {}).get("data") or {}
    data = {key: base64.b64decode(value) for key, value in encoded.items()}
    fault = _fault(data) if secret else "does not exist"
    if not fault:
        return []
    return [
        Finding(
            "github-secret",
            "error",
            f"the Secret {names.RUNNER_NAMESPACE}/{name} {fault}, so no runner can register",
            f"run `osdc github-secret {cluster.id} --app-id ID --installation-id ID "
            "--private-key FILE`",
            settings.origin("github_secret_name"),
            (cluster.id,),
            name,
        )
    ]


def app_secret(cluster: Cluster, app_id: str, installation_id: int, private_key: bytes) -> Manifest:
    settings = cluster.blocks.get(RunnersSettings.key)
    if not isinstance(settings, RunnersSettings):
        raise OsdcError(f"{cluster.id} has no `arc-runners` block with a github_secret_name")
    if not app_id.isalnum() and not app_id.startswith("Iv1."):
        raise OsdcError("the app id must be the App ID or Client ID on the GitHub App's page")
    if not _is_rsa_key(private_key):
        raise OsdcError("the private key is not the .pem file that GitHub generates for an App")
    values = (app_id.encode(), str(installation_id).encode(), private_key)
    data = {k: base64.b64encode(v).decode() for k, v in zip(_APP_KEYS, values, strict=True)}
    return objects.manifest(
        "v1", "Secret", settings.github_secret_name, names.RUNNER_NAMESPACE, data=data
    )


def store(client: KubeClient, secret: Manifest) -> bool:
    """Write the Secret, and tell whether one was there. It has no module, so none prunes it."""
    namespace = names.RUNNER_NAMESPACE
    records.ensure_namespace(client, namespace)
    old = client.get(kinds.SECRET, secret["metadata"]["name"], namespace)
    if old is None:
        client.create(secret)
        return False
    # ARC's finalizer stays. A former token goes, as ARC refuses both, and so does kubectl's copy.
    old["metadata"].get("annotations", {}).pop(
        "kubectl.kubernetes.io/last-applied-configuration", None
    )
    client.replace({**old, "data": secret["data"]})
    return True
