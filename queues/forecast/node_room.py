"""This module narrows what is free on the nodes down to what one request could have."""

from functools import cached_property

import numpy as np

from queues.forecast import generic_resources
from queues.forecast.node_steps import Steps
from queues.forecast.node_table import Capacity, Hardware, Socket
from queues.forecast.requirements import Requirements
from queues.snapshot.columns import Ints, Mask


class Room:
    """Each array has an entry for each step."""

    def __init__(self, steps: Steps, needs: Requirements) -> None:
        self.steps, self._needs, sharing = steps, needs, needs.oversubscription
        self.cpus = sharing.cpus(steps) if sharing and sharing.rows else steps.cpus
        self.memory = steps.memory if needs.takes_memory else steps.nodes.memory_mib[steps.node]
        self.gpus = steps.gpus(needs.model)
        self.gres = [
            generic_resources.free(steps, one, spans_gpus=needs.spans_gpus) for one in needs.gres
        ]

    @cached_property
    def barred(self) -> dict[str, Mask]:
        """Marks the steps at which other jobs rule out a node with room, under the reason."""
        steps, claim, sharing = self.steps, self._needs.claim, self._needs.oversubscription
        by_user = "another user has claimed the whole node"
        if claim.is_exclusive:
            by_user = "other users have jobs there, and this job shares no node with them"
        by_sharing = "jobs that may share cores do not go on a node with jobs that may not"
        by_hidden = "it may not be able to join the jobs there, depending on which share cores"
        found = {
            by_user: claim.barred_by_user(steps),
            "the jobs there have another MCS label": claim.barred_by_label(steps),
            by_sharing: sharing.barred(steps) if sharing else None,
            by_hidden: sharing.barred_unseen(steps) if sharing else None,
        }
        if self._needs.is_exclusive and (sharing or steps.is_oversubscribed.any()):
            held = steps.placements.gpu_indices.map(bool) | steps.placements.other_gres.map(bool)
            found["it takes every GPU and GRES, and jobs there hold some"] = (
                steps.remaining(held) > 0
            )
        return {reason: mask for reason, mask in found.items() if mask is not None}

    @cached_property
    def usable(self) -> tuple[Ints, Ints, Ints]:
        """Returns the usable CPUs, memory and GPUs. A node that is ruled out has no CPUs."""
        needs, steps, masks = self._needs, self.steps, list(self.barred.values())
        least = needs.gres_of(needs.least)
        masks += (free < wanted for free, (_, wanted) in zip(self.gres, least, strict=True))
        if any(map(needs.cores.lacks, steps.nodes.layout.values)):
            masks.append(steps.nodes.layout.map(needs.cores.lacks)[steps.node])
        cpus = self.cpus * ~np.any(masks, axis=0) if masks else self.cpus
        return cpus, self.memory, self.gpus

    def capacity(self, hardware: Hardware, step: int) -> Capacity:
        needs, cpus = self._needs, self.usable[0].item(step)
        gres = zip(needs.gres, self.gres, strict=True)
        return Capacity(
            cpus,
            self.memory.item(step),
            self.gpus.item(step),
            cpus >= hardware.cpus,
            tuple((one.name, free.item(step)) for one, free in gres) if self.gres else (),
            self._sockets(hardware, step) if needs.cores.minds_sockets and cpus else (),
        )

    def _sockets(self, hardware: Hardware, step: int) -> tuple[Socket, ...]:
        """CPUs that are busy without a known place count against every socket."""
        steps, needs, running = self.steps, self._needs, self.steps.running(step)
        sizes, held = hardware.socket_cpus, steps.held_by_socket(hardware, running)
        if self.cpus.item(step) > steps.cpus.item(step):  # it would share cores
            held = [0] * len(sizes)
        unplaced = max(0, hardware.cpus - self.cpus.item(step) - sum(held))
        cpus = [max(0, size - n - unplaced) for size, n in zip(sizes, held, strict=True)]
        if limit := needs.cores.per_socket:
            partitions = steps.jobs.partition.at(steps.placements.job[running])
            is_own = [names.partition(",")[0] == needs.partition.name for names in partitions]
            own = steps.held_by_socket(hardware, running.compress(is_own))
            cpus = [free * (n < limit) for free, n in zip(cpus, own, strict=True)]
        gpus = steps.nodes.first_gpu[steps.node[step]] + np.arange(len(hardware.gpus))
        return hardware.sockets(cpus, np.flatnonzero(steps.is_gpu_free(gpus, step)), needs.model)
