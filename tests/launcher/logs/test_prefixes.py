import pytest

from launcher.logs.prefixes import Output


@pytest.mark.parametrize(
    "raw",
    [
        "\ufeffone\r\ntwo\r\n",
        "one\rtwo\n",
        "\x1b[1;32mone\x1b[0m\ntwo\x00\n",
        "\x1b[38:5:9mone\x1b(B\x1b[m\n\x1b]0;title\x07two\n",
        " 12: one\n 12: two\n",
        "P1 0: one\nP1 0: two\n",
        "0: [default3]:[rank11]:one\n0: [default3]:two\n",
        "[1,0]<stdout>:o[1,0]<stdout>:ne\n[1,0]<stderr>:two\n",
        "[prterun-a-77@1,0]<stdout>: one\n[prterun-a-77@1,0]<stdout>: two\n",
        "[0] o[0] ne[0] \n[0] two\n",
    ],
)
def test_only_what_the_program_wrote_remains(raw):
    assert Output(raw).by_task.read() == Output(raw).in_order.read() == "one\ntwo\n"


@pytest.mark.parametrize(
    "line", ["12:30:01 began", "Tue Mar  3 09:14:07 2026 began", "x[0] = 1", "<stdout>: closed"]
)
def test_what_only_resembles_a_prefix_stays(line):
    assert Output(f"{line}\n").by_task.read() == f"{line}\n"


@pytest.mark.parametrize(
    "line", ["x[3] = 1", "n1:7:7 [0] NCCL INFO Channel 00 : 0[0] -> 1[1] via P2P"]
)
def test_brackets_within_a_line_of_hydra_stay(line):
    assert Output(f"[0] {line}\n[0] next\n").by_task.read() == f"{line}\nnext\n"


def test_each_tasks_lines_are_brought_together():
    output = Output("before\n0: a1\n1: b1\nsrun: hello\n0: a2\n1: b2\nafter\n")
    assert output.by_task.read() == "before\na1\na2\nb1\nb2\nsrun: hello\nafter\n"
    assert output.in_order.read() == "before\na1\nb1\nsrun: hello\na2\nb2\nafter\n"


@pytest.mark.parametrize(
    "raw",
    [
        "[1,0]<stdout>:8 2[1,5]<stdout>:noise\n[1,0]<stdout>: 3.5\n",
        "[1,0]<stdout>:8 2[1,0]<stderr>:noise\n[1,0]<stdout>: 3.5\n",
        "[0] 8 2[5] noise\n[0]  3.5\n",
    ],
)
def test_a_row_that_something_interrupts_is_mended(raw):
    assert Output(raw).by_task.read() == "noise\n8 2 3.5\n"
