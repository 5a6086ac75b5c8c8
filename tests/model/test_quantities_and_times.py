import pytest
from hypothesis import given
from hypothesis import strategies as st

from osdc.model import wording
from osdc.model.kube import quantities, times
from osdc.model.kube.quantities import GI, MI


@pytest.mark.parametrize(
    ("text", "units"),
    [
        ("500k", 500_000),
        ("1Pi", 2**50),
        ("2Ei", 2**61),
        ("1E", 10**18),
        ("129e6", 129_000_000),
        ("12E-1", 2),
        ("1288490188800m", 1288490189),
        ("1.2Gi", 1288490189),
        (".5Ki", 512),
        ("+3.", 3),
        ("100n", 1),
        (7, 7),
        (0.5, 1),
    ],
)
def test_every_quantity_form_is_read_and_rounded_up(text, units):
    assert quantities.units(text) == units


@pytest.mark.parametrize("text", ["", "Gi", "1GB", "1K", "1 Gi", "1e", "1.2.3", "\u0661"])
def test_what_the_api_refuses_is_refused(text):
    with pytest.raises(ValueError, match="not a Kubernetes quantity"):
        quantities.parse(text)


@given(st.integers(0, 2**50))
def test_written_quantities_read_back_exactly(amount):
    assert quantities.millis(quantities.cpu_quantity(amount)) == amount
    assert quantities.units(quantities.bytes_quantity(amount)) == amount
    assert quantities.units(quantities.bytes_quantity(amount * GI)) == amount * GI


def test_readable_sizes_never_overstate():
    assert [quantities.readable_bytes(n) for n in (GI - 1, 2 * GI, 3 * GI - MI)] == [
        "1023Mi",
        "2Gi",
        "2.9Gi",
    ]


def test_durations():
    assert [times.parse_duration(t) for t in ("1h30m", "500ms", "Never")] == [
        5400,
        0.5,
        float("inf"),
    ]
    assert [times.readable_duration(s) for s in (0, 61, 3601, 90061)] == [
        "0s",
        "1m1s",
        "1h",
        "1d1h",
    ]
    for text in ("", "5", "5 m", "1d"):
        with pytest.raises(ValueError, match="not a duration"):
            times.parse_duration(text)


def test_timestamps_read_back():
    assert times.parse_timestamp(times.timestamp(1e9 + 0.5)) == 1e9
    assert times.parse_timestamp(times.micro_timestamp(1e9 + 0.5)) == 1e9 + 0.5


def test_advice_on_unknown_words():
    assert wording.suggest("Max-Runner", ["max_runners", "gpu"]) == "did you mean max_runners?"
    assert wording.closest("esat", ["east", "west"]) == "east"
    assert wording.suggest("zzz", ["a", "b"]) == "use one of a, b"
    assert wording.listing("abcd", most=2) == "a, b and 2 more"
