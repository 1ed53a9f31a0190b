"""Other people's replies, from releases that the lab does not have, against a plain reading."""

import json
import re
from datetime import UTC, datetime

import pytest

from queues.slurm.backend import BackendError, Unreachable
from queues.slurm.records import UNLIMITED
from queues.slurm.values import hostlist, states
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
def good(corpus):
    """The files without an error, each with its list."""

    def finding(key, *patterns):
        files = [f for one in patterns for f in sorted(corpus.glob(f"slurm-output/public/{one}"))]
        found = [(file, reply[key]) for file in files if not (reply := load(file)).get("errors")]
        assert found
        return found

    return finding


def paired(listed, reading):
    assert not reading.unreadable
    return zip(listed, reading.records, strict=True)


def number(value):
    if not isinstance(value, dict):
        return value
    return UNLIMITED if value["infinite"] else value["number"] if value["set"] else None


def listed(value):
    return value if isinstance(value, list) else [one for one in value.split(",") if one]


def seconds(moment):
    return moment.timestamp() if moment else 0


def gpus_in(text):
    return sum(map(int, re.findall(r"(?:^|,)gpu(?::[^:,]+)?:(\d+)(?=[(,]|$)", text)))


def test_nodes(good):
    for file, nodes in good("nodes", "*/slurm-node*.json"):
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
    for file, jobs in good("jobs", "*/slurm-job*.json"):
        backend = serving(file, "slurm/jobs")
        for raw, job in paired(jobs, backend.jobs()):
            assert (job.job_id, job.name, job.user) == (
                raw["job_id"],
                raw["name"],
                raw["user_name"],
            )
            assert job.state in listed(raw["job_state"])
            assert seconds(job.submitted_at) == number(raw["submit_time"])
            assert job.time_limit_s == 60 * number(raw["time_limit"])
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
    for file, jobs in good("jobs", "*/slurmdb-job*.json", "sacct-json/*.json"):
        ended = [raw for raw in jobs if raw["time"]["end"]]
        for raw, job in paired(ended, serving(file, "slurmdb/jobs").history(NOW, NOW, None)):
            assert (job.job_id, job.user, job.state) == (
                raw["job_id"],
                raw["user"],
                listed(raw["state"]["current"])[0],
            )
            assert (seconds(job.ended_at), job.ran_s) == (
                raw["time"]["end"],
                raw["time"]["elapsed"],
            )
            given = {
                (one["type"], one["name"] or ""): one["count"] for one in raw["tres"]["allocated"]
            }
            assert (job.cpus, job.gpus) == (given["cpu", ""], given.get(("gres", "gpu")))
            assert job.memory_mib == (given.get(("mem", "")) or None)
            assert (job.state, job.exit_code, job.exit_signal) != ("FAILED", 0, 0)
        for raw in jobs:
            submitted_at = datetime.fromtimestamp(raw["time"]["submission"], UTC)
            report = serving(file, f"slurmdb/job/{raw['job_id']}").report(
                raw["job_id"], submitted_at
            )
            assert [step.name for step in report.steps] == [s["step"]["name"] for s in raw["steps"]]
            assert all(
                re.fullmatch(r"batch|extern|interactive|\d+", s.step_id) for s in report.steps
            )


def test_partitions(good):
    for file, partitions in good("partitions", "*/slurm-partitions.json"):
        for raw, one in paired(partitions, serving(file, "slurm/partitions").partitions()):
            assert (one.name, one.nodelist) == (raw["name"], raw["nodes"]["configured"])
            assert one.state == raw.get("partition", {"state": ["UNKNOWN"]})["state"][0]
            assert one.max_time_s == 60 * number(raw["maximums"]["time"])
            assert (one.is_default is None) == ("flags" not in raw)
            per_cpu = number(raw["defaults"].get("partition_memory_per_cpu"))
            assert per_cpu in (None, one.policy.memory_per_cpu_mib)


def test_reservations(good):
    for file, held in good("reservations", "*/slurm-reservations.json"):
        for raw, one in paired(held, serving(file, "slurm/reservations").reservations()):
            assert (one.name, one.nodelist) == (raw["name"], raw["node_list"])
            assert (seconds(one.ends_at), list(one.users)) == (
                number(raw["end_time"]),
                listed(raw["users"]),
            )


def test_associations_and_qos(good):
    for file, associations in good("associations", "*/slurm*-associations.json"):
        for raw, one in paired(
            associations, serving(file, "slurmdb/associations").allocations()[0]
        ):
            assert (one.account, one.user, set(one.qos)) == (
                raw["account"],
                raw["user"],
                set(raw["qos"]),
            )
            assert one.user or "".join(one.ancestors[-1:]) == raw["parent_account"]
            limits = {limit.name: limit.value for limit in one.limits}
            assert limits.get("MaxJobs", UNLIMITED) == number(raw["max"]["jobs"]["active"])
    for file, all_qos in good("qos", "*/slurm*-qos.json"):
        for raw, one in paired(all_qos, serving(file, "slurmdb/qos").allocations()[1]):
            most, limits = raw["limits"]["max"], {one.name: one.value for one in one.limits}
            assert (one.name, one.priority) == (raw["name"], number(raw["priority"]))
            assert limits.get("MaxWallPJ", UNLIMITED) == number(most["wall_clock"]["per"]["job"])
            assert limits.get("MaxSubmitJobsPU", UNLIMITED) == number(most["jobs"]["per"]["user"])
            assert (
                one.limit_factor is None
                or one.limit_factor == number(raw["limits"]["factor"]) < 1e6
            )


def test_coordinators(good):
    for file, accounts in good("accounts", "*/slurm*-accounts.json"):
        own = [{"account": raw["name"]} for raw in accounts]
        backend = serving(file, "slurmdb/accounts", associations=own)
        for raw, one in paired(accounts, backend.allocations()[0]):
            assert set(one.coordinators) == {who["name"] for who in raw["coordinators"]}


def test_pings(good):
    for file, _ in good("pings", "*/slurm-ping.json"):
        assert serving(file, "slurm/ping").describe().version.startswith(file.parent.name)


def test_failures_are_failures(corpus):
    files = [
        f
        for f in sorted(corpus.glob("slurm-output/public/*/slurm-*"))
        if f.suffix == ".txt" or load(f).get("errors")
    ]
    assert files
    for file in files:
        kind = "nodes" if "node" in file.name else "jobs"
        with pytest.raises(BackendError) as raised:
            getattr(serving(file, f"slurm/{kind}"), kind)()
        assert "headers" not in file.name or isinstance(raised.value, Unreachable)
