"""The Lease, on a real API server."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from osdc.clients.kube import kinds
from osdc.clients.kube.errors import KubeError
from osdc.clients.kube.lease import Lease, holding
from osdc.model.kube import times
from tests.support.waiting import eventually


@pytest.fixture
def client(plain_api_server):
    yield plain_api_server.client
    plain_api_server.client.delete(kinds.LEASE, "lock", "default")


def lease(client, identity, seconds=600):
    return Lease(client, "lock", "default", identity, seconds)


def stored(client):
    return client.get(kinds.LEASE, "lock", "default")


def renewed_at(client, when):
    change = {"spec": {"renewTime": times.micro_timestamp(when)}}
    client.patch(kinds.LEASE, "lock", change, "default")


def test_it_has_one_holder_until_that_one_releases_it(client):
    first, second = lease(client, "first"), lease(client, "second")
    assert first.claim() is None
    before = stored(client)["spec"]
    assert first.claim() is None
    after = stored(client)["spec"]
    assert after["renewTime"] > before["renewTime"]
    assert after["acquireTime"] == before["acquireTime"]
    second.release()
    assert second.claim().holder == "first"
    first.release()
    assert holding(stored(client)) is None
    assert second.claim() is None


def test_of_many_that_claim_at_once_one_wins(client):
    with ThreadPoolExecutor(8) as pool:
        rivals = list(pool.map(lambda number: lease(client, str(number)).claim(), range(8)))
    assert rivals.count(None) == 1
    assert {rival.holder for rival in rivals if rival} == {str(rivals.index(None))}


def test_a_holder_that_has_lapsed_or_is_known_to_be_dead_loses_it_and_finds_out(client):
    first = lease(client, "first")
    first.claim()
    renewed_at(client, time.time() - 601)
    assert lease(client, "second").claim() is None
    assert first.claim().holder == "second"
    assert first.claim(is_dead=lambda holder: holder == "second") is None


def test_a_holder_whose_clock_ran_ahead_does_not_keep_it_for_ever(client):
    lease(client, "ahead", seconds=1).claim()
    renewed_at(client, time.time() + 86400)
    second = lease(client, "second")
    assert second.claim().holder == "ahead"
    eventually(lambda: second.claim() is None)


def test_a_holder_outlives_the_deletion_of_its_lease(client):
    first = lease(client, "first")
    first.claim()
    client.delete(kinds.LEASE, "lock", "default")
    assert first.claim() is None
    assert holding(stored(client)).holder == "first"


def test_a_lease_that_changes_before_each_write_is_an_error_and_not_a_loop(client):
    def meddle(_holder):
        renewed_at(client, time.time())
        return True

    lease(client, "first").claim()
    with pytest.raises(KubeError, match="keeps changing"):
        lease(client, "second").claim(is_dead=meddle)


def test_a_refusal_is_raised(client):
    with pytest.raises(KubeError, match="nowhere"):
        Lease(client, "lock", "nowhere", "first", 60).claim()
