"""People are told only what they asked for and may see, at an address that they confirmed."""

import re
from datetime import timedelta

from django.utils import timezone

from portal.models import Topic, User
from tests.support.notifying import OWN, PAGE, fail
from tests.support.pages import Page


def test_nobody_is_told_who_has_not_asked(as_, slurm, mail):
    as_("bob")
    fail(slurm)
    assert mail() == []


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
