"""Turns a lab that has just started into another kind of cluster."""

import contextlib
import re

from tests.support.machine import eventually

NO_ACCOUNTING = {
    **dict.fromkeys(("AccountingStorageEnforce", "AccountingStorageTRES", "AccountingStoreFlags")),
    **dict.fromkeys(("PriorityType", "PriorityWeightTRES", "TRESBillingWeights", "AllowAccounts")),
    "AccountingStorageType": "accounting_storage/none",
}
NO_GPU_TRES = dict.fromkeys(("AccountingStorageTRES", "PriorityWeightTRES", "TRESBillingWeights"))


def reconfigure(lab, nodes="", gres="", zone="", **settings):
    """A setting of None is taken out. `nodes` replaces the nodes, partitions and topology."""
    etc = lab.state / "etc" / "slurm"
    with _from_nothing(lab):
        if nodes:
            ports = dict(re.findall(r"NodeName=(\S+) (\S+ \S+)", (etc / "nodes.conf").read_text()))
            placed = re.sub(r"NodeName=(\S+)", lambda line: f"{line[0]} {ports[line[1]]}", nodes)
            (etc / "nodes.conf").write_text(placed)
            (etc / "gres.conf").write_text(gres)
        for name in ("slurm.conf", "nodes.conf"):
            text = (etc / name).read_text()
            for key, value in settings.items():
                text = re.sub(rf"\b{key}=\S*", "", text)
                text += f"{key}={value}\n" if value and name == "slurm.conf" else ""
            (etc / name).write_text(text)
        if "AccountingStorageTRES" in settings:
            # Slurm goes on counting every resource that its database has heard of.
            lab.tool("stop", "slurmdbd")
            lab.run("mariadb", "slurm_acct_db", "-e", "DELETE FROM tres_table WHERE id > 1000")
            lab.tool("start", "slurmdbd")
        if zone:  # only in the lab's own mount namespace
            file = f"/usr/share/zoneinfo/{zone}"
            lab.run("mount", "--no-canonicalize", "--bind", file, "/etc/localtime")
    return lab


@contextlib.contextmanager
def _from_nothing(lab):
    """The controller would refuse state that was saved under other settings."""
    with lab.outage("stop"):
        lab.run("sh", "-c", "kill $(cat /run/slurm/?pu*.pid) && rm -r /lab/spool/ctld/*")
        eventually(lambda: not lab.run("sh", "-c", "grep -lsx slurmd /proc/*/comm || true"))
        yield
    names = re.findall(r"NodeName=(.pu\d+)", (lab.state / "etc/slurm/nodes.conf").read_text())
    for name in names:
        start = f"mkdir -p /lab/spool/{name} && echo {name} > /proc/sys/kernel/hostname"
        lab.run("unshare", "--uts", "sh", "-c", f"{start} && exec slurmd -N {name}")
    idle = "sinfo -h -N -o '%N %t' | grep ' idle$' | sort -u"
    eventually(lambda: len(lab.run("sh", "-c", idle).splitlines()) == len(names))
