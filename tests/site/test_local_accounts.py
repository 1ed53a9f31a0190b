"""Adding local accounts, and what is said when one cannot log in."""

import io

import pytest
from django.core.management import CommandError

from portal.config.site import Login
from portal.logins import people
from portal.models import User
from queues.collector import cycle
from queues.models import AuditEntry
from tests.support.api import Api
from tests.support.pages import Page

PASSWORD, NEW = "correct horse battery", "a long new phrase"
MANAGE = "/admin/manage/portal/user"


@pytest.fixture
def user(cluster, command, monkeypatch):
    def running(*arguments, typed=PASSWORD):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        return command("user", *arguments)

    return running


@pytest.fixture
def bob(user):
    user("local:bob")
    return User.objects.get(username="local:bob")


@pytest.fixture
def log_in(stranger):
    def trying(name="bob", password=PASSWORD, way="local"):
        data = {"way": way, "name": name, "password": password}
        return stranger().post("/login/", data, REMOTE_ADDR="192.0.2.1")

    return trying


@pytest.fixture
def locked_out(bob, log_in):
    for _ in range(5):
        log_in(password="guess")


def add(admin, name):
    passwords = {"password1": PASSWORD, "password2": PASSWORD}
    return admin.send(f"{MANAGE}/add/", username=name, role="user", **passwords)


def last_refusal():
    entry = AuditEntry.objects.filter(action="refuse login").first()
    return entry.target, entry.detail


@pytest.mark.parametrize("typed", ["local:carol", " Local: Carol ", "local:local:carol"])
def test_a_name_may_be_added_with_its_way_in_front(as_, typed):
    add(as_("dana"), typed)
    assert sorted(map(str, User.objects.all())) == ["local:carol", "local:dana"]


@pytest.mark.parametrize(
    ("typed", "said"),
    [("campus:carol", "cannot hold a colon"), ("local:dana", "exists"), ("local:", "ASCII")],
)
def test_a_name_that_cannot_be_added_is_explained_and_kept(as_, typed, said):
    page = Page(add(as_("dana"), typed))
    assert said in page.text(".error")
    assert page.attributes("#id_username", "value") == [typed]


def test_the_command_does_not_double_the_way(user):
    assert user("local:local:carol").startswith("local:carol can log in")
    with pytest.raises(CommandError, match="cannot hold a colon"):
        user("local:campus:carol")


@pytest.mark.parametrize("way", ["local", "staff"])
def test_a_person_may_log_in_by_their_whole_login(bob, log_in, offer, way):
    offer(Login("staff", "ldap", "Staff"))
    assert log_in("Local:bob", way=way).status_code == 302


def test_a_name_that_a_provider_gives_is_taken_as_it_is(cluster):
    proxy = Login("sso", "header", "SSO")
    assert people.admit(proxy, "sso:bob") != people.admit(proxy, "bob")


@pytest.mark.parametrize("by", ["page", "command"])
def test_a_new_account_is_linked_at_once(as_, user, cluster, by):
    dana = as_("dana")
    add(dana, "carol") if by == "page" else user("local:carol")
    assert dana.visit("/admin/people/?q=carol").column("Unix users", "#people-table") == [
        "carol on alpha"
    ]
    cycle.collect(cluster)
    dana.send(f"/admin/people/{User.objects.get(username='local:carol').pk}/view-as/")
    assert "Unix usercarol" in dana.visit("/profile/").text("#on-alpha")


def test_only_a_local_account_without_sweeps_can_be_deleted(as_, offer, slurm):
    slurm.add_node("n1")
    offer(proxy := Login("sso", "oidc", "SSO"))
    dana, bob, slip = as_("dana"), as_("bob").user, as_("carlo").user
    Api(bob).post("/sweeps", 201, {"template": "custom"})
    for kept in (bob, dana.user, people.admit(proxy, "eve")):
        assert dana.send(f"{MANAGE}/{kept.pk}/delete/", post="yes").status_code == 403
    dana.send(dana.visit(f"{MANAGE}/{slip.pk}/change/").link("main a.danger"), post="yes")
    assert not User.objects.filter(pk=slip.pk).exists()


def test_the_right_password_of_a_disabled_login_is_audited_as_that(bob, log_in, user):
    User.objects.update(is_active=False)
    assert "has been disabled" in Page(log_in()).text(".notice")
    assert last_refusal() == ("local:bob", "This login has been disabled. Ask an admin.")
    assert "do not match" in Page(log_in(password="guess")).text(".notice")
    assert "can log in" not in user("local:bob")


def test_the_right_password_during_a_lockout_is_audited_as_that(locked_out, log_in):
    assert "do not match" in last_refusal()[1]
    assert log_in().status_code == 429
    assert last_refusal() == ("local:bob", "Locked out after too many wrong passwords.")


def test_a_lockout_is_shown_while_it_lasts(locked_out, as_, user, wait):
    dana = as_("dana")
    assert dana.visit("/admin/people/").all("#people-table .tag") == ["locked out"]
    assert "is locked out from 192.0.2.1" in user("local:bob")
    wait(minutes=16)
    assert dana.visit("/admin/people/").all("#people-table .tag") == []
    assert "can log in" in user("local:bob")


@pytest.mark.parametrize("by", ["page", "command"])
def test_a_reset_lifts_a_lockout(bob, locked_out, as_, user, log_in, by):
    if by == "page":
        as_("dana").send(f"{MANAGE}/{bob.pk}/password/", password1=NEW, password2=NEW)
    else:
        user("local:bob", "--password", typed=NEW)
    assert log_in(password=NEW).status_code == 302


@pytest.mark.parametrize("by", ["page", "command"])
def test_an_admin_lifts_a_lockout_and_leaves_the_password(bob, locked_out, as_, user, log_in, by):
    if by == "page":
        dana = as_("dana")
        dana.send(dana.visit("/admin/people/").attributes("form.unlock", "action")[0])
    else:
        user("local:bob", "--unlock")
    assert log_in().status_code == 302


def test_a_changed_password_is_confirmed(bob, as_):
    browser = as_("bob")
    fields = {"old_password": PASSWORD, "new_password1": NEW, "new_password2": NEW}
    page = browser.visit(browser.send("/profile/password/", **fields).url)
    assert "Your password is changed" in page.text(".notice.good")
