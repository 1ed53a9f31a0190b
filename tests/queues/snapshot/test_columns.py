import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from queues.snapshot.columns import Categorical, group_by

TEXTS = st.lists(st.text("aBé", max_size=2), max_size=8)


def listed(column):
    rows = column.at(slice(None))
    assert column.values == sorted(set(rows), key=str)
    return rows


@given(TEXTS, TEXTS, TEXTS)
def test_a_categorical_behaves_like_the_list_of_its_rows(some, more, wanted):
    column, rows = Categorical.concatenate([*map(Categorical.of, (some, more))]), some + more
    assert listed(column) == rows
    assert listed(column.take(np.arange(len(rows))[::-2])) == rows[::-2]
    assert listed(column.recode(str.lower)) == [row.lower() for row in rows]
    assert column.map(len, int).tolist() == [len(row) for row in rows]
    assert column.isin(wanted).tolist() == [row in wanted for row in rows]


@given(st.lists(TEXTS.map(tuple), max_size=5))
def test_tuples_explode_into_their_items(tuples):
    rows, items = Categorical.of(tuples).explode()
    expected = [(row, item) for row, items in enumerate(tuples) for item in items]
    assert list(zip(rows.tolist(), listed(items), strict=True)) == expected


@given(st.lists(st.tuples(st.integers(0, 3), st.booleans()), max_size=12))
def test_equal_rows_are_one_group(rows):
    numbers, flags = np.array([n for n, _ in rows], int), np.array([f for _, f in rows], bool)
    first_rows, groups = group_by(numbers, flags)
    assert first_rows[groups].tolist() == [rows.index(row) for row in rows]
