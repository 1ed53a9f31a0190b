"""Random requests over changing states of a lab: what `fit` says, and what Slurm then does."""

import json
import random
import shlex
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from queues.collector import cycle

# Both of Slurm's schedulers pass every second.
CONF = "SchedulerParameters=bf_interval=1,sched_interval=1,batch_sched_delay=0"
PROBE = Path(__file__).with_name("stand_ins") / "probe.py"
WAYS = {
    "alice": {"ml": ("normal", "normal", "high", "pool", "short")},
    "bob": {"ml": ("normal", "normal", "onegpu", "pool", "short"), "physics": ("normal",)},
    "carol": {"physics": ("normal", "normal", "short")},
}
LIMITS = (
    "modify account physics set GrpTRES=cpu=150,mem=900G",
    "modify user carol set MaxJobs=5",
    "modify user bob account=ml set GrpTRES=gres/gpu=10",
    "modify qos high set MaxTRESPerNode=cpu=48 GrpTRESRunMins=cpu=200000",
)
TIMES = ("10", "25", "1:00:00", "3:00:00", "8:00:00", "20:00:00", "2-0", "5-0")


@dataclass
class Trial:
    user: str
    flags: list[str]
    kinds: set[str]
    said: dict = field(default_factory=dict)
    happened: str = ""  # now, later or never
    slurm_said: str = ""

    def __str__(self):
        told = f"{self.said.get('verdict')}: {self.said.get('explanation')}"
        did = f"{self.happened}: {self.slurm_said}"
        return f"{self.user} {shlex.join(self.flags)}\n  fit {told}\n  Slurm {did}"


def draw(dice, *, wild):
    """A wild one may well ask for what cannot be had."""
    user = dice.choice(list(WAYS))
    account = dice.choice(list(WAYS[user]))
    with_gpus, kinds = dice.random() < 0.55, set()
    partitions = ["gpu"] * 5 + ["h100"] * 2 if with_gpus else ["cpu"] * 6 + ["gpu"]
    partition = dice.choice([*partitions, *(["bench", "debug"] if wild else [])])
    qos = dice.choice(WAYS[user][account])
    nodes = dice.choice([1] * 7 + [2] * 3 + [3] * wild)
    is_brief = (qos == "short" or partition == "debug") and dice.random() < 0.85
    flags = [
        f"-p{partition}",
        f"-A{account}",
        f"-q{qos}",
        f"-t{dice.choice(TIMES[: 2 if is_brief else 9])}",
    ]
    cpus = dice.choice([1, 2, 3, 4, 4, 7, 8] + ([] if qos == "short" else [12, 16, 24, 32, 50]))
    flags += dice.choices(
        [
            [f"-N{nodes}", f"-c{cpus}"],
            [f"-N{nodes}", f"--ntasks-per-node={cpus}"],
            [f"-n{cpus * nodes}"],
        ],
        [7, 2, 0 if with_gpus else 2],
    )[0]
    kinds |= {"multi-node"} if nodes > 1 and flags[-2].startswith("-N") else set()
    if with_gpus:
        models = ["", "", "h100:", "h100:"] + (["a100:", "v100:"] if partition == "gpu" else [])
        count = dice.choice([1, 1, 1, 2, 2, 3, 4] + [6, 8] * wild)
        option = dice.choice(["--gres=gpu:", "--gres=gpu:", "--gpus-per-node=", "--gpus="])
        flags.append(
            f"{option}{dice.choice(models)}{count * (nodes if option == '--gpus=' else 1)}"
        )
        kinds.add("gpu")
    memory = dice.choice(["", "", "8G", "32G", "64G", "150G", "250G", "400G"] + ["600G"] * wild)
    if memory:
        flags.append(f"--mem={memory}")
    elif dice.random() < 0.4:
        flags.append(f"--mem-per-cpu={dice.choice(['1G', '6G', '20G'])}")
    kinds |= {"memory-bound"} if memory and int(memory[:-1]) >= 150 else set()
    extras = [
        "--exclusive",
        "-Lansys:4",
        "-Cepyc|nvlink",
        "-xcpu01,gpu01",
        "-wgpu02" if with_gpus else "-wcpu02",
    ]
    return Trial(user, flags + ([dice.choice(extras)] if dice.random() < 0.2 else []), kinds)


class Differential:
    def __init__(self, lab, cluster, command, seed, patience_s):
        self.lab, self.cluster, self.command = lab, cluster, command
        self.dice, self.patience_s, self.trials = random.Random(seed), patience_s, []
        for name in ("alice_now", "physics_course", "maintenance"):
            lab.run("scontrol", "delete", f"reservation={name}")
        for change in LIMITS:
            lab.run("sacctmgr", "-i", "-Q", *change.split())

    def round(self, count):
        dice = self.dice
        background = [draw(dice, wild=False) for _ in range(dice.randint(10, 22))]
        self._probe("arrange", background, changes=self._changes())
        assert cycle.collect(self.cluster)
        assert not [source.error for source in self.cluster.sources.all() if source.error]
        trials = [draw(dice, wild=dice.random() < 0.3) for _ in range(count)]
        for trial in trials:
            asked = ("--user", trial.user, f"--sbatch={shlex.join(trial.flags)}", "--json")
            rows = json.loads(self.command("fit", *asked))
            (trial.said,) = (row for row in rows if not row["reservation"])
        for trial, (happened, said) in zip(trials, self._probe("judge", trials), strict=True):
            trial.happened, trial.slurm_said = happened, said
            if any(word in said for word in ("QOS", "Assoc")):
                trial.kinds.add("limit-bound")
        self.trials += trials

    def _changes(self):
        dice, changes = self.dice, []
        if dice.random() < 0.4:
            node = dice.choice(["gpu02", "gpu03", "gpu04", "gpu06"])
            changes.append(f"update NodeName={node} State=DRAIN Reason=test")
        if dice.random() < 0.5:
            nodes, hours = dice.choice(["ALL", "gpu0[1-2]", "cpu01"]), dice.choice([2, 6, 30])
            when = f"StartTime=now+{hours}hours Duration=240"
            changes.append(
                f"create reservation Users=root Nodes={nodes} Flags=MAINT,IGNORE_JOBS {when}"
            )
        elif dice.random() < 0.5:
            changes.append("create reservation Users=dana Nodes=gpu03 StartTime=now Duration=600")
        return changes

    def _probe(self, step, trials, **more):
        jobs = [(trial.user, trial.flags) for trial in trials]
        order = json.dumps({"step": step, "jobs": jobs, "patience_s": self.patience_s, **more})
        return json.loads(self.lab.run("python3", "-c", PROBE.read_text(), stdin=order))

    def those(self, said=None, happened=None):
        return [
            trial
            for trial in self.trials
            if said in (None, trial.said["verdict"]) and happened in (None, trial.happened)
        ]

    @property
    def wrong(self):
        return [
            trial
            for trial in self.trials
            if (trial.said["verdict"] == "now") != (trial.happened == "now")
            or (trial.said["verdict"] == "never") != (trial.happened == "never")
        ]

    def report(self):
        hits, barred = len(self.those("now", "now")), self.those("never")
        escaped = sum(trial.happened != "never" for trial in barred)
        kinds = Counter(kind for trial in self.trials for kind in trial.kinds)
        return "\n".join(
            [
                *map(str, self.wrong),
                f"Slurm {self.lab.version}, {len(self.trials)} requests: {dict(kinds)}",
                f"What happened: {dict(Counter(trial.happened for trial in self.trials))}",
                f"Called “fits now” and started at once: {hits} of {len(self.those('now'))}",
                f"Started at once and called so: {hits} of {len(self.those(happened='now'))}",
                f"Called “cannot” and started: {escaped} of {len(barred)}",
            ]
        )
