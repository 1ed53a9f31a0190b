import re
import ssl
from dataclasses import replace
from datetime import timedelta

import pytest
from aiosmtpd.smtp import AuthResult
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from launcher import tasks as runs
from launcher.models import Run, Sweep
from launcher.results import baselines
from portal import tasks
from portal.config.notifications import Channels, Mail, Webhook
from portal.models import Notice, Subscription, Topic, User
from portal.notifications import channels
from queues.collector import cycle
from queues.scheduler.records import LimitRecord
from tests.support.listeners import mail_server, webhook
from tests.support.machine import certificate
from tests.support.pages import Page

PAGE = "/profile/notifications/"
OWN = [topic for topic in Topic if not topic.is_for_staff]


@pytest.fixture
def inbox(settings, cluster, slurm):
    slurm.add_node("n1")
    settings.SITE = replace(settings.SITE, origin="https://hpc.example.org")
    with mail_server() as inbox:
        settings.CHANNELS = Channels(Mail("smtp", "127.0.0.1", inbox.port, "hpc@example.org"))
        yield inbox


@pytest.fixture
def chat(settings, inbox):
    with webhook() as channel:
        hooks = {"chat": Webhook("Chat", channel.url), "ops": Webhook("Ops", channel.url, True)}
        settings.CHANNELS = replace(settings.CHANNELS, webhooks=hooks)
        yield channel


@pytest.fixture
def subscribe(as_, inbox):
    def subscribing(name, topics=OWN, channels=("mail",)):
        browser = as_(name)
        browser.send(PAGE, topics=topics, channels=channels, address=f"{name}@example.org")
        if "mail" in channels:
            browser.get(re.search(r"http\S+confirm=\S+", inbox.pop().get_content())[0])
        return browser

    return subscribing


@pytest.fixture
def mail(collect, inbox, wait):
    """Lets time pass, and returns the subjects of what has come meanwhile."""

    def later(**span):
        count = len(inbox)
        for step in (span or {"seconds": 31}, {"seconds": 31}):
            wait(**step)
            collect()
            tasks.notify()
        return [one["Subject"].removeprefix("[Nodeglass] ") for one in inbox[count:]]

    return later


def fail(slurm, **fields):
    return slurm.add_past_job(0, **{"user": "bob", "state": "FAILED", "exit_code": 2, **fields})


def test_each_thing_about_my_job_is_told_once(subscribe, slurm, mail, inbox):
    slurm.add_past_job(user="bob", state="FAILED")  # before he asked
    subscribe("bob")
    slurm.add_job(user="carol", account="physics", on="n1")
    job = slurm.add_job(user="bob", on="n1", job_id=7)
    assert mail() == ["alpha: Job 7 (train) has started on n1"]
    assert inbox[-1]["To"] == "bob@example.org"
    assert "https://hpc.example.org/clusters/alpha/jobs/7/" in inbox[-1].get_content()
    slurm.change_job(job.job_id, state="OUT_OF_MEMORY", ended_at=timezone.now())
    assert mail() == ["alpha: Job 7 (train) has failed: out of memory"]
    slurm.add_job(
        user="bob",
        job_id=8,
        node_count=1,
        time_limit_s=60,
        partition="main",
        reason="DependencyNeverSatisfied",
    )
    assert mail() == ["alpha: Job 8 (train) cannot start: what it waits for cannot happen"]
    assert mail(hours=30) == []


def requeue(slurm, accounted_as, **fields):
    slurm.forget_job(7, state=accounted_as, ended_at=timezone.now())
    slurm.add_job(user="bob", job_id=7, restarts=1, submitted_at=timezone.now(), **fields)


@pytest.mark.parametrize("accounted_as", ["WAS_REQUEUED", "NODE_FAIL", "PREEMPTED"])
def test_a_requeued_job_neither_starts_again_nor_fails(subscribe, slurm, mail, accounted_as):
    subscribe("bob")
    slurm.add_job(user="bob", on="n1", job_id=7)
    assert mail() == ["alpha: Job 7 (train) has started on n1"]
    requeue(slurm, accounted_as, on="n1")
    assert mail(minutes=2) == []


def test_a_failed_job_that_is_requeued_and_fails_again_is_told_again(subscribe, slurm, mail):
    subscribe("bob", [Topic.JOB_FAILED])
    slurm.add_job(user="bob", job_id=7, state="FAILED", exit_code=1, ended_at=timezone.now())
    assert mail() == ["alpha: Job 7 (train) has failed with exit code 1"]
    requeue(slurm, "FAILED", state="FAILED", exit_code=2, ended_at=timezone.now())
    assert mail() == ["alpha: Job 7 (train) has failed with exit code 2"]


def test_a_requeued_job_starts_once_though_its_first_run_is_stored_last(subscribe, slurm, mail):
    subscribe("bob")
    first = timezone.now()
    second = first + timedelta(seconds=1)
    slurm.add_job(user="bob", on="n1", job_id=7, restarts=1, submitted_at=second, started_at=second)
    assert mail() == ["alpha: Job 7 (train) has started on n1"]
    run = {"submitted_at": first, "started_at": first, "ended_at": second}
    slurm.forgotten.append(replace(slurm.all_jobs[7], state="WAS_REQUEUED", **run))
    assert mail() == []


def test_a_requeued_job_starts_once_though_its_first_record_lost_its_start(subscribe, slurm, mail):
    slurm.about = replace(slurm.about, has_accounting=False)
    subscribe("bob")
    slurm.add_job(user="bob", on="n1", job_id=7)
    assert mail() == ["alpha: Job 7 (train) has started on n1"]
    slurm.change_job(7, state="REQUEUED", started_at=None, nodelist="")
    assert mail() == []
    requeue(slurm, "WAS_REQUEUED", on="n1")
    assert mail() == []


def test_a_requeued_job_that_cannot_start_is_told_of_once(subscribe, slurm, mail):
    subscribe("bob", [Topic.JOB_STUCK])
    stuck = {"reason": "DependencyNeverSatisfied", "priority": 5}
    slurm.add_job(user="bob", job_id=7, **stuck)
    assert len(mail()) == 1
    requeue(slurm, "WAS_REQUEUED", **stuck)
    assert mail() == []


def test_a_resized_job_fails_once(subscribe, slurm, mail):
    subscribe("bob", [Topic.JOB_FAILED])
    job = slurm.add_job(user="bob", job_id=7, state="FAILED", ended_at=timezone.now())
    assert mail() == ["alpha: Job 7 (train) has failed"]
    slurm.forgotten.append(replace(job, submitted_at=job.submitted_at + timedelta(seconds=1)))
    assert mail() == []


def test_a_new_job_with_an_old_id_is_news(subscribe, slurm, mail):
    slurm.add_past_job(48, user="bob", job_id=7)
    subscribe("bob")
    assert mail() == []
    slurm.add_job(user="bob", on="n1", job_id=7)
    assert mail() == ["alpha: Job 7 (train) has started on n1"]


def test_nobody_is_told_who_has_not_asked(as_, slurm, mail):
    as_("bob")
    fail(slurm)
    assert mail() == []


def test_an_array_of_a_thousand_makes_one_message(subscribe, slurm, mail):
    subscribe("bob", [Topic.JOB_FAILED])
    rest = slurm.add_task(5, "[400-999]", user="bob", task_count=600)
    for task in range(400):
        fail(slurm, array_job_id=5, display_id=f"5_{task}")
    assert mail() == []
    del slurm.all_jobs[rest.job_id]
    slurm.forgotten.append(replace(rest, state="CANCELLED", ended_at=timezone.now(), task_count=0))
    for task in range(400, 1000):
        fail(
            slurm,
            array_job_id=5,
            display_id=f"5_{task}",
            state="TIMEOUT" if task % 2 else "COMPLETED",
        )
    assert mail() == ["alpha: Array 5 (train) has, of 1,000 tasks, 400 failed, 300 timed out"]
    assert mail(hours=1) == []


def test_the_failure_of_an_array_counts_the_tasks_that_were_cancelled(subscribe, slurm, mail):
    subscribe("bob", [Topic.JOB_FAILED])
    rest = slurm.add_task(5, "[2-20%2]", job_id=5, user="bob", task_count=19)
    assert mail() == []
    fail(slurm, array_job_id=5, display_id="5_1", submitted_at=rest.submitted_at)
    plain = {"display_id": "5", "array_job_id": None, "task_count": 1}
    slurm.change_job(5, state="CANCELLED", ended_at=timezone.now(), **plain)
    assert mail() == ["alpha: Array 5 (train) has, of 20 tasks, 1 failed"]


def test_a_task_that_waits_again_after_its_node_failed_is_no_failure(subscribe, slurm, mail):
    subscribe("bob", [Topic.JOB_FAILED])
    slurm.add_task(5, "[1-9]", job_id=5, user="bob", task_count=9)
    fail(slurm, array_job_id=5, display_id="5_1", state="NODE_FAIL")
    assert mail(minutes=20) == []


def test_the_failure_of_an_array_waits_for_its_purged_tasks(
    subscribe, cluster, slurm, mail, wait, inbox
):
    subscribe("bob", [Topic.JOB_FAILED])
    wait(minutes=1)
    fail(slurm, array_job_id=5, display_id="5_1", ended_at=timezone.now())
    slurm.add_task(5, 2, user="bob", state="FAILED", ended_at=timezone.now())
    cycle.collect(cluster, ["jobs"])
    tasks.notify()
    assert not inbox
    assert mail() == ["alpha: Array 5 (train) has, of 2 tasks, 2 failed"]


def test_a_long_array_is_told_of_while_it_runs_and_not_again(subscribe, slurm, mail):
    subscribe("bob")
    slurm.add_task(5, "[3-9]", user="bob", task_count=7)
    slurm.add_task(5, 1, user="bob", on="n1")
    fail(slurm, array_job_id=5, display_id="5_0")
    assert mail() == ["alpha: Array 5 (train) has started"]
    assert mail(minutes=15) == ["alpha: Array 5 (train) has, of 9 tasks, 1 failed so far"]
    slurm.add_task(5, 2, user="bob", on="n1", started_at=timezone.now())
    fail(slurm, array_job_id=5, display_id="5_3", ended_at=timezone.now())
    assert mail(minutes=20) == []


def test_many_things_at_once_make_one_message(subscribe, slurm, mail, inbox):
    subscribe("bob")
    for _ in range(40):
        fail(slurm)
    assert mail() == ["40 jobs failed"]
    assert "And 10 more." in inbox[-1].get_content()


def test_a_sweep_is_one_job_and_ends_or_regresses_once(
    subscribe, slurm, mail, workers, collect, wait
):
    bob = subscribe("bob")

    def measure(answer):
        bob.send("/benchmarks/custom/", action="submit", token=answer, repeats=3, title="T")
        for run in Run.objects.filter(state="queued"):
            times = dict.fromkeys(("started_at", "ended_at"), timezone.now())
            slurm.change_job(run.job_id, state="COMPLETED", nodelist="n1", user="bob", **times)
            slurm.files[run.log_path] = f"answer: {answer}\nnodeglass: done\n"
        wait(seconds=16)
        collect()
        with workers():
            runs.follow_runs()
        return mail()

    assert measure(100) == ["1 sweep ended, 1 job started"]
    baselines.pin(bob.user, Sweep.objects.get())
    bob.send(PAGE, topics=[Topic.SWEEP_REGRESSED], channels=["mail"], address="bob@example.org")
    assert measure(101) == []
    (subject,) = measure(50)
    assert subject.endswith("(T) has ended: 3 succeeded. Points that regressed: 1")


def test_a_budget_that_runs_out_soon_is_told_to_its_members_once(subscribe, slurm, mail):
    def use(minutes):
        limit = LimitRecord(name="GrpTRESMins", resource="cpu", value=60_000, used=minutes)
        slurm.associations[0] = replace(slurm.associations[0], limits=(limit,))

    use(0)
    subscribe("bob")
    subscribe("carol")
    assert mail(days=1) == []
    use(12_000)
    (subject,) = mail(days=1)
    assert re.fullmatch(r"alpha: .*ml has 800 of 1,000 CPU-hours left, until about .*", subject)
    use(60_000)
    assert mail(days=1) == []


def test_admins_hear_of_each_outage_once_and_users_never(subscribe, slurm, mail, chat):
    for name in ("dana", "sam"):
        subscribe(name, [Topic.NODE_DOWN], ["webhook:ops"])
    bob = subscribe("bob")
    Subscription.objects.filter(owner=bob.user).update(topics={Topic.NODE_DOWN: 0})
    for state, reason in (("DOWN", "fan"), ("DOWN", "fan ordered"), ("IDLE", ""), ("DOWN", "disk")):
        slurm.add_node("n1", state=state, reason=reason)
        assert mail() == []
    link = "https://hpc.example.org/clusters/alpha/nodes/n1/"
    assert chat == [f"alpha: Node n1 is down: {why} {link}" for why in ("fan", "disk")]


def test_a_stale_collector_is_told_once(subscribe, slurm, mail):
    subscribe("dana", [Topic.STALE])
    slurm.go_down()
    assert mail(minutes=5) == []
    (subject,) = mail(minutes=6)
    assert re.match(r"alpha: It has not been read for 11 min.*controller does not answer", subject)
    assert mail(hours=1) == []


def test_a_name_stays_text(subscribe, slurm, mail, chat, inbox):
    subscribe("bob", channels=["mail", "webhook:chat"])
    fail(slurm, name="x\nBcc: eve@example.org <!channel> @all [a](b) ftp://c =?utf-8?q?d?=")
    mail()
    assert (inbox[-1]["Bcc"], inbox[-1]["To"]) == (None, "bob@example.org")
    assert "?utf-8?q?d?=" in inbox[-1]["Subject"]
    assert chat[0].startswith("For bob: alpha: Job")
    assert not re.search(r"<!|@all|\]\(|ftp://|\n", chat[0])


@pytest.mark.parametrize(
    ("answer", "state", "arrive"),
    [("451 Later", "sent", 1), ("554 No", "failed", 0), ("", "unconfirmed", 1)],
)
def test_mail_is_sent_again_only_if_it_certainly_did_not_arrive(
    subscribe, slurm, mail, inbox, answer, state, arrive
):
    subscribe("bob")
    inbox.answer = answer
    fail(slurm)
    mail()
    inbox.answer = "250 OK"
    mail(minutes=5)
    assert (Notice.objects.last().state, len(inbox)) == (state, arrive)


def test_each_notice_is_tried_for_a_day_of_its_own(subscribe, slurm, mail, inbox):
    subscribe("bob")
    inbox.answer = "451 Later"
    for job_id in (7, 8):
        fail(slurm, job_id=job_id)
    mail()
    Notice.objects.filter(text__contains="Job 7").update(created_at=timezone.now() - timedelta(1))
    mail(minutes=5)
    inbox.answer = "250 OK"
    assert mail(hours=2) == ["alpha: Job 8 (train) has failed with exit code 2"]


def test_jobs_that_were_told_are_not_loaded_again(subscribe, slurm, mail, wait):
    subscribe("bob")
    fail(slurm)
    fail(slurm, array_job_id=5, display_id="5_0")
    assert mail() != []
    wait(seconds=31)
    with CaptureQueriesContext(connection) as queries:
        tasks.notify()
    assert not [one for one in queries if re.search(r"display_id|SUM\(", one["sql"])]


def test_a_webhook_whose_url_cannot_be_used_says_so(settings):
    settings.CHANNELS = Channels(None, {"chat": Webhook("Chat", "http://127.0.0.256/t0ps3cret")})
    with pytest.raises(channels.NotSent, match=r"^The URL of Chat is not valid\.$"):
        channels.send("webhook:chat", "", "Hello", [("Hello", "")])


def test_a_webhook_that_is_away_gets_it_later_and_its_url_shows_nowhere(
    subscribe, slurm, mail, chat
):
    bob = subscribe("bob", channels=["webhook:chat"])
    chat.status = 503
    fail(slurm)
    mail()
    page = bob.visit(PAGE)
    assert page.column("State", "#notice-table") == ["Waiting Chat answered 503."]
    assert "t0ps3cret" not in page.response.text
    chat.status = 200
    mail(minutes=5)
    assert len(chat) == 1


def test_an_address_gets_nothing_until_its_owner_confirms_it(as_, inbox, slurm, mail):
    bob, carol = as_("bob"), as_("carol")
    for browser in (bob, carol):
        browser.send(PAGE, topics=OWN, channels=["mail"], address="eve@example.org")
    carol.get(re.search(r"http\S+confirm=\S+", inbox[0].get_content())[0])  # bob's
    fail(slurm)
    fail(slurm, user="carol")
    assert mail() == []
    assert bob.visit(PAGE).all("#unconfirmed")
    for _ in range(12):
        bob.send(PAGE, topics=OWN, channels=["mail"], address="eve@example.org", test="yes")
    assert len(inbox) == 11


def test_a_user_cannot_choose_what_is_for_admins_and_the_form_keeps_the_rest(as_, chat):
    typed = {"topics": [Topic.STALE, Topic.BUDGET], "channels": ["webhook:ops"], "address": "bob@"}
    page = Page(as_("bob").send(PAGE, **typed))
    assert (len(page.all(".error")), page.attributes("[checked]", "value")) == (3, ["budget"])
    assert page.attributes("#id_address", "value") == ["bob@"]


def test_a_disabled_login_is_told_nothing(subscribe, slurm, mail):
    subscribe("bob")
    User.objects.update(is_active=False)
    fail(slurm, ended_at=timezone.now() + timedelta(seconds=1))
    assert mail() == []


@pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")
@pytest.mark.parametrize("scheme", ["smtps", "smtp+starttls"])
def test_mail_over_tls_checks_the_certificate_and_logs_in(settings, tmp_path, monkeypatch, scheme):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*(files := certificate(tmp_path)))
    options = {"ssl_context": context} if scheme == "smtps" else {"tls_context": context}
    options |= {"auth_required": True, "auth_require_tls": scheme != "smtps"}
    options["authenticator"] = lambda *given: AuthResult(success=given[-1].password == b"pw")
    with mail_server(**options) as inbox:
        settings.CHANNELS = Channels(Mail(scheme, "localhost", inbox.port, "a@b.org", "me", "pw"))
        with pytest.raises(channels.NotSent, match="CERTIFICATE_VERIFY_FAILED"):
            channels.send("c@d.org", "", "Hello", [("Hello", "")])
        monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
        channels.send("c@d.org", "", "Grüße", [("Hello", "")])
    assert [one["Subject"] for one in inbox] == ["[Nodeglass] Grüße"]
