"""What a restore holds back. tests/end_to_end/test_backup.py has the round trips."""

import pytest

from launcher.models import Run, Sweep
from portal.backup import rows
from portal.management.commands import restore
from portal.models import Notice


@pytest.fixture
def backup(transactional_db, owner, command, tmp_path):
    for state in (Run.State.SUCCEEDED, Run.State.READY):
        sweep = Sweep.objects.create(owner=owner, key=state, title=state, typed={})
        Run.objects.create(sweep=sweep, point=1, tag=state, state=state)
    Notice.objects.create(owner=owner, destination="ines@example.org", key="k", text="Hello")
    command("backup", file := tmp_path / "backup.tar.gz")
    command("flush", "--no-input")
    assert rows.is_empty()
    return file


def test_one_that_is_cut_short_in_its_last_migration_sends_nothing_again(
    backup, command, monkeypatch
):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(restore.Command, "prepare_database", interrupt)
    with pytest.raises(KeyboardInterrupt):
        command("restore", backup)
    assert set(Run.objects.values_list("state", "sweep__state")) == {
        ("succeeded", "going"),
        ("planned", "paused"),
    }
    assert Notice.objects.get().state == Notice.State.UNCONFIRMED
