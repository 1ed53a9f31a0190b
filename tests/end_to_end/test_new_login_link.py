"""Deleting `login-token` is how the owner of a personal instance takes all access back."""

import pytest

from tests.support.machine import eventually


@pytest.mark.long
def test_a_restart_with_a_new_link_revokes_the_tokens_before_anyone_logs_in(instance):
    instance.configure("").output("token", "an old script")
    assert "an old script" in instance.output("token", "--list")
    (instance.home / "login-token").unlink()
    instance.start()
    eventually(lambda: "token=" in instance.log.read_text(), 90)
    assert "an old script" not in instance.output("token", "--list")
