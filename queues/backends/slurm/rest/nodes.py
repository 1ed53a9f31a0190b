"""This module parses one item of `/slurm/nodes`."""

from queues.backends.slurm.rest import fields
from queues.backends.slurm.rest.fields import Json
from queues.backends.slurm.rest.replies import Reply
from queues.backends.slurm.values import gpus, gres, numbers, printed_states, slurm_conf
from queues.scheduler import parsing
from queues.scheduler.parsing import present
from queues.scheduler.records import LayoutRecord, NodeRecord
from queues.scheduler.usage import NodeLoadRecord


def track_gpus(reply: Reply) -> bool:
    """Says whether GPUs are among the cluster's TRES."""
    return any("gres/gpu=" in fields.text(node, "tres") for node in reply.items("nodes"))


def parse(node: Json) -> NodeRecord:
    state = printed_states.node_state_of(
        [*fields.words(node, "state"), *fields.words(node, "state_flags")]
    )
    cpus, allocated = fields.required_count(node, "cpus"), fields.required_count(node, "alloc_cpus")
    usable = fields.small(node, "effective_cpus") or cpus
    base = state.base or "UNKNOWN"
    if base in ("IDLE", "ALLOCATED") and 0 < allocated < usable:  # some versions never say so
        base = "MIXED"
    memory_mib = fields.required_count(node, "real_memory", most=parsing.MAX_WHOLE)
    layout = LayoutRecord(
        sockets=fields.small(node, "sockets") or 1,
        cores_per_socket=fields.small(node, "cores") or 1,
        threads_per_core=fields.small(node, "threads") or 1,
        cores_per_gpu=fields.small(node, "res_cores_per_gpu") or 0,
        tmp_disk_mib=fields.count(node, "temporary_disk") or 0,
    )
    cores = layout.sockets * layout.cores_per_socket
    features, active = (
        fields.words(node, "features"),
        fields.words(node, "active_features", "features"),
    )
    reason, configured = fields.text(node, "reason"), fields.text(node, "gres")
    if "gpu" in configured and fields.at(node, "gres_used") is None and allocated:
        raise KeyError("gres_used")  # or its GPUs would all look idle
    return NodeRecord(
        name=fields.name(node, "name"),
        state=base,
        flags=state.flags,
        reason=reason,
        reason_user=fields.text(node, "reason_set_by_user") if reason else "",
        reason_at=fields.moment(node, "reason_changed_at") if reason else None,
        resumes_at=fields.moment(node, "resume_after"),
        cpus=usable,
        cpus_allocated=allocated,
        memory_mib=memory_mib - (fields.count(node, "specialized_memory") or 0),
        memory_allocated_mib=fields.required_count(node, "alloc_memory", most=parsing.MAX_WHOLE),
        threads_per_core=numbers.counted_threads(cpus, cores, layout.threads_per_core),
        gpus=gpus.devices(configured, fields.text(node, "gres_used")),
        gres=present(configured),
        features=features,
        partitions=fields.words(node, "partitions"),
        inactive_features=tuple(one for one in features if one not in active),
        other_gres=gres.others(configured, fields.text(node, "gres_used")),
        layout=layout,
        weight=fields.count(node, "weight") or 0,
        topology=fields.text(node, "topology"),
        owner=fields.text(node, "owner"),
        mcs_label=fields.text(node, "mcs_label"),
        host_names=slurm_conf.other_names(
            *(fields.text(node, key) for key in ("name", "hostname", "address"))
        ),
    )


def load(node: Json) -> NodeLoadRecord:
    hundredths = fields.finite(node, "cpu_load")
    free_mib = fields.finite(node, "free_mem", "free_memory")
    return numbers.node_load(hundredths and hundredths / 100, free_mib)
