import pytest
from hypothesis import given
from hypothesis import strategies as st

from launcher.core import value_lists, values
from launcher.core.spec import NUMERIC, Parameter


def read(kind, text, **more):
    return value_lists.read(Parameter(label="", type=kind, **more), text)


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("integer", "1, 2,4 ,2,", [1, 2, 4]),
        ("integer", "1,2,4", [1, 2, 4]),
        ("integer", "1..3, 7-8; 10 to 11", [1, 2, 3, 7, 8, 10, 11]),
        ("integer", "8..30 step 8", [8, 16, 24]),
        ("integer", "1-16 X2", [1, 2, 4, 8, 16]),
        ("integer", "-2..0", [-2, -1, 0]),
        ("integer", "4,096", [4096]),
        ("integer", "1e3", [1000]),
        ("number", "0.1..0.3 +0.1, 1e-4", [0.1, 0.2, 0.3, 0.0001]),
        ("bytes", "8, 4 kb, 1.5MiB", [8, 4096, 1572864]),
        ("bytes", "128,256", [128, 256]),
        ("bytes", "1K..16K*4", [1024, 4096, 16384]),
        ("size", "64 GB, 1g..2g step 512M", [65536, 1024, 1536, 2048]),
        ("size", "1,5 GB", [1536]),
        ("duration", "2h30m, 1-12, 10m..20m by 10m", [9000, 129600, 600, 1200]),
        ("flag", "Yes, off", [True, False]),
        ("text", "a, b\n\n c ", ["a, b", "c"]),
    ],
)
def test_lists_and_ranges_as_people_type_them(kind, text, expected):
    assert read(kind, text) == expected


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("integer", "8,192", "Write “8, 192” for several values, or 8192 for one"),
        ("number", "0,8", "or 0.8 for one"),
        ("integer", "1,000, 2,000", "Leave out its commas"),
        ("integer", "1 2 4", "Put commas"),
        ("integer", "2.5", "not a whole number"),
        ("integer", "8..1", "goes upwards"),
        ("integer", "0..8 x2", "never reach"),
        ("integer", "1..8 step 0", "never reach"),
        ("integer", "1..99999999999", "more than 10,000"),
        ("bytes", "1K..1G", "a step or a factor"),
        ("number", "nan", "not a number"),
        ("text", "a\tb", "invisible"),
        ("path", "--help", "pass for an option"),
    ],
)
def test_what_is_doubtful_gets_a_message(kind, text, message):
    with pytest.raises(ValueError, match=message):
        read(kind, text)


def test_a_range_settles_what_a_comma_means():
    assert read("integer", "64,128", max=4096) == [64, 128]


def test_variables_are_literal_unless_in_braces():
    text = 'export A={x, y}\n# note\nB = {1..3}\nC="{x,y}"\nD={"a":1,"b":2}\nE=$HOME,1'
    assert value_lists.read_variables(text) == {
        "A": ["x", "y"],
        "B": ["1", "2", "3"],
        "C": ["{x,y}"],
        "D": ['{"a":1,"b":2}'],
        "E": ["$HOME,1"],
    }


@given(st.sampled_from(NUMERIC), st.integers(1, 10**9))
def test_a_written_value_reads_back(kind, value):
    assert read(kind, values.write(Parameter(label="", type=kind), value)) == [value]


@given(st.sampled_from(NUMERIC), st.text("0123456789.,-+xe KGmh:", max_size=14))
def test_any_text_gives_numbers_or_a_message(kind, text):
    try:
        found = read(kind, text)
    except ValueError:
        return
    assert all(isinstance(value, int | float) for value in found)
