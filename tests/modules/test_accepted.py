"""A real API server takes all that we render. Custom kinds are validated only by the real CRDs."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from osdc.clients.kube import kinds
from osdc.clients.kube.errors import KubeError
from osdc.model.errors import OsdcError
from osdc.modules import objects, rendering
from osdc.modules.facts import SANDBOX
from osdc.modules.nodelocaldns import steps
from tests.support.projects import find, shared
from tests.support.rendered_agents import render_everything


def refusals(client, manifests):
    """Dry runs pass through validation and admission, and let clusters share names."""
    distinct = {json.dumps(manifest): manifest for manifest in manifests}.values()
    for manifest in distinct:
        if manifest["kind"] in ("Namespace", "PriorityClass"):
            client.apply(manifest)

    def refusal(manifest):
        try:
            client.apply(manifest, dry_run=True)
        except KubeError as error:
            return str(error)
        return None

    with ThreadPoolExecutor(4) as pool:
        return list(filter(None, pool.map(refusal, distinct)))


def assert_nothing_is_left_out(bundle):
    assert set(bundle.cluster.modules) < {module.name for module in bundle.modules}
    assert [module.name for module in bundle.modules if not module.actions] == []


def test_all_eight_real_clusters_are_accepted(api_server, fleet):
    bundles = [rendering.render(fleet, fleet.cluster(name), SANDBOX) for name in fleet.sources]
    assert len(bundles) == 8
    for bundle in bundles:
        assert_nothing_is_left_out(bundle)
    assert refusals(api_server.client, [o for b in bundles for o in b.objects]) == []


def test_a_cluster_with_every_module_is_accepted(api_server, tmp_path):
    bundle = render_everything(tmp_path)
    assert_nothing_is_left_out(bundle)
    assert refusals(api_server.client, bundle.objects) == []


@pytest.mark.parametrize(
    ("kind", "name"), [("DaemonSet", "node-local-dns"), ("ServiceMonitor", "harbor")]
)
def test_one_unknown_field_would_be_refused(api_server, tmp_path, kind, name):
    if kind == "ServiceMonitor":
        shared("crds")
    manifest = find(render_everything(tmp_path), kind, name)
    manifest["spec"]["misspelt"] = True
    (refusal,) = refusals(api_server.client, [objects.namespace("monitoring"), manifest])
    assert "misspelt" in refusal


def dns_service(client, name, family, selector="kube-dns"):
    client.delete(kinds.SERVICE, name, "kube-system")
    service = objects.service(
        name, "kube-system", {"k8s-app": selector}, [{"port": 53}], ipFamilies=[family]
    )
    return client.create(service)["spec"]["clusterIP"]


def test_nodelocal_dns_learns_its_addresses_and_refuses_wrong_services(api_server):
    client = api_server.client
    assert steps.addresses(client) == {}
    dns_service(client, "kube-dns", "IPv4")
    with pytest.raises(OsdcError, match="needs an IPv6 cluster"):
        steps.addresses(client)
    kube_dns = dns_service(client, "kube-dns", "IPv6")
    assert list(steps.addresses(client).values()) == [kube_dns]
    dns_service(client, "kube-dns-upstream", "IPv6", selector="other")
    with pytest.raises(OsdcError, match="does not select"):
        steps.addresses(client)
    upstream = dns_service(client, "kube-dns-upstream", "IPv6")
    assert list(steps.learn_addresses(api_server).values()) == [kube_dns, upstream]
