"""Other people's replies, from releases that the lab does not have, against a plain reading."""

import json
import re
from datetime import UTC, datetime
from functools import partial

import pytest

from queues.scheduler import hostlist, states
from queues.scheduler.backend import BackendError, Unreachable
from queues.scheduler.records import UNLIMITED
from tests.support.slurmrestd import Replies, backend_on

pytestmark = pytest.mark.corpus
NOW = datetime(2030, 1, 1, tzinfo=UTC)
UP = 200, b'{"pings": [{"pinged": "UP"}]}'


def load(file):
    return json.loads(file.read_bytes().decode(errors="replace"), strict=False)


def serving(file, path, **lists):
    """A backend whose slurmrestd answers this path with the file."""
    index = file.with_name("status.json")
    status = load(index).get(file.stem, {}).get("status", 200) if index.exists() else 200
    found = re.search(rb"v0\.0\.(3[89]|4[0-5])", file.read_bytes())
    version = found[0].decode() if found else "v0.0.41"
    answers = {f"/slurm/{version}/ping": UP}
    for name in ("associations", "accounts", "qos"):
        answers[f"/slurmdb/{version}/{name}"] = (
            200,
            json.dumps({name: lists.get(name, [])}).encode(),
        )
    answers["/" + path.replace("/", f"/{version}/", 1)] = status, file.read_bytes()
    return backend_on(Replies(answers))


@pytest.fixture
def files(corpus):
    """slurm-* came from /slurm, but for what only /slurmdb has; slurm_* from `sacct --json`."""
    found = sorted(corpus.glob("slurm-output/public/*/**/slurm*.*"))
    assert found
    return found


def has_failed(file):
    return file.suffix == ".txt" or bool(load(file).get("errors"))


@pytest.fixture
def good(files):
    """The files without an error that hold this key, each with what is under it."""

    def finding(key, named="*"):
        replies = [(f, load(f)) for f in files if f.match(named) and not has_failed(f)]
        found = [(f, one[k]) for f, one in replies for k in (key, key.upper()) if k in one]
        return found or pytest.skip(f"no reply holds {key}")

    return finding


def paired(listed, reading):
    assert not reading.unreadable
    return zip(listed, reading.records, strict=True)


def number(value):
    if not isinstance(value, dict):
        return value
    return UNLIMITED if value["infinite"] else value["number"] if value["set"] else None


def limit(value):
    """v0.0.38 has null or -1 for none."""
    return UNLIMITED if value in (None, -1) else number(value)


def in_seconds(minutes):
    return minutes and 60 * minutes


def listed(value):
    return value if isinstance(value, list) else [one for one in (value or "").split(",") if one]


def seconds(moment):
    return moment.timestamp() if moment else 0


def gpus_in(text):
    return sum(map(int, re.findall(r"(?:^|,)gpu(?::[^:,]+)?:(\d+)(?=[(,]|$)", text)))


def test_nodes_are_read_as_the_reply_has_them(good):
    for file, nodes in good("nodes"):
        for raw, node in paired(nodes, serving(file, "slurm/nodes").nodes()):
            base, *flags = [*listed(raw["state"]), *raw.get("state_flags", ())]
            assert (node.name, set(node.flags)) == (raw["name"], set(flags))
            assert node.state == (
                "MIXED" if node.state == "MIXED" and raw["alloc_cpus"] else base.upper()
            )
            assert (node.cpus, node.cpus_allocated, node.memory_allocated_mib, node.reason) == (
                raw.get("effective_cpus", raw["cpus"]),
                raw["alloc_cpus"],
                raw["alloc_memory"],
                raw["reason"],
            )
            assert node.memory_mib == raw["real_memory"] - raw.get("specialized_memory", 0)
            assert len(node.gpus) == gpus_in(raw["gres"])
            assert sum(gpu.use == "allocated" for gpu in node.gpus) == gpus_in(raw["gres_used"])


def test_jobs_and_their_placements(good):
    for file, jobs in good("jobs", "slurm-*"):
        backend = serving(file, "slurm/jobs")
        for raw, job in paired(jobs, backend.jobs()):
            assert (job.job_id, job.name, job.user) == (
                raw["job_id"],
                raw["name"],
                raw["user_name"] or str(raw["user_id"]),
            )
            assert job.state in listed(raw["job_state"])
            assert seconds(job.submitted_at) == number(raw["submit_time"])
            assert job.time_limit_s == in_seconds(limit(raw["time_limit"]))
            assert (job.priority, job.array_job_id or 0) == tuple(
                map(number, (raw["priority"], raw["array_job_id"]))
            )
            assert (job.shape is not None) == (job.state in states.WAITING)
            if job.state in states.HOLDING:
                placed = backend.placements([job])[job.job_id]
                assert [one.node for one in placed] == hostlist.expand(raw["nodes"])
                assert sum(one.cpus for one in placed) == number(raw["cpus"])
                held = sum(map(gpus_in, raw["gres_detail"]))
                assert sum(len(one.gpu_indices) for one in placed) == held == job.gpus


def test_past_jobs_and_their_steps(good):
    for file, jobs in good("jobs", "slurm[!-]*"):
        ended = [raw for raw in jobs if raw["time"]["end"]]
        for raw, job in paired(ended, serving(file, "slurmdb/jobs").history(NOW, NOW, None)):
            assert (job.job_id, job.user) == (raw["job_id"], raw["user"])
            assert job.state.removeprefix("WAS_") in {*listed(raw["state"]["current"]), "RESIZED"}
            ran = raw["nodes"] != "None assigned"
            assert (seconds(job.ended_at), job.ran_s) == (
                raw["time"]["end"],
                raw["time"]["elapsed"] if ran else None,
            )
            resources = raw["tres"]["allocated"] or raw["tres"]["requested"]
            given = {(one["type"], one["name"] or ""): one["count"] for one in resources}
            assert (job.cpus, job.gpus) == (given["cpu", ""], given.get(("gres", "gpu")))
            assert job.memory_mib == (given.get(("mem", "")) or None)
            assert (job.state, job.exit_code, job.exit_signal) != ("FAILED", 0, 0)
        for raw in jobs:
            submitted_at = datetime.fromtimestamp(raw["time"]["submission"], UTC)
            report = serving(file, f"slurmdb/job/{raw['job_id']}").job_details(
                raw["job_id"], submitted_at
            )
            assert [step.name for step in report.steps] == [s["step"]["name"] for s in raw["steps"]]
            assert all(
                re.fullmatch(r"batch|extern|interactive|\d+", s.step_id) for s in report.steps
            )


def nested(partition):
    """v0.0.38's flat names, as later versions have them."""
    if "maximums" in partition:
        return partition
    return {
        **partition,
        "nodes": {"configured": partition["nodes"] or ""},
        "partition": {"state": [partition["state"]]},
        "maximums": {"time": partition["max_time_limit"]},
        "defaults": {"partition_memory_per_cpu": partition["default_memory_per_cpu"]},
    }


def test_partitions_are_read_as_the_reply_has_them(good):
    for file, partitions in good("partitions"):
        reading = serving(file, "slurm/partitions").partitions()
        for raw, one in paired(map(nested, partitions), reading):
            assert (one.name, one.nodelist) == (raw["name"], raw["nodes"]["configured"])
            assert one.state == raw.get("partition", {"state": ["UNKNOWN"]})["state"][0]
            assert one.max_time_s == in_seconds(limit(raw["maximums"]["time"]))
            assert (one.is_default is None) == ("flags" not in raw)
            per_cpu = number(raw["defaults"].get("partition_memory_per_cpu"))
            assert per_cpu in (None, 0, one.policy.memory_per_cpu_mib)


def test_reservations_are_read_as_the_reply_has_them(good):
    for file, held in good("reservations"):
        for raw, one in paired(held, serving(file, "slurm/reservations").reservations()):
            assert (one.name, one.nodelist) == (raw["name"], raw["node_list"] or "")
            assert (seconds(one.ends_at), list(one.users)) == (
                number(raw["end_time"]),
                listed(raw["users"]),
            )


def test_associations_are_read_as_the_reply_has_them(good):
    for file, associations in good("associations"):
        reading = serving(file, "slurmdb/associations").allocations()[0]
        for raw, one in paired(associations, reading):
            assert (one.account, one.user) == (raw["account"], raw["user"] or "")
            assert set(one.qos) == set(listed(raw["qos"]))
            assert one.user or "".join(one.ancestors[-1:]) == (raw["parent_account"] or "")
            limits = {each.name: each.value for each in one.limits}
            assert limits.get("MaxJobs", UNLIMITED) == limit(raw["max"]["jobs"]["active"])


def test_qos_are_read_as_the_reply_has_them(good):
    for file, all_qos in good("qos"):
        for raw, one in paired(all_qos, serving(file, "slurmdb/qos").allocations()[1]):
            most, limits = raw["limits"]["max"], {one.name: one.value for one in one.limits}
            assert (one.name, one.priority) == (raw["name"], number(raw["priority"]))
            assert limits.get("MaxWallPJ", UNLIMITED) == limit(most["wall_clock"]["per"]["job"])
            assert limits.get("MaxSubmitJobsPU", UNLIMITED) == limit(most["jobs"]["per"]["user"])
            assert (
                one.limit_factor is None
                or one.limit_factor == number(raw["limits"]["factor"]) < 1e6
            )


def test_coordinators_are_read_as_the_reply_has_them(good):
    for file, accounts in good("accounts"):
        own = [{"account": raw["name"]} for raw in accounts]
        backend = serving(file, "slurmdb/accounts", associations=own)
        for raw, one in paired(accounts, backend.allocations()[0]):
            assert set(one.coordinators) == {who["name"] for who in raw["coordinators"]}


def test_a_ping_tells_the_release(good):
    for file, _ in good("pings"):
        meta = load(file)["meta"]
        release = (meta.get("slurm") or meta["Slurm"])["release"]
        assert serving(file, "slurm/ping").describe().version == release


def test_failures_are_failures(files):
    for file in filter(has_failed, files):
        kind = "nodes" if "node" in file.name else "jobs"
        if file.name.startswith("slurm-"):
            read = getattr(serving(file, f"slurm/{kind}"), kind)
        elif b"9003" in file.read_bytes():  # how v0.0.38 says that there are none
            continue
        else:
            read = partial(serving(file, "slurmdb/jobs").history, NOW, NOW, None)
        with pytest.raises(BackendError) as raised:
            read()
        assert "headers" not in file.name or isinstance(raised.value, Unreachable)
