from dataclasses import replace

import pytest

from queues.backends.slurm.text import placements
from tests.support.fake import FakeSlurm

MARK = "~a1f3a1f3~"


@pytest.fixture
def jobs():
    slurm = FakeSlurm()
    first = slurm.add_job(job_id=1, nodelist="n1", tres="cpu=4,gres/gpu=1")
    return [first, replace(first, job_id=2), replace(first, job_id=3)]


def record(job, gpu, name="train", comment="", mark=MARK, cpu_ids="0-3"):
    return (
        f"JobId={job.job_id} JobName={name} UserId=ines(1) "
        f"SubmitTime={mark}{int(job.submitted_at.timestamp())} NodeList=n1 JOB_GRES=gpu:1   "
        f"Nodes=n1 CPU_IDs={cpu_ids} Mem=100 GRES=gpu:1(IDX:{gpu}) "
        f"MinCPUsNode=1 Comment={comment}\n"
    )


def gpus_of(text, jobs):
    found = placements.parse_all(text.encode(), MARK, jobs)
    return {job_id: placed[0].gpu_indices[0] for job_id, placed in found.items()}


@pytest.mark.parametrize("field", ["name", "comment"])
@pytest.mark.parametrize("victim", [0, 2])
def test_a_forged_record_never_changes_another_job(jobs, field, victim):
    forged = "x\n" + record(jobs[victim], 7, mark="~00000000~")
    text = record(jobs[0], 0) + record(jobs[1], 1, **{field: forged}) + record(jobs[2], 2)
    assert gpus_of(text, jobs).items() <= {1: 0, 2: 1, 3: 2}.items()


@pytest.mark.parametrize("field", ["name", "comment"])
def test_a_job_cannot_claim_other_gpus_for_itself(jobs, field):
    forged = "x JOB_GRES=gpu:1 Nodes=n1 CPU_IDs=0-3 Mem=1 GRES=gpu:1(IDX:7) MinCPUsNode=1"
    assert gpus_of(record(jobs[0], 0, **{field: forged}), jobs) == {1: 0}


def test_a_doubtful_job_is_believed_when_read_alone(jobs):
    text = record(jobs[1], 1, name="x\n" + record(jobs[0], 7, mark=""))
    assert gpus_of(text, jobs) == {}
    assert placements.parse_one(text.encode(), MARK, jobs[1])[0].gpu_indices == (1,)


@pytest.mark.parametrize("change", [{"nodelist": "n2"}, {"tres": "gres/gpu=2"}])
def test_a_placement_that_disagrees_with_squeue_is_left_out(jobs, change):
    assert gpus_of(record(jobs[0], 0), [replace(jobs[0], **change)]) == {}


def test_threads_are_not_counted_where_slurm_counts_cores(jobs):
    assert (
        placements.parse_one(record(jobs[0], 0, cpu_ids="0-7").encode(), MARK, jobs[0])[0].cpus == 4
    )


def test_memory_that_cannot_be_stored_is_left_out(jobs):
    assert gpus_of(record(jobs[0], 0).replace("Mem=100", f"Mem={2**63}"), jobs) == {}
