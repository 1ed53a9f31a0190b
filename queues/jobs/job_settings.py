"""This module lists what `scontrol update` lets the owner of a waiting job set.

Values are text in scontrol's spelling, with memory in MiB and times in UTC. The names come from
scontrol's `update_job.c`, and who may set them from `_update_job` in the controller.
"""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from django.utils import timezone

from queues.jobs import setting_values as values
from queues.models import Job
from queues.scheduler import job_ids
from queues.scheduler.records import GresRequest, JobRecord, ShapeRecord
from queues.scheduler.sbatch_options import clock_time

Reader = Callable[[Job | JobRecord], object]

THROTTLE = "ArrayTaskThrottle"
# These name the setting for an amount, by what the amount is counted for.
MEMORY = {"node": "MinMemoryNode", "cpu": "MinMemoryCPU"}
GPUS = {"node": "Gres", "job": "TresPerJob"}
# Slurm takes these only from an operator, or for a job that runs, or not for long (Priority).
NOT_FOR_OWNERS = (
    *("AdminComment", "BurstBuffer", "CoreSpec", "Deadline", "EndTime", "OverSubscribe"),
    *("Priority", "Reboot", "Shared", "SiteFactor", "TasksPerNode", "ThreadSpec"),
)


@dataclass(frozen=True, slots=True)
class Setting:
    label: str
    kind: values.Kind = values.WORD
    read: Reader = lambda job: None  # None is unknown
    told_from: str = ""  # an older release may report a blank, whatever the job has

    def shown(self, job: Job | JobRecord | None, version: str) -> str | None:
        """Returns the job's value as people read it, or None if that is not known."""
        value = self.read(job) if job else None
        if value is None or (value == "" and version < self.told_from):
            return None
        return self.kind.show(str(value))


def _of_shape(read: Callable[[ShapeRecord], object]) -> Reader:
    return lambda job: read(job.shape) if job.shape else None


def _nodes(shape: ShapeRecord) -> str:
    return f"{shape.min_nodes}-{shape.max_nodes or ''}"


def tasks(shape: ShapeRecord) -> int:
    return shape.tasks or shape.min_nodes * (shape.tasks_per_node or 1)


def _cpus_per_node(shape: ShapeRecord) -> int:
    return shape.min_cpus_per_node or (shape.cpus_per_task or 1) * (shape.tasks_per_node or 1)


def _memory(per: str) -> Reader:
    def read(job: Job | JobRecord) -> object:
        if not (shape := job.shape) or shape.memory_mib is None or shape.memory_per == "gpu":
            return None
        # With one CPU on each node, squeue does not tell the two apart.
        return shape.memory_mib if per == shape.memory_per or job.cpus == shape.min_nodes else ""

    return read


def _gres(per: str) -> Reader:
    def read(shape: ShapeRecord) -> str | None:
        if shape.gpus and shape.gpus_per != per:  # a shape keeps only one count of GPUs
            return None
        gpus = GresRequest(name="gpu", type=shape.gpu_model, count=shape.gpus, per=shape.gpus_per)
        asked = (one for one in (gpus, *shape.gres) if one.per == per and one.count)
        return ",".join(f"{one.name}:{one.type}:{one.count}" for one in asked)

    return _of_shape(read)


def _start(job: Job | JobRecord) -> str:
    is_ahead = job.eligible_at and job.eligible_at > timezone.now()
    return values.stamp(job.eligible_at) if job.eligible_at and is_ahead else "now"


def _throttle(job: Job | JobRecord) -> int | None:
    return job_ids.parse(job.display_id).throttle or 0 if "[" in job.display_id else None


def _time(seconds: float | None) -> str | None:
    return clock_time(seconds) if seconds else None


# None of these names, nor any prefix that scontrol would take it for, chooses what is updated.
SETTINGS: Mapping[str, Setting] = {
    "JobName": Setting("Name", values.NAME, lambda job: job.name),
    "TimeLimit": Setting("Time limit", values.DURATION, lambda job: _time(job.time_limit_s)),
    "Partition": Setting("Partition", values.NAMES, lambda job: job.partition),
    "Account": Setting("Account", values.LOWER_NAMES, lambda job: job.account),
    "QOS": Setting("QOS", values.LOWER_NAMES, lambda job: job.qos),
    "ReservationName": Setting("Reservation", values.WORD, lambda job: job.reservation),
    "NumNodes": Setting("Nodes", values.NODES, _of_shape(_nodes)),
    "NumTasks": Setting("Tasks", values.COUNT, _of_shape(tasks)),
    "CPUsPerTask": Setting(
        "CPUs per task", values.SMALL_COUNT, _of_shape(lambda shape: shape.cpus_per_task or 1)
    ),
    "NumCPUs": Setting("Total CPUs", values.COUNT, lambda job: job.cpus if job.shape else None),
    "MinCPUsNode": Setting("Minimum CPUs per node", values.SMALL_COUNT, _of_shape(_cpus_per_node)),
    "MinMemoryNode": Setting("Memory per node", values.MEMORY, _memory("node")),
    "MinMemoryCPU": Setting("Memory per CPU", values.MEMORY, _memory("cpu")),
    "Gres": Setting("GPUs per node", values.GRES, _gres("node")),
    "TresPerJob": Setting("Total GPUs", values.TRES, _gres("job")),
    "Licenses": Setting("Licences", values.LICENSES, lambda job: job.licenses),
    "Features": Setting("Features", values.FEATURES, _of_shape(lambda shape: shape.features)),
    "ReqNodeList": Setting("Required nodes", values.HOSTS, _of_shape(lambda shape: shape.nodelist)),
    "ExcNodeList": Setting(
        "Excluded nodes", values.HOSTS, _of_shape(lambda shape: shape.exclude), "24.11"
    ),
    "Dependency": Setting("Dependency", values.DEPENDENCY, lambda job: job.dependency),
    "StartTime": Setting("Earliest start", values.MOMENT, _start),
    "Nice": Setting("Nice", values.FROM_ZERO, lambda job: job.nice),
    "Priority": Setting("Priority", values.PRIORITY, lambda job: job.priority),  # only an admin's
    THROTTLE: Setting("Tasks at once", values.THROTTLE, _throttle),
    "TimeMin": Setting("Minimum time limit", values.DURATION, lambda job: _time(job.min_time_s)),
    "Prefer": Setting("Preferred features", values.FEATURES, _of_shape(lambda shape: shape.prefer)),
    "WorkDir": Setting("Directory", values.PATH, lambda job: job.directory),
    "MinTmpDiskNode": Setting(
        "Temporary disk", values.SIZE, _of_shape(lambda shape: shape.tmp_disk_mib or 0)
    ),
    "DelayBoot": Setting("DelayBoot", values.DURATION),
    **{name: Setting(name, values.TEXT) for name in ("Comment", "Extra")},
    **{name: Setting(name, values.PATH) for name in ("StdErr", "StdIn", "StdOut")},
    **{name: Setting(name, values.YES_OR_NO) for name in ("Contiguous", "Requeue")},
    **{
        name: Setting(name, values.RAW_TRES)
        for name in ("CpusPerTres", "MemPerTres", "TresPerSocket", "TresPerTask")
    },
    **{
        name: Setting(name)
        for name in (
            *("ClusterFeatures", "Clusters", "MailType", "MailUser", "MCSLabel", "ReqCores"),
            *("ReqSockets", "ReqThreads", "Switches", "TresBind", "TresFreq", "WCKey"),
            "wait-for-switch",
        )
    },
}


def join(settings: Mapping[str, str]) -> str:
    """Writes settings as an action's reason."""
    return shlex.join(f"{name}={value}" for name, value in settings.items())


def split(reason: str) -> dict[str, str]:
    return dict(word.split("=", 1) for word in shlex.split(reason))
