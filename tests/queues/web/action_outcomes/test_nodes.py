"""Draining and resuming meet a node as it is when they run."""

from dataclasses import replace

import pytest

from queues.scheduler.backend import Denied
from tests.queues.web.action_outcomes.steps import said
from tests.support.confirming import Question


@pytest.fixture
def resuming(slurm, collect, web, workers):
    slurm.add_node("n1", flags=("DRAIN",), reason="fan  2")
    collect()
    return Question(web, workers, "/clusters/alpha/change/resume/n1/")


def test_an_admin_who_is_none_in_slurm_is_told_what_to_do(slurm, resuming):
    slurm.failures["act"] = Denied("slurm_update error: Invalid user id")
    assert said(resuming.confirm(reason="fixed")).endswith(
        "sacctmgr modify user ines set AdminLevel=Administrator"
    )


def test_a_node_that_has_a_new_fault_is_not_resumed(slurm, resuming, collect):
    slurm.all_nodes["n1"] = replace(slurm.all_nodes["n1"], reason="ECC errors")
    collect()
    assert said(resuming.confirm(reason="fan fixed")).endswith("The reason is now: ECC errors")
    assert slurm.acted == []


def test_draining_does_not_overwrite_a_reason_that_was_not_shown(slurm, collect, web, workers):
    collect()
    question = Question(web, workers, "/clusters/alpha/change/drain/n1/")
    slurm.add_node("n1", flags=("DRAIN",), reason="ECC errors")
    assert (question.confirm(reason="slow").text("h1"), slurm.acted) == ("Drain: not done", [])


def test_a_node_that_another_has_resumed_is_said_to_be_in_service(slurm, resuming):
    slurm.add_node("n1")
    assert said(resuming.confirm(reason="fixed")) == "It is already in service."


def test_back_after_resuming_shows_what_was_done(slurm, resuming, collect):
    resuming.confirm(reason="fixed")
    slurm.add_node("n1")
    collect()
    assert (resuming.back().text("h1"), slurm.acted) == ("Resume: done", ["resume n1 fixed"])
