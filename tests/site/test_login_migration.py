"""The repair of logins that release 0.1.0 stored."""

from importlib import import_module

from django.apps import apps
from django.contrib.auth.base_user import AbstractBaseUser

from portal.models import Token, User
from tests.support.api import token_of

repairs = import_module("portal.migrations.0003_repair_logins")


def test_a_login_that_was_disabled_loses_its_sessions_and_tokens(as_):
    bob, carol = as_("bob"), as_("carol")
    for one in (bob, carol):
        token_of(one.user)
        assert one.session["_auth_user_hash"] == AbstractBaseUser.get_session_auth_hash(one.user)
    User.objects.filter(pk=bob.user.pk).update(is_active=False)
    repairs.end_access_of_the_disabled(apps, None)
    User.objects.update(is_active=True)
    assert [one.get("/profile/").status_code for one in (bob, carol)] == [302, 200]
    assert Token.objects.get().owner == carol.user


def test_a_doubled_name_is_repaired_unless_that_would_make_two_people_one(cluster, command):
    for name in ("local:local:carol", "local:local:bob", "local:bob"):
        User.objects.create(username=name, password="a hash")
    User.objects.create(username="sso:sso:eve", password="!none")
    repairs.undouble_names(apps, None)
    command("user", "local:local:bob", "--disable")
    assert dict(User.objects.values_list("username", "is_active")) == {
        "local:carol": True,
        "local:local:bob": False,
        "local:bob": True,
        "sso:sso:eve": True,
    }
