from collections import Counter

from hypothesis import given
from hypothesis import strategies as st
from queues.snapshot.frames import NULL, Frame

NAMES = ("word", "number")
NUMBERS = st.sampled_from([None, 0, 1, -7, 1 << 40, (1 << 63) - 1])
ROWS = st.lists(st.tuples(st.sampled_from(["", "a", "B", "é", "a b"]), NUMBERS), max_size=12)


def rows_of(frame):
    numbers = [None if number == NULL else number for number in frame.values("number")]
    return list(zip(frame.values("word"), numbers, strict=True))


@given(ROWS, ROWS, st.integers(0, 13))
def test_joined_frames_keep_their_rows_and_sort_by_their_texts(some, more, most):
    kept = Frame.of(NAMES, some).first(most, "number")
    both = Frame.joined([kept, Frame.of(NAMES, more)])
    assert rows_of(both) == rows_of(kept) + more
    assert both.first(99, "word").values("word") == sorted(both.values("word"))


@given(ROWS, st.integers(0, 13), st.sampled_from([1, -1]))
def test_the_first_rows_are_those_of_a_stable_sort_with_the_unknown_last(rows, most, sign):
    expected = sorted(rows, key=lambda row: (row[1] is None, sign * (row[1] or 0)))[:most]
    assert rows_of(Frame.of(NAMES, rows).first(most, "number", descending=sign < 0)) == expected


@given(ROWS)
def test_each_row_is_in_one_group(rows):
    frame, counts = Frame.of(NAMES, rows), Counter(rows)
    assert {rows_of(alike)[0]: len(alike) for _, alike in frame.by(*NAMES)} == counts
    by_word = {word: count for (word,), (count,) in frame.sums(["word"], None)}
    assert by_word == Counter(word for word, _ in rows)
