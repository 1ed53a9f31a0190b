"""Mail and webhooks carry a notice safely, and are tried again only if it did not arrive."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone

from portal.config.notifications import Channels, Mail, Webhook
from portal.models import Notice
from portal.notifications import channels
from tests.support.listeners import secure_mail_server, webhook
from tests.support.machine import certificate
from tests.support.notifying import PAGE, fail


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


@pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")
@pytest.mark.parametrize("scheme", ["smtps", "smtp+starttls"])
def test_mail_over_tls_checks_the_certificate_and_logs_in(settings, tmp_path, monkeypatch, scheme):
    with secure_mail_server(scheme, files := certificate(tmp_path), "pw") as inbox:
        settings.CHANNELS = Channels(Mail(scheme, "localhost", inbox.port, "a@b.org", "me", "pw"))
        with pytest.raises(channels.NotSent, match="CERTIFICATE_VERIFY_FAILED"):
            channels.send("c@d.org", "", "Hello", [("Hello", "")])
        monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
        channels.send("c@d.org", "", "Grüße", [("Hello", "")])
        settings.CHANNELS = Channels(Mail(scheme, "localhost", inbox.port, "a@b.org", "me", "old"))
        with pytest.raises(channels.NotSent, match="answered 535") as refusal:
            channels.send("c@d.org", "", "Hello", [("Hello", "")])
    assert refusal.value.is_temporary
    assert [one["Subject"] for one in inbox] == ["[Nodeglass] Grüße"]


def test_a_webhook_over_tls_checks_the_certificate(settings, tmp_path, monkeypatch):
    with webhook(files := certificate(tmp_path)) as chat:
        settings.CHANNELS = Channels(None, {"chat": Webhook("Chat", chat.url)})
        monkeypatch.setenv("no_proxy", "localhost")
        with pytest.raises(channels.NotSent, match="CERTIFICATE_VERIFY_FAILED"):
            channels.send("webhook:chat", "", "Hello", [("Hello", "")])
        monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
        channels.send("webhook:chat", "", "Grüße", [("Grüße", "")])
    assert chat == ["Grüße"]
