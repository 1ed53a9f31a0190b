from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from queues.collector.history_settings import HistorySettings
from queues.limits.budget import Budget
from queues.models import Grant
from queues.scheduler.records import LimitRecord, QosRecord
from tests.support.fake import now

URL = "/clusters/alpha/allocations/"


def limit(name, value, resource="", **more):
    return LimitRecord(name=name, resource=resource, value=value, **more)


def gpus(name, value, **more):
    return limit(name, value, "gres/gpu", **more)


@pytest.fixture
def look(slurm, collect, visit):
    slurm.associations.clear()

    def looking(path=URL):
        collect()
        return visit(path)

    return looking


@pytest.mark.parametrize(
    ("flags", "holds"), [((), "QOS of-partition 0 of 16"), (("OverPartQOS",), "QOS normal 3 of 4")]
)
def test_the_first_limit_that_is_set_wins_not_the_smallest(slurm, look, flags, holds):
    slurm.add_partition("main", qos="of-partition")
    slurm.add_association("ml")
    slurm.qos = [
        QosRecord(
            name="normal",
            flags=flags,
            limits=(gpus("MaxTRESPU", 4, used_by=(("bob", 1), ("ines", 3))),),
        ),
        QosRecord(name="of-partition", limits=(gpus("MaxTRESPU", 16),)),
    ]
    assert look().all("#topic-gpus li") == [f"GPUs per user · {holds}"]


def test_a_qos_displaces_the_associations_limit_of_the_same_kind(slurm, look):
    slurm.add_association("ml", qos=("normal", "high"), limits=(limit("MaxJobs", 2, used=1),))
    slurm.qos.append(QosRecord(name="high", limits=(limit("MaxJobsPU", 10),)))
    assert look().all("#topic-running-jobs li") == ["Running jobs · ines in ml 1 of 2"]
    page = look(URL + "?qos=high")
    assert page.all("#topic-running-jobs li") == ["Running jobs per user · QOS high 0 of 10"]
    assert "Running jobs 2 (ines in ml)" in page.text("#overridden")


def test_group_limits_hold_at_every_level_and_defaults_do_not(slurm, look):
    slurm.add_account("research", limits=(gpus("GrpTRES", 32, used=18), gpus("MaxTRESPJ", 1)))
    slurm.add_account("ml", "research", limits=(gpus("GrpTRES", 64, used=10),))
    slurm.add_association("ml", ancestors=("root", "research"), gpus_in_use=6)
    page = look()
    assert page.all("#topic-gpus li") == [
        "GPUs at once · account ml 10 of 64",
        "GPUs at once · account research 18 of 32",
    ]
    assert "mine in ml: 6" in page.text("#topic-gpus")
    assert page.all("#topic-memory li") == ["No limit."]


@pytest.mark.parametrize(
    ("minutes", "flags", "holds"),
    [
        (30, (), "QOS normal 30 min"),
        (600, (), "partition main 1 h"),
        (600, ("PartitionTimeLimit",), "QOS normal 10 h"),
    ],
)
def test_the_partitions_time_limit_caps_unless_it_is_lifted(slurm, look, minutes, flags, holds):
    slurm.add_partition("main", max_time_s=3600)
    slurm.add_association("ml")
    slurm.qos = [QosRecord(name="normal", flags=flags, limits=(limit("MaxWallPJ", minutes),))]
    assert look().all("#topic-time li") == [f"Time per job · {holds}"]


@pytest.mark.parametrize(
    ("mode", "quota"),
    [
        ("gpu", "GPUs at once · ines in ml 6 of 8"),
        ("memory", "Memory at once · ines in ml 0 MiB of 1 TiB"),
    ],
)
def test_the_quota_beside_the_map_matches_its_mode(slurm, look, mode, quota):
    slurm.add_node("n1", gpus=1)
    slurm.add_association(
        "ml", limits=(gpus("GrpTRES", 8, used=6), limit("GrpTRES", 1 << 20, "mem", used=0))
    )
    assert look(f"/clusters/alpha/?mode={mode}").all("#my-quotas li") == [quota]


def test_fair_share_is_told_in_words(slurm, look):
    slurm.add_association("root", user="", ancestors=(), raw_usage=1000)
    slurm.add_account("ml", shares=20, level_shares=100, raw_usage=900)
    slurm.add_association("ml", fair_share=0.1, shares=1, level_shares=2, raw_usage=90)
    page = look()
    assert page.column("Fair share", "#account-table") == [
        "",
        "Over its share",
        "Low: goes behind most",
    ]
    assert page.column("Shares", "#account-table") == ["parent’s", "20", "1"]
    assert page.column("Part of usage", "#account-table") == ["", "90%", "10%"]


def test_a_budget_burns_down_to_its_date_and_shows_its_members(slurm, look, wait):
    for day in range(3):
        slurm.associations.clear()
        used = 6000 * (day + 1)
        slurm.add_account("ml", limits=(gpus("GrpTRESMins", 63_000, used=used, committed=3000),))
        slurm.add_association("ml", minutes_used=(("gres/gpu", 6000),))
        slurm.add_association("ml", user="bob", minutes_used=(("gres/gpu", used - 6000),))
        page = look()
        wait(days=1 if day < 2 else 0)
    assert page.all(".amounts dd") == ["1,050", "300", "50", "700"]
    assert "in 7 d" in page.text("#budgets")
    assert "It is not enforced" not in page.text("#budgets")
    detail = look(page.link("#budgets h3 a"))
    assert detail.all("#members li") == ["bob200", "ines100"]
    assert detail.attributes(".tip", "aria-label")[0].endswith("950 GPU-hours unspent")


def test_a_budget_that_was_read_once_is_dated_by_what_is_held_now(slurm, look):
    minutes = gpus("GrpTRESMins", 60 * 1000, used=60 * 16)
    slurm.add_account("ml", gpus_in_use=4, limits=(minutes,))
    slurm.add_association("ml")
    told = look().text("#budgets .help")
    assert told.startswith("If jobs went on holding as much as now, it would run out")
    assert "in 10 d" in told


def budget(*used, allocated=1000, half_life_days=0):
    course = [(now() + timedelta(days=day), hours) for day, hours in enumerate(used)]
    return Budget("", "", "cpu", allocated, used[-1], 0, course, half_life_days * 86400)


def days_left(one):
    return one.runs_out_at and (one.runs_out_at - one.history[-1][0]) / timedelta(days=1)


def test_decay_is_taken_into_the_pace_and_the_forecast():
    # Steady use that tends to 800 hours, with a half-life of a day.
    assert days_left(budget(0, 400, 600, half_life_days=1)) is None
    assert days_left(budget(0, 400, 600, half_life_days=1, allocated=750)) == pytest.approx(
        2, abs=0.01
    )


def test_a_reset_starts_the_pace_afresh_and_one_reading_has_none():
    assert days_left(budget(100, 900, 0, 100)) == pytest.approx(9, abs=0.01)
    assert not budget(500).has_pace


def test_a_grant_is_charged_from_the_history_of_its_accounts_within_its_period(
    cluster, slurm, look, settings
):
    settings.HISTORY = HistorySettings(everyone=True)
    slurm.add_account("ml")
    slurm.add_account("vision", "ml")
    slurm.add_association("ml")
    first = timezone.now().date() - timedelta(days=5)
    grant = Grant.objects.create(
        cluster=cluster,
        account="ml",
        hours=1000,
        resource="gres/gpu",
        first_day=first,
        last_day=first + timedelta(days=300),
    )
    start = grant.period[0] - timedelta(hours=6)
    straddling = {
        "started_at": start,
        "submitted_at": start,
        "ended_at": start + timedelta(hours=16),
    }
    slurm.add_past_job(account="vision", user="bob", gpus=4, ran_s=16 * 3600, **straddling)
    slurm.add_past_job(account="physics", gpus=8)
    slurm.add_node("n1", gpus=8)
    slurm.add_job(on="n1", gpu_indices=range(6))
    page = look()
    assert page.all(".amounts dd") == ["1,000", "40", "12", "948"]
    assert "Slurm does not enforce it" in page.text("#budgets")
    assert look(page.link("#budgets h3 a")).all("#members li")[0] == "bob40"


def test_a_limit_factor_scales_the_associations_limits(slurm, look):
    slurm.add_association("ml", limits=(gpus("GrpTRES", 8, used=8),))
    slurm.qos = [QosRecord(name="normal", limit_factor=2)]
    assert look().all("#topic-gpus li") == ["GPUs at once · ines in ml (× 2 by QOS) 8 of 16"]


def test_where_slurm_counts_nothing_use_is_unknown_and_not_zero(slurm, look):
    slurm.about = replace(slurm.about, enforces=("associations",))
    slurm.add_association("ml", gpus_in_use=0, limits=(gpus("GrpTRES", 8, used=0),))
    assert look().text("#topic-gpus") == "GPUsall mine in ml: unknown GPUs at once · ines in ml 8"
