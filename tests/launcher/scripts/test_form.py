"""From choosing a script to its job's page."""

import io
import json
from dataclasses import replace

import pytest

from launcher import tasks
from launcher.models import ScriptSubmission
from launcher.scripts import submissions
from launcher.scripts.plan import ScriptRequest
from queues.models import AuditEntry
from queues.scheduler.backend import NotConnected
from queues.scheduler.submissions import Outcome, SubmitResult
from tests.launcher.scripts.conftest import FORM, SCRIPT, typed_in
from tests.support.api import Api

OPEN = f"{FORM}?path=~/proj/go.sh"


def test_only_what_was_changed_goes_as_a_flag_and_a_double_click_submits_once(
    slurm, script, home, follow, press
):
    page = follow(OPEN)
    assert page.text("#verdict").startswith("Fits now")
    for _ in range(2):
        job = press(page, action="submit", arguments="'a b' ~/x '~'", **{"option-mem": "8 gb"})
    (call,) = slurm.sbatch_calls
    assert (call.path, call.folder, call.copy) == (str(script), str(script.parent), None)
    assert (call.flags, call.arguments) == (["--mem=8G"], ("a b", f"{home}/x", "~"))
    assert job.response.request["PATH_INFO"] == "/clusters/alpha/jobs/101/"
    assert AuditEntry.objects.get(action="submit").target == "101"


def test_a_field_that_was_not_changed_follows_an_edit_of_the_file(script, follow, press, wait):
    page = press(follow(OPEN), **{"option-time": "2h"})
    script.write_text(SCRIPT.replace("4G", "6G"))
    wait(seconds=1)
    typed = typed_in(press(page))
    assert (typed["option-mem"], typed["option-time"]) == ("6G", "2h")


def test_a_near_miss_is_one_click(follow, press):
    page = follow(f"{OPEN}&flags=--gpus-per-node=6")
    assert page.all(".near button") == ["4 GPUs instead of 6 GPUs"]
    page = press(page, change=page.attributes(".near button", "value")[0])
    assert page.text("#command").endswith("sbatch --gres=gpu:4 go.sh")
    assert page.text("#verdict").startswith("Fits now")


def test_the_answer_is_for_the_default_partition_and_a_better_one_is_offered(
    slurm, collect, follow
):
    slurm.add_partition("big")
    slurm.add_node("n2", gpus=8, partitions=("big",))
    collect()
    page = follow(f"{OPEN}&flags=--gres=gpu:8")
    assert "in main" in page.text("#verdict")
    assert {"partition": "big"} in map(json.loads, page.attributes(".near button", "value"))


def test_a_bad_value_or_a_refusal_loses_nothing(slurm, follow, press):
    page = press(follow(OPEN), action="submit", arguments="x", **{"option-mem": "64"})
    assert page.text("#preview [role=alert]") == "Memory per node: Add a unit: 64 MB or 64 GB?"
    slurm.receipts.append((SubmitResult(outcome=Outcome.REJECTED, message="<No>"), False))
    page = press(page, action="submit", **{"option-mem": "64 MB"})
    assert page.text("#refusal") == "Nothing was submitted.<No>"
    assert (typed_in(page)["arguments"], typed_in(page)["option-mem"]) == ("x", "64 MB")
    press(page, action="submit")
    assert len(slurm.sbatch_calls) == 2


def test_an_uploaded_script_runs_in_the_chosen_folder(slurm, script, follow, press):
    upload = io.BytesIO(b"\xef\xbb\xbf" + SCRIPT.replace("\n", "\r\n").encode())
    upload.name = "mine.sh"
    page = press(follow(f"{FORM}?paste=1&folder=proj"), upload=upload)
    assert typed_in(page)["option-mem"] == "4G"
    press(page, action="submit")
    (call,) = slurm.sbatch_calls
    assert (call.copy, call.path, call.folder) == (SCRIPT.encode(), "mine.sh", str(script.parent))


def test_a_pinned_script_comes_back_with_its_changes_but_not_its_dependency(follow, press, web):
    press(follow(f"{OPEN}&flags=-d afterok:5 -c 2"), action="submit")
    web.post(follow("/submit/").attributes("#recent form", "action")[0], {"pinned": "yes"})
    again = follow(follow("/submit/").link("#pinned li > span:first-child a"))
    assert again.text("#command").endswith("sbatch --cpus-per-task=2 go.sh")


def test_fit_leads_to_the_form_with_its_flags(follow):
    chooser = follow(follow("/fit/?gpus=3").link("#submit-1"))
    assert "--gpus-per-node=3" in chooser.text("#with-flags")


@pytest.fixture
def post(script, owner, workers):
    api = Api(owner)

    def posting(status=202, key="key", **body):
        with workers():
            body = {"path": "proj/go.sh", **body}
            return api.post("/clusters/alpha/jobs", status, body, **{"Idempotency-Key": key})

    return posting


def test_a_key_submits_once_and_for_one_request(slurm, post):
    post(options={"mem": "5G", "exclusive": True, "nice": 0})
    assert post(200, options={"nice": 0, "mem": "5G", "exclusive": True})["job_id"] == 101
    post(409, options={"mem": "6G"})
    (call,) = slurm.sbatch_calls
    assert sorted(call.flags) == ["--exclusive", "--mem=5G", "--nice=0"]


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"options": {"uid": "0"}}, "options.uid"),
        ({"options": {"wrap": "id"}}, "options.wrap"),
        ({"options": {"memory": "5G"}}, "options.memory"),
        ({"options": {"mem": "lots"}}, "options.mem"),
        ({"options": {"time": True}}, "options.time"),
        ({"arguments": ["\0"]}, "arguments"),
        ({"path": "a\0"}, "path"),
        ({"script": "#!/bin/sh"}, "path"),
    ],
)
def test_a_bad_request_names_its_field(slurm, post, body, field):
    assert list(post(422, **body)["errors"]) == [field]
    assert not ScriptSubmission.objects.exists()


@pytest.mark.parametrize("arrived", [True, False])
def test_after_an_unclear_answer_its_job_is_looked_for_and_it_is_never_sent_again(
    slurm, post, collect, wait, workers, arrived
):
    slurm.receipts.append((SubmitResult(outcome=Outcome.UNKNOWN, message="timed out"), arrived))
    post()
    for _ in range(3):
        collect()
        with workers():
            tasks.follow_runs()
        wait(minutes=15)
    answer = post(200 if arrived else 202)
    assert (answer["job_id"], len(slurm.sbatch_calls)) == (101 if arrived else None, 1)


def test_a_job_that_either_of_two_unconfirmed_submissions_could_have_made_is_given_to_neither(
    slurm, post, collect, workers
):
    unclear = SubmitResult(outcome=Outcome.UNKNOWN, message="timed out")
    for arrived in (False, True):
        slurm.receipts.append((unclear, arrived))
        post(key=str(arrived))
    collect()
    with workers():
        tasks.follow_runs()
    assert [one.job_id for one in ScriptSubmission.objects.all()] == [None, None]


def test_what_was_certainly_not_sent_can_be_sent_under_the_same_key(slurm, post):
    slurm.failures["submit_script"] = NotConnected("No route.")
    post()
    slurm.come_back()
    post()
    assert [one.state for one in ScriptSubmission.objects.order_by("pk")] == [
        "expired",
        "submitted",
    ]


def test_a_site_can_switch_scripts_off(slurm, settings, post, visit):
    declared = settings.CLUSTERS["alpha"] = replace(settings.CLUSTERS["alpha"], own_scripts=False)
    vars(declared)["backend"] = slurm
    assert "switched off" in post(403)["detail"]
    visit(OPEN, status=403)
    assert "Submit" not in visit("/fit/?gpus=1").all("a")


@pytest.mark.parametrize("typed", ["*.csv", "$SCRATCH/x", '"$USER"', "{1..3}", "a > log"])
def test_arguments_that_only_a_shell_could_expand_get_a_message(follow, press, typed):
    page = press(follow(OPEN), action="submit", arguments=typed)
    assert "No shell reads them" in page.text("#preview [role=alert]")


def test_a_dead_workers_submission_is_in_doubt_at_once(post, cluster, owner):
    made, _ = submissions.create(owner, cluster, ScriptRequest(path="/a", folder="/"), "k", 0)
    ScriptSubmission.objects.update(state="sent")
    submissions.settle()
    assert list(submissions.in_doubt()) == [made]


def test_a_preview_submits_nothing_while_the_button_has_the_focus(slurm, script, follow, web):
    typed = typed_in(follow(OPEN)) | {"action": "submit"}
    web.post(FORM, typed, headers={"HX-Request": "true", "HX-Trigger": "script-form"})
    assert not ScriptSubmission.objects.exists()
