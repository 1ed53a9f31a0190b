"""What Slurm prints: single values, and whole answers on their way into the database."""

import copy
import functools
import json
import math
from datetime import UTC, datetime
from types import SimpleNamespace

import msgspec
from django.db import models

from queues.backends.slurm.text import files, sbatch, users
from queues.backends.slurm.text.backend import TextBackend
from queues.backends.slurm.values import gres, numbers, printed_states
from queues.db import sync
from queues.models import Association, Cluster, Job, Node, Partition, Placement, Qos, Reservation
from queues.scheduler import (
    dependencies,
    features,
    hostlist,
    job_ids,
    output_paths,
    parsing,
    states,
    tres,
)
from queues.scheduler.backend import BackendError, ReadResult
from queues.scheduler.records import UNLIMITED
from queues.scheduler.transports import Reply
from tests.fuzz.rules import ROOT, assert_storable, must, on_text, outside, refusal
from tests.support.recordings import FOLDER, VERSIONS, Replay

_NOW = datetime(2030, 1, 1, tzinfo=UTC)


def _cases(*kinds):
    found = [ROOT / "tests/queues/backends/slurm/cases.jsonl", *outside("slurm-output/cases.jsonl")]
    cases = [json.loads(line) for file in found for line in file.read_text().splitlines()]
    wanted = (case for case in cases if not kinds or case["kind"] in kinds)
    return [case["input"] for case in wanted if isinstance(case["input"], str)]


def _hostlist(text):
    hosts = hostlist.expand(text)
    if hosts not in (["N/A"], ["n/a"], ["(null)"]):
        assert must(hostlist.expand, must(hostlist.compress, hosts)) == hosts


def _values(text):
    for read in (parsing.memory_mib, parsing.duration_s, numbers.limit):
        with refusal(for_people=False):
            assert (amount := read(text)) in (None, UNLIMITED) or abs(amount) < 2**63
    for read in (numbers.timestamp, numbers.exit_status, numbers.indices, gres.parse, tres.parse):
        with refusal(for_people=False):
            sync.digest(read(text))
    with refusal(for_people=False):
        assert job_ids.parse(text).job_id < 2**63
    must(dependencies.parse, text)
    must(printed_states.node_state, text)
    if matches := must(features.matcher, text):
        assert matches({"a"}) in (True, False)
    job = SimpleNamespace(job_id=1, display_id="1_2", array_job_id=1, name="n", user="u")
    vars(job).update(nodelist="n[1-2]", restarts=0, directory="/")
    assert all(path.startswith("/") for path in must(output_paths.candidates, text, job))


def _replies(text):
    """Those that no recording has."""
    for status in (0, 1):
        receipt = must(sbatch.parse, Reply(status, text.encode(), text))
        assert (receipt.job_id or 0) < 2**63
    assert all(user.uid < 2**63 for user in must(users.parse, text, ["ines"]))
    must(users.parse_groups, text)
    if piece := files.parse(Reply(0, text.encode(), ""), 4):
        assert 0 <= piece.start <= piece.size_bytes < 2**63


@functools.cache
def _recorded(version):
    replay = Replay(version)
    jobs = TextBackend(replay).jobs().records
    return replay, json.loads((replay.folder / "commands.json").read_text()), jobs


def _answers(pattern, read):
    """An input is the name of a recording on one line, and then what Slurm says in its place."""

    def seeds():
        found = (file for version in VERSIONS for file in sorted((FOLDER / version).glob(pattern)))
        return [f"{file.relative_to(FOLDER)}\n{file.read_bytes().decode()}" for file in found]

    def check(text):
        first, _, answer = text.partition("\n")
        version, _, name = first.partition("/")
        if version not in VERSIONS or name not in _recorded(version)[1]:
            return False
        original, commands, jobs = _recorded(version)
        replay = copy.copy(original)
        # Slurm's strings are C's.
        replay.answers = original.answers | {commands[name]: answer.replace("\0", "")}
        replay.asked = []
        for model, found in read(TextBackend(_Lenient(replay)), jobs):
            for record in found.records if isinstance(found, ReadResult) else found:
                assert_fits(record, model)
        return True

    return on_text(check, seeds, BackendError, for_people=False)


class _Lenient:
    """A changed answer may lead to a question that was never recorded."""

    def __init__(self, replay):
        self._replay = replay

    def run(self, command, **options):
        try:
            return self._replay.run(command, **options)
        except KeyError:
            return Reply(1, b"", "not recorded")


def assert_fits(record, model):
    """Into PostgreSQL's columns, which are the narrower."""
    sync.digest(record)
    for field in model._meta.concrete_fields if model else ():
        value = getattr(record, field.name, None)
        if isinstance(field, models.JSONField):
            assert_storable(msgspec.to_builtins(value), most=math.inf)
        elif isinstance(field, models.IntegerField) and value not in (None, UNLIMITED):
            bits = 63 if isinstance(field, models.BigIntegerField) else 31
            assert abs(value) < 2**bits, f"{model.__name__}.{field.name}"
        elif isinstance(field, models.FloatField) and value is not None:
            assert math.isfinite(value), f"{model.__name__}.{field.name}"
    if hasattr(record, "nodelist"):
        must(hostlist.expand, record.nodelist)


def _placements(slurm, jobs):
    placed = slurm.placements([job for job in jobs if job.state in states.HOLDING])
    return [(Placement, some) for some in placed.values()]


def _steps(slurm, jobs):
    (job,) = (job for job in jobs if job.name == "measured")
    report = slurm.job_details(job.job_id, job.submitted_at)
    return [(Job, slurm.usage([job.job_id])), (None, report.steps if report else ())]


def _settings(slurm, _):
    slurm.accounting_private_data()
    return [(Cluster, [slurm.describe()])]


def _places(slurm, _):
    found = slurm.partitions(), slurm.reservations(), slurm.switches(), slurm.licenses()
    return zip((Partition, Reservation, None, None), found, strict=True)


TARGETS = {
    "hostlist": on_text(_hostlist, lambda: _cases("hostlist")),
    "slurm-values": on_text(
        _values,
        lambda: [*_cases(), "afterok:12_*+10(failed)?singleton", "a&(b|c)", "%x/%4j.%N\\.out"],
        (),
    ),
    "slurm-replies": on_text(
        _replies,
        lambda: ["12;alpha\n", "9 4\nlines", "ines:x:1000:100:I:/home/ines:/bin/sh:ml,hpc\n"],
        BackendError,
    ),
    "squeue": _answers("squeue.txt", lambda slurm, _: [(Job, slurm.jobs())]),
    "nodes": _answers("*-nodes.txt", lambda slurm, _: [(Node, slurm.nodes())]),
    "placements": _answers("*-jobs.txt", _placements),
    "history": _answers("sacct-all.txt", lambda slurm, _: [(Job, slurm.history(_NOW, _NOW, None))]),
    "steps": _answers("sacct-[rs]*.txt", _steps),
    "allocations": _answers(
        "*-show-[aq]*.txt",
        lambda slurm, _: zip((Association, Qos), slurm.allocations(), strict=True),
    ),
    "places": _answers("scontrol-show-[lprt]*.txt", _places),
    "settings": _answers("*-show-config*.txt", _settings),
    "sdiag": _answers("sdiag.txt", lambda slurm, _: [(None, [slurm.diagnostics()])]),
}
