from dataclasses import replace
from datetime import datetime, timedelta

import pytest
from django.core.management import CommandError

from queues.backends.slurm.values import slurm_conf
from queues.scheduler.records import LicenseRecord, LimitRecord
from queues.scheduler.settings import PolicyRecord, SchedulingRecord
from tests.support.fake import now


@pytest.fixture(autouse=True)
def two_nodes(slurm):
    policy = PolicyRecord(memory_per_cpu_mib=4096)
    slurm.about = replace(slurm.about, scheduling=SchedulingRecord(policy=policy))
    for name in ("g1", "g2"):
        slurm.add_node(name, gpus=8, threads_per_core=2, features=("ib", name))


def hours_until(option):
    return round((datetime.fromisoformat(option["starts_by"]) - now()) / timedelta(hours=1))


def misses(option):
    return [miss["change"] for miss in option["near_misses"]]


def test_what_is_free_fits_now_and_costs_slurm_no_call(fit, command, slurm):
    (option,) = fit("--gres=gpu:H100:4 -t 90")
    assert (option["fits_now"], option["nodes"], option["account"]) == (True, ["g1"], "ml")
    assert option["flags"] == (
        "--partition=main --account=ml --qos=normal --gres=gpu:h100:4 --time=01:30:00"
    )
    slurm.calls.clear()
    assert "Fits now" in command("fit", "--gpus", "4 x h100", "--mem", "64 GB", "--time", "2h30m")
    assert slurm.calls == []


@pytest.mark.parametrize(
    ("state", "is_hopeless", "said"), [("IDLE", False, "not respond"), ("DOWN", True, "is down")]
)
def test_a_silent_node_is_given_up_only_when_slurm_does(fit, slurm, state, is_hopeless, said):
    slurm.add_node("g3", gpus=1, model="a100", state=state, flags=("NOT_RESPONDING",))
    (option,) = fit("--gres=gpu:a100:1")
    assert (option["fits_now"], option["starts_by"]) == (False, None)
    assert (option["verdict"] == "never") is is_hopeless
    assert said in option["explanation"]


def test_an_external_node_takes_no_ordinary_job(fit, slurm):
    slurm.add_node("g3", gpus=1, model="a100", flags=("EXTERNAL",))
    assert not fit("--gres=gpu:a100:1")[0]["fits_now"]


@pytest.mark.parametrize(("version", "verdict"), [("22.05.8", "never"), ("23.02.0", "now")])
def test_more_names_than_nodes_are_a_choice_only_in_later_releases(fit, slurm, version, verdict):
    slurm.about = replace(slurm.about, scheduling=slurm_conf.scheduling({"SLURM_VERSION": version}))
    assert fit("-N1 -w g[1-2]")[0]["verdict"] == verdict
    assert fit("-w g[1-2]")[0]["verdict"] == "now"


def test_gpus_need_cpus_and_memory_on_their_own_node(fit, hold):
    first = hold("g1", 3, cpus=30)
    hold("g2", 5, gpus=range(6))
    (option,) = fit("--gres=gpu:4 -c 4")
    assert hours_until(option) == 3
    assert (
        "4 CPUs on one node, and the most free of those with the GPUs is 2" in option["explanation"]
    )
    assert f"when job {first.job_id} ends" in option["explanation"]
    assert misses(option) == ["2 GPUs instead of 4 GPUs", "2 CPUs instead of 4 CPUs"]


@pytest.mark.parametrize(
    ("line", "fits"),
    [
        ("-c2", True),
        ("-c3", False),  # two cores, so four times the default
        ("-c3 --mem=12G", True),
        ("--mem=0", False),
        ("--exclusive --mem=1G", False),
    ],
)
def test_default_memory_and_whole_cores_count(fit, hold, line, fits):
    for node in ("g1", "g2"):
        hold(node, memory_mib=262144 - 12288)
    assert fit(line)[0]["fits_now"] == fits


@pytest.mark.parametrize(
    ("line", "nodes"),
    [
        ("-n 40", 2),
        ("-n 32", 1),
        ("--gpus=10", 2),
        ("--gpus-per-task=1 -n 9", 2),
        ("-C 'ib&g2'", 1),
    ],
)
def test_tasks_and_gpus_spread_over_as_few_nodes_as_will_do(fit, line, nodes):
    assert len(fit(line)[0]["nodes"]) == nodes


@pytest.mark.parametrize(
    ("line", "because"),
    [
        ("-N1 --gres=gpu:9", "It needs 9 GPUs on one node, and the most is 8 GPUs"),
        ("--gres=gpu:a100:1", "none has any"),
        ("-N1 --gpus=10", "10 GPUs on one node"),
        ("-n 65", "room for 64"),
        ("-N3", "It needs 3 nodes, and there are 2"),
        ("-C nvme", "has the feature nvme"),
        ("-w g9", "has no node g9"),
        ("-A physics", "not a member of account physics"),
        ("-q high", "QOS high cannot be used there; normal can"),
        ("--reservation=none", "no reservation none for"),
    ],
)
def test_what_can_never_start_says_why(fit, line, because):
    (option,) = fit(line)
    assert (option["verdict"], option["nodes"]) == ("never", [])
    assert because in option["explanation"]


def test_a_limit_counts_my_running_jobs_and_says_when_it_has_room(fit, hold, limit):
    limit("MaxTRESPU", 8, "gres/gpu")
    hold("g1", 9, gpus=[0, 1], user="ines")
    soon = hold("g1", 4, gpus=[2, 3, 4, 5], user="ines")
    hold("g2", 1, gpus=[0, 1])
    (option,) = fit("--gres=gpu:4")
    assert option["explanation"].startswith("QOS normal allows 8 GPUs per user, with 6 in use by")
    assert f"when job {soon.job_id} ends" in option["explanation"]
    assert (hours_until(option), misses(option)) == (4, ["2 GPUs instead of 4 GPUs"])
    assert fit("-N2 --gres=gpu:5")[0]["verdict"] == "never"


@pytest.mark.parametrize(
    ("enforces", "half_life_s", "used", "verdict"),
    [
        ("limits", 0, 600, "never"),
        ("limits", 9, 600, "unknown"),
        ("limits", 0, 599, "now"),
        ("safe", 0, 599, "never"),
    ],
)
def test_a_budget_stops_a_job_as_the_cluster_enforces_it(
    fit, slurm, enforces, half_life_s, used, verdict
):
    slurm.about = replace(slurm.about, enforces=(enforces,), usage_half_life_s=half_life_s)
    budget = LimitRecord(name="GrpTRESMins", resource="cpu", value=600, used=used)
    slurm.add_account("ml", limits=(budget,))
    assert fit("-t 60")[0]["verdict"] == verdict


def test_maintenance_puts_a_long_job_off_and_a_shorter_one_fits(fit, slurm):
    slurm.add_reservation("m", "g[1-2]", starts_in_h=31.5, flags=("MAINT",), users=("root",))
    (option,) = fit("-t 48:00:00")
    assert (hours_until(option), misses(option)) in [
        (h, ["1 d 7 h instead of 2 d"]) for h in (39, 40)
    ]


def test_my_reservation_is_an_option_and_anothers_is_in_the_way(fit, slurm):
    slurm.add_reservation("mine", "g1", users=("ines",))
    slurm.add_reservation("theirs", "g2", users=("bob",))
    assert [(one["reservation"], one["verdict"]) for one in fit("-t 10")] == [
        ("mine", "now"),
        (None, "later"),
    ]


def test_a_job_that_fits_no_gap_of_a_daily_reservation_gets_no_time(fit, slurm):
    slurm.add_reservation("r", "g[1-2]", starts_in_h=5, lasts_h=1, flags=("DAILY",), users=("bob",))
    assert [fit(f"-t {hours}:00:00")[0]["verdict"] for hours in (4, 20, 30)] == [
        "now",
        "later",
        "unknown",
    ]


def test_a_job_ahead_keeps_its_nodes_unless_mine_ends_before_it(fit, slurm, hold):
    hold("g1", 3, gpus=range(4))
    hold("g2", 9, gpus=range(8))
    plan = {"planned_nodes": "g1", "expected_start_at": now() + timedelta(hours=3)}
    ahead = slurm.add_job(user="bob", gpus=8, reason="Resources", priority=9, **plan)
    assert fit("--gres=gpu:1 -t 2:00:00")[0]["fits_now"]
    (option,) = fit("--gres=gpu:1 -t 4:00:00")
    assert hours_until(option) == 5
    assert f"for job {ahead.job_id}, which is ahead of it" in option["explanation"]


def test_jobs_that_slurm_has_not_come_to_yet_take_the_room_first(fit, slurm):
    slurm.add_task(7, "[1-2]", user="bob", gpus=8, priority=9, task_count=2, reason="Priority")
    assert [fit(line)[0]["fits_now"] for line in ("--gres=gpu:1", "-c2")] == [False, True]


def test_licences_count(fit, slurm, hold):
    slurm.all_licenses = [LicenseRecord(name="ansys", total=10, free=2)]
    hold("g1", licenses="ansys:8")
    assert [fit(f"-L ansys:{n}")[0]["verdict"] for n in (2, 3, 11)] == ["now", "later", "never"]


def test_licences_that_no_visible_job_holds_free_at_no_known_time(fit, slurm):
    slurm.all_licenses = [LicenseRecord(name="ansys", total=10, free=2)]
    (option,) = fit("-L ansys:3")
    assert option["verdict"] == "unknown"
    assert option["explanation"] == "It needs 3 ansys licences, and 2 of 10 are free."


@pytest.mark.parametrize("line", ["--reboot", "-N2,4", "-n1 : -n1"])
def test_what_it_cannot_judge_is_never_called_a_fit(fit, line):
    assert fit(line)[0]["verdict"] == "unknown"


def test_nodes_held_by_hidden_jobs_free_at_no_known_time(fit, slurm, hold):
    for node in ("g1", "g2"):
        del slurm.all_jobs[hold(node, gpus=range(8)).job_id]
    assert fit("--gres=gpu:1")[0]["verdict"] == "unknown"


def test_another_user_has_their_own_accounts_and_groups(fit, slurm):
    slurm.add_partition("club", allow_groups=("chess",))
    slurm.add_node("c1", partitions=("club",))
    slurm.add_user("bob", groups=("chess",))
    slurm.add_association("physics", user="bob")
    assert {(one["partition"], one["account"]) for one in fit("-c1", "--user=bob")} == {
        ("main", "physics"),
        ("club", "physics"),
    }
    assert "only for the group chess" in fit("-p club")[0]["explanation"]


def test_the_page_ranks_links_its_near_misses_and_fills_the_form(visit, collect, hold):
    hold("g1", gpus=range(5))
    hold("g2", gpus=range(8))
    collect()
    page = visit("/fit/?gpus=h100:4&cpus=3&time=1h")
    assert page.text(".verdict").startswith("By about")
    nearer = visit(page.link(".near a"))
    assert nearer.text(".verdict") == "Fits now"
    form = visit(nearer.link(".command a[href*=benchmarks]"))
    assert form.text("#start") == "Fits now."
    assert "--gpus-per-node=h100:3 #SBATCH --mem=16384M #SBATCH --time=60" in form.text("#script")


@pytest.mark.parametrize(
    ("option", "message"),
    [("--mem=64", "64 MB or 64 GB"), ("--gpus=h100:x", "like h100:4"), ("--nodes=0", "from 1")],
)
def test_a_bad_value_is_named(command, option, message):
    with pytest.raises(CommandError, match=message):
        command("fit", option)


def test_slurm_keeps_nodes_even_for_a_job_that_its_partition_bars(fit, slurm):
    plan = {"planned_nodes": "g[1-2]", "expected_start_at": now() + timedelta(minutes=5)}
    slurm.add_job(user="bob", reason="Job's account not permitted to use", priority=9, **plan)
    slurm.add_job(user="bob", reason="Resources", priority=8, node_count=3)  # stops the main pass
    assert fit("-t 10")[0]["verdict"] == "later"


def test_a_whole_node_is_the_smallest_that_will_do(fit, slurm):
    slurm.add_node("c1", flags=("PLANNED",))
    assert fit("--exclusive")[0]["nodes"] == ["c1"]


def test_no_start_is_promised_if_another_idle_node_would_break_a_limit(fit, slurm, limit):
    limit("MaxTRESPU", 1, "gres/gpu")
    slurm.add_node("c1")
    (option,) = fit("--exclusive")
    assert option["verdict"] == "unknown"
    assert "It may be given nodes like g1" in option["explanation"]
    assert fit("--exclusive -x g[1-2]")[0]["fits_now"]


def test_shares_of_a_node_are_shared_with_their_jobs(fit, slurm, hold):
    slurm.add_reservation("few", "g1", users=("ines",), cores=(("g1", 4),))
    hold("g1", cpus=6, reservation="few")
    verdicts = [fit(f"--reservation=few -t9 -c{cpus}")[0]["verdict"] for cpus in (2, 4, 10)]
    assert verdicts == ["now", "later", "never"]
    assert fit("-w g1 -t9 -c24")[0]["fits_now"]
    slurm.add_partition("main", max_cpus_per_node=16)
    hold("g2", cpus=12)
    assert [fit(f"-w g2 -c{cpus}")[0]["verdict"] for cpus in (4, 6)] == ["now", "later"]


def test_max_cpus_per_node_counts_before_rounding_and_rules_out_whole_nodes(fit, slurm):
    slurm.add_partition("main", max_cpus_per_node=15)
    verdicts = [fit(line)[0]["verdict"] for line in ("-c15", "-c16", "--exclusive")]
    assert verdicts == ["now", "never", "never"]


def test_where_nothing_is_enforced_any_account_will_do(fit, slurm):
    slurm.about = replace(slurm.about, enforces=())
    assert fit("-A other -q high")[0]["fits_now"]


def test_without_accounting_there_is_one_option_a_partition(fit, slurm):
    slurm.about = replace(slurm.about, has_accounting=False, enforces=())
    assert [(one["account"], one["fits_now"]) for one in fit("--gres=gpu:1")] == [(None, True)]


def test_nodes_that_slurm_does_not_list_rule_nothing_out(fit, slurm):
    slurm.about = replace(slurm.about, version="22.05.8")  # later releases list cloud nodes
    slurm.add_partition("cloud", nodelist="c[1-4]")
    slurm.add_partition("main", max_time_s=3600)
    assert (
        fit("-p cloud")[0]["verdict"] == fit("-p main -t 2-0 --reboot")[0]["verdict"] == "unknown"
    )


def test_an_array_counts_against_a_submit_limit(fit, limit):
    limit("MaxSubmitJobsPU", 10)
    assert [fit(f"--array=1-{n}%2")[0]["verdict"] for n in (10, 11)] == ["now", "never"]


def test_a_busy_node_does_not_hide_an_idle_one_of_its_kind_from_a_limit(fit, slurm, hold, limit):
    limit("MaxTRESPU", 4, "gres/gpu")
    slurm.add_node("small", gpus=4)
    hold("g1")
    assert "nodes like g2" in fit("--exclusive --gres=gpu:1")[0]["explanation"]


def test_tasks_on_several_nodes_may_be_rounded_up_past_a_limit(fit, limit):
    limit("MaxTRESPJ", 24, "cpu")
    (option,) = fit("-N1-2 -n24")
    assert option["verdict"] == "unknown"
    assert option["explanation"].startswith("Whole cores on each node may come to 26 CPUs")
    assert all(fit(line)[0]["fits_now"] for line in ("-N1-2 -n22", "-N1-2 -n12 -c2", "-N2 -n24"))


def test_cpus_per_gpu_count_for_all_the_gpus_of_a_whole_node(fit):
    assert fit("--exclusive --gpus=1 --cpus-per-gpu=4")[0]["fits_now"]
    assert fit("--gpus=1 --cpus-per-gpu=5")[0]["fits_now"]
    (option,) = fit("--exclusive --gpus=1 --cpus-per-gpu=5")
    assert option["is_refused"]
    assert "needs 40 CPUs on one node" in option["explanation"]
    assert "count for all of the node's GPUs" in option["explanation"]


def test_flags_do_not_mend_the_gpu_type_for_which_a_script_is_refused(fit):
    (option,) = fit("#!/bin/sh\n#SBATCH --gres=gpu:H100:1\n")
    assert option["is_refused"]
    assert "gpu:h100" not in option["flags"]


def test_free_gpus_are_counted_even_if_they_lack_cpus(fit, hold):
    hold("g1", cpus=24)
    explanation = fit("--gpus=16 --cpus-per-gpu=2 --mem=1G")[0]["explanation"]
    assert "there are 16 free, but CPUs and memory beside them for only 12." in explanation


def test_a_constraint_is_named_where_it_leaves_out_the_nodes_that_would_do(fit, slurm):
    slurm.add_node("c1", features=("old",))
    assert "among those with the features old" in fit("-C old --gres=gpu:1")[0]["explanation"]


def test_room_is_not_said_to_come_on_a_node_that_is_reserved_for_others(fit, slurm, hold):
    slurm.add_reservation("theirs", "g1", lasts_h=99, users=("bob",))
    slurm.add_node("g3", gpus=8)
    ends_by = now() + timedelta(hours=2)
    for name in ("g2", "g3"):
        hold(name, cpus=32, ends_by=ends_by)
    assert "There is room on g[2-3] when" in fit("-N2 --exclusive -t 10")[0]["explanation"]


def test_a_time_limit_that_only_the_qos_gives_is_pointed_out(fit, limit):
    limit("MaxWallPJ", 30)
    assert "gives it a time limit of 30 min" in fit("-c1")[0]["notes"][0]
    assert fit("-t 20")[0]["notes"] == []


@pytest.mark.parametrize(
    "line",
    [
        "id=$(sbatch --parsable --gres=gpu:3 job.sh)",
        'cd run && A=1 id="$(sbatch --gres=gpu:3 job.sh)"',
        "cd ~/my\\ run; sbatch --gres=gpu:3 job.sh",
    ],
)
def test_an_sbatch_command_is_found_within_a_line(fit, line):
    assert "--gres=gpu:3" in fit(line)[0]["flags"]


def test_typed_gpus_replace_those_of_tres_per_task(fit):
    (option,) = fit("-N1 -n2 --tres-per-task=gres/gpu=4,cpu=8", "--gpus=1")
    assert option["fits_now"]
    assert "gpu=4" not in option["flags"]


def test_untold_defaults_per_gpu_leave_a_nearly_full_node_in_doubt(fit, slurm, hold):
    slurm.about = replace(slurm.about, untold=("gpu_defaults",))
    assert fit("-w g1 --gres=gpu:2")[0]["fits_now"]
    hold("g1", cpus=28)
    (option,) = fit("-w g1 --gres=gpu:2")
    assert option["verdict"] == "unknown"
    assert "default CPUs and memory per GPU are not known" in option["explanation"]
    assert fit("-w g1 --gres=gpu:2 -c2 --mem=1G")[0]["fits_now"]


def test_a_limit_says_so_when_only_a_default_or_whole_cores_break_it(fit, limit):
    limit("MaxTRESPJ", 3, "cpu")
    assert fit("-c3")[0]["explanation"].endswith("That counts whole cores or nodes.")
    limit("MaxTRESPJ", 1024, "mem")
    assert fit("-c2")[0]["explanation"].endswith("since it names no --mem.")


def test_the_cores_of_a_job_in_a_reservation_go_back_to_the_reservation(fit, slurm, hold):
    slurm.add_reservation("few", "g1", lasts_h=20, users=("bob",), cores=(("g1", 6),))
    hold("g1", 1, cpus=8, reservation="few")
    hold("g1", 6, cpus=10)
    (option,) = fit("-w g1 -c12 -t 10")
    assert hours_until(option) == 6
    assert "Reservation few holds 6 cores of g1" in option["explanation"]


@pytest.mark.parametrize("line", ["-w g1 -n4", "-w g[1-2] -n40"])
def test_each_node_needs_room_for_all_of_ntasks_per_node(fit, slurm, hold, line):
    slurm.about = replace(slurm.about, version="24.11.5")
    hold("g1", cpus=4)
    assert fit(f"{line} --ntasks-per-node=28 --mem=1G")[0]["fits_now"]
    (option,) = fit(f"{line} --ntasks-per-node=32 --mem=1G")
    assert hours_until(option) == 2
    assert "room for all of --ntasks-per-node" in option["explanation"]
