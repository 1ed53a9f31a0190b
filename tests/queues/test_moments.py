from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from queues import moments

NOW = datetime(2031, 10, 27, 9, 0, tzinfo=ZoneInfo("Europe/Berlin"))


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("03:10", "2031-10-27T02:10"),
        ("23:10", "2031-10-26T22:10"),
        (" Yesterday  14:00 ", "2031-10-26T13:00"),
        ("2d ago", "2031-10-25T08:00"),
        ("2031-07-01", "2031-06-30T22:00"),
        ("2031-07-01 9:00", "2031-07-01T07:00"),
        ("2031-07-01t03:10z", "2031-07-01T03:10"),
        ("2031-07-01 03:10 UTC", "2031-07-01T03:10"),
        ("2031-07-01T03:10 05:30", "2031-06-30T21:40"),
        ("2031-10-26T02:30+01:00", "2031-10-26T01:30"),
    ],
)
def test_a_time_is_read_as_people_type_it(text, utc):
    assert moments.write(moments.read(text, NOW)) == f"{utc}:00Z"


def test_a_time_ahead_is_the_next_to_come():
    assert moments.write(moments.read("8:00", NOW, is_ahead=True)) == "2031-10-28T07:00:00Z"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("2031-10-26 02:30", "twice or never"),
        ("2031-03-30 02:30", "twice or never"),
        ("01/02/2031", "not a time"),
        ("25:00", "not a time"),
        ("0001-01-01", "between the years"),
    ],
)
def test_an_unclear_time_is_refused(text, said):
    with pytest.raises(ValueError, match=said):
        moments.read(text, NOW)
