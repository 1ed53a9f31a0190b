"""What Slurm refuses, starts or leaves waiting. tests/end_to_end/test_admission.py asks Slurm."""

from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from queues.backends.slurm.values import slurm_conf
from queues.scheduler.records import LicenseRecord, LimitRecord, QosRecord
from queues.scheduler.settings import PolicyRecord
from tests.support.fake import now

SETTINGS = {
    "DefMemPerCPU": "1000",
    "SelectTypeParameters": "CR_CORE_MEMORY",
    "EnforcePartLimits": "NO",
    "MaxArraySize": "1001",
    "GresTypes": "gpu",
}


@pytest.fixture
def configure(slurm):
    def configuring(version="26.05.5", enforces=(), **settings):
        scheduling = slurm_conf.scheduling({**SETTINGS, "SLURM_VERSION": version, **settings})
        enforces = (*slurm.about.enforces, *enforces)
        slurm.about = replace(
            slurm.about, version=version, scheduling=scheduling, enforces=enforces
        )

    return configuring


@pytest.fixture
def partition(slurm):
    def changing(**fields):
        slurm.all_partitions["main"] = replace(slurm.all_partitions["main"], **fields)

    return changing


@pytest.fixture(autouse=True)
def two_nodes(slurm, configure, partition):
    configure()
    partition(default_time_s=3600, max_time_s=4 * 3600)
    slurm.all_licenses = [LicenseRecord(name=n, total=10, free=10) for n in ("ansys", "matlab")]
    for name in ("g1", "g2"):
        slurm.add_node(name, gpus=4, threads_per_core=2, features=("x86",))


@pytest.fixture
def outcomes(fit):
    def asking(lines):
        options = {line: fit(line)[0] for line in lines}
        return {k: "refused" if one["is_refused"] else one["verdict"] for k, one in options.items()}

    return asking


def qos(*limits, **fields):
    records = (LimitRecord(name=n, resource=what, value=most, used=0) for n, what, most in limits)
    return QosRecord(name="normal", limits=tuple(records), **fields)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("-C 'x86|quantum'", "No node of alpha has the feature quantum."),
        ("--prefer=quantum", "No node of alpha has the feature quantum."),
        ("-x g9", "alpha has no node g9."),
        ("--gres=fpga:1", "alpha has no generic resource fpga."),
        ("-a 1001", "An array's indices end at 1,000 (MaxArraySize)"),
        ("-L ANSYS", "It needs 1 ANSYS licence, and alpha has none."),
        ("-L ansys:6,ansys:6", "It needs 12 ansys licences, and alpha has 10."),
        ("-L 'ansys:11|matlab'", "It needs 11 ansys licences"),
        ("--time-min=2:00:00", "more than the default time limit"),
        ("-t 6:00:00 --time-min=5:00:00", "Partition main allows 4 h"),
        ("--deadline=now+30minutes", "it cannot end by its deadline"),
        ("-d afterok:999999", "Slurm does not know that job"),
        ("-c 34", "no nodes for it"),
    ],
)
def test_what_sbatch_refuses_is_refused_with_its_reason(fit, line, said):
    (option,) = fit(line)
    assert (option["verdict"], option["is_refused"]) == ("never", True)
    assert said in option["explanation"]


def test_an_old_release_differs_on_dependencies_and_alternative_licences(outcomes, configure):
    lines = "-d afterok:999999", "-L 'ansys|matlab'"
    assert list(outcomes(lines).values()) == ["refused", "now"]
    configure("22.05.8")
    assert list(outcomes(lines).values()) == ["now", "refused"]


@pytest.mark.parametrize("enforced", ["NO", "ALL"])
def test_a_partitions_limits_refuse_only_where_enforced(outcomes, configure, partition, enforced):
    configure(EnforcePartLimits=enforced)
    partition(max_nodes=1)
    barred, shortened = ("never", "now") if enforced == "NO" else ("refused", "refused")
    expected = dict.fromkeys(("-t 5:00:00", "-N 2", "-N 1-2"), barred)
    expected["-t 5:00:00 --time-min=10"] = shortened
    assert outcomes(expected) == expected


CPU_MINUTES, DENY = ("MaxTRESMinsPJ", "cpu", 100), ("DenyOnLimit",)


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (qos(("MaxWallPJ", "", 30)), {"-n1": "never", "-t 60 --time-min=10": "never"}),
        (qos(("MaxWallPJ", "", 30), flags=DENY), {"-n1": "refused", "-t 30": "now"}),
        (
            qos(("MaxWallPJ", "", 30), usage_factor=2, flags=("UsageFactorSafe",)),
            {"-t 15": "now", "-t 20": "never"},
        ),
        (
            qos(CPU_MINUTES, usage_factor=2),
            {"-c2 -t 50": "now", "-t 60": "never", "-c2 -t 60 --time-min=10": "now"},
        ),
        (qos(CPU_MINUTES, flags=DENY), {"-c2 -t 60 --time-min=10": "refused"}),
        (qos(("GrpTRESMins", "cpu", 100)), {"-c2 -t 60": "now"}),
        (qos(("GrpTRESMins", "cpu", 100), flags=DENY), {"-c2 -t 60": "refused"}),
        (qos(("GrpTRESMins", "gres/gpu", 0)), {"-n1": "now", "-G 1": "never"}),
        (qos(("MaxTRESPJ", "cpu", 3), flags=DENY), {"-c 3": "never", "-c 4": "refused"}),
        (qos(("MaxTRESPJ", "cpu", 16)), {"-n 2 --exclusive": "never"}),
        (qos(("MaxTRESPJ", "node", 1)), {"-N 1-2": "now", "-N 2": "never", "-n 50": "refused"}),
        (qos(("MinTRESPJ", "gres/gpu", 1)), {"-n 4": "never", "-G 1": "now"}),
        (qos(("MaxTRESPJ", "gres/gpu:h100", 1)), {"-G 2": "now", "-G h100:2": "never"}),
        (qos(("MaxTRESRunMinsPU", "cpu", 100)), {"-c2 -t 50": "now", "-c2 -t 60": "never"}),
        (qos(("MaxSubmitJobsPU", "", 2)), {"-a 1-2": "now", "-a 1-5": "refused"}),
        (qos(flags=("RequiresReservation",)), {"-n1": "refused"}),
    ],
)
def test_each_limit_acts_as_in_slurm(outcomes, slurm, record, expected):
    slurm.qos[0] = record
    assert outcomes(expected) == expected


def test_a_job_without_any_time_limit_gets_its_qoss(outcomes, slurm, partition, configure):
    partition(default_time_s=None)
    for record, verdict in [
        (qos(("MaxWallPJ", "", 30)), "now"),
        (qos(("MaxWallPJ", "", 600)), "never"),
        (qos(CPU_MINUTES, flags=DENY), "now"),
        (qos(("MaxTRESMinsPJ", "cpu", 10**6)), "never"),
    ]:
        slurm.qos[0] = record
        assert outcomes(["-c 2"]) == {"-c 2": verdict}, record


@pytest.mark.parametrize(
    ("flag", "verdicts"),
    [("", ["never"] * 2), ("MAX_TRES", ["now"] * 2), ("MAX_TRES_GRES", ["now", "never"])],
)
def test_billing_follows_the_priority_flags(outcomes, slurm, configure, partition, flag, verdicts):
    configure(PriorityFlags=flag)
    partition(policy=PolicyRecord(billing=(("cpu", 1), ("mem", 1 / 1024), ("gres/gpu", 10))))
    slurm.qos[0] = qos(("MaxTRESPJ", "billing", 25))
    assert list(outcomes(["-G 2 -c 4 --mem=4G", "-G 2 -n 8 --mem=1G"]).values()) == verdicts


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [({}, "unknown"), ({"flags": ("NoDecay",)}, "never"), ({"usage_factor": 0}, "now")],
)
def test_a_spent_budget_holds_a_job_as_its_qos_says(fit, slurm, fields, verdict):
    slurm.about = replace(slurm.about, usage_half_life_s=86400)
    spent = LimitRecord(name="GrpTRESMins", resource="gres/gpu", value=600, used=600)
    slurm.qos[0] = QosRecord(name="normal", limits=(spent,), **fields)
    assert (fit("-G 1")[0]["verdict"], fit("-c 2")[0]["verdict"]) == (verdict, "now")


def test_a_limit_in_a_partition_whose_name_accounting_lowers_is_counted(fit, slurm, hold):
    slurm.add_partition("BIGMEM")
    slurm.add_node("b1", partitions=("BIGMEM",))
    cap = LimitRecord(name="GrpTRES", resource="cpu", value=8)
    slurm.add_association("ml", partition="bigmem", limits=(cap,))
    hold("b1", user="ines", partition="BIGMEM", cpus=6)
    verdicts = [fit(f"-p BIGMEM -c {cpus}")[0]["verdict"] for cpus in (2, 4, 10)]
    assert verdicts == ["now", "later", "never"]


def test_a_new_job_waits_as_its_own_options_say(fit, slurm, hold):
    running, failed = (
        hold("g1", hours=3, user="ines"),
        slurm.add_job(state="FAILED", ended_at=now()),
    )

    def hours(line):
        starts = datetime.fromisoformat(fit(line)[0]["starts_by"])
        return round((starts - now()) / timedelta(hours=1))

    assert (hours("-b now+2hours"), hours(f"-d afterok:{running.job_id}")) == (2, 3)
    assert hours("-d singleton -J train") == 3
    expected = {
        "-H": "unknown",
        "-d singleton -J other": "now",
        f"-d after:{running.job_id}": "now",
        f"-d afterok:{failed.job_id}": "never",
        f"-d 'afterok:{failed.job_id}?afternotok:{failed.job_id}'": "now",
        f"-d afterany:{running.job_id} --deadline=now+2hours": "unknown",
    }
    assert {line: fit(line)[0]["verdict"] for line in expected} == expected


def test_reserved_licences_are_kept_from_a_job_that_would_overlap(fit, slurm):
    slurm.add_reservation("lic", "", starts_in_h=2, lasts_h=1, users=("bob",), licenses="ansys:8")
    assert fit("-L ansys:3 -t 20")[0]["verdict"] == "now"
    assert fit("-L 'ansys:3|matlab' -t 200")[0]["verdict"] == "now"
    (option,) = fit("-L ansys:3 -t 200")
    assert option["verdict"] == "later"
    assert "reservation lic keeps 8 of 10" in option["explanation"]


def test_a_limit_whose_use_or_size_is_not_told_gives_no_confident_verdict(fit, slurm):
    for fields, said in [({}, "is not known"), ({"is_percent": True}, "has not told")]:
        budget = LimitRecord(name="GrpTRESMins", resource="gres/gpu", value=60, **fields)
        slurm.qos[0] = QosRecord(name="normal", limits=(budget,))
        assert fit("-c 2")[0]["verdict"] == "now"
        (option,) = fit("-G 1")
        assert option["verdict"] == "unknown"
        assert said in option["explanation"]


def test_a_setting_that_is_not_modelled_is_named_only_where_it_could_matter(fit, configure):
    configure(TopologyPlugin="topology/ring")
    assert fit("-N 1")[0]["verdict"] == "now"
    (option,) = fit("-N 2")
    assert option["verdict"] == "unknown"
    assert "this cluster's TopologyPlugin=topology/ring" in option["explanation"]


@pytest.mark.parametrize(
    ("parameter", "waiting"),
    [
        ("assoc_limit_stop", {"reason": "AssocGrpCpuLimit"}),
        ("bf_licenses", {"reason": "Licenses", "licenses": "ansys:10"}),
    ],
)
def test_a_job_that_would_otherwise_be_passed_over_may_keep_the_room(
    fit, configure, slurm, parameter, waiting
):
    configure(SchedulerParameters=parameter)
    assert fit("-L ansys:1")[0]["verdict"] == "now"
    slurm.add_job(user="bob", priority=9, **waiting)
    (option,) = fit("-L ansys:1")
    assert option["verdict"] == "unknown"
    assert parameter in option["explanation"]
    configure()
    assert fit("-L ansys:1")[0]["verdict"] == "now"


def test_a_word_or_flag_of_a_later_release_is_named(fit, configure, slurm):
    configure(SchedulerParameters="bf_continue,bf_novel=3")
    slurm.qos[0] = qos(flags=("Novel",))
    explanation = fit("-N 1")[0]["explanation"]
    assert "SchedulerParameters=bf_novel, the QOS's Flags=Novel" in explanation
    assert fit("-c 99")[0]["verdict"] == "never"


def test_a_list_that_sbatch_refuses_as_a_whole_is_pointed_out(fit, slurm):
    slurm.add_partition("booked", needs_reservation=True)
    assert "only jobs that name a reservation" in fit("-p main,booked")[0]["notes"][-1]
    assert "QOS other cannot be used" in fit("-p main -q normal,other")[0]["notes"][-1]


def test_a_job_too_large_for_its_reservation_is_queued(fit, slurm):
    slurm.add_reservation("course", "g1", users=("ines",))
    (option,) = fit("--reservation=course -N 2")
    assert (option["verdict"], option["is_refused"]) == ("never", False)


def test_a_whole_node_may_come_with_gpus_that_are_over_a_limit(fit, slurm):
    slurm.add_node("c1", cpus=16)
    slurm.qos[0] = qos(("MaxTRESPU", "gres/gpu", 1))
    (option,) = fit("--exclusive")
    assert option["verdict"] == "unknown"
    assert "allows 1 GPU per user" in option["explanation"]
    assert fit("--exclusive -w c1")[0]["verdict"] == "now"
    assert fit("--exclusive -N 2")[0]["verdict"] == "never"


def test_a_job_that_is_held_at_once_is_queued_whatever_it_asks_for(outcomes, slurm, hold):
    assert outcomes(["-c 34", "-c 34 -H"]) == {"-c 34": "refused", "-c 34 -H": "never"}
    slurm.qos[0] = qos(("GrpJobs", "", 1))
    hold("g1")
    assert outcomes(["-c 34"]) == {"-c 34": "never"}


def test_a_closed_partition_with_an_alternate_does_not_refuse(outcomes, partition):
    partition(state="DRAIN")
    assert outcomes(["-n1"]) == {"-n1": "refused"}
    partition(policy=slurm_conf.policy({"Alternate": "other"}))
    assert outcomes(["-n1"]) == {"-n1": "unknown"}


def test_a_deadline_that_leaves_no_time_to_wait_is_neither_promised_nor_ruled_out(fit):
    (option,) = fit("-t 30 --deadline=now+30minutes")
    assert option["verdict"] == "unknown"
    assert "does not leave it a second to wait" in option["explanation"]


@pytest.mark.parametrize(("version", "outcome"), [("24.11.5", "refused"), ("26.05.5", "never")])
def test_a_total_of_gpus_on_more_nodes_than_a_limit_allows(
    outcomes, configure, limit, version, outcome
):
    configure(version)
    limit("MaxTRESPU", 1, "node")
    assert outcomes(["--gpus=8", "-n64"]) == {"--gpus=8": outcome, "-n64": "refused"}


def test_a_job_over_max_nodes_is_queued_if_fewer_nodes_would_do(outcomes, configure, partition):
    configure("24.11.5")
    partition(max_nodes=1)
    assert outcomes(["-N3", "-N2 -c99"]) == {"-N3": "never", "-N2 -c99": "refused"}


def test_a_cluster_without_gpus_takes_no_cpus_per_gpu(outcomes, configure):
    configure("22.05.8", GresTypes="(null)")
    assert outcomes(["--cpus-per-gpu=2"]) == {"--cpus-per-gpu=2": "refused"}


def test_a_denied_account_is_queued_and_no_qos_is_blamed(fit, slurm, partition):
    slurm.add_partition("open")
    partition(deny_accounts=("ml",))
    (option,) = fit("-p main -A ml")
    assert (option["verdict"], option["is_refused"]) == ("never", False)
    assert option["explanation"] == "Partition main does not take account ml."


def test_cpus_per_gpu_can_mislead_slurm(fit, hold):
    assert fit("-N1 --gpus=3 --cpus-per-gpu=2")[0]["verdict"] == "now"
    assert fit("-N1 --gpus=1 --cpus-per-gpu=2 --mincpus=4")[0]["verdict"] == "unknown"
    hold("g1", gpus=range(3))
    assert fit("-N1 --gpus=3")[0]["verdict"] == "now"
    assert fit("-N1 --gpus=3 --cpus-per-gpu=2")[0]["verdict"] == "unknown"


def test_a_job_under_min_nodes_is_queued_whatever_else_it_lacks(outcomes, partition):
    partition(min_nodes=2)
    assert outcomes(["-N1 -c99"]) == {"-N1 -c99": "never"}


def test_gpus_per_task_are_not_judged_once_max_mem_per_cpu_changes_the_tasks(fit, configure):
    configure(MaxMemPerCPU="8000")
    assert fit("-n8 --gpus-per-task=1 -c5 --mem=30G")[0]["verdict"] == "now"
    assert fit("-n8 --gpus-per-task=1 -c5 --mem=46G")[0]["verdict"] == "unknown"


@pytest.mark.parametrize(
    ("version", "line"),
    [
        ("22.05.8", "-n8 --cpus-per-gpu=2"),
        ("26.05.5", "-n1 --ntasks-per-node=8"),
        ("26.05.5", "--gpus=6 --ntasks-per-gpu=2 --gres-flags=enforce-binding"),
    ],
)
def test_what_slurm_only_sometimes_takes_is_not_promised(outcomes, configure, version, line):
    configure(version)
    assert outcomes([line]) == {line: "unknown"}


def test_without_backfill_a_job_whose_time_min_fits_is_queued_for_good(outcomes, configure):
    configure(SchedulerType="sched/builtin")
    lines = {"-t 8:00:00 --time-min=120": "never", "-t 8:00:00 --time-min=300": "refused"}
    assert outcomes(lines) == lines
