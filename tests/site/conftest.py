"""A site. alice coordinates ml, to which bob belongs; carol is in physics; sam is support."""

import ipaddress
from dataclasses import replace
from urllib.parse import urlencode

import pytest
from django.test import Client

from portal.config.site import Login, Site
from portal.logins import people, unix_users
from portal.models import User
from queues.collector.sources import SOURCES
from tests.support.collecting import CatchingUp
from tests.support.confirming import Question
from tests.support.pages import Page

ROLES = {"alice": "user", "bob": "user", "carol": "user", "sam": "support", "dana": "admin"}
_SUMMED_UP = {"rollups", "suspects"}  # These are slow, so only `collect` reads them.
_OF_PEOPLE = ("users", "sstat")  # These depend on who has logged in.


@pytest.fixture
def offer(settings):
    def offering(*logins):
        ways = {one.name: one for one in (Login("local", "local", "Local account"), *logins)}
        settings.SITE = Site(trusted_proxies=(ipaddress.ip_network("10.0.0.1"),), logins=ways)

    return offering


@pytest.fixture
def cluster(add_cluster, slurm, settings, offer):
    settings.PERSONAL = False
    settings.HISTORY = replace(settings.HISTORY, everyone=True)
    offer()
    slurm.about = replace(slurm.about, login_user="portal")
    slurm.associations.clear()
    slurm.add_account("ml", coordinators=("alice",))
    slurm.add_account("vision", "ml")
    slurm.add_account("physics")
    for name in ROLES:
        slurm.add_user(name)
        account = "ml" if name in ("alice", "bob") else "physics"
        slurm.add_association(account, user=name, is_default=True)
    return add_cluster("alpha", slurm, options={"act_as": "sudo"}, unix_users={"local": "{user}"})


@pytest.fixture
def make_private(slurm):
    def making(*kinds):
        slurm.about = replace(slurm.about, private_data=kinds)

    return making


class Browser(Client):
    def visit(self, path, status=200):
        with self.workers():
            response = self.get(path)
        assert response.status_code == status
        return Page(response)

    def send(self, path, **data):
        with self.workers():
            return self.post(path, data)


@pytest.fixture
def stranger(cluster, workers):
    def new():
        browser = Browser()
        browser.workers = workers
        return browser

    return new


@pytest.fixture
def as_(cluster, stranger):
    """A browser in which this person has logged in, once Slurm has been read."""
    catch_up = CatchingUp(cluster, SOURCES.keys() - _SUMMED_UP)

    def logging_in(name):
        defaults = {"role": ROLES.get(name, "user")}
        user, is_new = User.objects.get_or_create(username=f"local:{name}", defaults=defaults)
        unix_users.link(user)
        catch_up(_OF_PEOPLE if is_new else ("users",))
        browser = stranger()
        browser.user = user
        browser.force_login(user, people.BACKEND)
        return browser

    return logging_in


@pytest.fixture
def ask(as_, workers):
    """Opens one of an admin's confirmations, as dana."""
    return lambda path, **query: Question(
        as_("dana"), workers, f"/clusters/alpha/{path}/?{urlencode(query)}"
    )
