from datetime import datetime

import pytest

from osdc.model import cron


def moment(text):
    return datetime.fromisoformat(f"{text}Z").timestamp()


@pytest.mark.parametrize(
    ("expression", "last"),
    [
        ("* * * * *", "2026-03-11T10:20"),
        ("*/15 * * * *", "2026-03-11T10:15"),
        ("30 10 * * *", "2026-03-10T10:30"),
        ("0 9-17/4 * * 6,0", "2026-03-08T17:00"),
        ("0 0 10 * 1", "2026-03-10T00:00"),
        ("0 0 24 12 *", "2025-12-24T00:00"),
        ("@weekly", "2026-03-08T00:00"),
        ("0 0 ? * wed", "2026-03-11T00:00"),
    ],
)
def test_the_last_firing_is_the_latest_named_minute(expression, last):
    assert cron.last_firing(expression, moment("2026-03-11T10:20:30")) == moment(last)


def test_a_day_that_never_comes_is_no_schedule():
    with pytest.raises(ValueError, match=r"'0 0 31 2 \*' is not a cron schedule"):
        cron.last_firing("0 0 31 2 *", moment("2026-03-11T10:20"))
