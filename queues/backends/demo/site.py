"""This module defines the demo's nodes, partitions, outages and reservations."""

from dataclasses import dataclass
from datetime import UTC, datetime

from queues.backends.demo.accounts import VIEWER
from queues.backends.demo.world import DAY, GIB, HOUR, World
from queues.scheduler.hostlist import compress, expand
from queues.scheduler.records import PartitionRecord, ReservationRecord, SwitchRecord


@dataclass(frozen=True, slots=True)
class Hardware:
    cpus: int
    memory_mib: int
    features: tuple[str, ...]
    gpus: tuple[str, ...] = ()  # the type at each index
    shards: int = 0  # per GPU


_MIG_SLICES = ("3g.40gb",) * 2 + ("2g.20gb",) * 2 + ("1g.10gb",) * 4
_RACKS = {
    "h100-[01-24]": Hardware(112, 2000 * GIB, ("h100", "nvlink", "ib"), ("h100",) * 8),
    "a100-[01-20]": Hardware(64, 500 * GIB, ("a100", "nvlink", "ib"), ("a100",) * 4),
    "l40s-[01-09]": Hardware(48, 375 * GIB, ("l40s",), ("l40s",) * 4),
    "l40s-[10-12]": Hardware(48, 375 * GIB, ("l40s",), ("l40s",) * 4, shards=4),
    "mig-[01-02]": Hardware(32, 250 * GIB, ("mig",), _MIG_SLICES),
    "cloud-[01-02]": Hardware(48, 340 * GIB, ("a100", "cloud"), ("a100",) * 4),
    "cpu-[01-36]": Hardware(128, 500 * GIB, ("genoa", "ib")),
    "bigmem-[01-04]": Hardware(128, 3000 * GIB, ("genoa", "bigmem")),
}
NODES = {name: hardware for names, hardware in _RACKS.items() for name in expand(names)}
SWITCHES = [
    SwitchRecord(name=f"leaf-{number}", nodelist=nodelist)
    for number, nodelist in enumerate(
        (
            *("h100-[01-12]", "h100-[13-24]", "a100-[01-20]", "l40s-[01-12],mig-[01-02]"),
            *("cpu-[01-20]", "cpu-[21-36],bigmem-[01-04]"),
        ),
        start=1,
    )
]
MEMORY_PER_CPU_MIB = 2 * GIB  # for a job that asks for none
MAX_ARRAY_SIZE, MAX_ARRAY_TASKS = 1001, 200
ASLEEP = frozenset(expand("cloud-[01-02]"))


def _partition(name: str, nodelist: str, max_hours: int) -> PartitionRecord:
    return PartitionRecord(
        name=name,
        state="UP",
        is_default=name == "cpu",
        nodelist=nodelist,
        default_time_s=HOUR,
        max_time_s=max_hours * HOUR,
        priority_tier=2 if name == "large" else 1,
        allow_accounts=("bio",) if name == "bio" else (),
    )


PARTITIONS = {
    partition.name: partition
    for partition in (
        _partition("cpu", "cpu-[01-36],bigmem-[01-04]", 168),
        _partition("gpu", "h100-[01-24],a100-[01-16],l40s-[01-09]", 72),
        _partition("large", "h100-[01-09]", 48),
        _partition("interactive", "l40s-[10-12],mig-[01-02]", 12),
        _partition("debug", "l40s-[01-04],cpu-[33-36]", 1),
        _partition("bio", "a100-[17-20],bigmem-[01-04]", 168),
        _partition("cloud", "cloud-[01-02]", 24),
    )
}
MEMBERS = {name: expand(partition.nodelist) for name, partition in PARTITIONS.items()}


@dataclass(frozen=True, slots=True)
class Outage:
    reason: str
    user: str
    since: int
    down: bool = False


def outages(world: World) -> dict[str, Outage]:
    began = world.began_at
    found = {
        "h100-17": Outage("GPU 5: uncorrectable ECC errors (Xid 48)", "ops", began - 7100),
        "a100-11": Outage("Not responding", "slurm", began - 33_500, down=True),
        "l40s-06": Outage("NHC: GPU 2 has fallen off the bus", "root", began - 101_000),
        "cpu-14": Outage("DIMM B3 failed, part ordered", "ops", began - 290_000),
        "cpu-27": Outage("Kill task failed", "root", began - 15_800),
    }
    if world.draining:
        found[world.draining] = Outage("Rolling driver update", "ops", world.draining_since)
    for name, drained in world.drained.items():
        found.pop(name, None)
        found |= {name: Outage(drained[0], VIEWER, drained[1])} if drained else {}
    return found


def in_maintenance(world: World, start: int, end: int) -> set[str]:
    """Returns the nodes that the viewer has reserved for some of this time."""
    meeting = (one for one in world.maintenance.values() if one.start <= end and start < one.end)
    return {node for one in meeting for node in expand(one.nodelist)}


def maintenance_at(now: int) -> int:
    """The maintenance moves on by a day each day, so that a demo left running never empties."""
    return (now + 12 * HOUR) // DAY * DAY + 2 * DAY + 8 * HOUR


RESERVED = {"h100-23": "paper-deadline", "h100-24": "paper-deadline", "l40s-09": "nlp-dev"}


def reservations(world: World) -> list[ReservationRecord]:
    opened = moment(world.began_at // DAY * DAY - 2 * DAY + 8 * HOUR)
    maintenance = maintenance_at(world.now)
    held = [
        ReservationRecord(
            name=name,
            starts_at=opened,
            ends_at=moment(maintenance),
            nodelist=compress(node for node in RESERVED if RESERVED[node] == name),
            flags=("SPEC_NODES",),
            accounts=(account,),
        )
        for name, account in (("paper-deadline", "vision"), ("nlp-dev", "nlp"))
    ]
    everything = ReservationRecord(
        name="storage-upgrade",
        starts_at=moment(maintenance),
        ends_at=moment(maintenance + 8 * HOUR),
        nodelist=compress(NODES),
        flags=("MAINT", "IGNORE_JOBS", "SPEC_NODES", "ALL_NODES"),
        users=("root",),
    )
    planned = (
        ReservationRecord(
            name=name,
            starts_at=moment(one.start),
            ends_at=moment(one.end),
            nodelist=one.nodelist,
            flags=("MAINT", "SPEC_NODES", *["IGNORE_JOBS"] * one.ignores_jobs),
            users=("root",),
        )
        for name, one in world.maintenance.items()
    )
    return [*held, everything, *planned]


def moment(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
