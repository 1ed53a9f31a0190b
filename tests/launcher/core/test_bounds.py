"""Small inputs that would take all the memory or time there is, or could not be stored."""

import pytest

from launcher.core import (
    expressions,
    figures,
    inputs,
    patterns,
    stated_parameters,
    value_lists,
    values,
    yaml_configs,
)
from launcher.core.spec import Parameter
from launcher.core.template import TemplateError
from tests.support.templates import BUILT_IN, expand, own

CONFIG = BUILT_IN["training"].spec.parameters["config"].default


def typed(kind, text):
    return inputs.read(Parameter(label="", type=kind), text)


def test_large_whole_numbers_are_read_exactly_or_refused():
    assert typed("integer", "-123456789012345678, 1.1e17") == [-123456789012345678, 11 * 10**16]
    assert typed("bytes", "123456789012345679") == [123456789012345679]
    with pytest.raises(ValueError, match="is too large"):
        typed("integer", "1e23")


def test_a_size_of_nothing_is_written_so_that_it_reads_back():
    assert typed("size", values.write(Parameter(label="", type="size"), 0)) == [0]


@pytest.mark.parametrize(
    ("value", "count", "message"),
    [("{1..10000}", 9000, "With A1 they make more than 10,000"), ("1", 501, "more than 500")],
)
def test_variables_are_refused_before_all_are_written_out(value, count, message):
    with pytest.raises(ValueError, match=message):
        value_lists.read_variables("".join(f"A{n}={value}\n" for n in range(count)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"a: &a {'x' * 100_000}\nb: [{'*a,' * 20}]", "aliases written out it is over 1 MiB"),
        (f"a: &a [{'x' * 100_000}]\nb: [{'*a,' * 20}]", "aliases written out it is over 1 MiB"),
        ("a: 1\nrun: 2025-13-01", "Line 2 .* 2025-13-01 is not a valid timestamp; .* quotes"),
        (f"a: 0x{'f' * 4000}", "Line 1 .* is not a valid int"),
        (f"a: {'9' * 5000}", "Line 1 .* is not a valid int"),
        ("a: !!bool maybe", "Line 1 .* maybe is not a valid bool"),
        ("a:\n\xa0\xa0b: 1", "Line 2 .* no-break space"),
        ("a: {b:\xa01}", "Line 1 .* no-break space"),
        ("```yaml\na: 1\n```", "Remove the lines of backticks"),
    ],
    ids=range(9),
)
def test_a_config_that_would_be_misread_or_could_not_be_written_again_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        yaml_configs.load(text)


@pytest.mark.parametrize("dtype", [".nan", '"a\\0"', "x" * 1001, "2025-01-01"], ids=range(4))
def test_what_cannot_be_stored_does_not_get_from_a_config_into_a_run(dtype):
    (point,) = expand("training", config=CONFIG.replace("bfloat16", dtype))
    assert point.refusal.startswith("The template's dtype comes to")
    said = stated_parameters.read(BUILT_IN["training"], [f"config=model: {{dtype: {dtype}}}"])
    assert "dtype" not in said.values


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(" * 30 + "a" + ")+" * 30, "repeats too much"),
        ("((a{0000000009999}){0000000009999})", "repeats too much"),
        ("(?x)((a{ 9999}) { 9999})", "repeats too much"),
        ("((a{999})(?#){999})", "repeats too much"),
        ("((?R))", "calls a group or itself"),
        ("(?a)(?u)(a)", "cannot be read"),
    ],
)
def test_a_pattern_that_would_fill_the_memory_is_refused(pattern, message):
    with pytest.raises(ValueError, match=message):
        figures.read_declarations(f"X = {pattern}")
    with pytest.raises(TemplateError, match=message):
        own(f"[parameters.a]\nlabel = ''\ntype = 'text'\npattern = '{pattern}'")


def test_a_pattern_may_count_the_digits_of_a_date_and_a_hash():
    pattern = r"\d{4}-\d{2}-\d{2} \d{2}:\d{2}:\d{2}\.\d{6} [0-9a-f]{40} \(?(\d{10})"
    assert figures.read_declarations(f"X = {pattern}")["x"].pattern == pattern


def test_a_value_on_which_its_pattern_would_never_end_is_refused(monkeypatch):
    monkeypatch.setattr(patterns, "TIMEOUT_S", 0.05)
    with pytest.raises(ValueError, match="does not have the form"):
        values.read(Parameter(label="", type="text", pattern="((a|aa)+)+$x"), "a" * 200 + "b")


def test_a_figure_too_small_to_divide_by_is_zero():
    asked = {"figures": figures.read_declarations(r"X = (\S+)")}
    assert figures.parse_log(BUILT_IN["custom"].spec, "1e-320", asked).figures == {"x": 0}


@pytest.mark.parametrize("source", ["2 ** n", "'a' * n", "n * [1]", "1e999 * n", "divisors(-n)"])
def test_a_formula_is_refused_where_a_typed_value_makes_it_endless(source):
    with pytest.raises(ValueError, match=r"cannot work out|cannot be divided up"):
        expressions.evaluate(source, {"n": 10**12})


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("[derived]\n" + "".join(f'a{n} = "a{n + 1}"\n' for n in range(3000)), "more than 200"),
        ("a" + ".a" * 100_000 + " = 1", "nested too deeply"),
        ('[figures.a]\nlabel = "\\u0000"', "figures.a.label holds a null character"),
        ('[derived]\na = "1.٣"', "derived.a: it cannot be read"),
    ],
    ids=range(4),
)
def test_a_spec_past_its_limits_is_a_fault_of_that_template(spec, message):
    with pytest.raises(TemplateError, match=message):
        own(spec)


def test_a_constraint_without_a_message_still_refuses():
    (point,) = expand(own('[[constraints]]\nrequire = "false"\nmessage = ""'))
    assert point.refusal == "A constraint of the template refuses it."
