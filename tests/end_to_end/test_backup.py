"""Backup and restore, by the commands, between both kinds of database."""

import contextlib
import json
import re
import shutil
import sqlite3
import stat
import tarfile

import psycopg
import pytest

from tests.support.instance import Instance
from tests.support.postgres import Postgres

# One row at least of all that Slurm cannot give back, with values that databases spell differently.
FILL = """
import uuid
from django.utils import timezone
from launcher.models import *
from portal.logins import link
from portal.models import *
from queues.access import keys
from queues.models import *
from tests.support.api import token_of
me, cluster, now = link.owner(), Cluster.objects.get(), timezone.now()
token_of(me)
Subscription.objects.create(owner=me, channels=["mail"], address="é@example.org")
keys.make(UnixUser.objects.create(person=me, cluster=cluster, name="ines"))
Grant.objects.create(cluster=cluster, account="ml", hours=9, resource="cpu",
                     first_day=now.date(), last_day=now.date())
Action.objects.create(batch=uuid.uuid4(), owner=me, cluster=cluster, asked_at=now, state="done")
for key, state in enumerate(("succeeded", "planned")):
    sweep = Sweep.objects.create(owner=me, key=key, title="a\\tb\\\\n ✓", typed={"x": "1"})
    run = Run.objects.create(sweep=sweep, point=1, tag=key, state=state, figures={"f": 0.1 + 0.2})
RunOutput.objects.create(run=run, log="one\\r\\ntwo")
sweep.uploads.add(Upload.objects.create(owner=me, packed=bytes(range(256))))
Baseline.objects.create(owner=me, sweep=sweep, point=1)
suite = SuiteRun.objects.create(owner=me, key="s", nodelist="n1", tests=[{"sweep": sweep.pk}])
sweep.change(suite_id=suite.pk, time_of_day=now.time(), time_zone="Asia/Kolkata")
"""
READ = """
import hashlib, json
from django.apps import apps
from launcher.models import Run, Sweep
from queues.access import keys
from queues.models import AuditEntry, UnixUser
def plain(value):
    if isinstance(value, dict):
        return sorted((key, plain(one)) for key, one in value.items())
    return bytes(value) if isinstance(value, memoryview) else value
PASSING = ("SlurmCall", "NodeUsage", "SstatSample")  # which the next collection brings again
found = {"key": keys.private_key(UnixUser.objects.get())}
found["states"] = list(Sweep.objects.values_list("state", flat=True))
for model in apps.get_models(include_auto_created=True):
    if model._meta.app_label in ("portal", "queues", "launcher") and model.__name__ not in PASSING:
        rows = [plain(row) for row in model.objects.order_by("pk").values()]
        if model in (Run, Sweep):
            rows = [[pair for pair in row if pair[0] not in ("state", "message")] for row in rows]
        found[model.__name__] = len(rows), hashlib.sha256(repr(rows).encode()).hexdigest()
AuditEntry.objects.create(action="its ids go on").delete()
print(json.dumps(found))
"""


def stored(instance):
    return json.loads(instance.output("shell", "--no-imports", "-c", READ))


def refusal(instance, file):
    """What a restore says as it fails, which it must do without a trace in the home."""

    def contents():
        paths = [instance.home, *instance.home.rglob("*")]
        return {path: path.is_file() and path.read_bytes() for path in paths if path.exists()}

    before, done = contents(), instance.command("restore", str(file))
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert sorted(contents()) == sorted(before)
    assert [path for path, data in contents().items() if data != before[path]] == []
    return done.stderr


@pytest.fixture(scope="module")
def backed_up(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backup")
    with contextlib.closing(Instance(folder)) as instance:
        instance.configure(
            '[notifications.webhooks.chat]\nurl_file = "hook"\n[history]\nbackfill = "1d"'
        )
        instance.env["NODEGLASS_DEMO"] = "1"
        (instance.home / "hook").write_text("https://chat.example.org/x")
        (instance.home / "templates/mine").mkdir(parents=True)
        (instance.home / "templates/mine/job.sh.j2").write_text("true")
        (instance.home / "suites").mkdir()
        (instance.home / "suites/mine.toml").write_text("# mine")
        instance.output("collect")
        instance.output("shell", "--no-imports", "-c", FILL)
        instance.output("backup", str(folder / "first.tar.gz"))
        yield instance, folder / "first.tar.gz", stored(instance)


def test_all_comes_back_through_postgresql_and_sqlite(backed_up, tmp_path):
    first, file, before = backed_up
    assert before["Job"][0] > 100
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    second, third = Instance(tmp_path / "second"), Instance(tmp_path / "third")
    with Postgres() as url:
        second.env["NODEGLASS_DATABASE_URL"] = url
        assert "are now paused: 1" in second.output("restore", str(file))
        assert stored(second) == before | {"states": ["paused", "going"]}
        second.output("backup", str(tmp_path / "second.tar.gz"))
    third.configure("# mine")
    assert "nodeglass.toml differs" in third.output("restore", str(tmp_path / "second.tar.gz"))
    assert stored(third) == before | {"states": ["paused", "going"]}
    for name in (
        "secret-key",
        "login-token",
        "hook",
        "templates/mine/job.sh.j2",
        "suites/mine.toml",
    ):
        assert (third.home / name).read_text() == (first.home / name).read_text()
        assert not (third.home / name).stat().st_mode & 0o077


def as_of(file, change, folder):
    shutil.unpack_archive(file, folder, "gztar")
    with contextlib.closing(sqlite3.connect(folder / "rows.sqlite3")) as rows, rows:
        assert rows.execute(change).rowcount == 1
    with tarfile.open(changed := folder / "changed.tar.gz", "w:gz", compresslevel=1) as archive:
        for name in ("home", "rows.sqlite3"):
            archive.add(folder / name, name)
    return str(changed)


def test_one_of_an_earlier_release_is_migrated_and_of_a_later_refused(
    backed_up, instance, tmp_path
):
    _, file, before = backed_up
    later = as_of(file, "INSERT INTO migrations VALUES ('queues', '9999_new')", tmp_path)
    assert "later release" in refusal(instance, later)
    last = "app = 'admin' AND name LIKE '0003%'"
    earlier = as_of(file, f"DELETE FROM migrations WHERE {last}", tmp_path)
    instance.output("restore", earlier)
    assert stored(instance)["Job"] == before["Job"]


def test_nothing_is_overwritten_and_a_damaged_file_changes_nothing(backed_up, instance, tmp_path):
    first, file, _ = backed_up
    assert "exists" in first.command("backup", str(file)).stderr
    assert "is in use" in refusal(first, file)
    (cut := tmp_path / "cut.tar.gz").write_bytes(file.read_bytes()[:-4])
    instance.home.rmdir()
    assert "is damaged" in refusal(instance, cut)
    assert "No such file" in refusal(instance, tmp_path / "missing.tar.gz")


def test_rows_that_cannot_be_read_leave_the_home_and_its_keys_as_they_were(
    backed_up, instance, tmp_path
):
    broken = as_of(backed_up[1], "UPDATE queues_grant SET cluster_id = 999", tmp_path)
    instance.configure("# mine")
    (instance.home / "secret-key").write_text("x" * 40)
    assert "could not be restored" in refusal(instance, broken)


def test_a_sites_backup_is_not_restored_over_its_database_and_the_way_out_works(tmp_path):
    old, new = Instance(tmp_path / "old"), Instance(tmp_path / "new")
    file = str(tmp_path / "backup.tar.gz")
    with Postgres() as url, psycopg.connect(url, autocommit=True) as server:
        site = f'mode = "site"\ndatabase_url = "{url}"\n[logins.local]\ntype = "local"\n'
        (old.home / "nodeglass.toml").write_text(site)
        old.output("user", "local:bob", typed="a long first phrase")
        old.output("backup", file)
        said = refusal(new, file)
        assert "The nodeglass.toml in the backup names the database postgres on" in said
        assert "restore with NODEGLASS_DATABASE_URL set" in said

        old.output("user", "local:bob", "--disable")
        server.execute("CREATE DATABASE restored")
        empty = new.env["NODEGLASS_DATABASE_URL"] = url.removesuffix("postgres") + "restored"
        assert "local:bob was disabled or deleted after the backup" in new.output("restore", file)
        assert (new.home / "nodeglass.toml").read_text() == site.replace(url, empty)
    assert "cannot be reached" in refusal(Instance(tmp_path / "third"), file)


def test_a_login_link_that_was_replaced_after_the_backup_stays_dead(backed_up, tmp_path):
    first, file, _ = backed_up
    second = Instance(tmp_path)
    second.configure("")
    shutil.copy(first.home / "secret-key", second.home)
    (second.home / "login-token").write_text("a new link " * 4)
    assert "the new one is kept" in second.output("restore", str(file))
    assert (second.home / "login-token").read_text() == "a new link " * 4
    assert (second.home / "sealing-key").read_text() == (first.home / "sealing-key").read_text()


def test_a_named_file_is_kept_if_it_is_in_the_home_and_else_asked_for(instance, tmp_path):
    instance.env["HOME"] = str(instance.home)
    hooks = {"~/near": instance.home / "near", str(tmp_path / "far"): tmp_path / "far"}
    section = '[notifications.webhooks.{}]\nurl_file = "{}"\n'
    instance.configure("".join(section.format(path.name, typed) for typed, path in hooks.items()))
    for path in hooks.values():
        path.write_text("https://chat.example.org/x")
    instance.output("token", "a row")
    instance.output("backup", file := str(tmp_path / "b.tar.gz"))
    (tmp_path / "far").unlink()
    second = Instance(tmp_path / "second")
    second.env["HOME"] = str(second.home)
    assert re.search("far.url_file .* restore again", refusal(second, file))
    (tmp_path / "far").write_text("https://chat.example.org/x")
    assert "Restored" in second.output("restore", file)
