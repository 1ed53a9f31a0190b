"""A site on the lab, with PrivateData=jobs,usage. The one lab is declared once for each act_as.

The cluster that acts by certificate is read through slurmrestd.
"""

import contextlib
import csv
import io
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.end_to_end.test_own_scripts import HEADER, Project
from tests.support import providers
from tests.support.browsing import flaws
from tests.support.instance import Instance
from tests.support.lab import Lab
from tests.support.machine import eventually, need_program
from tests.support.providers import password_of, section

SUDOERS = Path(__file__).parents[2] / "deploy" / "sudoers"
METHODS = ("local-sudo", "ssh-sudo", "user-key", "certificate")
INSTALL_KEY = "mkdir -p ~/.ssh && cat >> ~/.ssh/authorized_keys"
ALICE = {"sub": "a-1", "email": "alice@example.org", "email_verified": True}


@pytest.fixture(scope="module")
def private(version):
    with Lab(f"{version}-testprivate").started("PrivateData=jobs,usage") as lab:
        rule = SUDOERS.read_text().replace("= nodeglass", "= portal")
        file = lab.state / "etc" / "sudoers.d" / "nodeglass"
        file.write_text(rule.replace("%cluster-users", "alice, bob, carol, dana"))
        file.chmod(0o440)
        lab.run(
            "sacctmgr", "-i", "modify", "user", "alice", "set", "MaxJobs=40", "GrpTRES=mem=100G"
        )
        lab.submit(
            "bob", "-J", "bobs-secret", "-p", "gpu", "-w", "gpu01", "--gres=gpu:h100:3", "-c16"
        )
        yield lab


@pytest.fixture(scope="module")
def site(private, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    # Only the service's own key, unlike the lab's usual config.
    (folder / "ssh").write_text(private.ssh_config.read_text().replace("%r", "portal"))
    over_ssh = {"ssh": "portal@lab", "ssh_config": str(folder / "ssh")}
    ssh_ca = str(private.state / "ssh" / "ca")
    (folder / "token").touch(0o600)
    (folder / "token").write_text(private.token("portal", lasts_s=7200))
    by_rest = {"rest": private.rest_url, "token_file": str(folder / "token")}
    clusters = {
        "local-sudo": {"slurm_bin": str(private.commands_of("portal")), "act_as": "sudo"},
        "ssh-sudo": {**over_ssh, "act_as": "sudo"},
        "user-key": {**over_ssh, "act_as": "ssh"},
        "certificate": {**over_ssh, **by_rest, "act_as": "ssh", "ssh_ca": ssh_ca},
    }
    rules = {"campus": "{user}@example.org", "staff": "{user}", "local": "{user}"}
    with (
        providers.directory(folder, "bob", "dana", "root") as ldap,
        providers.openid_provider(folder, ALICE) as oidc,
        contextlib.closing(Instance(folder)) as instance,
    ):
        need_program("redis-server")
        sections = {"logins.campus": oidc, "logins.staff": ldap, "logins.local": {"type": "local"}}
        for name, keys in clusters.items():
            sections |= {f"clusters.{name}": keys, f"clusters.{name}.unix_users": rules}
        instance.use_lab('mode = "site"\n' + "".join(section(*pair) for pair in sections.items()))
        instance.output("user", "local:carol", typed=password_of("carol"))
        instance.output("collect")
        yield instance.up()
        instance.stop()
        assert eventually(lambda: instance.processes() == [])


@pytest.fixture
def log_in(site, page):
    def logging_in(name, shown="Unix user"):
        page.context.clear_cookies()
        page.goto(f"{site.url}/profile/")
        if name == "alice":
            page.get_by_role("link", name="Log in with Campus").click()
            page.get_by_role("button", name="a-1").click()
        else:
            page.get_by_label("Kind of account").select_option(
                "local" if name == "carol" else "staff"
            )
            page.get_by_label("Name").fill(name)
            page.get_by_label("Password").fill(password_of(name))
            page.get_by_role("button", name="Log in").click()
        expect(page.get_by_text(shown)).to_have_count(len(METHODS))
        return lambda path: page.goto(site.url + path)

    # The provider's own page would fetch a style sheet from the internet.
    page.route(re.compile(r"^https://"), lambda route: route.abort())
    return logging_in


def submit(page, go, cluster):
    go(f"/benchmarks/node-check/?cluster={cluster}&seconds=1&disk=8M&cpus_per_task=1")
    page.get_by_role("button", name="Submit").click()


@pytest.mark.parametrize("name", ["alice", pytest.param("bob", marks=pytest.mark.long), "carol"])
def test_each_person_submits_as_themselves_by_every_method(page, private, log_in, name):
    go = log_in(name)
    page.get_by_role("button", name="Make my key").click()
    private.run(
        "sh", "-c", INSTALL_KEY, user=name, stdin=page.locator("#key-user-key").inner_text()
    )
    runs = []
    for cluster in METHODS:
        submit(page, go, cluster)
        job_id = page.locator("#job-id").inner_text()
        owner = private.run("squeue", "-h", "-t", "all", "-j", job_id, "-o", "%u %a %Z").split()
        assert owner[:2] == [name, "physics" if name == "carol" else "ml"]
        runs.append((page.url, Path(owner[2])))
    for url, directory in runs if name == "carol" else ():
        page.goto(url)
        expect(page.locator("#run-state")).to_have_text("Succeeded")
        assert (
            private.run("stat", "-c", "%U", str(directory), f"{directory}/output.log").split()
            == [name] * 2
        )


def test_a_key_that_is_not_installed_gets_advice_and_works_as_soon_as_it_is(page, private, log_in):
    go = log_in("dana")
    page.get_by_role("button", name="Make my key").click()
    key = page.locator("#key-user-key").inner_text()
    submit(page, go, "user-key")
    expect(page.locator("main").get_by_role("alert")).to_contain_text(
        "Install the key from your profile"
    )
    private.run("sh", "-c", INSTALL_KEY, user="dana", stdin=key)
    submit(page, go, "user-key")
    expect(page.locator("#job-id")).to_be_visible()


def test_root_gets_nothing(log_in):
    log_in("root", shown="root is a system account")


def test_sudo_allows_nothing_else(private):
    for user, command in (
        ("root", "scontrol uhold 1"),
        ("root", "sh -c id"),
        ("slurm", "sh -c id"),
        ("bob", "scontrol shutdown"),
    ):
        said = private.run("sh", "-c", f"sudo -n -u {user} {command} 2>&1; true", user="portal")
        assert "a password is required" in said


def test_private_jobs_are_seen_by_their_owner_and_the_admin_alone(page, log_in):
    paths = [
        "/jobs/?who=all",
        "/search/?q=secret",
        "/clusters/ssh-sudo/",
        "/clusters/ssh-sudo/nodes/gpu01/",
    ]
    for name, sees in (("bob", True), ("dana", True), ("carol", False)):
        go = log_in(name)
        assert ["bobs-secret" in go(path).text() for path in paths] == [sees] * len(paths)
    for path in (*paths, "/clusters/ssh-sudo/allocations/?members=ml&budgets=all"):
        assert "bob" not in re.sub(r'"\w{64}"', "", go(path).text())
    assert go("/clusters/ssh-sudo/jobs/1/").status == 404
    go("/clusters/ssh-sudo/")
    expect(page.locator("#node-gpu01 .cell.others")).to_have_count(3)


@pytest.mark.parametrize("cluster", ["ssh-sudo", "certificate"])
def test_a_log_that_links_to_anothers_file_reads_nothing(page, private, log_in, cluster):
    private.run("sh", "-c", "umask 077; echo classified > ~/notes", user="bob")
    go = log_in("carol")
    body = "echo mine; exec sleep 600"
    with private.running_job("carol", "-o", f"{cluster}.log", body=body) as job_id:
        eventually(lambda: go(f"/clusters/{cluster}/jobs/{job_id}/").ok, 60)
        expect(page.locator("#log")).to_have_text("mine")
        private.run("ln", "-sf", "../bob/notes", f"{cluster}.log", user="carol")
        expect(page.locator("#output")).to_contain_text("Permission denied")
        assert "classified" not in page.content()
        page.get_by_role("button", name="Cancel").click()
        page.get_by_role("button", name="Yes, cancel it").click()
        expect(page.locator("h1")).to_have_text("Cancel: done")


@pytest.mark.parametrize(
    "cluster", ["local-sudo", *(pytest.param(one, marks=pytest.mark.long) for one in METHODS[1::2])]
)
def test_a_person_edits_submits_and_diagnoses_as_themselves(page, private, log_in, cluster):
    project = Project(private, "bob")
    path = project.write("go.sh", f"{HEADER}id -un; env | grep SUDO_\n")
    go = log_in("bob")
    go(f"/clusters/{cluster}/submit/?path={path}")
    page.get_by_role("link", name="Edit the file").click()
    text = page.get_by_label("Text", exact=True)
    text.fill(f"{text.input_value()}cat /etc/shadow")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#text")).to_contain_text("shadow")
    page.get_by_role("button", name="Submit", exact=True).click()
    expect(page.locator("#evidence")).to_contain_text("Permission denied")
    expect(page.locator("#log")).to_have_text(re.compile(r"^bob\s+cat: "))
    page.get_by_role("link", name="Script", exact=True).click()
    expect(page.locator("pre#script")).to_contain_text("shadow")
    go(f"/clusters/{cluster}/files/search/?path=/etc/shadow&text=root")
    expect(page.locator("#matches")).to_contain_text("Permission denied")


def test_dana_drains_and_resumes_a_node_and_it_is_audited(page, private, log_in):
    go = log_in("dana")
    for verb, reason, state in (
        ("Drain", '"fan" 2; $(id) State=RESUME', "drained"),
        ("Resume", "fixed", "idle"),
    ):
        eventually(
            lambda verb=verb: (
                f'id="{verb.lower()}"' in go("/clusters/ssh-sudo/nodes/gpu04/").text()
            ),
            60,
        )
        page.get_by_role("link", name=verb, exact=True).click()
        page.get_by_label("Reason").fill(reason)
        page.get_by_role("button", name="Yes").click()
        expect(page.locator("h1")).to_have_text(f"{verb}: done")
        said = private.run("sinfo", "-h", "-n", "gpu04", "-p", "gpu", "-o", "%T|%u|%E").strip()
        assert said == f"{state}|dana|{reason}" if verb == "Drain" else said.startswith(state)
    go("/admin/audit/?q=gpu04")
    expect(page.locator("#audit-table tbody tr")).to_have_text(
        [
            re.compile(f"{v}.*dana on ssh-sudo")
            for v in ("resume", "ask to resume", "drain", "ask to drain")
        ]
    )


def test_the_sudo_rule_lets_dana_hold_a_job_and_reserve_nodes(page, site, private, log_in):
    job = private.submit("bob", "--begin=now+1day")
    go = log_in("dana")
    go(f"/clusters/ssh-sudo/jobs/{job}/")
    page.get_by_role("button", name="Hold").click()
    page.get_by_role("button", name="Yes").click()
    expect(page.locator("h1")).to_have_text("Hold: done")
    assert private.run("squeue", "-h", "-j", str(job), "-o", "%r").strip() == "JobHeldAdmin"
    private.run("scancel", str(job))
    go("/clusters/ssh-sudo/maintenance/?nodes=gpu06&start=in+9h&duration=1h&name=fans")
    page.get_by_role("button", name="Create the reservation").click()
    expect(page.locator("#answers")).to_contain_text("It holds gpu06")
    eventually(lambda: go("/clusters/ssh-sudo/maintenance/delete/?reservation=fans").ok, 60)
    page.get_by_role("button", name="Yes").click()
    expect(page.locator("#answers")).to_contain_text("It is deleted")


def test_limits_and_budgets_agree_with_slurms_own_commands(page, site, private, log_in):
    """Slurm adds up use once a minute, so a reading may have to be taken again."""

    def slurms():
        text = private.run(
            "sshare",
            "-aP",
            "-o",
            "Account,User,RawShares,FairShare,GrpTRESMins,GrpTRESRaw,TRESRunMins",
        )
        return {
            (row["Account"].strip(), row["User"]): row
            for row in csv.DictReader(io.StringIO(text), delimiter="|")
        }

    def amounts(text):
        return {name: int(value) for name, value in re.findall(r"([^,=]+)=(\d+)", text)}

    def steady_reading():
        before = slurms()
        site.output("collect", "ssh-sudo")
        ours = site.show("allocations", "ssh-sudo")
        return (
            amounts(before["ml", ""]["GrpTRESRaw"])["cpu"] and before == slurms() and (before, ours)
        )

    theirs, ours = eventually(steady_reading, 150)
    associations = {
        (row["account"], row["user"] or ""): row for row in ours if row["kind"] == "association"
    }
    assert set(associations) == set(theirs)
    for key, row in associations.items():
        budgets = [one for one in row["limits"] if one["name"] == "GrpTRESMins"]
        assert {one["resource"]: one["value"] for one in budgets} == amounts(
            theirs[key]["GrpTRESMins"]
        )
        for one in budgets:
            assert one["used"] == amounts(theirs[key]["GrpTRESRaw"])[one["resource"]]
            assert one["committed"] == amounts(theirs[key]["TRESRunMins"])[one["resource"]]
        if key[1]:
            assert row["fair_share"] == pytest.approx(float(theirs[key]["FairShare"]), abs=0.006)

    go = log_in("alice")
    go("/clusters/ssh-sudo/allocations/")
    own = private.run(
        "scontrol", "-o", "show", "assoc_mgr", "flags=assoc", "users=alice", "accounts=ml"
    )
    cap, used = re.search(r"UserName=alice.*? MaxJobs=(\d+)\((\d+)\)", own).groups()
    expect(page.locator("#topic-running-jobs")).to_contain_text(f"{used} of {cap}")
    expect(page.locator("#topic-memory")).to_contain_text("of 100 GiB")
    expect(page.locator("#budget-accountmlgresgpu dd").first).to_have_text("50,000")


def test_a_grant_runs_out_by_a_real_job_and_tells_a_member_no_more_than_slurm(
    page, site, private, log_in
):
    def grant():
        listed = page.request.get(f"{site.url}/api/v1/clusters/ssh-sudo/budgets").json()["items"]
        return next(one for one in listed if one["key"].startswith("grant/"))

    log_in("dana")("/admin/manage/queues/grant/add/")
    page.get_by_label("Cluster", exact=True).select_option(label="ssh-sudo")
    page.get_by_label("Unit").select_option("cpu")
    today = datetime.now(UTC).date()
    days = {"First day": today - timedelta(20), "Last day": today + timedelta(100)}
    for label, value in {"Account": "physics", "Hours": 200, **days}.items():
        page.get_by_label(label, exact=True).fill(str(value))
    page.get_by_role("button", name="Save").click()
    with private.running_job("bob", "-A", "physics", "-c20", "--mem=1G", "-t", "20:00:00"):
        eventually(lambda: grant()["committed"] > 390, 60)
        left = datetime.fromisoformat(grant()["runs_out_at"]) - datetime.now(UTC)
        assert left / timedelta(hours=1) == pytest.approx(10, abs=0.5)

        assert private.run("sshare", "-anP", "-o", "User", user="carol").split() == ["carol"]
        log_in("carol")("/clusters/ssh-sudo/allocations/")
        expect(page.locator("#budgets dt")).to_have_text(["Total", re.compile("Used by me")])
        assert [grant()[name] for name in ("used", "committed", "runs_out_at")] == [None] * 3
        # The totals of a QOS are shown to her, since Slurm tells them to everyone.
        of_qos = private.run(
            "scontrol", "show", "assoc_mgr", "flags=qos", "qos=normal", user="carol"
        )
        assert int(re.search(r"GrpTRES=cpu=N\((\d+)\)", of_qos)[1]) >= 20


def test_the_sites_pages_pass_axe_and_fit_a_phone(page, site, log_in):
    page.goto(f"{site.url}/login/")
    assert flaws(page) == []
    go = log_in("dana")
    cluster = ("budgets/account/ml/cpu/", "change/drain/gpu01/", "allocations/?budgets=all")
    admin = ("", "?period=1d", "outages/", "collectors/", "audit/", "tokens/", "people/")
    managing = ("queues/grant/", "portal/user/add/", "portal/user/1/change/")
    for path in (
        "/profile/",
        *(f"/clusters/ssh-sudo/{p}" for p in cluster),
        *(f"/admin/manage/{p}" for p in managing),
        *(f"/admin/{p}" for p in admin),
    ):
        go(path)
        assert flaws(page) == [], path
    page.get_by_role("button", name="View as local:carol").click()
    expect(page.locator(".viewing")).to_contain_text("local:carol")
    assert flaws(page) == []
