"""What slurmrestd replies, on its way into the database, and the token's file."""

import functools
import json
from datetime import UTC, datetime

from queues.backends.slurm.rest import tokens
from queues.models import Association, Cluster, Job, Node, Partition, Placement, Qos, Reservation
from queues.scheduler.backend import BackendError, ReadResult
from tests.fuzz.rules import on_bytes
from tests.fuzz.slurm import assert_fits
from tests.support.recordings import VERSIONS
from tests.support.slurmrestd import Replies, backend_on, jwt

_NOW = datetime(2030, 1, 1, tzinfo=UTC)


def _jobs(slurm):
    jobs = slurm.jobs()
    return [(Job, jobs), *((Placement, some) for some in slurm.placements(jobs.records).values())]


def _allocations(slurm):
    return zip((Association, Qos), slurm.allocations(), strict=True)


_READERS = {
    "slurm/ping": lambda slurm: [(Cluster, [slurm.describe()])],
    "slurm/conf": lambda slurm: [(Cluster, [slurm.describe()])],
    "slurm/nodes": lambda slurm: [(Node, slurm.nodes())],
    "slurm/jobs": _jobs,
    "slurm/partitions": lambda slurm: [(Partition, slurm.partitions())],
    "slurm/reservations": lambda slurm: [(Reservation, slurm.reservations())],
    "slurm/licenses": lambda slurm: [(None, slurm.licenses())],
    "slurm/diag": lambda slurm: [(None, [slurm.diagnostics(), slurm.clock()])],
    "slurm/shares": _allocations,
    "slurmdb/associations": _allocations,
    "slurmdb/qos": _allocations,
    "slurmdb/jobs": lambda slurm: [(Job, slurm.history(_NOW, _NOW, None)), (Job, slurm.usage([1]))],
}
_recorded = functools.cache(Replies.of)


def _shortened(value):
    """An input has to be small."""
    if isinstance(value, list):
        return [_shortened(one) for one in value[:: max(1, len(value) // 3)]]
    return {k: _shortened(v) for k, v in value.items()} if isinstance(value, dict) else value


def _seeds():
    return [
        f"{version} {path}\n{json.dumps(_shortened(json.loads(body)))}".encode()
        for version in VERSIONS
        for path in _READERS
        for key in _recorded(version).keys(path)
        if (body := _recorded(version).answers[key][1].decode(errors="replace"))
    ]


def _reply(data):
    """An input is a version and a path on one line, and then what slurmrestd says there."""
    first, _, body = data.partition(b"\n")
    version, _, path = first.decode(errors="replace").partition(" ")
    if version not in VERSIONS or path not in _READERS:
        return False
    replies = Replies(_recorded(version).answers)
    replies.say(path, (200, body))
    for model, found in _READERS[path](backend_on(replies)):
        for record in found.records if isinstance(found, ReadResult) else found:
            assert_fits(record, model)
    return True


def _token(data):
    if not (token := tokens.parse(data)):
        return False
    headers = token.secret + token.user
    assert headers.isascii()
    assert headers.isprintable()
    return True


TARGETS = {
    "slurmrestd": on_bytes(_reply, _seeds, BackendError, for_people=False),
    "token": on_bytes(_token, lambda: [f"SLURM_JWT={jwt()}\r\n".encode()], ()),
}
