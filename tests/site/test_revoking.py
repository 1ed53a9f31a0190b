"""What has been revoked stays dead."""

import io
import re
import uuid

import pytest
from django.core.management import CommandError

from launcher.models import Run, Sweep
from launcher.running import dispatch, recurrence
from portal.config.site import Login
from portal.logins import people
from portal.models import Token, User
from queues.jobs import actions
from queues.models import AuditEntry
from tests.support.api import Api
from tests.support.pages import Page

NEW = "a long new phrase"
TOKENS = "/admin/tokens/"


def edit(admin, user, **fields):
    response = admin.send(f"/admin/manage/portal/user/{user.pk}/change/", role="user", **fields)
    assert response.status_code == 302


def reset(admin, user):
    form = f"/admin/manage/portal/user/{user.pk}/password/"
    return admin.send(form, password1=NEW, password2=NEW)


def is_in(browser):
    return browser.get("/profile/").status_code == 200


@pytest.fixture(autouse=True)
def typed_password(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{NEW}\n"))


@pytest.mark.parametrize("with_a_new_password", [False, True])
def test_enabling_a_login_revives_no_session_and_no_token(as_, with_a_new_password):
    bob, carol, dana = as_("bob"), as_("carol"), as_("dana")
    his, hers = Api(bob.user), Api(carol.user)
    edit(dana, bob.user)
    if with_a_new_password:
        reset(dana, bob.user)
    edit(dana, bob.user, is_active="on")
    assert (is_in(bob), is_in(carol)) == (False, True)
    his.get("/jobs", 401)
    hers.get("/jobs")
    assert is_in(as_("bob"))
    assert AuditEntry.objects.get(action="revoke token").actor == "local:dana"


def test_the_command_disables_and_enables_for_good(as_, command):
    bob = as_("bob")
    program = Api(bob.user)
    assert "is disabled" in command("user", "local:bob", "--disable")
    with pytest.raises(CommandError, match="is disabled"):
        command("token", "CI", "--user", "local:bob")
    assert "can log in" in command("user", "local:bob", "--enable")
    assert not is_in(bob)
    program.get("/jobs", 401)
    with pytest.raises(CommandError, match="There is no login local:bbo"):
        command("user", "local:bbo", "--disable")


@pytest.mark.parametrize("by", ["page", "command"])
def test_an_admins_reset_of_a_password_ends_sessions_and_tokens(as_, command, by):
    bob, dana = as_("bob"), as_("dana")
    program = Api(bob.user)
    if by == "page":
        said = dana.visit(reset(dana, bob.user).url).text()
    else:
        said = command("user", "local:bob", "--password")
    program.get("/jobs", 401)
    assert not is_in(bob)
    assert "1 token is revoked" in said


def test_an_admin_who_resets_their_own_password_stays_logged_in(as_):
    dana, elsewhere = as_("dana"), as_("dana")
    reset(dana, dana.user)
    assert (is_in(dana), is_in(elsewhere)) == (True, False)


def test_a_token_lives_on_with_no_more_than_its_owners_new_role(as_, command):
    command("user", "local:bob", "--role", "admin")
    bob = as_("bob")
    program = Api(bob.user)
    assert program.client.get("/metrics").status_code == 200
    edit(as_("dana"), bob.user, is_active="on")
    assert program.client.get("/metrics").status_code == 403
    program.get("/jobs")
    assert is_in(bob)


def test_a_name_that_is_freed_for_another_person_keeps_no_session_or_token(as_, offer, stranger):
    offer(campus := Login("campus", "oidc", "Campus"))
    first, browser = people.admit(campus, "bob", "subject-1"), stranger()
    browser.force_login(first, people.BACKEND)
    program = Api(first)
    edit(as_("dana"), first, is_active="on", subject="")
    assert not is_in(browser)
    program.get("/jobs", 401)


def test_an_admin_who_was_disabled_while_viewing_as_another_is_out(as_):
    User.objects.create(username="local:erin", role="admin")
    erin, bob, dana = as_("erin"), as_("bob"), as_("dana")
    erin.send(f"/admin/people/{bob.user.pk}/view-as/")
    edit(dana, erin.user)
    edit(dana, erin.user, is_active="on")
    assert not is_in(erin)


def test_nothing_is_sent_for_a_disabled_login_nor_once_it_is_enabled(as_, cluster, slurm, wait):
    slurm.add_node("n1")
    slurm.add_job(user="bob")
    bob, dana = as_("bob"), as_("dana")
    Api(bob.user).post("/sweeps", 201, {"template": "custom", "repeats": 3})
    recurrence.schedule(sweep := Sweep.objects.get(), 1)
    bob.post(
        "/jobs/actions/", {"verb": "cancel", "job": cluster.jobs.get().pk, "batch": uuid.uuid4()}
    )
    assert actions.unsent().count() == 1
    edit(dana, bob.user)
    edit(dana, bob.user, is_active="on")
    actions.send_all(cluster)
    assert (dispatch.release_runs(sweep.pk), slurm.acted) == ([], [])
    assert set(Run.objects.values_list("state", flat=True)) == {"planned"}
    sweep.refresh_from_db()
    assert (sweep.state, sweep.next_at) == ("paused", None)
    assert "login was disabled" in as_("bob").visit(sweep.get_absolute_url()).text()


def test_an_admin_lists_and_revokes_anyones_tokens_on_a_page(as_):
    bob, carol, dana = as_("bob"), as_("carol"), as_("dana")
    his, hers = Api(bob.user), Api(carol.user)
    assert dana.visit(TOKENS).column("Owner", "#token-table") == ["local:bob", "local:carol"]
    found = dana.visit(dana.visit("/admin/people/").link(f"#person-{bob.user.pk} a.tokens"))
    (pk,) = found.attributes("button[name=revoke]", "value")
    assert as_("sam").send(TOKENS, revoke=pk).status_code == 403
    assert carol.send(TOKENS, revoke=pk).status_code == 403
    for said in ("of local:bob is revoked", "is revoked already"):
        assert said in dana.visit(dana.send(TOKENS, revoke=pk).url).text(".notice")
    his.get("/jobs", 401)
    hers.get("/jobs")


def test_the_command_lists_and_revokes_anyones_tokens(as_, command):
    bob, carol = as_("bob").user, as_("carol").user
    first, second, hers = Api(bob), Api(bob), Api(carol)
    _, *lines = command("token", "--list").splitlines()
    assert [line.split()[1] for line in lines] == ["local:bob", "local:bob", "local:carol"]
    assert "carol" not in command("token", "--list", "--user", "Local:Bob")
    command("token", "--revoke", lines[0].split()[0])
    first.get("/jobs", 401)
    second.get("/jobs")
    command("token", "--revoke-all", "--user", "local:bob")
    second.get("/jobs", 401)
    hers.get("/jobs")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--revoke", "9" * 30], "There is no token 9"),
        (["--revoke", "a test"], "--list"),
        (["--revoke", "HIS", "--user", "local:carol"], "local:carol has no token"),
        (["--revoke-all"], "Say whose"),
        (["CI", "--list"], "not allowed with"),
        ([], "is required"),
    ],
)
def test_a_mistaken_command_revokes_nothing(as_, command, arguments, said):
    as_("carol")
    Api(as_("bob").user)
    with pytest.raises(CommandError, match=said):
        command("token", *(str(Token.objects.get().pk) if a == "HIS" else a for a in arguments))
    assert Token.objects.count() == 1


def test_a_reload_makes_no_second_token(as_):
    bob = as_("bob")

    def filled():
        hidden = bob.visit("/profile/tokens/").html.select("form.panel input[type=hidden]")
        return {one["name"]: one["value"] for one in hidden} | {"name": "CI", "scope": "read"}

    form = filled()
    first = Page(bob.send("/profile/tokens/", days=7, **form))
    again = Page(bob.post("/profile/tokens/", {"days": 7, **form}, follow=True))
    assert Token.objects.count() == 1
    assert first.text("#secret") not in again.text()
    assert "was made already" in again.text(".notice")
    assert Page(bob.send("/profile/tokens/", days=7, **filled())).all("#secret")


def test_a_new_login_link_ends_the_tokens_of_a_personal_instance(settings, stranger, owner):
    settings.PERSONAL = True
    program = Api(owner)
    stranger().get("/login/", {"token": settings.LOGIN_TOKEN})
    program.get("/jobs")
    settings.LOGIN_TOKEN = "x" * 40
    stranger().get("/login/", {"token": settings.LOGIN_TOKEN})
    program.get("/jobs", 401)


def test_saving_a_page_that_was_open_does_not_enable_a_login_disabled_since(as_, command):
    bob, dana = as_("bob").user, as_("dana")
    path = f"/admin/manage/portal/user/{bob.pk}/change/"

    def opened():
        return re.search(r'name="shown" value="([^"]*)"', dana.get(path).text)[1]

    shown = opened()
    command("user", "local:bob", "--disable")
    refusal = dana.send(path, role="support", is_active="on", shown=shown)
    assert "was changed after you opened this page" in refusal.text
    assert not User.objects.get(pk=bob.pk).is_active
    edit(dana, bob, is_active="on", shown=opened())
    assert User.objects.get(pk=bob.pk).is_active
