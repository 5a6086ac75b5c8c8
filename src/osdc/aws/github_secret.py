"""The Secret with which ARC signs in to GitHub."""

import base64
from collections.abc import Iterator
from dataclasses import replace

from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.cluster import records
from osdc.cluster.snapshot import Snapshot
from osdc.config.project import Cluster
from osdc.model import names
from osdc.model.arc import chart, credentials
from osdc.model.errors import OsdcError
from osdc.model.findings import Finding
from osdc.model.kube.manifests import Manifest
from osdc.modules import objects
from osdc.modules.arc_runners.settings import RunnersSettings

Data = dict[str, bytes]


def command(cluster_id: str, github_config_url: str) -> str:
    """Return the command that stores a credential which works at the URL."""
    if chart.is_enterprise_url(github_config_url):
        return f"osdc github-secret {cluster_id} --token-file FILE"
    return f"osdc github-secret {cluster_id} --app-id ID --installation-id ID --private-key FILE"


def _data(secret: Manifest) -> Data:
    return {key: base64.b64decode(value) for key, value in (secret.get("data") or {}).items()}


def _is_rsa_key(pem: bytes) -> bool:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    try:
        return isinstance(serialization.load_pem_private_key(pem, None), rsa.RSAPrivateKey)
    except (TypeError, ValueError, UnsupportedAlgorithm):
        return False


def _fault(data: Data, url: str) -> str:
    if fault := credentials.fault(data, url):
        return fault
    if data.get(credentials.TOKEN_KEY) or _is_rsa_key(data["github_app_private_key"]):
        return ""
    return "has a github_app_private_key that is not an RSA key in PEM form"


def faults(client: KubeClient, cluster_id: str, name: str, url: str) -> Iterator[Finding]:
    secret = client.get(kinds.SECRET, name, names.RUNNER_NAMESPACE)
    if fault := _fault(_data(secret), url) if secret else "does not exist":
        message = f"the Secret {names.RUNNER_NAMESPACE}/{name} {fault}, so no runner can register"
        fix = f"run `{command(cluster_id, url)}`"
        yield Finding("github-secret", "error", message, fix, None, (cluster_id,), name)


def check_github_secret(client: KubeClient, cluster: Cluster) -> list[Finding]:
    if not any(module.startswith(RunnersSettings.key) for module in cluster.modules):
        return []
    settings = cluster.blocks.get(RunnersSettings.key)
    if not isinstance(settings, RunnersSettings):
        return []
    found = faults(client, cluster.id, settings.github_secret_name, settings.github_config_url)
    return [replace(finding, origin=settings.origin("github_secret_name")) for finding in found]


def of_app(app_id: str, installation_id: int, private_key: bytes) -> Data:
    if not app_id.isalnum() and not app_id.startswith("Iv1."):
        raise OsdcError("the app id must be the App ID or Client ID on the GitHub App's page")
    if not _is_rsa_key(private_key):
        raise OsdcError("the private key is not the .pem file that GitHub generates for an App")
    values = (app_id.encode(), str(installation_id).encode(), private_key)
    return dict(zip(credentials.APP_KEYS, values, strict=True))


def of_token(text: bytes) -> Data:
    if not credentials.is_token(text.strip()):
        raise OsdcError("the token's file must hold a personal access token, and nothing else")
    return {credentials.TOKEN_KEY: text.strip()}


def _refuse_wrong_kind(data: Data, url: str, who: str, fix: str) -> None:
    if kind := credentials.refused_kind(data, url):
        raise OsdcError(
            f"{who} at the enterprise {url}, where {kind} cannot work, so nothing was stored; {fix}"
        )


def secret_for(cluster: Cluster, data: Data) -> Manifest:
    settings = cluster.blocks.get(RunnersSettings.key)
    if not isinstance(settings, RunnersSettings):
        raise OsdcError(f"{cluster.id} has no `arc-runners` block with a github_secret_name")
    url = settings.github_config_url
    fix = f"run `{command(cluster.id, url)}` with {credentials.ENTERPRISE_TOKEN}"
    _refuse_wrong_kind(data, url, f"{cluster.id} registers its runners", fix)
    encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
    return objects.manifest(
        "v1", "Secret", settings.github_secret_name, names.RUNNER_NAMESPACE, data=encoded
    )


def store(client: KubeClient, secret: Manifest) -> bool:
    """Write the Secret, and tell whether one was there. It has no module, so none prunes it."""
    name, namespace = secret["metadata"]["name"], names.RUNNER_NAMESPACE
    records.ensure_namespace(client, namespace)
    old = client.get(kinds.SECRET, name, namespace)
    if old is None:
        client.create(secret)
        return False
    # The project may have moved on from the URL that is deployed.
    for live in Snapshot(client).scale_sets:
        if live.spec.github_config_secret == name:
            who = f"the scale set {live.name} still signs in with the Secret {name}"
            fix = "give the new credential another github_secret_name"
            _refuse_wrong_kind(_data(secret), live.spec.github_config_url, who, fix)
    # ARC's finalizer stays. The other kind goes, as ARC refuses both, and so does kubectl's copy.
    old["metadata"].get("annotations", {}).pop(
        "kubectl.kubernetes.io/last-applied-configuration", None
    )
    client.replace({**old, "data": secret["data"]})
    return True
