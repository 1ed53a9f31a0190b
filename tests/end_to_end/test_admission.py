"""Real Slurm checks what Fit refuses, and what it lets past each kind of limit."""

import json
import shlex

import pytest
from django.core.management import CommandError

from queues.collector import cycle
from tests.support import admission
from tests.support.lab import Lab

pytestmark = pytest.mark.long

# Of these Fit may say less than Slurm does, since they hang on a time, a host or the nodes chosen.
UNSURE = {"-b now+1hour", "-H", "-p elsewhere", "-q odd -n 3"}
UNSURE |= {line for line in admission.lines() if "-N 1-2 -c" in line}


@pytest.mark.parametrize("is_strict", [False, True])
def test_fit_refuses_and_starts_what_slurm_does(version, add_cluster, command, tmp_path, is_strict):
    def said(line):
        typed = shlex.join(["sbatch", "-pcpu", "-Aml", "-qnormal", *line.split()])
        try:
            options = json.loads(command("fit", f"--sbatch={typed}", "--json"))
        except CommandError:
            return "refused"
        option = next(one for one in options if one["reservation"] in (None, "nosuch"))
        outcome = {"now": "starts", "never": "waits"}.get(option["verdict"], "unsure")
        return "refused" if option["is_refused"] else outcome

    settings = {"PrivateData": "cloud"} if version == "22.05" else {}  # which shows all nodes
    if is_strict:
        settings |= {
            "EnforcePartLimits": "ALL",
            "AccountingStorageEnforce": "associations,limits,qos,safe",
            "PriorityFlags": "MAX_TRES" if version == "22.05" else "MAX_TRES_GRES",
        }
    with Lab(f"{version}-testadmission").started() as lab:
        admission.set_up(lab)
        admission.configure(lab, **settings)
        backend = lab.backend("alice", tmp_path)
        cycle.collect(add_cluster("lab", backend))
        backend.disconnect()
        ours = {line: said(line) for line in admission.lines()}
        theirs = admission.outcomes(lab, list(ours))
    assert {line for line, outcome in ours.items() if outcome == "unsure"} <= UNSURE
    wrong = [line for line, outcome in ours.items() if outcome not in ("unsure", theirs[line][0])]
    assert {line: (ours[line], theirs[line]) for line in wrong} == {}


def test_an_accounts_cap_is_read_where_its_use_is_private(version, add_cluster, command, tmp_path):
    with Lab(f"{version}-testadmission").started("PrivateData=usage") as lab:
        lab.run("sacctmgr", "-i", "modify", "account", "research", "set", "GrpTRES=cpu=20")
        backend = lab.backend("carol", tmp_path)
        cycle.collect(add_cluster("lab", backend))
        backend.disconnect()
    (option,) = json.loads(command("fit", "--sbatch=-p cpu -q normal -c 24", "--json"))[:1]
    assert option["explanation"] == "Account research allows 20 CPUs at once, and this asks for 24."
