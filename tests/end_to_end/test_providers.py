"""Logging in against real OpenLDAP and a real OpenID provider."""

import contextlib
import http.cookiejar
import re
import urllib.error
import urllib.parse
import urllib.request

import pytest

from tests.support import providers
from tests.support.instance import Instance
from tests.support.providers import password_of, section

PEOPLE = [
    {"sub": "1", "email": "Alice@example.org", "email_verified": True, "groups": ["helpdesk"]},
    {"sub": "2", "email": "alice@example.org", "email_verified": True},
    {"sub": "3", "email": "bob@example.org", "email_verified": False},
    {"sub": "4"},
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with (
        providers.directory(folder, "bob", "dana") as ldap,
        providers.openid_provider(folder, *PEOPLE) as oidc,
        contextlib.closing(Instance(folder)) as instance,
    ):
        logins = {
            "staff": ldap,
            "unverified": {**ldap, "url": ldap["url"].replace("localhost", "127.0.0.1")},
            "campus": oidc,
        }
        sections = "".join(section(f"logins.{name}", keys) for name, keys in logins.items())
        yield instance.configure(f'mode = "site"\n[history]\nbackfill = "0d"\n{sections}').up(
            "--demo"
        )


class Visitor:
    def __init__(self, site):
        cookies = urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), cookies)
        self._site = site.url

    def open(self, url, **form):
        data = urllib.parse.urlencode(form).encode() or None
        try:
            response = self._opener.open(urllib.parse.urljoin(self._site, url), data, 30)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            self.url = response.url
            return " ".join(re.sub(r"<(?!input)[^>]+>", " ", response.read().decode()).split())

    def by_password(self, way, name, password):
        token = re.search(r'csrfmiddlewaretoken" value="(\w+)', self.open("/login/"))[1]
        form = {"way": way, "name": name, "password": password, "csrfmiddlewaretoken": token}
        return self.open("/login/?next=/profile/", **form)

    def by_provider(self, **choice):
        self.open("/login/campus/?next=/profile/")
        return self.open(self.url, **choice)


@pytest.mark.parametrize(
    ("name", "password", "said"),
    [
        ("Bob", password_of("bob"), "bob user Clusters .* logged in as staff:bob"),
        ("dana", password_of("dana"), "dana admin Clusters .* logged in as staff:dana"),
        ("bob", "wrong", "do not match"),
        ("bob", "", "do not match"),
        ("b*", password_of("bob"), "do not match"),
        ("bob)(uid=*", password_of("bob"), "do not match"),
    ],
)
def test_the_directory_decides(site, name, password, said):
    assert re.search(said, Visitor(site).by_password("staff", name, password))


def test_a_directory_with_another_hosts_certificate_gets_no_password(site):
    assert "cannot be reached" in Visitor(site).by_password("unverified", "bob", password_of("bob"))


def test_guessing_at_the_directory_is_throttled(site):
    said = [Visitor(site).by_password("staff", "reader", "guess") for _ in range(5)]
    assert "Too many wrong passwords" in said[-1]


def test_the_provider_gives_name_and_role_and_a_name_belongs_to_one_subject(site):
    said = Visitor(site).by_provider(sub="1")
    assert re.search("support Clusters .* logged in as campus:alice@example.org", said)
    assert "to another person" in Visitor(site).by_provider(sub="2")


@pytest.mark.parametrize(
    ("choice", "said"),
    [
        ({"sub": "3"}, "has not verified"),
        ({"sub": "4"}, "did not tell your email"),
        ({"action": "deny"}, "was cancelled"),
    ],
)
def test_what_the_provider_does_not_vouch_for_is_refused(site, choice, said):
    visitor = Visitor(site)
    assert said in visitor.by_provider(**choice)
    assert "logged in as" not in visitor.open("/profile/")


def test_an_answer_that_this_browser_did_not_ask_for_is_refused(site):
    assert "was not accepted" in Visitor(site).open("/login/campus/callback/?code=x&state=y")
