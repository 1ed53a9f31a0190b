"""This module turns the simulation's nodes and jobs into a backend's records."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import PurePath

from queues.backends.demo import accounts, samples, site, sizing
from queues.backends.demo.nodes import NodePool, SimulatedNode
from queues.backends.demo.world import GIB, Job, World
from queues.scheduler import job_ids
from queues.scheduler.hostlist import compress
from queues.scheduler.records import (
    GpuRecord,
    GresRecord,
    JobDetailsRecord,
    JobRecord,
    LayoutRecord,
    NodeRecord,
    StepRecord,
)

SIMULATED_HOMES = "/simulated/home/"


def nodes(world: World) -> Iterator[NodeRecord]:
    outages, serviced = site.outages(world), site.in_maintenance(world, world.now, world.now)
    for name, node in NodePool(world).nodes.items():
        hardware, outage = node.hardware, outages.get(name)
        down = bool(outage and outage.down)
        busy = "MIXED" if node.cpus else "ALLOCATED"
        flags = {
            "CLOUD": name in site.ASLEEP,
            "DRAIN": outage and not down,
            "MAINTENANCE": name in serviced,
            "NOT_RESPONDING": down,
            # Nodes promised to a job are marked only while some part of them stands idle for it.
            "PLANNED": name in world.planned and _has_spare(node),
            "POWERED_DOWN": name in site.ASLEEP and not node.jobs,
            "RESERVED": name in site.RESERVED or name in serviced,
        }
        yield NodeRecord(
            name=name,
            state="DOWN" if down else busy if node.jobs else "IDLE",
            flags=tuple(flag for flag, is_set in flags.items() if is_set),
            reason=outage.reason if outage else "",
            reason_user=outage.user if outage else "",
            reason_at=site.moment(outage.since) if outage else None,
            cpus=hardware.cpus,
            cpus_allocated=hardware.cpus - node.cpus,
            memory_mib=hardware.memory_mib,
            memory_allocated_mib=hardware.memory_mib - node.memory_mib,
            gpus=tuple(_gpus(node)),
            gres=_gres(hardware),
            other_gres=tuple(_shards(node)),
            layout=LayoutRecord(sockets=2, cores_per_socket=hardware.cpus // 2),
            features=hardware.features,
            partitions=tuple(p for p, members in site.MEMBERS.items() if name in members),
        )


def _has_spare(node: SimulatedNode) -> bool:
    gpus = len(node.hardware.gpus)
    return node.cpus > 0 and (not gpus or len(node.whole_gpus) < gpus)


def _gpus(node: SimulatedNode) -> Iterator[GpuRecord]:
    shards = node.hardware.shards
    for index, model in enumerate(node.hardware.gpus):
        lent = node.shards[index]
        yield GpuRecord(
            index=index,
            type=model,
            use="allocated" if index in node.whole_gpus else "shared" if lent else "idle",
            shares=shards or None,
            shares_used=lent if shards else None,
        )


def _shards(node: SimulatedNode) -> Iterator[GresRecord]:
    if count := node.hardware.shards * len(node.hardware.gpus):
        model = node.hardware.gpus[0]
        yield GresRecord(name="shard", type=model, count=count, used=node.shards.total())


def _gres(hardware: site.Hardware) -> str:
    entries = [f"gpu:{model}:{count}" for model, count in Counter(hardware.gpus).items()]
    if hardware.shards:
        entries.append(f"shard:{hardware.gpus[0]}:{hardware.shards * len(hardware.gpus)}")
    return ",".join(entries)


def job_record(job: Job, now: int, home: PurePath) -> JobRecord:
    """Returns the job's record. `home` is the viewer's home folder."""
    shape, batch = job.shape, samples.batch_of(job)
    directory = str(home / batch.folder) if batch else job.log.rpartition("/")[0]
    is_barred = job.held or job.after or job.dependency
    exit_code, exit_signal = job.exit or (None, None)
    return JobRecord(
        job_id=job.id,
        display_id=display_id(job),
        array_job_id=job.array_id,
        task_count=len(job.task_ids),
        het_job_id=job.het_id,
        name=job.name,
        user=job.user,
        account=job.account,
        partition=shape.partition,
        qos=job.qos,
        state=job.state,
        reason=job.reason,
        priority=accounts.priority(job, now),
        nice=job.nice,
        submitted_at=site.moment(job.submitted_at),
        eligible_at=None if is_barred else site.moment(max(job.submitted_at, job.begin_at)),
        expected_start_at=_moment(job.expected_start_at),
        planned_nodes=compress(job.planned_nodes) if job.expected_start_at else "",
        started_at=_moment(job.started_at),
        ends_by=site.moment(job.ends_by) if job.state == "RUNNING" else None,
        ended_at=_moment(job.ended_at),
        ran_s=job.ended_at - job.started_at if job.started_at and job.ended_at else None,
        restarts=job.restarts,
        time_limit_s=job.limit_s,
        node_count=shape.nodes,
        cpus=shape.cpus * shape.nodes,
        memory_mib=shape.memory_mib * shape.nodes,
        gpus=shape.gpus * shape.nodes,
        gpu_types=(shape.gpu_type,) if shape.gpus else (),
        tres=_tres(job),
        nodelist=compress(placement.node for placement in job.placements),
        dependency=job.dependency or _dependency(job),
        reservation=shape.reservation,
        exit_code=exit_code,
        exit_signal=exit_signal,
        directory=directory or SIMULATED_HOMES + job.user,
        output_path=batch.output if batch else job.log.replace("%", "%%"),
        error_path=batch.error if batch else "",
        shape=sizing.asked_by(job) if batch and job.state == "PENDING" else None,
    )


def report_record(job: Job, now: int) -> JobDetailsRecord:
    """Returns the job's steps, without their usage. The module `usage` makes up the whole job's."""
    if not job.started_at:
        return JobDetailsRecord(requested_tres=_tres(job))
    exit_code, exit_signal = job.exit or (None, None)
    batch = StepRecord(
        step_id="batch",
        name="batch",
        state=job.state,
        started_at=site.moment(job.started_at),
        ran_s=max(0, (job.ended_at or now) - job.started_at),
        nodelist=job.placements[0].node,
        tasks=1,
        exit_code=exit_code,
        exit_signal=exit_signal,
    )
    return JobDetailsRecord(requested_tres=_tres(job), steps=(batch,))


def _moment(seconds: int | None) -> datetime | None:
    return site.moment(seconds) if seconds else None


def display_id(job: Job) -> str:
    if job.het_id:
        return f"{job.het_id}+{job.id - job.het_id}"
    if not job.array_id:
        return str(job.id)
    if job.started_at or job.restarts:
        return f"{job.array_id}_{job.tasks[0]}"
    throttle = f"%{job.throttle}" if job.throttle else ""
    return f"{job.array_id}_[{job_ids.expression(job.task_ids)}{throttle}]"


def _tres(job: Job) -> str:
    shape = job.shape
    cpus, gpus = job.amounts.values()
    mib = shape.memory_mib * shape.nodes
    memory = f"{mib}M" if mib % GIB else f"{mib // GIB}G"
    text = f"cpu={cpus},mem={memory},node={shape.nodes},billing={cpus}"
    if gpus:
        text += f",gres/gpu={gpus},gres/gpu:{shape.gpu_type}={gpus}"
    return f"{text},gres/shard={shape.shards}" if shape.shards else text


def _dependency(job: Job) -> str:
    kind = "afterany" if job.script else "afterok"
    status = "failed" if job.doomed_at else "unfulfilled"
    return ",".join(f"{kind}:{job_id}({status})" for job_id in job.after)
