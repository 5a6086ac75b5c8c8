"""A cluster remembers its id, and a command for another id is refused."""

from osdc.clients.kube import kinds
from osdc.clients.kube.client import KubeClient
from osdc.cluster import audit, ownership, records
from osdc.model import wording
from osdc.model.errors import OsdcError
from osdc.model.kube.manifests import dig

_RECORD = "osdc-cluster"


def recorded_id(client: KubeClient) -> str | None:
    return str(record["id"]) if (record := records.read(client, _RECORD)) else None


def _audited_ids(client: KubeClient) -> set[str]:
    trail = audit.config_maps(client)
    return {cluster for entry in trail if (cluster := dig(entry, "data", "cluster"))}


def _wrong_cluster(client: KubeClient, found: str, wanted: str) -> OsdcError:
    return OsdcError(
        f"the cluster at {client.server} is {found}, not {wanted}; nothing was changed"
    )


def verify(client: KubeClient, cluster_id: str, *, vouched_for: bool = False) -> bool:
    """Refuse another cluster, and tell whether this one is known to have the id.

    `vouched_for` (EKS named the endpoint, or the user said `--adopt`) outweighs the audit
    trail, which may carry a former id, but never a recorded id.
    """
    if recorded := recorded_id(client):
        if recorded != cluster_id:
            raise _wrong_cluster(client, recorded, cluster_id)
        return True
    if vouched_for:
        return True
    audited = _audited_ids(client)
    if audited and cluster_id not in audited:
        raise _wrong_cluster(
            client, f"{wording.listing(sorted(audited))} by its audit trail", cluster_id
        )
    return bool(audited)


def verify_for_deploy(client: KubeClient, cluster_id: str, *, vouched_for: bool) -> None:
    """Also refuse a cluster that has runners and that nothing identifies."""
    known = verify(client, cluster_id, vouched_for=vouched_for)
    if not known and ownership.metadata_of(client, kinds.SCALE_SET):
        raise OsdcError(
            f"the cluster at {client.server} has runners, but no sign that it is {cluster_id}; "
            "if it is, pass --adopt"
        )


def remember(client: KubeClient, cluster_id: str) -> None:
    """Record the id. Call this under the deploy Lease, so that two first deploys cannot race."""
    if recorded_id(client) is None:
        records.write(client, "cluster", _RECORD, {"id": cluster_id})
    verify(client, cluster_id)
