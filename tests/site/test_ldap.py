"""Real OpenLDAP, where it answers with neither yes nor no."""

import gc
from dataclasses import replace

import psutil
import pytest

from portal.config.site import Login
from portal.logins import ldap, people
from tests.support import providers
from tests.support.providers import BASE, password_of

GROUPS = f"ou=groups,{BASE}"
SETTINGS = """
sizelimit 1
database mdb
suffix dc=closed
directory {folder}/closed
restrict bind
"""
ENTRIES = (
    f"dn: cn=staff,{GROUPS}\nobjectClass: posixGroup\ncn: staff\ngidNumber: 1\nmemberUid: JDoe"
    "\nmemberUid: dana",
    f"dn: uid=twin,{GROUPS}\nobjectClass: account\nuid: twin",
    f"dn: ou=away,{BASE}\nobjectClass: referral\nobjectClass: extensibleObject\nou: away"
    "\nref: ldap://away.invalid/",
)


@pytest.fixture(scope="module")
def login(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ldap")
    (folder / "closed").mkdir()
    names, settings = ("JDoe", "dana", "twin"), SETTINGS.format(folder=folder)
    with providers.directory(folder, *names, entries=ENTRIES, settings=settings) as keys:
        options = {"name_attribute": "uid", "filter": "(objectClass=*)", **keys}
        yield Login("staff", "ldap", "Staff", options, password_of("reader"))


def test_a_group_that_lists_a_name_with_capitals_is_found(login):
    assert ldap.check(login, "jdoe", password_of("JDoe")).groups == [f"cn=staff,{GROUPS}"]


def test_groups_that_are_cut_short_are_logged(login, caplog):
    assert len(ldap.check(login, "dana", password_of("dana")).groups) == 1
    assert "sizeLimitExceeded" in caplog.text


@pytest.mark.parametrize(
    ("base", "why"), [(BASE, "sizeLimitExceeded"), (f"ou=away,{BASE}", "referral")]
)
def test_an_unfinished_search_decides_nothing(login, caplog, base, why):
    login = replace(login, options={**login.options, "base": base})
    with pytest.raises(people.Refused):
        ldap.check(login, "twin", password_of("twin"))
    assert why in caplog.text


def test_an_account_that_may_not_bind_is_no_outage(login):
    assert not ldap._accepts_password(login, "uid=bob,dc=closed", "any")


def test_no_connection_is_left_open(login):
    gc.collect()
    before = psutil.Process().num_fds()
    assert ldap.check(login, "dana", "wrong") is None
    assert psutil.Process().num_fds() == before
