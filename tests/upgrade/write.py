"""Has a release write the homes and backups that test_upgrade.py opens. Run it once per release:

    git worktree add ../release COMMIT
    .venv/bin/python tests/upgrade/write.py ../release

It runs the code of that checkout, and adds the folder releases/VERSION.
"""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import time_machine

PASSWORD = "a password for a fixture"
CLUSTER = """
[history]
backfill = "7d"
retention = "400d"
[clusters.alpha]
run_directory = "scratch/runs"
"""
CONFIGS = {
    "personal": CLUSTER + '[clusters.alpha.benchmarks]\nmodules = ["gzip/1.13"]\n',
    "site": f'mode = "site"\n[logins.local]\ntype = "local"\n{CLUSTER}act_as = "sudo"\n'
    'unix_users = { local = "{user}" }\n',
}
TEMPLATE = {
    "template.toml": """title = "Compression"
summary = "How small gzip makes a file."
[parameters]
exclusive.default = false
[parameters.level]
label = "Level"
type = "integer"
default = "1, 9"
[figures.bytes]
label = "Size"
better = "lower"
pattern = '^size: (\\d+)'
""",
    "job.sh.j2": 'echo "size: $(gzip -c -{{ level }} /bin/bash | wc -c)"\n',
}
SUITE = """title = "Burn-in"
[[tests]]
title = "Answers"
template = "custom"
parameters = { commands = "echo answer: 7" }
targets = ["answer >= 5"]
"""


def main(checkout):
    """A personal instance on SQLite, and a site on PostgreSQL."""
    sys.path.insert(0, str(checkout))
    from tests.support.postgres import Postgres

    version = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]["version"]
    release = Path(__file__).parent / "releases" / version
    write(checkout, release / "personal", "")
    with Postgres() as url:
        write(checkout, release / "site", url)


def write(checkout, folder, database_url):
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        (home / "nodeglass.toml").write_text(CONFIGS[folder.name])
        (home / "templates" / "compress").mkdir(parents=True)
        for file, text in TEMPLATE.items():
            (home / "templates" / "compress" / file).write_text(text)
        (home / "suites").mkdir()
        (home / "suites" / "burn-in.toml").write_text(SUITE)
        env = {key: value for key, value in os.environ.items() if not key.startswith("NODEGLASS_")}
        env |= {"NODEGLASS_HOME": name, "NODEGLASS_DATABASE_URL": database_url}
        env |= {"PYTHONPATH": str(checkout), "DJANGO_SETTINGS_MODULE": "portal.settings"}
        subprocess.run([sys.executable, __file__, "--fill", folder], env=env, check=True)
        with tarfile.open(folder / "home.tar.xz", "w:xz") as archive:
            for path in home.iterdir():
                archive.add(path, path.name)
            if database_url:
                flags = ("--inserts", "--no-owner", "--no-privileges")
                dump = subprocess.check_output([shutil.which("pg_dump"), *flags, database_url])
                dump = re.sub(rb"(?m)^\\(un)?restrict .*$", b"", dump)  # which only psql reads
                member = tarfile.TarInfo("database.sql")
                member.size = len(dump)
                archive.addfile(member, io.BytesIO(dump))


def fill(folder):
    """Uses the release as its users would, at a time that stands still unless it is moved."""
    began = datetime.now(UTC).replace(microsecond=0)
    clock = time_machine.travel(began, tick=False).start()
    import cluster

    failures = cluster.start_django()
    from django.conf import settings
    from django.core.files.uploadedfile import SimpleUploadedFile
    from django.core.management import call_command
    from django.test import Client

    from launcher.models import Run, ScriptSubmission, Sweep
    from launcher.scripts import submissions
    from launcher.scripts.plan import ScriptRequest
    from portal.logins import link
    from portal.models import Subscription, User
    from queues.access import keys
    from queues.collector import cycle
    from queues.models import Cluster, Grant, UnixUser
    from tests.launcher.logs import samples

    where = {"cluster": "alpha", "partition": "main", "account": "ml", "qos": "normal"}

    def command(*arguments, typed=""):
        sys.stdin, output = io.StringIO(typed), io.StringIO()
        call_command(*arguments, stdout=output)
        return output.getvalue().strip()

    def post(path, **fields):
        response = web.post(path, fields)
        assert response.status_code == 302, re.sub(r"<[^>]*>|\s+", " ", response.text)
        return Sweep.objects.first()

    def submit(path, **fields):
        return post(f"/benchmarks/{path}/", action="submit", **where, **fields)

    def change(sweep, action):
        post(f"/sweeps/{sweep.pk}/change/", action=action)

    def imported(title, **logs):
        files = [SimpleUploadedFile(f"{name}.log", log.encode()) for name, log in logs.items()]
        about = {"template": "nccl-tests", "title": title, "hardware": "2 x H100"}
        return post("/results/import/", logs=files, **about)

    command("migrate")
    slurm, web = cluster.connect(), Client(SERVER_NAME="localhost")
    cycle.register_clusters(settings.CLUSTERS)
    alpha, whose = Cluster.objects.get(), ()
    if settings.PERSONAL:
        assert web.get(f"/login/?token={settings.LOGIN_TOKEN}").status_code == 302
        me = link.owner()
    else:
        for name, role in (("ines", "admin"), ("bob", "user"), ("carol", "support")):
            command("user", f"local:{name}", "--role", role, typed=PASSWORD)
        post("/login/", way="local", name="ines", password=PASSWORD)
        me, whose = User.objects.get(username="local:ines"), ("--user", "local:ines")
    token = command("token", "for scripts", "--scope", "write", *whose)
    notes = {"began": began.isoformat(), "token": token, "login_token": settings.LOGIN_TOKEN}
    if not settings.PERSONAL:
        notes["password"] = PASSWORD
        notes["disabled_token"] = command("token", "carol's", "--user", "local:carol")
        User.objects.filter(username="local:carol").update(is_active=False)
        keys.make(unix := UnixUser.objects.get(person=me))
        notes["private_key_digest"] = cluster.digest(keys.private_key(unix))
    cluster.tick(clock)
    today = began.date()
    days = {"first_day": today - timedelta(days=30), "last_day": today + timedelta(days=300)}
    Grant.objects.create(cluster=alpha, account="ml", hours=5000, resource="cpu", title="Ω", **days)
    Subscription.objects.create(owner=me, topics={"job_failed": began.timestamp()})
    post(f"/clusters/alpha/jobs/{cluster.ARRAY}/change/", setting="TimeLimit=60")

    pinned = submit("compress", title="Pinned", memory="1G, 2G", repeats=2, concurrency=8)
    cluster.finish(slurm, clock, pinned, lambda run: f"size: {6000 // run.values['level']}")
    change(pinned, "pin")
    post(f"/sweeps/{pinned.pk}/settings/", every_days=7, sharing="results")
    logs = {"reduce": samples.nccl(), "gather": samples.nccl("all_gather_perf", "ab")}
    change(imported("Imported", **logs), "pin")
    imported("Imported again", reduce=logs["reduce"])
    search = submit("custom/slow-nodes", title="Search")
    slow = {"n2": 40}
    cluster.finish(slurm, clock, search, lambda r: f"answer: {slow.get(r.values['nodelist'], 100)}")

    tested = post("/suites/burn-in/", action="submit", nodelist="n1", **where)
    cluster.finish(slurm, clock, tested, lambda _: "answer: 7")
    asked = ScriptRequest(path="/home/ines/train.sbatch", folder="/home/ines")
    script, _ = submissions.create(me, alpha, asked, "a key", 0)
    ScriptSubmission.objects.filter(pk=script.pk).update(state=ScriptSubmission.State.REFUSED)

    files = {"files:file": SimpleUploadedFile("data.bin", bytes(range(256)))}
    typed = {"commands": "echo answer: $N", "variables": "N={1..6}", "concurrency": 2}
    going = submit("custom", title="Under way", **typed, **files)
    first, second = going.runs.all()[:2]
    cluster.end(slurm, first, "answer: 1")
    cluster.end(slurm, second, "Segmentation fault", "FAILED")
    cluster.tick(clock)
    cluster.tick(clock)
    states = ["succeeded", "failed", "queued", "queued", "planned", "planned"]
    assert [run.state for run in going.runs.all()] == states
    clock.shift(3600)  # so that the jobs that have ended are charged
    cluster.tick(clock)
    assert not failures, failures

    queued = Run.objects.filter(state="queued")
    jobs = [slurm.all_jobs[run.job_id] for run in queued]
    notes["queued"] = [[job.job_id, job.name, job.submitted_at.isoformat()] for job in jobs]
    notes["ended"] = datetime.now(UTC).isoformat()
    (folder / "notes.json").write_text(json.dumps(notes, indent=2) + "\n")
    command("backup", folder / "backup.tar.gz")


if __name__ == "__main__":
    if sys.argv[1] == "--fill":
        fill(Path(sys.argv[2]))
    else:
        main(Path(sys.argv[1]).resolve())
