"""Where an API server is and how we prove who we are: from a kubeconfig, or inside a pod."""

import base64
import os
import ssl
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from osdc.clients.kube import credentials
from osdc.clients.kube.credentials import Token
from osdc.clients.kube.errors import KubeError

SERVICE_ACCOUNT_FOLDER = Path("/var/run/secrets/kubernetes.io/serviceaccount")

# An IPv4 cluster's domains, then an IPv6 cluster's.
_EKS_DOMAINS = (
    *(".eks.amazonaws.com", ".eks.amazonaws.com.cn"),
    *(".api.aws", ".api.amazonwebservices.com.cn"),
)


@dataclass(frozen=True)
class Endpoint:
    server: str
    tls: ssl.SSLContext
    token: Token | None = None
    proxy: str | None = None
    tls_server_name: str | None = None

    @property
    def host(self) -> str:
        return urlsplit(self.server).hostname or ""

    @property
    def is_eks(self) -> bool:
        return self.host.endswith(_EKS_DOMAINS)


def in_cluster(folder: Path = SERVICE_ACCOUNT_FOLDER) -> Endpoint:
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    if not host or not (folder / "ca.crt").exists():
        raise KubeError("not running in a pod; pass --sandbox or --kubeconfig FILE")
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    return Endpoint(
        f"https://{f'[{host}]' if ':' in host else host}:{port}",
        _verifying((folder / "ca.crt").read_bytes()),
        credentials.from_file(folder / "token"),
    )


def from_kubeconfig(path: Path) -> Endpoint:
    """Read the file's current context, or its only one."""
    import yaml

    from osdc.model.yaml_loader import SafeLoader

    try:
        config = yaml.load(path.read_bytes(), SafeLoader)
        name = config.get("current-context") or _only(config["contexts"])
        context = _entry(config, "context", name)
        cluster = _entry(config, "cluster", context["cluster"])
        user = _entry(config, "user", context["user"]) if context.get("user") else {}
        return Endpoint(
            cluster["server"].rstrip("/"),
            _tls(cluster, user, path.parent),
            _token(user, path.parent),
            cluster.get("proxy-url"),
            cluster.get("tls-server-name"),
        )
    except yaml.YAMLError as error:
        # The parser's own message may quote a line that holds a credential.
        line = getattr(getattr(error, "problem_mark", None), "line", 0) + 1
        raise KubeError(f"{path}:{line}: the kubeconfig is not valid YAML") from None
    except (OSError, ValueError) as error:
        raise KubeError(f"cannot use the kubeconfig {path}: {error}") from error
    except (AttributeError, KeyError, TypeError) as error:
        raise KubeError(f"{path} is not a complete kubeconfig ({error})") from error


def _only(contexts: list[dict[str, Any]]) -> Any:
    if len(contexts) != 1:
        raise ValueError("it has no current-context")
    return contexts[0]["name"]


def _entry(config: Mapping[str, Any], section: str, name: str) -> Any:
    for entry in config.get(f"{section}s") or ():
        if entry["name"] == name:
            return entry[section] or {}
    raise ValueError(f"it has no {section} named {name}")


def _pem(entry: Mapping[str, Any], key: str, folder: Path) -> bytes:
    if inline := entry.get(f"{key}-data"):
        return base64.b64decode(inline)
    return (folder / str(entry[key])).read_bytes() if entry.get(key) else b""


def _verifying(authority: bytes) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata=authority.decode() or None)
    # Python 3.13 turned this on; the authorities of older EKS clusters fail it.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _tls(cluster: Mapping[str, Any], user: Mapping[str, Any], folder: Path) -> ssl.SSLContext:
    context = _verifying(_pem(cluster, "certificate-authority", folder))
    if cluster.get("insecure-skip-tls-verify"):
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if certificate := _pem(user, "client-certificate", folder):
        # The ssl module reads a key from a file only.
        with tempfile.NamedTemporaryFile() as chain:
            chain.write(certificate + b"\n" + _pem(user, "client-key", folder))
            chain.flush()
            context.load_cert_chain(chain.name)
    return context


def _token(user: Mapping[str, Any], folder: Path) -> Token | None:
    if unsupported := {"as", "auth-provider", "username"} & set(user):
        raise ValueError(f"its user has `{min(unsupported)}`, which osdc does not support")
    if user.get("tokenFile"):
        return credentials.from_file(folder / user["tokenFile"])
    if user.get("exec"):
        return credentials.from_plugin(user["exec"], folder)
    return credentials.fixed(user["token"]) if user.get("token") else None
