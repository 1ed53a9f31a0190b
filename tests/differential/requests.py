"""Draws what a person at a centre asks for, as pairs of a long option of sbatch and its value."""

import re

from queues.scheduler import hostlist
from tests.differential.centre import USERS

_MINUTES = (5, 10, 15, 20, 30, 30, 60, 60, 120, 180, 240, 360, 480, 720, 1200, 1440, 2880, 4320)
_HARMLESS = (
    ("output", "%x-%j.out"),
    ("output", "logs/run_%A_%a.log"),
    ("error", "logs/%j.err"),
    ("mail-type", "END,FAIL"),
    ("mail-user", "someone@example.org"),
    ("open-mode", "append"),
    ("export", "ALL"),
    ("export", "ALL,OMP_NUM_THREADS=4"),
    ("chdir", "/tmp"),
    ("signal", "B:USR1@120"),
    ("comment", "second try # with -N 4"),
    ("requeue", None),
    ("no-requeue", None),
    ("no-kill", None),
    ("wait-all-nodes", "1"),
    ("propagate", "STACK"),
    ("kill-on-invalid-dep", "yes"),
)
_RARE = (
    *("contiguous", "spread-job", "use-min-nodes", "mincpus=4", "distribution=cyclic"),
    *("overcommit", "tmp=10G", "oversubscribe"),
)
_MISTAKES = (
    *("time=2h", "mem=1.5G", "mem=4T", "constraint=haswell", "exclude=node17", "array=1-20000"),
    *("partition=normal", "mem-per-cpu=2G", "licenses=comsol:1", "reservation=workshop"),
    *("ntasks=1", "cpus-per-gpu=2", "gpus-per-task=1"),
)
_NAMES = ("train", "md_run", "my job", "blast-2", "wrf.d01", "test", "it's mine", "größe")


class Request:
    """`is_load` draws a job of the background, which is larger and less often peculiar."""

    def __init__(self, centre, dice, *, is_load=False, is_small=False, running=(), reservations=()):
        self.centre, self.dice, self.is_load = centre, dice, is_load
        self.is_large = is_load and centre.waiting and not is_small
        self.running, self.reservations = running, reservations
        weights = [one.popularity * (one.backlog if is_load else 1) for one in centre.partitions]
        (self.partition,) = dice.choices(centre.partitions, weights)
        groups = self.partition.groups
        (self.group,) = dice.choices(groups, [one.count for one in groups])
        self.account = dice.choice(self.partition.accounts or list(centre.accounts))
        self.user = dice.choice(centre.accounts[self.account])
        self.options = {}
        self.nodes = self.cpus = 1  # the CPUs are those on each node
        self._place()
        if self.group.gpus and self.partition.has_gpu_jobs and self._happens(0.9):
            self._gpus()
        else:
            self._cpus()
        self._memory()
        self._time()
        for chance in (0.15,) if is_load else (0.45, 0.12):
            if self._happens(chance):
                self._extra()
        if self._happens(0.02 if is_load else 0.12):
            self._mistake()
        if not is_load:
            self.options |= dice.sample(_HARMLESS, dice.randint(0, 3))
            self.options |= {"job-name": dice.choice(_NAMES)} if self._happens(0.8) else {}

    @property
    def flags(self):
        return [
            f"--{k}" if value is None else f"--{k}={value}" for k, value in self.options.items()
        ]

    def _happens(self, chance):
        return self.dice.random() < chance

    def _place(self):
        centre, dice, name = self.centre, self.dice, self.partition.name
        if self._happens(0.05):
            other = dice.choice(centre.partitions).name
            self.options["partition"] = ",".join(dict.fromkeys((name, other)))
        elif self.is_load or self._happens(0.5 if self.partition is centre.partitions[0] else 0.9):
            self.options["partition"] = name
        is_default = centre.accounts_of(self.user)[0] == self.account
        if centre.limits is not None and not (is_default and self._happens(0.5)):
            self.options["account"] = self.account
        if qos := dice.choice(self.partition.qos or [""]):
            self.options["qos"] = qos

    def _node_count(self):
        widest = self.partition.widest
        if widest == 1 or self._happens(0.45 if self.is_large else 0.65):
            return 1
        counts = (2, 2, 2, 3, 4, 4, 4, 6, 8, 8, 12, 16, 24, 32)
        return self.dice.choice([count for count in counts if count <= widest])

    def _cpu_count(self):
        cores = self.group.cores
        small = [count for count in (1, 2, 3, 4, 4, 6, 8, 8, 10, 12, 16) if count <= cores]
        is_large = self._happens(0.75 if self.is_large else 0.3)
        large = (cores // 2, cores, cores, self.group.cpus)
        return self.dice.choice(large if is_large else small)

    def _cpus(self):
        dice, nodes = self.dice, self._node_count()
        cpus = self._cpu_count() if nodes == 1 or self._happens(0.3) else self.group.cores
        threads = dice.choice([count for count in (2, 4, 8, cpus) if cpus % count == 0])
        ranks = cpus // threads
        ways = [
            *[f"nodes={nodes} ntasks-per-node={cpus}"] * 2,
            f"nodes={nodes} ntasks-per-node={ranks} cpus-per-task={threads}",
            f"nodes={nodes} ntasks={nodes * cpus}",
            f"ntasks={nodes * cpus}",
            f"ntasks={nodes * ranks} cpus-per-task={threads}",
            f"ntasks={nodes * cpus} ntasks-per-node={cpus}",
            f"nodes={nodes} exclusive",
        ]
        if nodes > 1:
            ways.append(f"nodes={nodes}-{nodes + 2} ntasks={nodes * cpus}")
        elif self._happens(0.08):
            ways, cpus = [""], 1
        else:
            ways += [
                f"{one} cpus-per-task={cpus}" for one in ("", "ntasks=1", "nodes=1 ntasks=1")
            ] * 2
        self.options |= _options(dice.choice(ways))
        self.nodes, self.cpus = nodes, cpus

    def _gpus(self):
        dice, group, nodes = self.dice, self.group, self._node_count()
        model, most = dice.choice(list(group.gpus.items()))
        kind = f"{model}:" if model and self._happens(0.5) else ""
        count = dice.choice([one for one in (1, 1, 1, 1, 2, 2, 3, 4, most) if one <= most])
        count = most if nodes > 1 and self._happens(0.7) else count
        share = max(1, group.cores // sum(group.gpus.values()))
        each = dice.choice([1, 2, 4, share, share, share + 2])
        total = count * nodes
        gres, ranks = f"gres=gpu:{kind}{count}", f"ntasks-per-node={count} cpus-per-task={each}"
        ways = [
            f"nodes={nodes} {gres} cpus-per-task={each * count}",
            f"nodes={nodes} {gres} {ranks}",
            f"nodes={nodes} gpus-per-node={kind}{count} {ranks}",
            f"nodes={nodes} gpus-per-node={kind}{count} cpus-per-gpu={each}",
            f"nodes={nodes} gpus={kind}{total}",
            f"gpus={kind}{total}",
            f"gpus={kind}{total} cpus-per-gpu={each}",
            f"ntasks={total} gpus-per-task={kind}1 cpus-per-task={each}",
            f"nodes={nodes} ntasks-per-node={count} gpus-per-task=1",
        ]
        if nodes == 1:
            ways += [gres, f"gpus={kind}{count} cpus-per-task={each}"]
            ways += [f"{gres} cpus-per-task={each * count}"] * 3
        if self._happens(0.05):
            ways = [
                f"gpus={kind}{total} ntasks-per-gpu={dice.choice([1, 2])}",
                "gres=gpu",
                f"nodes={nodes} sockets-per-node={group.layout[0]} gpus-per-socket=1",
            ]
        if group.shards and self._happens(0.65):
            ways = [f"gres=shard:{dice.choice([1, 1, 2, 3, 4, 6])} cpus-per-task=2"]
        self.options |= _options(dice.choice(ways))
        self.nodes, self.cpus = nodes, each * count

    def _memory(self):
        dice, group = self.dice, self.group
        share_mib = group.memory_mib // group.cpus * dice.choice([0.25, 0.5, 0.5, 0.9, 0.9, 2, 4])
        name, mib = dice.choice(
            [("mem", min(share_mib * self.cpus, group.memory_mib * 0.95))] * 4
            + [("mem-per-cpu", min(share_mib, group.memory_mib / self.cpus))] * 2
            + [("mem-per-gpu", group.memory_mib / 12)] * ("gpu" in str(self.options))
            + [("", 0)] * 3
        )
        gib = max(1, int(mib) // 1024)
        if name:
            spelt = [f"{gib}G", f"{gib}G", f"{gib}GB", f"{gib}g", gib * 1000, f"{int(mib)}M"]
            self.options[name] = dice.choice(spelt)

    def _time(self):
        most = self.partition.hours * 60 or 10080
        most = 30 if self.options.get("qos") == "debug" else most
        usual = [one for one in (*_MINUTES, most) if one <= most]
        self.minutes = int(self.dice.choice(usual[len(usual) // 3 :] if self.is_load else usual))
        if self._happens(0.9):
            self.options["time"] = self._spell_time(self.minutes)

    def _spell_time(self, minutes):
        hours, rest = divmod(int(minutes), 60)
        days = f"{hours // 24}-{hours % 24:02}"
        ways = [f"{hours:02}:{rest:02}:00"] * 3 + [f"{days}:{rest:02}:00", f"{days}:{rest:02}"]
        return self.dice.choice([*ways, int(minutes), f"{minutes:.0f}:00" if rest else days])

    def _extra(self):
        dice, group, centre = self.dice, self.group, self.centre
        features = group.features.split(",")
        other = dice.choice(dice.choice(centre.groups).features.split(","))
        either, minutes = f"{features[0]}|{other}", self.minutes
        arrays = ("1-3", "0-4%2", "1,3,7", "0-9:3") + ("1-20%4", "0-49") * (not self.is_load)
        extras = [
            *[f"array={dice.choice(arrays)}"] * 3,
            *[f"constraint={dice.choice(features)}"] * 2,
            f"constraint={dice.choice([either, f'[{either}]', '&'.join(features)])}",
            f"exclude={hostlist.compress(group.names[: dice.choice([1, 2])])}",
            f"nodelist={','.join(dice.sample(group.names, min(self.nodes, group.count)))}",
            "exclusive",
            f"time-min={self._spell_time(max(1, minutes // 4))}",
            f"time={self._spell_time(minutes * 4)} time-min={minutes}",
            f"deadline=now+{dice.choice([minutes // 2, minutes + 30, minutes * 3])}minutes",
            f"hint={dice.choice(['nomultithread'] * 2 + ['multithread', 'compute_bound'])}",
            dice.choice(["threads-per-core=1", "ntasks-per-core=1", "nice=100"]),
            dice.choice(["begin=now+2hours", "hold", "dependency=singleton"]),
            dice.choice([*_RARE, f"prefer={other}", f"ntasks-per-socket={self.cpus // 2 or 1}"]),
            *centre.habits * 2,
        ]
        if self.running:
            kind = dice.choice(["afterok", "afterany", "after"])
            extras.append(f"dependency={kind}:{dice.choice(self.running)}")
        for name, count in centre.licenses.items():
            extras += [f"licenses={name}:{dice.randint(1, count * 2 // 3)}"] * 5
        for reservation in self.reservations:
            if "MAINT" not in reservation:
                extras += [f"reservation={re.search(r'Name=([a-z]+)', reservation)[1]}"] * 2
        self._add(dice.choice(extras))

    def _mistake(self):
        dice, group, centre = self.dice, self.group, self.centre
        model, most = next(iter(group.gpus.items()), ("", 0))
        mistakes = [
            *[f"time={self._spell_time((self.partition.hours or 48) * 120)}"] * 2,
            f"mem={group.memory_mib // 1000 + 1}G",
            f"cpus-per-task={group.cpus + 2}",
            f"nodes={group.count + 1}",
            f"gres=gpu:{most + 1}",
            f"gres=gpu:{model.upper() or 'k80'}:1",
            f"partition={dice.choice(centre.partitions).name}",
            f"account={dice.choice([*centre.accounts, 'myproject'])}",
            f"qos={dice.choice([*centre.qos, 'express'])}",
            *_MISTAKES,
        ]
        if self._happens(0.05):
            self.user = dice.choice(USERS)
        else:
            self._add(dice.choice(mistakes))

    def _add(self, text):
        if text.startswith("mem="):
            self.options = {k: v for k, v in self.options.items() if not k.startswith("mem")}
        self.options |= _options(text)


def _options(text):
    return {name: value or None for name, _, value in (one.partition("=") for one in text.split())}
