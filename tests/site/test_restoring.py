"""What was revoked after a backup stays revoked when it is restored."""

import io
import shutil

import pytest
from django.contrib.auth.hashers import make_password

from launcher.models import Sweep
from portal.models import User
from tests.support.api import Api

pytestmark = pytest.mark.django_db(transaction=True)
OLD, NEW = "a long old phrase", "a long new phrase"


@pytest.fixture(autouse=True)
def forget(settings):
    def forgetting():
        shutil.rmtree(settings.HOME / "revoked", ignore_errors=True)

    forgetting()
    yield forgetting
    forgetting()


@pytest.fixture
def restore(command, tmp_path):
    def restoring():
        command("flush", "--no-input")
        return command("restore", tmp_path / "backup.tar.gz")

    return restoring


def test_what_was_revoked_stays_so_and_the_rest_works(as_, command, restore, tmp_path, monkeypatch):
    alice, bob, carol, dana, sam = map(as_, ("alice", "bob", "carol", "dana", "sam"))
    User.objects.update(password=make_password(OLD))
    User.objects.filter(pk=carol.user.pk).update(password=make_password(OLD))
    kept, revoked, bobs, carols = (Api(one.user) for one in (alice, alice, bob, carol))
    Sweep.objects.create(owner=bob.user, every_days=1, next_at=bob.user.last_login)
    command("backup", tmp_path / "backup.tar.gz")

    alice.user.tokens.first().delete()
    command("user", "local:bob", "--disable")
    monkeypatch.setattr("sys.stdin", io.StringIO(NEW))
    command("user", "local:carol", "--password")
    command("user", "local:dana", "--role", "user")
    command("user", "local:sam", "--disable")
    command("user", "local:sam", "--enable")
    said = restore()

    kept.get("/jobs")
    for program in (revoked, bobs, carols):
        program.get("/jobs", 401)
    assert {u.name: (u.is_active, u.role, u.check_password(OLD)) for u in User.objects.all()} == {
        "alice": (True, "user", True),
        "bob": (False, "user", True),
        "carol": (True, "user", False),
        "dana": (True, "user", True),
        "sam": (True, "support", True),
    }
    assert Sweep.objects.get().next_at is None
    assert [one.get("/profile/").status_code for one in (bob, dana, sam)] == [302] * 3
    assert "These tokens work: 'a test' of local:alice." in said
    assert "`nodeglass user local:carol --password`" in said


def test_a_deleted_login_does_not_come_back_able_to_log_in(as_, command, restore, tmp_path):
    program = Api(as_("bob").user)
    command("backup", tmp_path / "backup.tar.gz")
    User.objects.all().delete()
    restore()
    program.get("/jobs", 401)
    assert not User.objects.get().is_active


def test_a_home_without_notes_says_what_it_cannot_know(as_, command, restore, forget, tmp_path):
    Api(as_("bob").user)
    command("backup", tmp_path / "backup.tar.gz")
    User.objects.get().tokens.all().delete()
    forget()
    said = restore()
    assert "These tokens work: 'a test' of local:bob." in said
    assert "no note of anything revoked after the backup" in said
