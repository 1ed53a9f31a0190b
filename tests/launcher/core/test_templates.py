import re

import pytest

from launcher.core import catalog, dry_run, figures, patterns
from launcher.core.template import TemplateError
from tests.support.templates import expand, own, render

NUMBER = '[parameters.n]\nlabel = "N"\ntype = "integer"\ndefault = 1\n'
FIGURE = "[figures.rate]\nlabel = 'Rate'\npattern = 'rate (\\S+)'\n"


@pytest.mark.parametrize(
    ("spec", "job", "message"),
    [
        (NUMBER + "defualt = 2", "", "unknown field `defualt` - at `$.parameters.n`"),
        (NUMBER + "min = 2", "", "the default, min, max or pattern of n is wrong"),
        (NUMBER.replace(".n]", ".cluster]"), "", "the name cluster is taken"),
        (NUMBER.replace(".n]", ".nodes]"), "", "a parameter of every template"),
        ("", "echo {{ nodez }}", "job.sh.j2 uses nodez"),
        ("", "a\n{% if %}", "on line 2"),
        ('[derived]\na = "b"\nb = "a"', "", "these need each other"),
        ('[[constraints]]\nrequire = "nodes >"\nmessage = ""', "", "constraint 1"),
        (FIGURE.replace("(\\S+)", "x"), "", "needs brackets around the number"),
        ('reader = "nccl"', "", "the reader is none of nccl-tests"),
        ("[[", "", "template.toml: "),
        ("version =\xa02", "", "template.toml: Invalid value"),
        ("```", "", "template.toml: Invalid statement"),
        (NUMBER.replace("integer", "int"), "", "n.type is “int”. Use one of: integer, number"),
    ],
)
def test_a_fault_names_its_file_and_its_place(spec, job, message):
    with pytest.raises(TemplateError, match=re.escape(message)):
        own(spec, job)


@pytest.mark.parametrize(
    ("spec", "job", "message"),
    [
        ("", "if true", "bash cannot read"),
        ('[derived]\na = "node.colour"', "", "no attribute 'colour'"),
    ],
)
def test_a_trial_finds_what_only_use_shows(spec, job, message):
    assert message in dry_run.fault(own(spec, job))


def test_a_folder_saved_on_windows_works_and_a_broken_one_spoils_no_other(tmp_path):
    for name in ("mine", "broken"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "template.toml").write_text('title = "É"\r\nsummary = ""', "utf-8-sig")
    (tmp_path / "mine/job.sh.j2").write_text("echo {{ nodes }}\r\n", "utf-8-sig")
    found = catalog.load(tmp_path)
    assert "\necho 1\n" in render(found.templates["mine"]).script
    assert found.faults == {tmp_path / "broken": "It has no job.sh.j2."}


def test_a_keyword_may_be_in_any_letter_case():
    spec = own(NUMBER.replace("integer", "Integer") + FIGURE + 'better = "LOWER"').spec
    assert (spec.parameters["n"].type, spec.figures["rate"].better) == ("integer", "lower")


def test_its_version_changes_with_any_edit():
    assert own(job="a").version != own(job="b").version


def test_an_expression_cannot_leave_the_sandbox():
    (point,) = expand(own('[derived]\na = "node.__class__.__mro__"'))
    assert "unsafe" in point.refusal


def test_checks_tell_a_valid_run_from_a_finished_one():
    checks = '[[checks]]\nabsent = "fallback"\nmessage = "It fell back."\n'
    checks += '[[checks]]\nrequire = "rate > n"\nmessage = "Only {{ rate }}."\n'
    spec = own(NUMBER + FIGURE + 'take = "median"\n' + checks).spec

    def parsed(log, **asked):
        result = figures.parse_log(spec, log, asked, "COMPLETED")
        return result.status, result.message, result.figures

    assert parsed("rate 1\r\nrate nan\r\nrate 1,500\r\nrate 3", n=2) == ("ok", "", {"rate": 3})
    assert parsed("rate 1", n=2)[:2] == ("invalid", "Only 1.")
    assert parsed("rate 1")[0] == "ok"
    assert parsed("fallback\nrate 9")[:2] == ("invalid", "It fell back.")


def words(log, asked):
    if not log.strip():
        raise ValueError("It is empty.")
    return {"words": len(log.split())}


def test_a_site_can_bring_its_own_reader():
    spec = own(f'reader = "{__name__}:words"\n[figures.words]\nlabel = "W"').spec
    assert figures.parse_log(spec, "a b", {}).figures == {"words": 2}
    assert figures.parse_log(spec, " ", {}, "COMPLETED").status == "invalid"


def test_a_pattern_that_would_never_end_is_given_up(monkeypatch):
    monkeypatch.setattr(patterns, "TIMEOUT_S", 0.05)
    spec = own(FIGURE.replace("rate (\\S+)", "((a|aa)+)+$")).spec
    assert (
        "A pattern took over" in figures.parse_log(spec, "a" * 200 + "b", {}, "COMPLETED").message
    )
    with pytest.raises(ValueError, match="repeats too much"):
        figures.read_declarations("X = ((a{9999}){9999})")
