import shlex
from dataclasses import replace

import pytest
from django.core.management import CommandError

from queues.scheduler.records import ShapeRecord
from queues.scheduler.settings import PolicyRecord, SchedulingRecord

SCRIPT = "#!/bin/bash\n#SBATCH -J train\n#SBATCH {}\n#SBATCH -t 10\npython train.py\n"


@pytest.fixture(autouse=True)
def two_nodes(slurm):
    policy = PolicyRecord(memory_per_cpu_mib=4096)
    slurm.about = replace(slurm.about, scheduling=SchedulingRecord(policy=policy))
    for name in ("g1", "g2"):
        slurm.add_node(name, gpus=8)


def test_a_near_miss_overrides_the_scripts_own_option(fit, hold):
    for node in ("g1", "g2"):
        hold(node, gpus=range(5))
    (option,) = fit(SCRIPT.format("--gres=gpu:h100:4"))
    (miss,) = (one for one in option["near_misses"] if one["change"].startswith("3 "))
    assert (miss["header"], option["header"]) == (None, None)
    assert "--gres=gpu:h100:3" in shlex.split(miss["flags"])


def test_a_typed_field_that_no_flag_can_carry_gives_a_header(fit, command):
    script = SCRIPT.format("--gpus=4")
    (option,) = fit(script, "--gpus=2")
    assert option["header"].split("\n") == [
        *("#SBATCH --partition=main", "#SBATCH --account=ml", "#SBATCH --qos=normal"),
        *("#SBATCH --job-name=train", "#SBATCH --time=00:10:00", "#SBATCH --gpus-per-node=2"),
    ]
    assert option["header"] in command("fit", f"--sbatch={script}", "--gpus=2")


def test_a_script_must_spell_its_gpu_as_the_cluster_does(fit):
    (option,) = fit(SCRIPT.format("--gres=gpu:H100:1"))
    assert option["verdict"] == "never"
    assert option["explanation"] == "Slurm knows no GPU type H100 here. Write h100."
    assert fit(SCRIPT.format("--gres=gpu:H100:1"), "--gpus=H100")[0]["fits_now"]


@pytest.mark.parametrize(("version", "verdict"), [("24.11.5", "now"), ("26.05.5", "never")])
def test_the_clusters_sbatch_decides(fit, slurm, version, verdict):
    slurm.about = replace(slurm.about, version=version)
    assert fit(SCRIPT.format("--gres=gpu:2 --gpus-per-node=2"))[0]["verdict"] == verdict


def test_a_typed_field_that_conflicts_with_the_script_is_refused(fit):
    with pytest.raises(CommandError, match="one a node"):
        fit(SCRIPT.format("--gpus=1"), "--nodes=2")


@pytest.mark.parametrize(("gpus", "starts"), [(10, True), (20, False)])
def test_a_job_that_may_spread_is_judged_on_any_number_of_nodes(why, slurm, gpus, starts):
    shape = ShapeRecord(max_nodes=1, may_spread=True, gpus=gpus, gpus_per="job", memory_mib=1024)
    reason = "None" if starts else "BadConstraints"
    job = slurm.add_job(priority=9, reason=reason, shape=shape, qos="normal")
    assert why(job)["will_start"] is starts


def test_a_job_that_may_not_spread_waits_for_one_node(why, slurm, hold):
    first, _ = hold("g1", hours=1, gpus=range(6)), hold("g2", hours=3, gpus=range(6))
    shape = ShapeRecord(max_nodes=1, may_spread=True, gpus=4, gpus_per="job", memory_mib=1024)
    job = slurm.add_job(priority=9, reason="Resources", shape=shape, qos="normal")
    (hindrance,) = why(job)["hindrances"]
    assert (hindrance["nodes"], hindrance["holder_ids"]) == (["g1"], [first.job_id])


@pytest.mark.parametrize(
    ("second", "verdict", "said"),
    [
        ("-n2", "unknown", "Alone, part 1: fits now; part 2: fits now."),
        ("--gres=gpu:9", "never", "Part 2: "),
    ],
)
def test_a_heterogeneous_job_is_judged_by_its_parts(fit, second, verdict, said):
    (option,) = fit(SCRIPT.format(f"--gres=gpu:1\n#SBATCH hetjob\n#SBATCH {second}"))
    assert (option["verdict"], option["header"]) == (verdict, None)
    assert said in option["explanation"]


def test_the_page_shows_the_header_and_the_lines_that_sbatch_ignores(collect, web):
    collect()
    script = SCRIPT.format("--mem-per-cpu=1G\n  #SBATCH -N 9")
    shown = web.get("/fit/", {"sbatch": script, "mem": "2G"}).text
    assert "#SBATCH --mem=2G" in shown
    assert "sbatch ignores “#SBATCH -N 9”" in shown
