"""An action meets a job as it is when it runs, and its page says what came of it."""

from datetime import timedelta

import pytest

from queues.backends.demo.backend import DemoBackend
from queues.collector import cycle
from queues.scheduler.backend import BackendError, Unreachable
from tests.queues.web.action_outcomes.steps import finish, said, start, states
from tests.support.confirming import Question
from tests.support.fake import now


@pytest.mark.parametrize(("query", "state"), [("state=waiting", "RUNNING"), ("", "CANCELLED")])
def test_a_plain_job_that_starts_is_spared_if_waiting_ones_were_meant(
    slurm, ask, meanwhile, query, state
):
    slurm.add_job(job_id=1, priority=5)
    question = ask("cancel", query)
    assert ("running by then is stopped" in question.page.text()) == (state == "CANCELLED")
    meanwhile(lambda: start(slurm, 1))
    question.confirm()
    assert states(slurm) == {"1": state}


def test_cancelling_what_runs_spares_a_job_that_was_requeued(slurm, ask, meanwhile):
    slurm.add_job(job_id=1, on="n1")
    question = ask("cancel", "state=running")
    meanwhile(lambda: slurm.requeue(1))
    assert said(question.confirm()) == "It is no longer running, and was not cancelled."
    assert states(slurm) == {"1": "PENDING"}


def test_a_job_that_was_requeued_is_still_the_job_to_cancel(slurm, ask, meanwhile):
    slurm.add_job(job_id=1, on="n1")
    question = ask("cancel")
    meanwhile(lambda: slurm.requeue(1))
    assert (question.confirm().text("h1"), states(slurm)) == ("Cancel: done", {"1": "CANCELLED"})


def test_a_job_that_has_started_is_not_held(slurm, ask, meanwhile):
    slurm.add_job(job_id=1, priority=5)
    question = ask("hold")
    meanwhile(lambda: start(slurm, 1))
    answer = question.confirm()
    assert (answer.text("h1"), said(answer)) == (
        "Hold: not done",
        "It has started, and was not held.",
    )
    assert slurm.all_jobs[1].priority > 0


def test_a_job_that_has_finished_is_not_run_again(slurm, ask, meanwhile):
    slurm.add_job(job_id=1, on="n1")
    question = ask("requeue")
    meanwhile(lambda: finish(slurm, 1))
    assert said(question.confirm()) == "It has ended, and was not requeued."
    assert states(slurm) == {"1": "COMPLETED"}


def test_a_job_that_has_finished_is_not_said_to_be_cancelled(slurm, ask, meanwhile):
    slurm.add_job(job_id=1, on="n1")
    question = ask("cancel")
    meanwhile(lambda: finish(slurm, 1))
    assert said(question.confirm()) == "It has ended, and was not cancelled."


def test_the_next_run_of_a_job_is_not_requeued(slurm, ask):
    slurm.add_job(job_id=1, on="n1")
    question = ask("requeue")
    slurm.requeue(1)
    start(slurm, 1)
    assert (said(question.confirm()), slurm.acted) == ("It has already been requeued.", [])


@pytest.mark.parametrize("verb", ["cancel", "hold"])
@pytest.mark.parametrize("other", [{"user": "bob"}, {"submitted_at": now() + timedelta(days=1)}])
def test_a_job_that_has_taken_over_the_id_is_left_alone(slurm, ask, verb, other):
    slurm.add_job(job_id=1, priority=5)
    question = ask(verb)
    slurm.change_job(1, **other)
    assert said(question.confirm()).startswith("Its id is now another job’s")
    assert slurm.acted == []


def test_each_job_of_a_selection_gets_its_own_answer(slurm, ask, collect):
    for job_id in (1, 2, 3):
        slurm.add_job(job_id=job_id, reason="JobHeldUser")
    question = ask("release")
    slurm.change_job(2, priority=5, reason="")
    slurm.forget_job(3)
    collect()
    answer = question.confirm()
    assert answer.text("h1") == "Release: 1 of 3 done"
    assert sorted(answer.all("#answers .whole")) == [
        "It has left the queue, and was not released.",
        "It is not held.",
        "It was released.",
    ]


def test_nothing_is_sent_if_the_job_cannot_be_read_first(slurm, ask):
    slurm.add_job()
    question = ask("cancel")
    slurm.failures["queued"] = Unreachable("Socket timed out.")
    assert (question.confirm().text("h1"), slurm.acted) == ("Cancel: not sent", [])


def test_it_is_not_confirmed_if_the_job_cannot_be_read_afterwards(slurm, ask):
    slurm.add_job(priority=5)
    question = ask("hold")
    slurm.at_the_last_moment.append(lambda: slurm.failures.update(queued=BackendError("No.")))
    assert question.confirm().text("h1") == "Hold: not confirmed"


def test_every_verb_works_on_the_demo(add_cluster, tmp_path, web, workers):
    backend = DemoBackend(state_dir=tmp_path, run_jobs=False, seed=1, clock=lambda: 1_800_000_000)
    demo = add_cluster("demo", backend)
    for verb, state in (
        *(("hold", "waiting"), ("release", "waiting")),
        *(("cancel", "waiting"), ("requeue", "running")),
    ):
        cycle.collect(demo, ["settings", "partitions", "nodes", "jobs"])
        answer = Question.from_list(web, workers, verb, f"state={state}").confirm()
        assert answer.text("h1") == f"{verb.capitalize()}: done"
