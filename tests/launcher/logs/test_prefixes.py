import pytest

from launcher.logs.prefixes import strip


@pytest.mark.parametrize(
    "raw",
    [
        "\ufeffone\r\ntwo\r\n",
        "one\rtwo\n",
        "\x1b[1;32mone\x1b[0m\ntwo\x00\n",
        " 12: one\n 12: two\n",
        "P1 0: one\nP1 0: two\n",
        "0: [default3]:[rank11]:one\n0: [default3]:two\n",
        "[1,0]<stdout>:o[1,0]<stdout>:ne\n[1,0]<stderr>:two\n",
        "[prterun-a-77@1,0]<stdout>:one\n[prterun-a-77@1,0]<stdout>:two\n",
    ],
)
def test_only_what_the_program_wrote_remains(raw):
    assert strip(raw) == "one\ntwo\n"


def test_a_time_of_day_is_no_label():
    assert strip("12:30:01 began\n") == "12:30:01 began\n"


def test_each_tasks_lines_are_brought_together():
    raw = "before\n0: a1\n1: b1\nsrun: hello\n0: a2\n1: b2\nafter\n"
    assert strip(raw).split("\n") == ["before", "a1", "a2", "b1", "b2", "srun: hello", "after", ""]
    assert strip(raw, regroup=False) == "before\na1\nb1\nsrun: hello\na2\nb2\nafter\n"


def test_a_row_that_another_rank_interrupts_is_mended():
    raw = "[1,0]<stdout>:8 2[1,5]<stdout>:noise\n[1,0]<stdout>: 3.5\n"
    assert strip(raw) == "noise\n8 2 3.5\n"
