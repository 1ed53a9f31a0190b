import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from queues.web import terminal


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("\x1b[1;31mred\x1b[0m\r\nplain", '<span class="bold fg-1">red</span>\nplain'),
        ("\x1b[92ma\nb\x1b[39mc", '<span class="fg-2">a</span>\n<span class="fg-2">b</span>c'),
        (
            "\x1b[38;5;196ma\x1b[38;2;0;90;255mb",
            '<span class="fg-1">a</span><span class="fg-4">b</span>',
        ),
        (" 1%\r 50%\r100%\r\ndone", "100%\ndone"),
        ("loading\rok", "okading"),
        ("loading\r\x1b[Kok", "ok"),
        ("10\b\b20", "20"),
        ("outer 1\ninner\x1b[A\router 2\n\n", "outer 2\ninner\n"),
        ("\x1b]0;title\x07\x1b[?25l<b>", "&lt;b&gt;"),
        ("\0" * 5000 + "tail", "[5,000 zero bytes]tail"),
        ("a \0 b", "a \ufffd b"),
    ],
)
def test_output_reads_as_on_a_terminal(printed, shown):
    assert terminal.html(printed.encode()) == shown


def test_a_marked_error_is_not_drawn_over_by_a_progress_bar():
    shown = terminal.html(b" 10%\rError!\r 20% done\n", 7)
    assert shown == ' 10%\n<mark id="marked">Error!</mark>\n 20% done\n'


def test_only_mostly_unprintable_bytes_are_binary():
    assert terminal.is_binary(bytes(range(256)))
    assert not terminal.is_binary(b"caf\xe9 " * 9 + b"\b" * 99)


@given(
    st.lists(st.sampled_from([*'<>"&\r\n\b;m3819AKG\x1b[', "\x1b[", "\x1b[38;"])), st.integers(0, 9)
)
def test_nothing_printed_becomes_more_than_a_span(pieces, marked):
    html = BeautifulSoup(terminal.html("".join(pieces).encode(), marked), "html.parser")
    assert {tag.name for tag in html.find_all()} <= {"span", "mark"}
