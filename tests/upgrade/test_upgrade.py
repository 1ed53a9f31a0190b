"""Homes and backups that each release wrote open whole on today's code. write.py makes them."""

import contextlib
import json
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest

from tests.support.instance import MANAGE, Instance
from tests.support.postgres import Postgres
from tests.upgrade.rewritten import REWRITTEN, may_be_deleted

HERE = Path(__file__).parent
# The personal instance was written on SQLite and the site on PostgreSQL, so each backup moves.
WAYS = (
    ("personal", "home", "sqlite"),
    ("personal", "backup", "postgresql"),
    ("site", "home", "postgresql"),
    ("site", "backup", "sqlite"),
)
CASES = [(release.name, *way) for release in sorted((HERE / "releases").iterdir()) for way in WAYS]
# What a restore changes so that nothing is sent twice; tests/portal/backup has that.
HELD_BACK = {
    "launcher_sweep": {"state", "message"},
    "launcher_run": {"state", "message"},
    "portal_subscription": {"topics"},
}
RESTORE = """
import datetime, sys, time_machine
time_machine.travel(datetime.datetime.fromisoformat(sys.argv.pop(1))).start()
from portal import cli
cli.main()
"""


def run(instance, *arguments):
    env = instance.env | {"PYTHONPATH": str(MANAGE.parent)}
    done = subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def unpack(file, folder):
    shutil.unpack_archive(file, folder)
    return folder


def tables(file):
    """Each table's rows by their key, which comes first. Databases space JSON differently."""

    def plain(value):
        with contextlib.suppress(ValueError):
            return json.loads(value) if str(value).startswith(("{", "[")) else value
        return value

    with contextlib.closing(sqlite3.connect(file)) as database:
        database.row_factory = sqlite3.Row
        names = [row[0] for row in database.execute("SELECT name FROM sqlite_master")]
        return {
            name: {
                row[0]: {column: plain(value) for column, value in dict(row).items()}
                for row in database.execute(f"SELECT * FROM {name}")
            }
            for name in names
            if name.startswith(("launcher_", "portal_", "queues_"))
        }


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def upgraded(request, tmp_path_factory):
    release, mode, source, database = request.param
    fixture, folder = HERE / "releases" / release / mode, tmp_path_factory.mktemp("upgrade")
    notes = json.loads((fixture / "notes.json").read_text())
    with contextlib.ExitStack() as stack:
        instance = stack.enter_context(contextlib.closing(Instance(folder)))
        if database == "postgresql":
            url = instance.env["NODEGLASS_DATABASE_URL"] = stack.enter_context(Postgres())
        if source == "backup":
            run(instance, "-c", RESTORE, notes["ended"], "restore", fixture / "backup.tar.gz")
        else:
            unpack(fixture / "home.tar.xz", instance.home)
            if database == "postgresql":
                with psycopg.connect(url) as connection:
                    connection.execute((instance.home / "database.sql").read_bytes())
        found = json.loads(run(instance, HERE / "use.py", fixture, folder / "rows.sqlite3"))
    return SimpleNamespace(
        **found,
        notes=notes,
        is_restored=source == "backup",
        before=tables(unpack(fixture / "backup.tar.gz", folder / "backup") / "rows.sqlite3"),
        after=tables(folder / "rows.sqlite3"),
    )


def test_every_row_and_value_is_still_there(upgraded):
    changed, held_back = [], HELD_BACK if upgraded.is_restored else {}
    for table, rows in upgraded.before.items():
        spared = {*REWRITTEN.get(table, ()), *held_back.get(table, ())}
        for key, row in rows.items():
            now = upgraded.after.get(table, {}).get(key, {})
            if not now and may_be_deleted(table, row, upgraded.before):
                continue
            changed += [
                f"{table} {key}: {column} was {value!r:.80}, is {now.get(column, 'gone')!r:.80}"
                for column, value in row.items()
                if spared.isdisjoint((column, "*")) and now.get(column, "gone") != value
            ]
    assert not changed, "\n".join(changed[:30])


def test_the_fixture_holds_all_that_slurm_cannot_give_back(upgraded):
    kinds = "sweep run transcript baseline upload survey"
    wanted = {f"launcher_{kind}" for kind in kinds.split()}
    wanted |= {f"queues_{kind}" for kind in ("job", "grant", "action", "auditentry", "noderesult")}
    wanted |= {"portal_user", "portal_token", "portal_subscription"}
    assert wanted <= {table for table, rows in upgraded.before.items() if rows}


def test_the_token_and_the_users_key_work_and_a_disabled_login_stays_out(upgraded):
    assert upgraded.tokens["token"] == 200
    if "password" in upgraded.notes:
        assert upgraded.tokens["disabled_token"] == 401
        assert upgraded.private_key_digest == upgraded.notes["private_key_digest"]


def test_the_password_or_link_opens_every_page_with_what_was_stored(upgraded):
    pages = upgraded.pages
    assert {path: status for path, (status, _) in pages.items() if status != 200} == {}
    shown = {
        "/clusters/alpha/jobs/11/": "größe",
        "/clusters/alpha/allocations/": "5,000",
        "/profile/tokens/": "for scripts",
        "/benchmarks/compress/": "How small gzip makes a file",
        f"/sweeps/{upgraded.sweeps['Pinned']}/": "Your baseline",
        f"/sweeps/{upgraded.sweeps['Imported']}/": "Your baseline",
        f"/sweeps/{upgraded.sweeps['Search']}/": "n2 is slow",
    }
    for path, text in shown.items():
        assert text in pages[path][1], path


def test_collection_goes_on_and_keeps_the_history(upgraded):
    assert upgraded.errors == []
    stored = [job["job_id"] for job in upgraded.before["queues_job"].values()]
    assert sorted(job_id for job_id in upgraded.job_ids if job_id <= 1000) == sorted(stored)
    assert max(upgraded.job_ids) > 1000


def test_the_sweep_finishes_with_its_files_and_nothing_is_sent_twice(upgraded):
    assert upgraded.answers == [1, None, 3, 4, 5, 6]
    assert upgraded.staged == [[bytes(range(256)).hex()]] * 2


def test_a_turn_of_the_users_own_template_is_held_against_the_baseline(upgraded):
    assert "gzip -c -9" in upgraded.last_script
    assert upgraded.regressions == 2
