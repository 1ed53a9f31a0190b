"""Who runs what on the generated cluster. All of it follows from a seed."""

import itertools
import random
from datetime import timedelta

from queues.scheduler.records import JobRecord, ShapeRecord

GPUS, CPUS, MEMORY_MIB = 8, 128, 1 << 20  # of each node
MODELS = {"h100": 0.5, "a100": 0.3, "l40s": 0.2}  # each is also a partition
WORDS = [
    "train",
    "eval",
    "finetune",
    "sweep",
    "infer",
    "embed",
    "render",
    "align",
    "dock",
    "fold",
    "relax",
    "sample",
    "distill",
    "prune",
    "tokenize",
    "ingest",
    "simulate",
    "anneal",
    "segment",
    "forecast",
    "bash",
    "python",
    "jupyter",
    "wrap",
]
_SIZES = {1: 48, 2: 18, 4: 16, 8: 14, 16: 2.5, 32: 1, 64: 0.4, 256: 0.1}  # in GPUs
_HOURS = {1: 15, 4: 25, 8: 15, 12: 10, 24: 25, 48: 10}
_ENDINGS = {"COMPLETED": 76, "FAILED": 11, "CANCELLED": 7, "TIMEOUT": 4.5}
_ENDINGS |= {"OUT_OF_MEMORY": 1.3, "NODE_FAIL": 0.2}


def node_name(number):
    return f"n{number:05}"


def user_name(number):
    return f"u{number:04}"


def accounts_of(user):
    """An account has ten users, and every fourth user is in a second account."""
    number = int(user[1:])
    return [f"acct{number // 10:03}", *([f"acct{number // 20:03}x"] if number % 4 == 0 else [])]


class Workload:
    def __init__(self, nodes, seed):
        self.random = random.Random(seed)
        self.users = [user_name(number) for number in range(max(20, nodes // 5))]
        edges = [0, *itertools.accumulate(round(nodes * share) for share in MODELS.values())]
        self.nodes_of = {m: range(*edges[at : at + 2]) for at, m in enumerate(MODELS)}
        # The busiest user sends a hundred times as many jobs as the idlest.
        self.user = self.drawing({u: 1 / (20 + rank) for rank, u in enumerate(self.users)})
        self.model, self.size, self.hours = map(self.drawing, (MODELS, _SIZES, _HOURS))
        self.ending = self.drawing(_ENDINGS)

    def drawing(self, weights):
        values, totals = list(weights), list(itertools.accumulate(weights.values()))
        return lambda: self.random.choices(values, cum_weights=totals)[0]

    def submission(self, job_id):
        """Returns the fields that an array's tasks share. One name in ten is used only once."""
        draw, user, model, gpus = self.random, self.user(), self.model(), self.size()
        nodes, each = -(-gpus // GPUS), min(gpus, GPUS)
        cpus, memory = each * draw.choice((4, 8, 12, 16)), each * draw.choice((32, 64, 96)) * 1024
        word = draw.choice(WORDS)
        name = f"{word}-{job_id:x}" if draw.random() < 0.1 else f"{word}-{draw.randrange(400)}"
        totals = f"cpu={cpus * nodes},mem={memory * nodes // 1024}G,node={nodes}"
        return {
            "name": name,
            "user": user,
            "account": draw.choice(accounts_of(user)),
            "partition": model,
            "qos": "normal" if draw.random() < 0.9 else "high",
            "time_limit_s": 3600 * self.hours(),
            "node_count": nodes,
            "cpus": cpus * nodes,
            "memory_mib": memory * nodes,
            "gpus": gpus,
            "gpu_types": (model,),
            "tres": f"{totals},billing={cpus * nodes},gres/gpu={gpus},gres/gpu:{model}={gpus}",
            "directory": f"/home/{user}/projects/{word}",
            "output_path": f"/home/{user}/projects/{word}/slurm-%j.out",
        }

    def finished(self, first_id, count, start, end):
        """Yields jobs with their nodes, in the order of their end. A quarter are array tasks."""
        draw, step, job_id = self.random, (end - start) / count, first_id
        while job_id < first_id + count:
            shared = self.submission(job_id)
            tasks = draw.choice((10, 20, 50, 200)) if draw.random() < 0.005 else 1
            lead, nodes = job_id, shared["node_count"]
            for task in range(min(tasks, first_id + count - job_id)):
                state, pool = self.ending(), self.nodes_of[shared["partition"]]
                ended = (start + (job_id - first_id) * step).replace(microsecond=0)
                ran_s = int(shared["time_limit_s"] * (state == "TIMEOUT" or draw.random() ** 2))
                started = ended - timedelta(seconds=ran_s)
                submitted = started - timedelta(seconds=int(draw.expovariate(1 / 14400)))
                first = pool.start + draw.randrange(max(1, len(pool) - nodes))
                yield (
                    JobRecord(
                        **shared,
                        job_id=job_id,
                        display_id=f"{lead}_{task}" if tasks > 1 else str(job_id),
                        array_job_id=lead if tasks > 1 else None,
                        state=state,
                        priority=draw.randrange(1000, 100_000),
                        submitted_at=submitted,
                        eligible_at=submitted,
                        started_at=started,
                        ended_at=ended,
                        ran_s=ran_s,
                        nodelist=nodelist(first, nodes),
                        exit_code=int(state == "FAILED"),
                        exit_signal=0,
                    ),
                    range(first, first + nodes),
                )
                job_id += 1


def nodelist(first, count):
    return node_name(first) if count == 1 else f"n[{first:05}-{first + count - 1:05}]"


def shape_of(fields):
    nodes = fields["node_count"]
    return ShapeRecord(
        min_nodes=nodes,
        max_nodes=nodes,
        cpus_per_task=fields["cpus"] // nodes,
        gpus=fields["gpus"] // nodes,
        gpu_model=fields["partition"],
        memory_mib=fields["memory_mib"] // nodes,
    )
