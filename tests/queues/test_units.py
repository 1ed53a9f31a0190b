import pytest

from queues import units


@pytest.mark.parametrize("text", ["64 GB", "64g", "64GiB", " 64\u00a0gb ", "65536 MB", "64,0 G"])
def test_sizes_are_read_as_people_type_them(text):
    assert units.read_size_mib(text) == 65536


@pytest.mark.parametrize(
    "text",
    [
        "2h30m",
        "2H 30M",
        "2.5h",
        "2,5 hours",
        "150",
        "150 min",
        "02:30:00",
        "0-2:30",
        "2h30",
        "2 h, 30 min",
    ],
)
def test_durations_are_read_as_people_type_them(text):
    assert units.read_duration_s(text) == 9000


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (units.read_size_mib, "64", "64 MB or 64 GB"),
        (units.read_size_mib, "1,024 MB", "thousands or decimals"),
        (units.read_size_mib, "-1 GB", "not a size"),
        (units.read_duration_s, "2:30", "2h30m or 2m30s"),
        (units.read_duration_s, "soon", "not a duration"),
        (units.read_duration_s, "3 fortnights", "not a duration"),
        (units.read_duration_s, "1" * 200, "longer than 100"),
    ],
)
def test_what_is_ambiguous_or_wrong_gets_a_message(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_amounts_are_written_briefly():
    assert [units.size(n) for n in (512, 1536, 512000)] == ["512 MiB", "1.5 GiB", "500 GiB"]
    assert [units.duration(n) for n in (0, 75, 1230, 183600)] == [
        "0 s",
        "1 min 15 s",
        "20 min",
        "2 d 3 h",
    ]
