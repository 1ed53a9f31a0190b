"""This module sends new settings for a job, and tells which of them took effect.

Slurm applies settings one by one and stops at the first that it refuses, and it accepts some that
it then ignores. So each is judged by what the job has afterwards.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from queues.jobs import job_settings
from queues.jobs.job_settings import GPUS, MEMORY, SETTINGS, THROTTLE
from queues.models import Action
from queues.scheduler import job_ids
from queues.scheduler.actions import ActionType
from queues.scheduler.backend import Backend, BackendError, Unreachable
from queues.scheduler.records import JobRecord

_OF_SIZE = {"NumNodes", "ReqNodeList"}  # scontrol takes these only with the id of one record
_RESOURCES = {"NumNodes", "NumTasks", "NumCPUs", "CPUsPerTask", "MinCPUsNode"}
_RESOURCES |= {*MEMORY.values(), *GPUS.values()}
# Slurm applies these before the resources.
_FIRST = {"Partition", "Account", "QOS", "ReservationName", "ReqNodeList", "ExcNodeList"}
_NEVER_SENT = "Request aborted"  # by scontrol, as for a name that its release does not know
_HINTS = {
    "TimeLimit": "You can raise a time limit only while the job waits, and up to its partition’s "
    "limit. For more, ask an administrator, or cancel the job and submit it elsewhere.",
}


@dataclass(frozen=True, slots=True)
class Effect:
    is_any: bool
    is_all: bool
    lines: tuple[str, ...]  # one for each setting
    is_doubtful: bool = False

    @property
    def words(self) -> str:
        if self.is_any:
            return "was changed" if self.is_all else "was partly changed"
        return "may have been partly changed" if self.is_doubtful else "was not changed"


def why_unsendable(action: Action, records: Sequence[JobRecord], count: int) -> str:
    """Returns why the change cannot reach just the `count` tasks or jobs as it was meant."""
    named = job_ids.parse(action.target)
    for job in (job for job in records if job.job_id == action.job_id):
        if action.shown.get("time_limit_s", job.time_limit_s) != job.time_limit_s:
            limit = SETTINGS["TimeLimit"].shown(job, action.cluster.version)
            return f"Its time limit has changed meanwhile, and is now {limit}."
    if not _OF_SIZE & job_settings.split(action.reason).keys():
        return ""
    if named.het_offset == 0:
        return (
            "Slurm cannot change the nodes of a heterogeneous job’s first component. "
            "Cancel it and submit it again."
        )
    if count > 1 and not _is_one_record(records, count):
        return (
            "Slurm changes the nodes of an array only while all its tasks wait as one. "
            "Cancel the pending tasks and submit them again."
        )
    return ""


def _is_one_record(records: Collection[JobRecord], count: int) -> bool:
    is_all = sum(job.task_count or 1 for job in records) == count
    return is_all and len({job.job_id for job in records}) == 1


def send(backend: Backend, action: Action, target: str) -> None:
    """Sends one command, and a second for a throttle, which Slurm takes only for a whole array."""
    settings = job_settings.split(action.reason)
    throttle = settings.pop(THROTTLE, None)
    if settings:
        _update(backend, action, target, settings)
    if throttle is not None:  # last, since it can let tasks start
        array_id = str(job_ids.parse(target).job_id)
        backend.act(ActionType.CHANGE, array_id, f"{THROTTLE}={throttle}", "PENDING")


def _update(backend: Backend, action: Action, target: str, settings: Mapping[str, str]) -> None:
    named = job_ids.parse(target)
    if _OF_SIZE & settings.keys() and ("[" in target or named.het_offset):
        target = str(action.job_id if named.het_offset else named.job_id)
    state = "RUNNING" if action.only == "running" else "PENDING"
    backend.act(ActionType.CHANGE, target, job_settings.join(settings), state)


def send_resources_again(
    backend: Backend, action: Action, target: str, before: JobRecord, now: JobRecord | None
) -> bool:
    """Repeats the resources that a refused change did set, and returns whether Slurm took them.

    Slurm adds up a job's totals only after an update in which it refused nothing. Otherwise the
    job would get its new resources, but show and be checked against limits with its old ones.
    Nothing new may be set here, since the job could then start without the rest of its change.
    """
    settings, version = job_settings.split(action.reason), action.cluster.version
    if now is None or settings.keys() <= _RESOURCES:
        return False
    changed, kept = {}, {}
    for name, value in settings.items():
        setting, wanted = SETTINGS[name], SETTINGS[name].kind.show(value)
        if name == "NumCPUs" or (name in _RESOURCES and setting.shown(before, version) == wanted):
            kept[name] = value  # Slurm sets the total CPUs before any other resource.
        elif name in MEMORY.values():  # Without the totals, only the amount can be read.
            if _memory_mib(before) != _memory_mib(now) == int(value):
                changed[name] = value
        elif name in _RESOURCES and setting.shown(now, version) == wanted:
            changed[name] = value
    if not changed:
        return False
    try:
        _update(backend, action, target, changed | kept)
    except Unreachable:
        raise
    except BackendError:
        return False
    return True


def _memory_mib(job: JobRecord) -> int | None:
    return job.shape.memory_mib if job.shape else None


def _stopped_early(
    settings: Mapping[str, str], before: JobRecord, now: JobRecord | None, version: str
) -> bool:
    """Says whether Slurm refused the change before it came to the job's resources."""
    for name in _FIRST & settings.keys():
        setting = SETTINGS[name]
        old, new = setting.shown(before, version), setting.shown(now, version)
        if new == old and old not in (None, setting.kind.show(settings[name])):
            return True
    return False


def effect(action: Action, before: JobRecord, now: JobRecord | None, refusal: str) -> Effect:
    settings, version = job_settings.split(action.reason), action.cluster.version
    if refusal and _stopped_early(settings, before, now, version):
        settings.pop("NumCPUs", None)  # which is in doubt after any later refusal
    each = [_effect(*pair, before, now, refusal, version) for pair in settings.items()]
    is_all = all(one.is_all for one in each)
    is_any = any(one.is_any for one in each) or (is_all and not refusal)
    lines = tuple(line for one in each for line in one.lines)
    return Effect(is_any, is_all, lines, any(one.is_doubtful for one in each))


def _effect(
    name: str, value: str, before: JobRecord, now: JobRecord | None, refusal: str, version: str
) -> Effect:
    setting = SETTINGS[name]
    label, blank = setting.label, setting.kind.blank
    wanted = setting.kind.show(value)
    old, new = setting.shown(before, version), setting.shown(now, version)
    if new == wanted:
        was = "" if old is None else f" (was {old or blank})"
        return Effect(new != old, True, (f"{label}: {new or blank}{was}.",) * (new != old))
    # After a refusal the job's totals are out of date, and a job that starts rewrites its settings.
    is_stale = refusal and (new != old or name == "NumCPUs")
    if (
        new is None
        or is_stale
        or (now and now.started_at and not before.started_at and not refusal)
    ):
        if _NEVER_SENT in refusal:
            return Effect(False, False, ())
        if refusal:
            return Effect(False, False, (f"{label}: not known whether it was set.",), True)
        return Effect(True, True, (f"{label}: {wanted or blank} (accepted, not checked).",))
    if name == "Dependency" and not refusal and set(new.split(",")) - {""} < set(wanted.split(",")):
        return Effect(True, True, (f"{label}: {new or blank}. Slurm drops what is already met.",))
    line = f"{label}: {'still ' * (new == old)}{new or blank}, not {wanted or blank}."
    hint = _HINTS.get(name) if "permission denied" in refusal else None
    return Effect(new != old, False, (f"{line} {hint}" if hint else line,))
