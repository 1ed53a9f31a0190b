"""Eight unlike centres. Each function draws its centre's settings with the dice."""

import random

from queues.scheduler import hostlist
from tests.differential.centre import SPARE_NODE, USERS, Centre, Nodes, Partition


def draw(profile, version, seed):
    return PROFILES[profile](random.Random(f"{profile} {seed}"), version)


def condo(dice, version):
    """Groups own nodes, and preempt the guests on them by partition or by QOS."""
    threads = dice.choice([1, 1, 2])
    common = Nodes("c", 6, (2, 16, threads), 191000, "skylake,ib")
    chem = Nodes("chem", 4, (2, 24, threads), 385000, "icelake,ib")
    astro = Nodes("astro", 3, (2, 32, threads), 257000, "milan,ib")
    vision = Nodes("vis", 3, (2, 16, threads), 385000, "icelake,a40", {"a40": 4})
    owners = {"chem": chem, "astro": astro, "vision": vision}
    by_qos = dice.random() < 0.5
    mode = dice.choice(["REQUEUE", "REQUEUE", "CANCEL", *([] if by_qos else ["SUSPEND,GANG"])])
    sharing = "OverSubscribe=FORCE:1" if "GANG" in mode else ""
    partitions = [
        Partition("general", [common], 72, "DefaultTime=60 PreemptMode=OFF", 2),
        Partition(
            "scavenge",
            [common, *owners.values()] if by_qos else list(owners.values()),
            24,
            "AllowQos=guest" if by_qos else f"PriorityTier=1 {sharing}",
            2,
            qos=("guest",) if by_qos else (),
            backlog=3,
        ),
    ]
    for name, nodes in owners.items():
        gate = dice.choice(["AllowAccounts", "AllowGroups"])
        tier = dice.choice(["", "PriorityTier=10"]) if by_qos else "PriorityTier=10 PreemptMode=OFF"
        qos = ("owner", "owner", "") if by_qos else ()
        settings = f"{gate}={name} {tier} {sharing}"
        partitions.append(Partition(name, [nodes], 168, settings, 1.5, (name,), qos, backlog=0.5))
    return Centre(
        partitions,
        {
            **_accounting(dice, "gres/gpu"),
            "SelectTypeParameters": dice.choice(["CR_Core_Memory", "CR_CPU_Memory"]),
            "DefMemPerCPU": dice.choice([1024, 2800]),
            "PreemptType": "preempt/qos" if by_qos else "preempt/partition_prio",
            "PreemptMode": mode,
            "PreemptExemptTime": _sometimes(dice, 0.15, "01:00:00"),
            "PrivateData": _sometimes(dice, 0.25, "jobs"),
        },
        _accounts(dice, *owners, "campus"),
        [
            "modify account science set QOS=normal,guest",
            f"modify account {','.join(owners)} set QOS=normal,guest,owner",
            _sometimes(dice, 0.5, "modify qos normal set MaxTRESPerUser=cpu=160"),
        ],
        {"guest": "UsageFactor=0", "owner": f"Priority=100 {'Preempt=guest' * by_qos}"},
        scheduler=(_sometimes(dice, 0.3, "bf_continue"), "bf_window=10080", "bf_resolution=300"),
        habits=["requeue", "no-requeue"],
    )


def ai(dice, version):
    """A busy GPU cluster that gives out whole nodes, in blocks."""
    size = dice.choice([8, 16, 18])
    layout = (2, dice.choice([48, 56]), dice.choice([1, 2]))
    train = Nodes("dgx", 176 // size * size, layout, 2000000, "h100", {"h100": 8}, 0, (0, 1))
    small = Nodes("dev", size, (2, 32, layout[2]), 1000000, "a100", {"a100": 4})
    cpu = Nodes("prep", size, (2, 32, layout[2]), 500000, "cpu")
    names = [*train.names, *small.names, *cpu.names]
    if version == "22.05":
        plugin, topology = "topology/tree", _tree(names, size)
    else:
        blocks = enumerate(_slices(names, size))
        sizes = dice.choice([f"{size}", f"{size},{size * 2}", f"{size},{size * 2},{size * 4}"])
        plugin = "topology/block"
        topology = (*(f"BlockName=b{n} Nodes={one}" for n, one in blocks), f"BlockSizes={sizes}")
    per_gpu = dice.choice(["DefCpuPerGPU=8 DefMemPerGPU=100000", "DefMemPerCPU=4000"])
    whole = f"OverSubscribe=EXCLUSIVE DefaultTime=240 {_sometimes(dice, 0.5, 'DefMemPerNode=0')}"
    return Centre(
        [
            Partition("train", [train], 96, whole, 5, qos=("", "", "high"), widest=24, backlog=4),
            Partition("dev", [small], 8, f"DefaultTime=60 QOS=dev {per_gpu}", 2, backlog=0.5),
            Partition("prep", [cpu], 24, "DefaultTime=60", 1, backlog=0.5),
        ],
        {
            **_accounting(dice, "gres/gpu,gres/gpu:h100,gres/gpu:a100"),
            "SelectTypeParameters": "CR_Core_Memory",
            "DefMemPerCPU": 3000,
            "TopologyPlugin": plugin,
            "EnforcePartLimits": dice.choice(["", "ALL", "ANY"]),
        },
        _accounts(dice, "pretrain", "align", "speech", "robots"),
        [
            "modify account science set QOS=normal,high",
            f"modify account speech,robots set GrpTRES=gres/gpu={dice.choice([192, 320])}",
            _sometimes(dice, 0.5, "modify qos normal set MaxJobsPerUser=12"),
        ],
        {"high": "Priority=100 MaxTRESPerUser=node=8", "dev": "MaxTRESPerUser=gres/gpu=8"},
        scheduler=_backfill(dice, has_blocks=True),
        topology=topology,
        reservations=[_maintenance(dice)],
        waiting=300,
        habits=["exclusive", "mem=0", "switches=1"] + ["segment=2"] * (version != "22.05"),
    )


def teaching(dice, version):
    """Students share GPUs as shards and MIG slices, and CPUs by oversubscription."""
    cpu = Nodes("pc", 4, (1, 8, 2), 64000, "desktop")
    big = Nodes("srv", 2, (2, 12, 2), 256000, "server")
    shared = Nodes("rtx", 3, (2, 8, 2), 128000, "rtx", {"rtx3090": 2}, dice.choice([8, 16, 48]))
    slices = dice.choice([{"1g.10gb": 7, "3g.40gb": 2}, {"1g.10gb": 4, "2g.20gb": 3, "a100": 1}])
    mig = Nodes("mig", 2, (2, 16, 2), 256000, "mig", slices)
    sharing = dice.choice(["FORCE:2", "FORCE:4", "FORCE", "YES:2", "YES"])
    course = "ReservationName=course Accounts=cs101 Nodes=rtx001,pc001 Flags=IGNORE_JOBS"
    return Centre(
        [
            Partition("class", [cpu], 4, f"DefaultTime=30 OverSubscribe={sharing}", 3, backlog=2),
            Partition("gpu", [shared], 12, "DefaultTime=60 MaxNodes=1", 3, widest=1),
            Partition("mig", [mig], 24, "DefaultTime=60", 2, widest=1),
            Partition("thesis", [big, mig], 120, "DenyAccounts=cs101", 1, qos=("", "project")),
        ],
        {
            **_accounting(dice, dice.choice(["gres/gpu", "gres/gpu,gres/shard"])),
            "SelectTypeParameters": dice.choice(["CR_Core_Memory", "CR_CPU_Memory", "CR_Core"]),
            "DefMemPerCPU": dice.choice([500, 1000]),
            "MaxArraySize": 101,
            "PrivateData": _sometimes(dice, 0.5, "jobs,usage"),
        },
        _accounts(dice, "cs101", "ml420", "theses"),
        [
            "modify account ml420,theses set QOS=normal,project",
            f"modify account cs101 set MaxJobs={dice.choice([2, 4])} MaxSubmitJobs=12",
            f"modify qos normal set MaxTRESPerUser=gres/gpu={dice.choice([2, 4])}",
            _sometimes(dice, 0.5, "modify qos normal set MaxWall=8:00:00 Flags=DenyOnLimit"),
        ],
        {"project": "Priority=10 MaxTRESPerJob=cpu=48 MaxJobsPerUser=3"},
        reservations=[f"{course} StartTime={when} Duration=180" for when in ("now", "now+2hours")],
        habits=["oversubscribe"],
    )


def national(dice, version):
    """A busy centre with budgets and usage factors, where nobody sees the others."""
    threads = dice.choice([1, 2])
    standard = Nodes("nid", 160, (2, 64, threads), 240000, "cpu")
    shared = Nodes("sh", 16, (2, 64, threads), 480000, "cpu,large")
    gpu = Nodes("acc", 24, (1, 64, threads), 240000, "gpu", {"a100": 4})
    billing = 'TRESBillingWeights="CPU=1,Mem=0.5G,GRES/gpu=32"'
    qos = ("", "", "", "premium", "low", "debug", "long")
    private = dice.choice(["jobs,usage,users,accounts", "jobs,usage,reservations", "usage", "jobs"])
    whole = "OverSubscribe=EXCLUSIVE DefaultTime=30"
    budget = dice.choice(["billing", "cpu"])
    return Centre(
        [
            Partition("standard", [standard], 48, whole, 4, qos=qos, widest=32, backlog=4),
            Partition(
                "shared", [shared], 48, f"MaxNodes=1 MaxMemPerCPU=3800 {billing}", 3, widest=1
            ),
            Partition("gpu", [gpu], 24, f"DefaultTime=30 {billing}", 2, qos=qos[:5], widest=4),
        ],
        {
            **_accounting(dice, "gres/gpu"),
            "AccountingStorageEnforce": dice.choice(["safe,qos", "safe,qos", "limits,qos"]),
            "SelectTypeParameters": dice.choice(
                ["CR_Core_Memory", "CR_Core_Memory,CR_ONE_TASK_PER_CORE"]
            ),
            "DefMemPerCPU": 900,
            "PriorityFlags": _sometimes(dice, 0.5, "MAX_TRES"),
            "PriorityDecayHalfLife": "0",
            "PriorityUsageResetPeriod": "QUARTERLY",
            "PrivateData": private,
            "EnforcePartLimits": dice.choice(["", "ALL"]),
            "TopologyPlugin": "topology/tree",
            "TopologyParam": _sometimes(dice, 0.5, "TopoOptional"),
        },
        _accounts(dice, "climate", "fusion", "qcd", "genome", "trial"),
        [
            "modify account science set QOS=normal,premium,low,debug,long",
            f"modify account climate,fusion,qcd set GrpTRESMins={budget}=900000000",
            f"modify account genome set GrpTRESMins={budget}=60000000,gres/gpu=0",
            f"modify account trial set GrpTRESMins={budget}={dice.choice([300000, 2000000])}",
            "modify qos normal set Priority=50 MaxWall=24:00:00 MaxJobsPerUser=24",
        ],
        {
            "premium": "Priority=100 UsageFactor=2 "
            + _sometimes(dice, 0.5, "Flags=UsageFactorSafe"),
            "low": "Priority=1 UsageFactor=0.25",
            "debug": "Priority=200 MaxWall=30 MaxTRESPerJob=node=4 MaxSubmitJobsPerUser=3",
            "long": "Priority=50 MaxWall=96:00:00 GrpTRES=node=24 Flags=PartitionTimeLimit",
        },
        scheduler=_backfill(dice),
        topology=_tree([*standard.names, *shared.names, *gpu.names], 40),
        accounting_private_data=_sometimes(dice, 0.6, "accounts,jobs,usage,users"),
        reservations=[_maintenance(dice)],
        waiting=300,
        habits=["hint=nomultithread", "distribution=block:block"],
    )


def workgroup(dice, version):
    """A few unlike machines with no accounting, and sometimes no backfill."""
    old = Nodes("old", 3, (2, 6, 2), 48000, "sandybridge", more="Weight=1")
    new = Nodes("new", 3, (2, 20, dice.choice([1, 2])), 190000, "avx512", more="Weight=5")
    gpu = Nodes("ws", 2, (1, 12, 2), 126000, "avx512", {"": dice.choice([2, 3])}, more="Weight=9")
    select = dice.choice(
        ["CR_Core", "CR_Core_Memory", "CR_CPU", "CR_CPU_Memory", "CR_Socket_Memory"]
    )
    is_linear = dice.random() < 0.12
    return Centre(
        [
            Partition("main", [old, new, gpu], 0, _sometimes(dice, 0.3, "LLN=YES"), 4),
            Partition("short", [old, new], 2, _sometimes(dice, 0.5, "PriorityTier=2"), 2),
            Partition("GPU", [gpu], 48, "AllowGroups=faculty", 1.5, ("faculty",), widest=2),
        ],
        {
            "SelectType": "select/linear" if is_linear else "select/cons_tres",
            "SelectTypeParameters": "CR_Memory" if is_linear else select,
            "SchedulerType": _sometimes(dice, 0.4, "sched/builtin"),
            "PriorityType": dice.choice(["priority/basic", ""]),
            "DefMemPerNode": _sometimes(dice, 0.5, 8000),
        },
        _accounts(dice, "faculty", "students"),
        None,
        reservations=[_maintenance(dice)],
    )


def department(dice, version):
    """GPUs of several ages that are bound to sockets, with limits on memory."""
    threads = dice.choice([1, 2])
    v100 = Nodes("v", 3, (2, 10, threads), 190000, "v100,volta", {"v100": 4}, 0, (0, 1))
    a100 = Nodes("a", 3, (2, 32, threads), 1000000, "a100,nvlink", {"a100": 8}, 0, (0, 1))
    l40s = Nodes("l", 2, (2, 16, threads), 385000, "l40s", {"nvidia_l40s": 4}, 0, (1,))
    mixed = Nodes("m", 1, (2, 12, threads), 256000, "volta", {"v100": 2, "t4": 2}, 0, (0, 1))
    fat = Nodes("fat", 1, (4, 16, threads), 1500000, "bigmem", more="MemSpecLimit=16000")
    gpus = [v100, a100, l40s, mixed]
    for weight, group in enumerate(gpus if dice.random() < 0.5 else [], 1):
        group.more = f"Weight={weight}"
    defaults = dice.choice(["", "DefCpuPerGPU=4", "DefMemPerGPU=32000", "DefCpuPerGPU=2"])
    most = dice.choice(["MaxMemPerCPU=8000", "MaxMemPerNode=360000", ""])
    spare_cpus = f"MaxCPUsPerNode={12 * threads} MaxMemPerNode=96000 DefaultTime=60"
    return Centre(
        [
            Partition(
                "gpu", gpus, 72, f"DefaultTime=240 {defaults} {most}", 5, qos=("", "", "paper")
            ),
            Partition("a100", [a100], 48, f"QOS=a100 PriorityTier={dice.choice([1, 2])}", 2),
            Partition("cpu", gpus[:2], 24, spare_cpus, has_gpu_jobs=False),
            Partition("BIGMEM", [fat], 96, "DefMemPerCPU=8000", 0.7, widest=1),
        ],
        {
            **_accounting(dice, "gres/gpu,gres/gpu:a100,gres/gpu:v100"),
            "SelectTypeParameters": dice.choice(
                ["CR_Core_Memory", "CR_Core_Memory", "CR_Core_Memory,CR_ONE_TASK_PER_CORE"]
            ),
            "DefMemPerCPU": dice.choice(["", 2000, 4000, 4000]),
            "MaxMemPerCPU": _sometimes(dice, 0.3, 16000),
        },
        _accounts(dice, "nlp", "vision", "theory"),
        [
            "modify account science set QOS=normal,paper",
            f"modify account theory set GrpTRES=gres/gpu={dice.choice([6, 10])},mem=900G",
            "modify account nlp set GrpTRESRunMins=gres/gpu=40000",
            f"modify qos normal set MaxTRESPerUser=gres/gpu={dice.choice([8, 12])}",
            f"add user {USERS[0]} Account=nlp Partition=BIGMEM MaxTRES=mem=400G",
        ],
        {
            "paper": "Priority=100 GrpTRES=gres/gpu=12 MaxWall=1-0 "
            + _sometimes(dice, 0.5, "Flags=OverPartQOS"),
            "a100": "MinTRESPerJob=gres/gpu=1 MaxTRESPerUser=gres/gpu:a100=12",
        },
        reservations=[_maintenance(dice)],
        habits=["gres-flags=enforce-binding", "gres-flags=disable-binding"],
    )


def engineering(dice, version):
    """A company keeps its users apart, counts licences and reserves nodes for projects."""
    solver = Nodes("cae", 10, (2, 16, dice.choice([1, 2])), 256000, "ib,rome")
    post = Nodes("post", 3, (2, 8, solver.layout[2]), 512000, "gfx", {"t4": 2})
    apart = dice.choice(["ExclusiveUser=YES", "ExclusiveUser=YES", ""])
    reserve = "Flags=IGNORE_JOBS"
    return Centre(
        [
            Partition("solve", [solver], 240, f"DefaultTime=720 {apart}", 4, widest=4),
            Partition("quick", [solver], 1, f"PriorityTier=5 MaxNodes=2 {apart}", 1.5, widest=2),
            Partition("post", [post], 12, "DefaultTime=120", 1.5, widest=1),
            Partition("wide", [solver], 48, "MinNodes=2 OverSubscribe=EXCLUSIVE", 0.7, widest=5),
        ],
        {
            **_accounting(dice, dice.choice(["gres/gpu", "gres/gpu,license/abaqus"])),
            "AccountingStorageEnforce": dice.choice(["", "associations", "limits,qos"]),
            "SelectTypeParameters": "CR_Core_Memory",
            "DefMemPerCPU": 3000,
            "Licenses": f"abaqus:{dice.choice([20, 50])},fluent:8,starccm:3",
            "PrivateData": _sometimes(dice, 0.5, dice.choice(["jobs", "jobs,reservations"])),
        },
        _accounts(dice, "crash", "aero", "thermal"),
        ["modify account thermal set GrpTRES=node=4", "modify account aero set MaxWall=3-0"],
        scheduler=(_sometimes(dice, 0.4, "bf_licenses"), "bf_window=14400", "bf_resolution=600"),
        reservations=[
            f"ReservationName=launch Accounts=crash Nodes=cae[009-010] StartTime=now Duration=2-0 "
            f"{reserve}{dice.choice(['', ',MAGNETIC', ',FLEX'])}",
            f"ReservationName=nightly Users={','.join(USERS[:5])} Nodes=cae[001-003] "
            f"StartTime=now+5hours Duration=360 {reserve},DAILY",
            "ReservationName=demo Accounts=aero Licenses=fluent:4 StartTime=now Duration=480 "
            f"{reserve},LICENSE_ONLY",
            f"ReservationName=review Groups=thermal Nodes=post001 CoreCnt=8 StartTime=now "
            f"Duration=600 {reserve}",
            _maintenance(dice),
        ],
        habits=["exclusive=user"],
    )


def campus(dice, version):
    """A busy CPU centre, whose nodes are shared by jobs of every size."""
    threads = dice.choice([1, 1, 2])
    older = Nodes("n", 110, (2, 16, threads), 128000, "broadwell,ib", more="Weight=10")
    newer = Nodes("r", 80, (2, 32, threads), 256000, "rome,ib", more="Weight=20")
    fat = Nodes("hm", 6, (2, 32, threads), 1000000, "rome,bigmem", more="Weight=50")
    test = Nodes("t", 4, (2, 16, threads), 128000, "broadwell")
    tier = _sometimes(dice, 0.5, "PriorityTier=2")
    return Centre(
        [
            Partition("batch", [older, newer], 72, "DefaultTime=60", 6, widest=16, backlog=3),
            Partition("short", [older, newer, fat], 4, f"DefaultTime=30 {tier}", 2, widest=4),
            Partition("long", [older], 336, "QOS=long", 1, widest=4),
            Partition("himem", [fat], 72, "DefaultTime=60", 0.7, widest=1, backlog=0.5),
            Partition("test", [test], 0.5, "MaxNodes=2", 1, widest=2, backlog=0.1),
        ],
        {
            **_accounting(dice, ""),
            "SelectTypeParameters": dice.choice(["CR_Core_Memory", "CR_CPU_Memory"]),
            "DefMemPerCPU": 1900,
            "MaxArraySize": 10001,
        },
        _accounts(dice, "biology", "physics", "geo", "economics", "medicine"),
        [
            _sometimes(dice, 0.6, f"modify qos normal set MaxTRESPerUser=cpu={900 * threads}"),
            _sometimes(dice, 0.4, "modify account economics set GrpJobs=30"),
        ],
        {"long": "GrpTRES=node=40"},
        scheduler=_backfill(dice),
        reservations=[_maintenance(dice)],
        waiting=300,
    )


PROFILES = {
    one.__name__: one
    for one in (campus, national, ai, condo, teaching, workgroup, department, engineering)
}


def _sometimes(dice, chance, value):
    return value if dice.random() < chance else ""


def _accounts(dice, *names):
    """Deals the users out over the accounts, and gives each account one more member."""
    dealt = {name: USERS[index :: len(names)] for index, name in enumerate(names)}
    return {name: tuple(dict.fromkeys((*own, dice.choice(USERS)))) for name, own in dealt.items()}


def _accounting(dice, tres):
    return {
        "AccountingStorageEnforce": "associations,limits,qos",
        "AccountingStorageTRES": tres,
        "PriorityType": "priority/multifactor",
        "PriorityWeightAge": dice.choice([1000, 10000]),
        "PriorityWeightFairshare": dice.choice([0, 10000, 100000]),
        "PriorityWeightJobSize": dice.choice([0, 1000, 10000]),
        "PriorityWeightPartition": 1000,
        "PriorityWeightQOS": dice.choice([5000, 50000]),
    }


def _backfill(dice, *, has_blocks=False):
    """Each bounds the plan somehow, since planning every job finely takes seconds of CPU a pass."""
    plans = (
        "bf_resolution=1200",
        "bf_window=4320,bf_resolution=300,bf_job_part_count_reserve=10",
        "bf_window=10080,bf_resolution=1800,bf_job_part_count_reserve=20",
        "bf_window=2880,bf_resolution=600,bf_max_job_user_part=3",
    )
    return dice.choice(plans[has_blocks:]), _sometimes(dice, 0.7, "bf_continue")


def _maintenance(dice):
    when = f"StartTime=now+{dice.choice([7, 30, 100])}hours Duration=480"
    return f"ReservationName=upgrade Users=root Nodes=ALL Flags=MAINT,IGNORE_JOBS {when}"


def _slices(names, size):
    return [hostlist.compress(names[start : start + size]) for start in range(0, len(names), size)]


def _tree(names, size):
    leaves = _slices([*names, SPARE_NODE], size)
    lines = (f"SwitchName=leaf{number} Nodes={nodes}" for number, nodes in enumerate(leaves))
    return (*lines, f"SwitchName=spine Switches=leaf[0-{len(leaves) - 1}]")
