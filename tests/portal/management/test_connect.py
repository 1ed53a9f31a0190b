import pytest
from django.core.management import CommandError

from portal.up import locks

SSH = '#!/bin/sh\ncase "$*" in *-fN*) echo "$*" >> {logins};; *check*) exit 255;; esac\n'


@pytest.fixture
def logins(settings, tmp_path, monkeypatch):
    """Where ssh has logged in, while an `up` runs that was given one --cluster."""
    (file := tmp_path / "logins").touch()
    (tmp_path / "ssh").write_text(SSH.format(logins=file))
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with locks.home(settings.CONFIG.home, alone=True) as write_status:
        write_status("port 8000")
        locks.save_destinations(settings.CONFIG.home, ",ines@login.example.org")
        yield lambda: [line.split()[-1] for line in file.read_text().splitlines()]


@pytest.mark.parametrize("typed", ["login.example.org", "ines@login.example.org"])
def test_a_cluster_that_was_given_to_up_is_known_by_name_or_destination(logins, command, typed):
    assert command("connect", typed).startswith("Connected.")
    assert logins() == ["ines@login.example.org"]


def test_an_unknown_name_is_not_taken_for_a_host(logins, command):
    with pytest.raises(CommandError, match=r"named 'login'\. Choose from: login\.example\.org\."):
        command("connect", "login")
    assert logins() == []
