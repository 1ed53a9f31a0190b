"""Describes a computing centre, and writes the folder from which a lab starts it."""

from dataclasses import dataclass, field

from queues.scheduler import hostlist

USERS = (
    *("amara", "bruno", "chen", "dmitri", "elif", "farid", "greta", "hiro"),
    *("ines", "jonas", "kavya", "luis", "mei", "noor", "olga", "pavel"),
)
# The spare node is down, so a job for it waits for good and backfill always has work to count.
SPARE_NODE = "spare1"
SPARE_PARTITION = "repair"
# However slow the machine is, no pass is cut short by the clock.
_WHOLE_PASSES = "max_sched_time=25,bf_max_time=600,bf_yield_interval=10000000"
_CHEAP_TO_RUN = {
    "SlurmdParameters": "config_overrides",
    "ProctrackType": "proctrack/pgid",
    "TaskPlugin": "task/none",
    "JobAcctGatherType": "jobacct_gather/none",
    "SelectType": "select/cons_tres",
    "KillWait": 2,
    "MinJobAge": 60,
    "MessageTimeout": 60,
    "BatchStartTimeout": 120,
    "SlurmdTimeout": 3000,
    "ReturnToService": 1,
}


@dataclass
class Nodes:
    """A group of like nodes."""

    prefix: str
    count: int
    layout: tuple[int, int, int]  # sockets, cores per socket, threads per core
    memory_mib: int
    features: str = ""
    gpus: dict[str, int] = field(default_factory=dict)  # by model, which may be ""
    shards: int = 0
    gpu_sockets: tuple[int, ...] = ()  # the sockets over which the GPUs are spread
    more: str = ""

    @property
    def names(self):
        return [f"{self.prefix}{number:03}" for number in range(1, self.count + 1)]

    @property
    def cores(self):
        return self.layout[0] * self.layout[1]

    @property
    def cpus(self):
        return self.cores * self.layout[2]

    @property
    def line(self):
        gres = [":".join(filter(None, ("gpu", model, str(n)))) for model, n in self.gpus.items()]
        gres += [f"shard:{self.shards}"] if self.shards else []
        settings = {
            "NodeName": hostlist.compress(self.names),
            **dict(zip(("Sockets", "CoresPerSocket", "ThreadsPerCore"), self.layout, strict=True)),
            "RealMemory": self.memory_mib,
            "Features": self.features,
            "Gres": ",".join(gres),
        }
        return " ".join([*_assignments(settings), self.more])

    @property
    def gres_lines(self):
        start, sockets = f"NodeName={hostlist.compress(self.names)}", self.gpu_sockets
        models = [model for model, count in self.gpus.items() for _ in range(count)]
        for index, model in enumerate(models):
            settings = {"Name": "gpu", "Type": model, "File": f"/dev/nvidia{index}"}
            if sockets:
                first = sockets[index * len(sockets) // len(models)] * self.layout[1]
                settings["Cores"] = f"{first}-{first + self.layout[1] - 1}"
            yield " ".join([start, *_assignments(settings)])
        if self.shards:
            yield f"{start} Name=shard Count={self.shards}"


@dataclass
class Partition:
    name: str
    groups: list[Nodes]
    hours: float  # the time limit, or 0 for none
    settings: str = ""
    popularity: float = 1
    accounts: tuple[str, ...] = ()  # those whose members go there; by default all
    qos: tuple[str, ...] = ()  # what people ask for there; "" is the default
    widest: int = 3  # the most nodes that a usual job takes
    backlog: float = 1  # the popularity among the jobs of the load, as a factor
    has_gpu_jobs: bool = True  # on the nodes that have GPUs

    @property
    def line(self):
        nodes = hostlist.compress([name for group in self.groups for name in group.names])
        limit = int(self.hours * 60) or "INFINITE"
        return f"PartitionName={self.name} Nodes={nodes} MaxTime={limit} {self.settings}"


@dataclass
class Centre:
    partitions: list[Partition]  # the first is the default
    settings: dict[str, object]  # of slurm.conf; an empty value is left out
    # Each account's members are also the Unix group of its name.
    accounts: dict[str, tuple[str, ...]]
    limits: list[str] | None  # commands for sacctmgr; None means no accounting
    qos: dict[str, str] = field(default_factory=dict)
    scheduler: tuple[str, ...] = ()  # SchedulerParameters
    topology: tuple[str, ...] = ()
    accounting_private_data: str = ""
    reservations: list[str] = field(default_factory=list)  # what scontrol may create
    waiting: int = 0  # the length of the queue of a busy centre, whose jobs keep ending
    habits: list[str] = field(default_factory=list)  # options common there

    @property
    def groups(self):
        return list({one.prefix: one for each in self.partitions for one in each.groups}.values())

    @property
    def node_names(self):
        return [name for group in self.groups for name in group.names]

    @property
    def has_backfill(self):
        return self.settings.get("SchedulerType") != "sched/builtin"

    @property
    def backfill_interval_s(self):
        return 4 if self.waiting else 1

    @property
    def licenses(self):
        entries = filter(None, self.settings.get("Licenses", "").split(","))
        return {name: int(count) for name, count in (one.split(":") for one in entries)}

    def accounts_of(self, user):
        return [account for account, members in self.accounts.items() if user in members]

    def write(self, folder):
        """Writes the files that SLURM_LAB_CUSTOM expects."""
        hosts = [
            f"127.2.{number // 200}.{number % 200 + 1} {name}"
            for number, name in enumerate(self.node_names)
        ]
        uids = list(enumerate(USERS, 2101))
        groups = enumerate(self.accounts.items(), 3101)
        files = {
            "slurm.conf": self._slurm_conf(),
            "gres.conf": [line for group in self.groups for line in group.gres_lines],
            "topology.conf": self.topology,
            "hosts": [*hosts, f"127.2.255.1 {SPARE_NODE} # no slurmd"],
            "passwd": [f"{name}:*:{uid}:{uid}::/home/{name}:/bin/bash" for uid, name in uids],
            "group": [
                *(f"{name}:x:{uid}:" for uid, name in uids),
                *(f"{name}:x:{gid}:{','.join(members)}" for gid, (name, members) in groups),
            ],
        }
        if self.limits is not None:
            files["accounts"] = self._accounts()
            files["slurmdbd.conf"] = _assignments({"PrivateData": self.accounting_private_data})
        folder.mkdir(parents=True, exist_ok=True)
        for name, lines in files.items():
            (folder / name).write_text("".join(f"{line}\n" for line in lines))

    def _slurm_conf(self):
        passes = f"sched_interval=1,batch_sched_delay=0,bf_interval={self.backfill_interval_s}"
        passes += ",sched_min_interval=1000000" * bool(self.waiting)
        kinds = ["gpu"] * any(one.gpus for one in self.groups)
        kinds += ["shard"] * any(one.shards for one in self.groups)
        settings = {
            **_CHEAP_TO_RUN,
            "SchedulerParameters": ",".join([passes, _WHOLE_PASSES, *filter(None, self.scheduler)]),
            "GresTypes": ",".join(kinds),
            **self.settings,
        }
        default, *others = (one.line for one in self.partitions)
        return [
            *_assignments(settings),
            *(group.line for group in self.groups),
            f"NodeName={SPARE_NODE} CPUs=2 RealMemory=64000 State=DOWN Reason=broken",
            f"{default} Default=YES",
            *others,
            f"PartitionName={SPARE_PARTITION} Nodes={SPARE_NODE} AllowGroups=root Hidden=YES",
        ]

    def _accounts(self):
        yield from (f"add qos {name} {limits}".strip() for name, limits in self.qos.items())
        yield "add account science,ops"
        yield f"add account {','.join(self.accounts)} Parent=science"
        yield "add user portal Account=ops DefaultAccount=ops AdminLevel=Operator"
        for account, members in self.accounts.items():  # a user's first account is her default
            yield f"add user {','.join(members)} Account={account}"
        yield from filter(None, self.limits)


def _assignments(settings):
    return [f"{name}={value}" for name, value in settings.items() if value not in ("", None)]
