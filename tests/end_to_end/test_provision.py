"""Bare hosts become a cluster. The tests are one story, and run in order."""

import contextlib
import shlex
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support import hosts
from tests.support.hosts import gpus
from tests.support.instance import MANAGE, Instance
from tests.support.machine import eventually

# The tests build on each other. Pytest would move one with a browser away from any without.
pytestmark = [pytest.mark.long, pytest.mark.usefixtures("browser_name")]

PASSWORD = "it's $ecret \\ too"
TWO, THREE = ("ada@head", "ada@gpu1"), ("ada@head", "ada@gpu1", "root@late")
CONF = "/etc/slurm/slurm.conf"
COMMENT = b"\xef\xbb\xbf# mine\r\n"


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """head has systemd. sudo asks on gpu1. late has head's /home, but not yet its user."""
    with hosts.network(tmp_path_factory.mktemp("hosts")) as made:
        (home := made.folder / "home").mkdir()
        made.add_user(made.add("head", systemd=True, shares=[f"{home}:/home:rw"]), "ada", 1500)
        made.add_user(gpu1 := made.add("gpu1"), "ada", 1500, PASSWORD)
        report = gpus.report(("NVIDIA H100 PCIe", 2), ("NVIDIA L40S", 1), ("NVIDIA H100 PCIe", 0))
        gpu1.write("/usr/bin/nvidia-smi", f"#!/bin/sh\necho {shlex.quote(report)}\n", "755")
        made.add("late", shares=[f"{home}:/home:rw"])
        desk = made.add("desk", suite="bookworm", shares=hosts.OUR_PYTHON)
        made.add_user(desk, "ada", 1500, PASSWORD)
        yield made


@pytest.fixture(scope="module")
def adas(tmp_path_factory):
    with contextlib.closing(Instance(tmp_path_factory.mktemp("ada"))) as instance:
        (instance.home / "nodeglass.toml").write_bytes(COMMENT)
        yield instance


@pytest.fixture
def provision(network, adas):
    def run(*arguments, status=0, password=PASSWORD):
        done = subprocess.run(
            adas.argv("provision", "--ssh-config", str(network.ssh_config), *arguments),
            env=adas.env,
            input=f"{password}\n",
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert password not in done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture
def head(network):
    return network.machines["head"]


def daemons(network):
    script = "grep -lE '^(munged|slurm(ctl|db)?d)$' /proc/[0-9]*/comm || true"
    return {name: machine.run(script) for name, machine in network.machines.items()}


def names_in_a_job(head, count):
    return sorted(head.run(f"cd /tmp; srun -p all -N {count} hostname", "ada").split())


def test_a_dry_run_and_a_wrong_password_change_nothing(provision, network, adas):
    assert "+NodeName=gpu1 NodeAddr=198.18.213.3" in provision(*TWO, "--dry-run")
    assert "ada@gpu1: sudo failed" in provision(*TWO, password="guess", status=1)
    for machine in network.machines.values():
        assert not machine.run("ls -d /etc/slurm /etc/munge /home/*/.nodeglass-* || true")
    assert (adas.home / "nodeglass.toml").read_bytes() == COMMENT


def test_hosts_of_two_releases_are_refused_before_anything_is_installed(provision, head):
    said = provision("ada@head", "ada@desk", status=1)
    assert "24.11 on ada@head, 22.05 on ada@desk" in said
    assert not head.run("ls -d /etc/slurm /etc/munge || true")


def test_two_hosts_become_a_cluster(provision, network, head, adas):
    said = provision(*TWO, "root@head", "--name", "Team")
    assert "root@head is the same machine as ada@head" in said
    assert "Running a job with all GPUs of gpu1" in said
    assert names_in_a_job(head, 2) == ["gpu1", "head"]
    assert head.run("cd /tmp; srun -p all -G l40s:1 printenv SLURM_STEP_GPUS", "ada") == "2"
    key = "stat -c '%U:%G %a' /etc/munge/munge.key; sha256sum < /etc/munge/munge.key"
    assert head.run(key) == network.machines["gpu1"].run(key)
    assert head.run(key).startswith("munge:munge 600")
    written = (adas.home / "nodeglass.toml").read_bytes()
    assert written.startswith(COMMENT + b'\r\n[clusters.team]\r\nssh = "ada@head"\r\n')


def test_a_second_run_restarts_nothing(provision, network, adas):
    before = daemons(network), (adas.home / "nodeglass.toml").read_bytes()
    assert provision(*TWO).count("nothing to change") == 2
    assert (daemons(network), (adas.home / "nodeglass.toml").read_bytes()) == before


def test_no_node_is_added_under_a_running_job(provision, network, head):
    job = head.run("sbatch --parsable -p all -w gpu1 -D /tmp --wrap 'sleep 900'", "ada")
    eventually(lambda: head.run("squeue -h -o %T") == "RUNNING")
    before = daemons(network)
    assert f"jobs are running: {job}." in provision(*THREE, status=1)
    assert "The test job was left out" in provision(*TWO)
    assert daemons(network) == before
    assert head.run("squeue -h -o %T") == "RUNNING"
    head.run(f"scancel {job}")
    eventually(lambda: not head.run("squeue -h"))


def test_a_run_that_fails_half_way_is_finished_by_the_next(provision, network, head):
    late = network.machines["late"]
    late.write("/etc/apt/apt.conf.d/broken", 'DPkg::Pre-Invoke { "echo no space >&2; false"; };')
    assert "no space" in provision(*THREE, status=1)
    assert names_in_a_job(head, 2) == ["gpu1", "head"]
    late.run("rm /etc/apt/apt.conf.d/broken")
    provision(*THREE)
    assert names_in_a_job(head, 3) == ["gpu1", "head", "late"]
    assert late.run("id -u ada") == "1500"
    assert late.run("getent hosts gpu1").split() == [network.machines["gpu1"].address, "gpu1"]
    assert head.run("sinfo -h -p shared -o '%P %N'") == "shared* head,late"


def test_accounting_is_added_later(provision, head):
    said = provision(*THREE, "--accounting")
    password = head.run("sed -n 's/^StoragePass=//p' /etc/slurm/slurmdbd.conf")
    assert len(password) > 20
    assert password not in said
    sacct = "sacct -nXP --name nodeglass-provision -o user,account,state,alloctres"
    eventually(lambda: "gres/gpu:h100=2" in head.run(sacct, "ada"))
    assert "ada|main|COMPLETED" in head.run(sacct, "ada")


def test_an_edited_file_and_a_node_left_out_stop_it(provision, network):
    gpu1 = network.machines["gpu1"]
    gpu1.run(f"echo MaxJobCount=77 >> {CONF}")
    assert f"ada@gpu1: {CONF} has been edited" in provision(*THREE, status=1)
    assert gpu1.run(f"tail -n 1 {CONF}; sed -i '$d' {CONF}") == "MaxJobCount=77"
    assert "--forget late" in provision(*TWO, status=1)


def test_after_a_reboot_systemd_or_a_run_starts_the_daemons(provision, network, head):
    for machine in (head, network.machines["gpu1"]):
        machine.halt()
    assert "Nothing was changed" in provision(*THREE, status=1)
    for machine in (head, network.machines["gpu1"]):
        machine.boot()
    units = "systemctl is-active munge mariadb slurmdbd slurmctld slurmd | sort -u"
    with contextlib.suppress(AssertionError):
        eventually(lambda: head.run(units) == "active", 60)
    assert head.run(units) == "active", head.run("journalctl -n 60 -o cat -u 'slurm*'")
    assert "- start munge, slurmd" in provision(*THREE)
    assert names_in_a_job(head, 3) == ["gpu1", "head", "late"]


def test_a_node_is_forgotten_and_own_settings_reach_all(provision, network, head):
    head.write("/etc/slurm/slurm.local.conf", "MaxArraySize=77\n")
    provision(*TWO, "--forget", "late")
    assert head.run("sinfo -h -p all -o %N") == "gpu1,head"
    assert "= 77" in network.machines["gpu1"].run("scontrol show config | grep MaxArraySize")


def test_node_check_runs_from_the_dashboard(page, adas, head):
    page.goto(adas.up().link)
    eventually(lambda: "#SBATCH --partition" in adas.get("/benchmarks/node-check/"), 90)
    page.goto(f"{adas.url}/benchmarks/node-check/")
    page.get_by_label("Seconds per test").fill("1")
    expect(page.locator("#script")).to_contain_text("seconds=1")
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("#run-state")).to_have_text("Succeeded", timeout=120_000)
    expect(page.locator("#figures b")).to_have_count(5)
    job = page.locator("#job-id").inner_text()
    assert head.run(f"sacct -nXP -j {job} -o user,nodelist") == "ada|head"
    adas.stop()


def test_a_workstation_provisions_itself(network):
    desk = network.machines["desk"]
    desk.run("chmod 755 /root")  # in case Python is kept there
    nodeglass = f"cd; PYTHONPATH={MANAGE.parent} {sys.executable} {MANAGE}"
    said = desk.run(f"{nodeglass} provision localhost --accounting", "ada", f"{PASSWORD}\n")
    assert "Slurm 22.05, accounting" in said
    assert desk.run("cat ~/.local/share/nodeglass/nodeglass.toml", "ada") == "[clusters.desk]"
    eventually(lambda: desk.run("sacct -nXP -o user,state", "ada") == "ada|COMPLETED")
    assert "desk" in desk.run(f"{nodeglass} collect >&2; {nodeglass} show nodes", "ada")
