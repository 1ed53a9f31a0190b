"""An imported log is compared only with logs of the same test on the same hardware."""

import csv
import io

import pytest

from tests.launcher.logs import samples
from tests.support.forms import save_settings
from tests.support.nccl_logs import nccl, three

HALF, SAME, NONE = "−50.0%", "+0.0%", "no baseline"


def collective(latency):
    return samples.osu("Allreduce Latency", rows=(f"4  {latency}", f"8  {latency}"))


@pytest.mark.parametrize("hardware", ["", "DGX"])
def test_each_of_three_tests_is_held_against_its_own(imported, pin, against, tick, hardware):
    pin(imported(three(), hardware=hardware))
    copies = {f"slow-{name}": log for name, log in three(0.5).items()}
    slower, same = imported(copies, hardware=hardware), imported(three(), hardware=hardware)
    assert (against(slower), against(same)) == ([HALF] * 3, [SAME] * 3)
    tick()
    slower.refresh_from_db()
    same.refresh_from_db()
    assert (slower.regressions, same.regressions) == (3, 0)


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ({"collective": "reduce"}, "Collective (all_reduce there, reduce here)"),
        ({"hosts": "aaaabbbb"}, "Ranks (4 there, 8 here)"),
        ({"hosts": "abcd"}, "Nodes (2 there, 4 here)"),
        ({"top": 8}, "Largest message (4 MiB there, 8 MiB here)"),
        ({"datatype": "half"}, "Data type (float there, half here)"),
        ({"gpu": "A100"}, "A100 here)"),
    ],
)
def test_an_unlike_log_is_not_compared_and_says_why(imported, pin, against, visit, other, reason):
    pin(imported({"a.log": nccl()}, hardware="DGX", title="First"))
    sweep = imported({"a.log": nccl(speed=50, **other)}, hardware="DGX")
    assert against(sweep) == [NONE]
    said = visit(sweep.get_absolute_url()).text("#unmatched")
    assert "The baseline “First” differs in" in said
    assert reason in said
    assert reason in visit(sweep.runs.get().get_absolute_url()).text("#no-baseline")


def test_without_hardware_logs_of_other_hosts_are_not_compared(imported, pin, against, visit):
    pin(imported({"a.log": nccl()}))
    sweep = imported({"a.log": nccl(hosts="ccdd", speed=50)})
    assert against(sweep) == [NONE]
    assert "differs in its hosts" in visit(sweep.get_absolute_url()).text("#unmatched")


def test_logs_that_name_no_host_are_compared_once_their_hardware_is_named(
    imported, pin, web, against, visit
):
    first = pin(imported({"a.log": collective(1)}, "osu"))
    sweep = imported({"a.log": collective(2)}, "osu")
    assert against(sweep) == [NONE]
    assert "hardware is not named" in visit(sweep.get_absolute_url()).text("#unmatched")
    save_settings(web, sweep, hardware=" Rome ")
    assert "Hardware (not named there, Rome here)" in visit(sweep.get_absolute_url()).text()
    save_settings(web, first, hardware="rome")
    assert against(sweep) == ["+100.0%"]


@pytest.mark.parametrize("typed", ["Pairs of H100", " PAIRS  of\u00a0h100"])
def test_the_case_and_spacing_of_hardware_do_not_matter(imported, pin, against, typed):
    pin(imported({"a.log": nccl()}, hardware="pairs of h100"))
    assert against(imported({"b.log": nccl(hosts="ccdd", speed=50)}, hardware=typed)) == [HALF]


def test_a_pair_is_held_against_the_same_pair_or_else_against_all(imported, pin, against):
    speeds = {"ab": 100, "ac": 101, "ad": 99, "bc": 100, "bd": 40}
    pin(imported({p: nccl(hosts=p, speed=n) for p, n in speeds.items()}, hardware="pairs"))
    again = {"1": nccl(hosts="bd", speed=40), "2": nccl(hosts="cd", speed=50)}
    assert against(imported(again, hardware="pairs")) == [SAME, HALF]


def test_repeats_give_the_noise_and_unchanged_files_do_not_change(imported, pin, against, visit):
    repeats = {f"{n}.log": nccl(speed=n) for n in (99, 100, 101)}
    pin(imported(repeats))
    assert against(imported(repeats)) == [SAME] * 3
    assert visit(imported({"new.log": nccl(speed=95)}).get_absolute_url()).all("#regressions")


def test_logs_that_may_be_of_any_job_are_told_apart_by_name(imported, pin, against):
    pin(imported({"8.log": collective(10), "64.log": collective(40)}, "osu", hardware="x"))
    later = {"64.log": collective(60), "8.log": collective(10), "9.log": collective(99)}
    assert against(imported(later, "osu", hardware="x")) == ["+50.0%", SAME, NONE]


def test_stating_what_a_log_shows_anyway_changes_nothing(imported, pin, against):
    pin(imported({"a.log": nccl()}, parameters="nodes=2\ngpus_per_node=2\nmax_size=4M\ntime=1h"))
    assert against(imported({"a.log": nccl(speed=50)})) == [HALF]


def test_what_is_stated_tells_logs_apart_where_they_do_not_show_it(imported, pin, against):
    pin(imported({"a.log": collective(10)}, "osu", hardware="x", parameters="tasks=8"))
    for stated, cell in (("tasks=8", "+100.0%"), ("tasks=64", NONE), ("", NONE)):
        sweep = imported({"b.log": collective(20)}, "osu", hardware="x", parameters=stated)
        assert against(sweep) == [cell]


@pytest.mark.parametrize(
    ("template", "first", "other"),
    [
        ("osu", samples.osu(), samples.osu("Allreduce Latency")),
        ("hpl", samples.hpl_result(), samples.hpl_result(n=2000)),
        ("stream", samples.stream(), samples.stream(threads=2)),
        ("fio", samples.fio(), samples.fio(bs="1m")),
        ("ior", samples.ior(), samples.ior().replace("POSIX", "MPIIO")),
        ("torch-collectives", samples.torch(), samples.torch(ranks=4)),
        ("training", samples.nanotron(), samples.nanotron().replace("261K", "8.16K")),
    ],
    ids=lambda value: value[:17] if "\n" not in value else "",
)
def test_every_reader_tells_its_tests_apart(imported, pin, against, template, first, other):
    pin(imported({"a": first}, template, hardware="x"))
    assert against(imported({"a": first}, template, hardware="x")) == [SAME]
    assert against(imported({"a": other}, template, hardware="x")) == [NONE]


def test_an_import_is_not_compared_with_a_run(measure, imported, pin, visit):
    pin(measure(lambda run: 100))
    page = visit(imported({"a": "answer: 50"}, "custom").get_absolute_url())
    assert "only with other imported logs" in page.text("#unmatched")


def test_different_tests_have_no_winner_and_show_what_they_are(imported, visit, web):
    sweep = imported(three())
    page = visit(sweep.get_absolute_url())
    assert page.all("#best, .best") == []
    assert "collective" in page.text("#unlike")
    assert {"Collective", "Ranks", "Nodes"} < set(page.all("#point-table thead th"))
    text = web.get(f"/results.csv?sweep={sweep.pk}").content.decode("utf-8-sig")
    assert [(row["collective"], row["ranks"]) for row in csv.DictReader(io.StringIO(text))] == [
        ("all_gather", "4"),
        ("all_reduce", "4"),
        ("alltoall", "2"),
    ]
    alike = imported({"a": nccl(speed=1), "b": nccl(speed=2)})
    assert visit(alike.get_absolute_url()).text("#best").startswith("Best: b,")


def test_logs_with_a_list_where_others_have_a_number_are_drawn(imported, visit):
    jobs = [samples.fio_job(**{"job options": {"bs": size}}) for size in ("4k", "8k")]
    sweep = imported({"one": samples.fio(), "two": samples.fio(*jobs)}, "fio")
    assert len(visit(f"{sweep.get_absolute_url()}?x=bs").all(".mark")) == 2


@pytest.mark.corpus
@pytest.mark.parametrize(
    "name", ["fio", "hpl", "ior", "nanotron", "nccl-tests", "nccl-pairwise", "osu", "stream"]
)
def test_other_peoples_logs_do_not_differ_from_themselves(corpus, imported, pin, against, name):
    paths = (corpus / "benchmark-output" / name).iterdir()
    logs = {path.name: path.read_bytes() for path in paths if path.name != "expected.json"}
    pin(imported(logs, "", hardware="x"))
    assert set(against(imported(logs, "", hardware="X"))) - {""} == {SAME}


def nameless(speed, checks):
    """As all_gather and alltoall print it on two ranks in versions that name no test."""
    half = f"50.0  {speed:.2f}  {speed:.2f}  0"
    halves = "  ".join(f"50.0  {2 * speed:.2f}  {speed:.2f}  {check}" for check in checks)
    log = nccl(hosts="ab", speed=speed).partition("\n")[2]
    return log.replace("sum", "none").replace(f"{half}  {half}", halves)


def test_all_gather_and_alltoall_are_told_apart_without_their_names(imported, pin, against):
    gather, toall = ("0", "0"), ("0", "N/A")
    pin(imported({"a.log": nameless(40, gather), "b.log": nameless(8, toall)}))
    slower = imported({"c.log": nameless(20, gather), "d.log": nameless(4, toall)})
    assert against(slower) == [HALF, HALF]


def test_a_log_that_may_be_of_either_is_held_only_against_its_namesake(imported, pin, against):
    unchecked = ("N/A", "N/A")
    pin(imported({"gather.log": nameless(40, unchecked)}))
    assert against(imported({"toall.log": nameless(8, unchecked)})) == [NONE]
    assert against(imported({"gather.log": nameless(20, unchecked)})) == [HALF]


def test_a_comparison_says_of_which_sweep_an_unmatched_point_is(imported, pin, visit):
    first = pin(imported({"a.log": nccl()}))
    second = imported({"a.log": nccl(top=8)}, title="Larger")
    said = visit(f"/results/?sweep={first.pk}&sweep={second.pk}").text("#unmatched")
    assert "Configuration 1 of “Larger”: The baseline" in said


def test_a_plot_counts_the_points_that_it_draws_and_has_the_best(imported, visit):
    logs = {f"{n}.log": nccl(speed=10 * n) + nccl("reduce", speed=n) for n in range(1, 5)}
    drawn = visit(imported(logs).get_absolute_url()).text("#plots")
    assert "the best 3 of 4 configurations" in drawn
    assert "4.log" in drawn


def plot_by(across, visit, sweep):
    page = visit(f"{sweep.get_absolute_url()}?x={across}")
    (plot,) = (one for one in page.html.select(".measured") if f"by {across}" in one.h2.text)
    return plot


@pytest.mark.parametrize("other", [{"gpu": "A100"}, {"datatype": "half"}])
@pytest.mark.parametrize("hosts", [("abc", "abcde"), ("ab", "abcd")])
def test_a_line_joins_only_logs_that_differ_in_numbers_alone(imported, visit, other, hosts):
    logs = {f"usual{len(one)}": nccl(hosts=one) for one in ("ab", "abcd")}
    logs |= {f"other{len(one)}": nccl(hosts=one, speed=900, **other) for one in hosts}
    lines = plot_by("nodes", visit, imported(logs)).select("g")
    faster = [["900" in mark["aria-label"] for mark in line.select("circle")] for line in lines]
    assert sorted(faster) == [[False, False], [True, True]]


def test_logs_that_all_differ_are_each_a_series_with_no_ideal(imported, visit):
    sweep = imported({"a": nccl(hosts="ab"), "b": nccl(hosts="abcd", gpu="A100")})
    plot = plot_by("nodes", visit, sweep)
    assert [len(line.select("circle")) for line in plot.select("g")] == [1, 1]
    assert not plot.select(".ahead")


def test_a_repeated_log_leaves_each_hardware_its_line(imported, visit):
    logs = {
        f"{gpu}{n}": nccl(hosts="abcd"[:n], gpu=gpu) for gpu in ("A100", "H100") for n in (2, 4)
    }
    plot = plot_by("nodes", visit, imported(logs | {"again": nccl(hosts="cd", speed=150)}))
    assert [len(line.select("circle")) for line in plot.select("g")] == [2, 2]
    assert "150" in plot.select_one("circle")["aria-label"]


def test_logs_with_other_ranks_per_node_are_not_joined_over_nodes(imported, visit):
    plot = plot_by("nodes", visit, imported({"a": nccl(hosts="aabb"), "b": nccl(hosts="abcd")}))
    assert (len(plot.select("circle")), plot.select("path")) == (2, [])


@pytest.mark.parametrize(
    ("sizes", "is_joined"),
    [
        (("aa", "aaaa", "aaaabbbb"), True),
        (("ab", "abcd", "aaaabbbb"), False),
        (("ab", "abcd", "aaaaaaaa"), False),
    ],
)
def test_a_line_over_ranks_fills_one_node_and_then_adds_like_ones(
    imported, visit, sizes, is_joined
):
    plot = plot_by("ranks", visit, imported({hosts: nccl(hosts=hosts) for hosts in sizes}))
    assert (len(plot.select("circle")), bool(plot.select("path"))) == (3, is_joined)


def test_a_log_with_jobs_of_several_sizes_is_plotted_beside_others(imported, visit):
    logs = {"a": nccl(hosts="ab") + nccl(hosts="aabbcc"), "b": nccl(hosts="abcd")}
    assert len(plot_by("nodes", visit, imported(logs)).select("circle")) == 2
