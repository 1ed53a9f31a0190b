"""A figure that a pattern picks from a log is right or absent."""

import pytest

from launcher.core import figures
from tests.launcher.logs.test_launchers import FILES, OF_LINES, OF_WRITES
from tests.support.templates import BUILT_IN, own


def parsed(pattern, log, take="last"):
    asked = {"figures": figures.read_declarations(f"X ({take}) = {pattern}")}
    return figures.parse_log(BUILT_IN["custom"].spec, log, asked, "COMPLETED")


def figure(pattern, log, take="last"):
    return parsed(pattern, log, take).figures.get("x")


@pytest.mark.parametrize(
    "pattern",
    [
        r"([\d.]+) images/s",
        r"rate ([\d.]+)",
        r"rate ([\d.]+) images/s",
        r"rate (\S+)",
        r"(\d+) images",
        r"rate (\d+) images",
        r"rate (?P<rate>\d+(\.\d+)?) images",
        r".*([\d.]+) images",
    ],
)
@pytest.mark.parametrize(
    ("written", "number"),
    [
        ("1,234.5", 1234.5),
        ("1.2e+03", 1200),
        ("12,345,678", 12345678),
        ("1e-05", 0.00001),
        ("-0.25", -0.25),
        ("1.5D+02", 150),
        ("1_000.5", 1000.5),
    ],
)
def test_a_number_is_read_whole_whatever_part_the_group_matches(pattern, written, number):
    assert figure(pattern, f"rate 7 images/s\nrate {written} images/s\n") == number


@pytest.mark.parametrize(
    ("pattern", "line", "number"),
    [
        (r"^\d+,(\d+),", "5,100,200", 100),
        (r"^(\d+),\d+", "5,100", 5),
        (r"([\d.]+)$", "3,100,0.25", 0.25),
        (r"loss ([\d.]+)", "loss 0.25,100", 0.25),
        (r"step (\d+),", "step 5,25", 5),
        (r"rate ([\d.]+), loss", "rate 1,234, loss 3", 1234),
        (r"(\d+) items", "3-5 items", 5),
        (r"(\d+) done", "run-5 done", 5),
        (r"-(\d+)", "gzip -9", 9),
        (r"(\d+) ms", "waiting...5 ms", 5),
        (r"took ([\d.]+)", "took 1.5.", 1.5),
        (r"(\d+):\d+ elapsed", "2:30 elapsed", 2),
        (r"(\d+)_", "run 20_7", 20),
        (r"loss (\S+)", "loss tensor(0.25, device='cuda:0')", 0.25),
        (r"'loss': (\S+)", "{'loss': 0.25}", 0.25),
        (r"loss (\S+)", "loss 0.25\nloss function saved", 0.25),
        (r"loss ([\d.]+)", "loss 0.25\nloss information follows", 0.25),
        (r"(\d+\.\d+)", "0.25 after 7 steps", 0.25),
        (r"(\d)\1 x", "44 x", 44),
        (r"answer: (\S+)", "answer: 42nodeglass: done", 42),
    ],
)
def test_what_stands_next_to_a_number_is_not_taken_for_a_part_of_it(pattern, line, number):
    assert figure(pattern, f"{line}\n") == number


@pytest.mark.parametrize("written", ["12,5", "1.234,5", "1,23,456", "1:23.5", "1.2.3"])
@pytest.mark.parametrize("take", ["last", "max"])
def test_a_value_that_can_be_read_in_two_ways_gives_a_message(written, take):
    found = parsed(r"([\d.]+) s", f"7 s\n{written} s\n", take)
    assert (found.status, found.figures, found.lines) == ("invalid", {}, (f"{written} s",))
    assert "not a number that can be read" in found.message


@pytest.mark.parametrize("pattern", [r"loss (\S+)", r"loss ([\d.]+)", r"loss (\d+\.\d+) lr"])
@pytest.mark.parametrize("written", ["nan", "NaN", "-nan", "inf", "-Infinity", "   nan", "1e+999"])
@pytest.mark.parametrize("take", ["last", "min", "max", "mean", "median", "sum"])
def test_a_run_that_ends_without_a_finite_value_has_no_figure(pattern, written, take):
    found = parsed(pattern, f"loss 2.9 lr\nloss 0.4 lr\nloss {written} lr\n", take)
    assert (found.status, found.figures) == ("wrong_result", {})
    assert found.lines == (f"loss {written} lr",)


def test_a_pattern_with_comments_sees_nan_too():
    pattern = "'''(?x) loss \\s  # the (training) loss\n ([\\d.]+  # a number :)\n)'''"
    spec = own(f"[figures.x]\nlabel = 'X'\npattern = {pattern}").spec
    assert figures.parse_log(spec, "loss 1\nloss 2\n", {}).figures == {"x": 2}
    assert figures.parse_log(spec, "loss 1\nloss nan\n", {}).figures == {}


def test_a_nan_that_the_run_recovered_from_spoils_only_sums():
    log = "loss 3\nloss nan\nloss 1\n"
    takes = {"first": 3, "last": 1, "min": 1, "max": 3, "median": 2, "mean": None, "sum": None}
    assert {take: figure(r"loss (\S+)", log, take) for take in takes} == takes
    assert "leaves out 1 of its values" in parsed(r"loss (\S+)", log, "min").notes[0]
    assert figure(r"loss (\S+)", log.replace("nan", "inf"), "max") is None


def test_a_last_value_that_is_blank_is_not_replaced_by_an_earlier_one():
    assert figure(r"loss (\S+)", "loss 3\nloss None\n") is None
    assert figure(r"loss (\S+)", "loss N/A\nloss 3\nloss N/A\n", "first") == 3


def test_an_optional_figure_that_ends_in_nan_is_noted():
    spec = own("[figures.x]\nlabel = 'X'\npattern = 'x (\\S+)'\noptional = true").spec
    found = figures.parse_log(spec, "x 1\nx nan\n", {}, "COMPLETED")
    assert (found.status, found.figures) == ("ok", {})
    assert found.notes[0].endswith("is nan. x nan")


@pytest.mark.parametrize("pattern", [r"loss (\S+)", r"^loss (\S+)", r"^\d+: loss (\S+)"])
@pytest.mark.parametrize(("name", "last"), [("labels.log", 0.7), ("steps.log", 1.0)])
def test_numbered_lines_keep_their_order_and_their_numbers(pattern, name, last):
    assert figure(pattern, (FILES / name).read_text()) == last


def test_a_lines_number_counts_only_if_the_pattern_asks_for_it():
    assert figure(r"^(\d+): loss", (FILES / "steps.log").read_text()) == 200
    assert figure(r"(\d+)", "0: 40\n1: 2\n3: bye\n", "sum") == 42
    assert figure(r"\S+: loss (\S+)", "100: loss 3\nfinal: loss 1\n", "mean") == 2
    assert figure(r"^ *1: loss (\S+)", "0: loss 3\n1: loss 2\n0: loss 1\n") == 2


@pytest.mark.parametrize("prefix", OF_WRITES + OF_LINES)
def test_a_pattern_need_not_know_the_launcher(prefix):
    log = "".join(f"{prefix.format(n % 2)}loss {n}\n" for n in range(5))
    assert (figure(r"^loss (\S+)$", log), figure(r"(\d+)", log, "sum")) == (4, 10)


def test_a_check_sees_numbered_lines_with_and_without_their_numbers():
    checks = "".join(
        f"[[checks]]\npresent = '{pattern}'\nmessage = 'No.'\n" for pattern in ("^200: ", "^loss")
    )
    assert figures.parse_log(own(checks).spec, (FILES / "steps.log").read_text(), {}).status == "ok"


def last_word(log, asked):
    return {"x": log.split()[-1]}


def test_a_sites_own_reader_gets_numbered_lines_in_their_order():
    spec = own(f'reader = "{__name__}:last_word"\n[figures.x]\nlabel = "X"').spec
    assert figures.parse_log(spec, (FILES / "labels.log").read_text(), {}).figures == {"x": 0.7}


@pytest.mark.parametrize(
    ("pattern", "log", "status"),
    [
        (r"took ([\d.]+)ms", "took 1.5ms\ntook nanms\n", "wrong_result"),
        (r"took ([\d.]+)", "took 1.5s\ntook infs\n", "wrong_result"),
        (r"loss\D+([\d.]+)", "loss: 1.5 lr 3\nloss: nan lr 3\n", "wrong_result"),
        (r"loss[^0-9]*([\d.]+)", "loss: 1.5\nloss: nan\nstep 7\n", "wrong_result"),
        (r"loss: ([\d.]+),", 'loss: 1.5,\nloss: "NaN",\n', "wrong_result"),
        (r"loss: ([\d.]+)", "loss: 1.5\nloss: .nan\n", "wrong_result"),
        (r"loss: (\S+)", "loss: 1.5\nloss: -∞\n", "wrong_result"),
        (r"loss: ([\d.]+)", "loss: 1.5\nloss: null\n", "invalid"),
        (r"real\s+([\d.]+)", "real\t1m30.5s\n", "invalid"),
        (r"([\d.]+)s$", "real\t1m30.5s\n", "invalid"),
        (r"([\d.]+) images/s", "900 images/s\n1.2k images/s\n", "invalid"),
        (r"tokens ([\d.]+)", "tokens 900\ntokens 1.2K\n", "invalid"),
        (r"took ([\d.]+)", "took 900ms\ntook 1.2s\n", "invalid"),
    ],
)
def test_neither_an_earlier_value_nor_a_part_stands_in_for_the_last(pattern, log, status):
    found = parsed(pattern, log)
    assert (found.status, found.figures) == (status, {})


@pytest.mark.parametrize(
    ("pattern", "log", "number"),
    [
        (r"([\d.]+)s$", "real\t0m30.5s\n", 30.5),
        (r"real\s+\d+m([\d.]+)s", "real\t1m30.5s\n", 30.5),
        (r"real\s+(\d+)m", "real\t1m30.5s\n", 1),
        (r"used ([\d.]+)", "used 10G\nused 12G\n", 12),
        (r"loss\D+([\d.]+)", "loss info, in nanoseconds: 1.5\n", 1.5),
        (r"took ([\d.]+)", "took 2s\ntook inference off\n", 2),
    ],
)
def test_units_and_words_that_mislead_nobody_leave_the_figure(pattern, log, number):
    assert figure(pattern, log) == number
