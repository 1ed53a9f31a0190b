import io
from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.core.management import CommandError
from django.utils import timezone

from portal.config.site import Login
from portal.logins import link, oidc, people
from portal.models import User
from queues.backends.settings import ClusterSettings
from queues.models import AuditEntry
from tests.support.pages import Page

PASSWORD = "correct horse battery"
PROXY = Login(
    "sso", "header", "SSO", {"header": "X-User", "groups_header": "X-Groups"}, admin_groups=("ops",)
)

CLAIMS = {"name_claim": "email", "groups_claim": "groups"}
CAMPUS = Login("campus", "oidc", "Campus", CLAIMS, admin_groups=("ops",))


@pytest.fixture
def bob(cluster, command, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(PASSWORD + "\r\n"))
    command("user", "Local:Bob")
    return User.objects.get(username="local:bob")


def log_in(browser, name="bob", password=PASSWORD, address="192.0.2.1"):
    return browser.post(
        "/login/", {"way": "local", "name": name, "password": password}, REMOTE_ADDR=address
    )


def who(browser, **extra):
    response = browser.get("/profile/", **extra)
    return (
        Page(response).text(".page-head .quiet").split()[-1]
        if response.status_code == 200
        else None
    )


def test_a_local_account_logs_in_in_any_letter_case_and_out(bob, stranger):
    browser = stranger()
    log_in(browser, " BOB ")
    assert who(browser) == "local:bob"
    browser.post("/logout/")
    assert who(browser) is None
    assert [one.action for one in AuditEntry.objects.filter(actor="local:bob")] == [
        "log out",
        "log in",
    ]


@pytest.mark.parametrize(
    ("name", "password"), [("bob", "wrong"), ("bob", ""), ("eve", PASSWORD), ("bo\0b", PASSWORD)]
)
def test_a_wrong_login_is_refused_and_the_name_stays(bob, stranger, name, password):
    response = log_in(stranger(), name, password)
    assert response.status_code == 403
    assert Page(response).attributes("#name", "value")[0].startswith(name[:2])
    assert password.encode() not in response.content or not password


def test_guessing_is_throttled_without_locking_the_owner_out(bob, stranger):
    statuses = [
        log_in(stranger(), name, "guess").status_code
        for name in ("bob", "Bob", " bob", "BOB", "bob")
    ]
    assert statuses == [403, 403, 403, 403, 429]
    assert log_in(stranger()).status_code == 429
    assert log_in(stranger(), address="192.0.2.2").status_code == 302
    AccessAttempt.objects.update(attempt_time=timezone.now() - timedelta(minutes=16))
    assert log_in(stranger()).status_code == 302


@pytest.mark.parametrize(
    ("peer", "forwarded", "seen"),
    [
        ("192.0.2.1", "198.51.100.7", "192.0.2.1"),
        ("10.0.0.1", "1.2.3.4, 198.51.100.7", "198.51.100.7"),
        ("10.0.0.1", "1.2.3.4, 198.51.100.7:51", "198.51.100.7"),
        ("10.0.0.1", "1.2.3.4, unix:", "10.0.0.1"),
    ],
)
def test_only_the_proxy_may_say_where_a_request_is_from(bob, stranger, peer, forwarded, seen):
    data = {"way": "local", "name": "bob", "password": PASSWORD}
    stranger().post("/login/", data, REMOTE_ADDR=peer, HTTP_X_FORWARDED_FOR=forwarded)
    assert AuditEntry.objects.first().address == seen


def test_there_is_no_account_and_no_link_by_default(stranger):
    browser = stranger()
    browser.get(link.url(80))
    assert who(browser) is None
    assert not User.objects.exists()


def test_a_session_ends_with_its_account_or_its_mode(as_, settings, stranger):
    bob, carol, owner = as_("bob"), as_("carol"), stranger()
    owner.force_login(link.owner(), people.BACKEND)
    User.objects.filter(username="local:bob").update(is_active=False)
    assert (who(bob), who(owner)) == (None, None)
    settings.PERSONAL = True
    assert who(carol) is None


@pytest.mark.parametrize(
    ("arguments", "typed", "message"),
    [
        (["bob"], "", "local:NAME"),
        (["local:bob"], "short", "too short"),
        (["local:bö b"], "", "ASCII"),
    ],
)
def test_the_user_command_names_a_mistake(cluster, command, monkeypatch, arguments, typed, message):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    with pytest.raises(CommandError, match=message):
        command("user", *arguments)


def test_a_header_counts_only_from_the_proxy(offer, stranger):
    offer(PROXY)
    assert who(stranger(), HTTP_X_USER="bob", REMOTE_ADDR="10.0.0.1") == "sso:bob"
    assert who(stranger(), HTTP_X_USER="bob", REMOTE_ADDR="10.0.0.2") is None
    assert who(stranger(), HTTP_X_USER="bob", HTTP_X_FORWARDED_FOR="10.0.0.1") is None


def test_a_session_follows_the_header(offer, stranger):
    offer(PROXY)
    browser, proxy = stranger(), {"REMOTE_ADDR": "10.0.0.1"}
    assert who(browser, HTTP_X_USER="bob", HTTP_X_GROUPS="a, ops", **proxy) == "sso:bob"
    assert (
        browser.get("/admin/", HTTP_X_USER="bob", HTTP_X_GROUPS="a, ops", **proxy).status_code
        == 200
    )
    assert browser.get("/admin/", HTTP_X_USER="bob", HTTP_X_GROUPS="a", **proxy).status_code == 403
    assert who(browser, HTTP_X_USER="carol", **proxy) == "sso:carol"
    assert who(browser, **proxy) is None


def test_with_a_secret_the_proxy_must_know_it(offer, stranger):
    offer(Login("sso", "header", "SSO", PROXY.options, secret="sesame"))
    asking = {"HTTP_X_USER": "bob", "REMOTE_ADDR": "10.0.0.1"}
    assert who(stranger(), **asking) is None
    assert who(stranger(), HTTP_X_NODEGLASS_SECRET="sesame", **asking) == "sso:bob"


def test_the_same_name_from_another_provider_is_another_person(bob, offer, stranger):
    offer(PROXY)
    page = Page(stranger().get("/profile/", HTTP_X_USER="bob", REMOTE_ADDR="10.0.0.1"))
    assert "not linked" in page.text("#on-alpha")
    assert User.objects.count() == 2


def test_google_vouches_only_for_the_addresses_that_it_hosts(cluster):
    said = {"iss": "https://accounts.google.com", "email_verified": True}
    with pytest.raises(people.Refused, match="has not verified"):
        oidc._admit(CAMPUS, "1", {**said, "email": "bob@example.org"})
    assert oidc._admit(CAMPUS, "2", {**said, "email": "bob@example.org", "hd": "example.org"})
    assert oidc._admit(CAMPUS, "3", {**said, "email": "bob@gmail.com"})


def test_too_many_groups_for_the_token_give_no_role_and_are_logged(cluster, caplog):
    said = {"email": "bob@example.org", "email_verified": True}
    assert oidc._admit(CAMPUS, "1", {**said, "groups": ["ops"]}).role == "admin"
    assert oidc._admit(CAMPUS, "1", {**said, "_claim_names": {"groups": "src1"}}).role == "user"
    assert "left out the groups of 'bob@example.org'" in caplog.text


def test_nobody_takes_over_a_name_or_changes_their_own(cluster):
    people.admit(PROXY, "bob", "subject-1")
    for name, subject in (("Bob", "subject-2"), ("carol", "subject-1")):
        with pytest.raises(people.Refused, match="An admin can allow"):
            people.admit(PROXY, name, subject)
    assert User.objects.count() == 1


@pytest.mark.parametrize(
    ("login", "name", "unix"),
    [
        ("campus", "bob@example.org", "bob"),
        ("campus", "bob@partner.org", None),
        ("campus", "bob@example.org.evil.org", None),
        ("campus", "bob@exampleXorg", None),
        ("campus", "0@example.org", None),
        ("campus", "a;b@example.org", None),
        ("campus", "guest@partner.org", "visitor1"),
        ("other", "bob@example.org", None),
    ],
)
def test_a_rule_links_only_the_names_that_it_describes(login, name, unix):
    rules = {"campus": "{user}@Example.org", "campus:guest@partner.org": "visitor1"}
    assert ClusterSettings("a", "", unix_users=rules).unix_user_of(login, name) == unix


def test_an_admin_adds_a_person_and_changes_a_role_but_never_a_link(as_, stranger):
    dana = as_("dana")
    inline = {"unix_users-TOTAL_FORMS": 0, "unix_users-INITIAL_FORMS": 0}
    passwords = {"password1": PASSWORD, "password2": PASSWORD}
    dana.send("/admin/manage/portal/user/add/", username="Bob", role="user", **passwords, **inline)
    assert log_in(stranger()).status_code == 302
    page = f"/admin/manage/portal/user/{User.objects.get(username='local:bob').pk}/change/"
    assert not [
        name for name in dana.visit(page).attributes("input[name]", "name") if name.endswith("name")
    ]
    dana.send(page, role="support", is_active="on", **inline)
    entry = AuditEntry.objects.first()
    assert (entry.actor, entry.target, entry.detail) == ("local:dana", "local:bob", "role: support")
    assert PASSWORD not in str(list(AuditEntry.objects.values()))


def test_a_local_password_can_be_changed(bob, stranger):
    browser, new = stranger(), "another long phrase"
    log_in(browser)
    browser.send("/profile/password/", old_password=PASSWORD, new_password1=new, new_password2=new)
    assert who(browser) == "local:bob"
    assert log_in(stranger(), password=new).status_code == 302


def test_pages_forbid_all_but_our_own_files(stranger):
    policy = stranger().get("/login/")["Content-Security-Policy"]
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(
        policy.split("; ")
    )
    assert "unsafe" not in policy


def test_a_session_ends_twelve_hours_after_the_login_whatever_is_written_to_it(bob, stranger, wait):
    browser = stranger()
    log_in(browser)
    wait(hours=11)
    session = browser.session
    session["anything"] = 1
    session.save()
    assert who(browser) == "local:bob"
    wait(hours=2)
    assert who(browser) is None


def test_a_password_in_the_name_box_is_stored_nowhere(bob, stranger):
    log_in(stranger(), "hunter2hunter2", "x")
    assert AccessAttempt.objects.count() == 1
    assert "hunter2" not in str([*AccessAttempt.objects.values(), *AuditEntry.objects.values()])
