"""A site. alice coordinates ml, to which bob belongs; carol is in physics; sam is support."""

import ipaddress
from dataclasses import replace

import pytest
from django.test import Client

from portal.config.site import Login, Site
from portal.logins import people, unix_users
from portal.models import User
from queues.collector import cycle, schedule
from queues.collector.sources import SOURCES
from tests.support.fake import FakeSlurm
from tests.support.pages import Page

ROLES = {"alice": "user", "bob": "user", "carol": "user", "sam": "support", "dana": "admin"}
_SUMMED_UP = {"rollups", "suspects"}  # These are slow, so only `collect` reads them.
_OF_PEOPLE = ("users", "sstat")  # These depend on who has logged in.
_LOGS = ("calls", "windows", "acted_as")  # The fake notes in these what it was asked.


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
def catch_up(cluster, settings):
    """Reads Slurm. If the fake is as it was at the last reading, it reads only what is due."""
    last = None

    def reading(has_new_person):
        nonlocal last
        backend, names = cluster.settings.backend, SOURCES.keys()
        arranged = {name: value for name, value in vars(backend).items() if name not in _LOGS}
        state = repr((arranged, cluster.settings, settings.PERSONAL, settings.HISTORY))
        if isinstance(backend, FakeSlurm) and state == last:
            names = {*schedule.due(cluster), *(_OF_PEOPLE if has_new_person else ())}
        last = state
        cycle.collect(cluster, names - _SUMMED_UP)

    return reading


@pytest.fixture
def as_(catch_up, stranger):
    """A browser in which this person has logged in, once Slurm has been read."""

    def logging_in(name):
        defaults = {"role": ROLES.get(name, "user")}
        user, is_new = User.objects.get_or_create(username=f"local:{name}", defaults=defaults)
        unix_users.link(user)
        catch_up(is_new)
        browser = stranger()
        browser.user = user
        browser.force_login(user, people.BACKEND)
        return browser

    return logging_in
