"""These fixtures subscribe people to notifications, and receive what is sent to them."""

import re
from dataclasses import replace

import pytest

from portal import tasks
from portal.config.notifications import Channels, Mail, Webhook
from portal.models import Topic
from tests.support.listeners import mail_server, webhook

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
