"""This module writes the text of Slurm's configuration files."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from portal.provision import containers, files
from portal.provision.cluster import Cluster, Secrets
from portal.provision.facts import Facts
from portal.provision.files import File, signed
from queues.scheduler import hostlist

ALL, SHARED = "all", "shared"
DATABASE = "nodeglass_slurm"
STATE = "/var/lib/slurm/slurmctld"
ACCOUNTING = "AccountingStorageType=accounting_storage/slurmdbd"
SRUN_PORTS = "61000-63000"  # above those that Linux hands out by itself
PORTS = f"6817-6819 and {SRUN_PORTS}"

# enroot's own place is under /run, where a job's user cannot write.
_ENROOT = "ENROOT_RUNTIME_PATH ${XDG_CACHE_HOME:-$(echo ~)/.cache}/enroot-run/$(uname -n)"
# Until it has saved the kinds of GPU, the controller dies at a boot if slurmdbd is not yet there.
_AFTER_ACCOUNTING = "[Unit]\nAfter=slurmdbd.service\n[Service]\nRestart=on-failure\nRestartSec=5\n"


def configuration(cluster: Cluster, node: Facts, secrets: Secrets) -> dict[str, File]:
    found = {
        files.SLURM_CONF: signed(_lines(_slurm(cluster))),
        files.GRES_CONF: signed(_lines(_gres(node))),
        files.CGROUP_CONF: signed(_lines(_cgroup(cluster))),
    }
    if cluster.accounting and node is cluster.controller:
        found[files.DBD_CONF] = signed(_lines(_dbd(cluster, secrets)), "slurm", "600")
        if node.systemd:
            found[files.CONTROLLER_UNIT] = signed(_AFTER_ACCOUNTING)
    if cluster.containers:
        found[files.PYXIS_CONF] = signed(f"required {containers.plugin(cluster.release)}\n")
        found[files.ENROOT_CONF] = signed(f"{_ENROOT}\n")
    return found


def gres(node: Facts) -> str:
    counts = Counter(gpu.model for gpu in node.gpus)
    return ",".join(f"gpu:{model}:{count}" for model, count in counts.items())


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _slurm(cluster: Cluster) -> Iterator[str]:
    head = cluster.controller
    yield f"# Settings of your own go in {files.LOCAL_CONF} on {head.name}."
    yield f"ClusterName={cluster.name}"
    yield f"SlurmctldHost={head.name}({cluster.addresses[head.name]})"
    yield from ("SlurmUser=slurm", "AuthType=auth/munge", f"SrunPortRange={SRUN_PORTS}")
    yield f"StateSaveLocation={STATE}"
    yield "SlurmdSpoolDir=/var/lib/slurm/slurmd"
    for daemon in ("Slurmctld", "Slurmd"):
        yield f"{daemon}PidFile=/var/lib/slurm/{daemon.lower()}.pid"
        yield f"{daemon}LogFile=/var/log/slurm/{daemon.lower()}.log"
    yield from ("MailProg=/bin/true", "ReturnToService=2")
    yield from ("SelectType=select/cons_tres", "SelectTypeParameters=CR_Core_Memory")
    if cluster.is_confined:
        yield from ("ProctrackType=proctrack/cgroup", "TaskPlugin=task/cgroup,task/affinity")
        yield "JobAcctGatherType=jobacct_gather/cgroup"
    else:
        yield from ("ProctrackType=proctrack/linuxproc", "TaskPlugin=task/none")
        yield "JobAcctGatherType=jobacct_gather/linux"
    models = sorted({gpu.model for node in cluster.nodes for gpu in node.gpus})
    if models:
        yield "GresTypes=gpu"
    if cluster.accounting:
        yield ACCOUNTING
        yield f"AccountingStorageHost={cluster.addresses[head.name]}"
        yield "AccountingStoreFlags=job_comment"
        if models:
            yield "AccountingStorageTRES=gres/gpu" + "".join(f",gres/gpu:{m}" for m in models)
    else:
        yield "MinJobAge=86400"  # nothing else remembers how a job ended
    yield ""
    yield from (_node(node, cluster.addresses[node.name]) for node in cluster.nodes)
    sharing = [node for node in cluster.nodes if node.name in cluster.sharing]
    all_share = len(sharing) == len(cluster.nodes)
    yield _partition(ALL, cluster.nodes, is_default=all_share)
    if not all_share:
        yield _partition(SHARED, sharing, is_default=True)
    if local := head.files.get(files.LOCAL_CONF):
        yield from ("", f"# From {files.LOCAL_CONF} on {head.name}:", *local.text.splitlines())


def _node(node: Facts, address: str) -> str:
    shape = node.shape
    return (
        f"NodeName={node.name} NodeAddr={address} CPUs={shape.cpus} Sockets={shape.sockets} "
        f"CoresPerSocket={shape.cores} ThreadsPerCore={shape.threads} RealMemory={node.memory_mib}"
    ) + (f" Gres={gres(node)}" if node.gpus else "")


def _partition(name: str, nodes: Sequence[Facts], *, is_default: bool) -> str:
    # Without a default, a job that asks for no memory would take all of its node's.
    per_cpu = max(1, min(node.memory_mib // node.shape.cpus for node in nodes))
    return (
        f"PartitionName={name} Nodes={hostlist.compress(node.name for node in nodes)} "
        f"Default={'YES' if is_default else 'NO'} DefMemPerCPU={per_cpu} MaxTime=INFINITE State=UP"
    )


def _gres(node: Facts) -> Iterator[str]:
    yield "AutoDetect=off"  # the distributions' Slurm comes without NVML
    yield from (f"Name=gpu Type={gpu.model} File=/dev/nvidia{gpu.minor}" for gpu in node.gpus)


def _cgroup(cluster: Cluster) -> Iterator[str]:
    if cluster.is_confined:
        yield "CgroupPlugin=autodetect"
        yield from (f"Constrain{what}=yes" for what in ("Cores", "RAMSpace", "Devices"))
    elif cluster.release and cluster.release < "24.11":
        yield "CgroupPlugin=cgroup/v1"  # it cannot be disabled, but is idle while nothing uses it
    else:
        yield "CgroupPlugin=disabled"


def _dbd(cluster: Cluster, secrets: Secrets) -> Iterator[str]:
    yield from (f"DbdHost={cluster.controller.name}", "SlurmUser=slurm", "AuthType=auth/munge")
    yield from ("PidFile=/var/lib/slurm/slurmdbd.pid", "LogFile=/var/log/slurm/slurmdbd.log")
    yield from ("StorageType=accounting_storage/mysql", "StorageHost=localhost")
    yield from (f"StorageLoc={DATABASE}", f"StorageUser={DATABASE}")
    yield f"StoragePass={secrets.database_password}"
