from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from queues.backends.demo.backend import DemoBackend
from queues.backends.slurm.values import gres
from queues.scheduler import hostlist, job_ids, tres
from queues.scheduler.actions import ActionType

START = 1_800_000_000


@pytest.fixture
def clock():
    return SimpleNamespace(now=START)


def demo(path, clock, seed=1):
    return DemoBackend(state_dir=path, run_jobs=False, seed=seed, clock=lambda: clock.now)


def look(backend, clock):
    jobs = backend.jobs().records
    associations, qos = backend.allocations()
    return SimpleNamespace(
        now=datetime.fromtimestamp(clock.now, UTC),
        nodes={node.name: node for node in backend.nodes().records},
        partitions={partition.name: partition for partition in backend.partitions().records},
        reservations=backend.reservations().records,
        jobs=jobs,
        running=[job for job in jobs if job.state == "RUNNING"],
        pending=[job for job in jobs if job.state == "PENDING"],
        placements=backend.placements(jobs),
        accounts={each.account: each for each in associations.records if not each.user},
        qos={each.name: each for each in qos.records},
    )


@pytest.fixture(scope="module")
def views(tmp_path_factory):
    """The first look, and one every 20 minutes for six hours."""
    clock = SimpleNamespace(now=START)
    backend, seen = demo(tmp_path_factory.mktemp("demo"), clock), []
    for clock.now in range(START, START + 6 * 3600 + 1, 1200):
        seen.append(look(backend, clock))
    return seen


def limit(holder, name, resource):
    return next(each for each in holder.limits if (each.name, each.resource) == (name, resource))


def job_of(backend, user, state, **fields):
    wanted = {"user": user, "state": state, **fields}.items()
    return next(j for j in backend.jobs().records if all(getattr(j, k) == v for k, v in wanted))


def test_nodes_add_up_to_their_placements(views):
    for view in views:
        held = defaultdict(list)
        for placements in view.placements.values():
            for placement in placements:
                held[placement.node].append(placement)
        for node in view.nodes.values():
            here = held[node.name]
            assert sum(each.cpus for each in here) == node.cpus_allocated <= node.cpus
            assert sum(e.memory_mib for e in here) == node.memory_allocated_mib <= node.memory_mib
            whole = sorted(index for each in here for index in each.gpu_indices)
            assert whole == [gpu.index for gpu in node.gpus if gpu.use == "allocated"]
            shared = {index for each in here for index in each.shared_gpu_indices}
            assert shared == {gpu.index for gpu in node.gpus if gpu.use == "shared"}
            assert all(gpu.shares_used <= gpu.shares for gpu in node.gpus if gpu.shares)
            assert gres.gpu_count(gres.parse(node.gres)) == len(node.gpus)
            full = node.cpus_allocated == node.cpus
            assert node.state in ({"ALLOCATED" if full else "MIXED"} if here else {"IDLE", "DOWN"})


def test_running_jobs_add_up_to_their_placements(views):
    for view in views:
        assert set(view.placements) == {job.job_id for job in view.running}
        for job in view.running:
            places = view.placements[job.job_id]
            assert [place.node for place in places] == hostlist.expand(job.nodelist)
            assert len(places) == job.node_count
            assert sum(place.cpus for place in places) == job.cpus == tres.parse(job.tres).cpus
            assert sum(place.memory_mib for place in places) == job.memory_mib
            models = [view.nodes[p.node].gpus[i].type for p in places for i in p.gpu_indices]
            assert models == list(job.gpu_types) * job.gpus
            assert all(job.partition in view.nodes[place.node].partitions for place in places)


def test_times_are_in_order(views):
    for view in views:
        for job in view.jobs:
            times = [job.submitted_at, job.started_at, job.ended_at, view.now, job.ends_by]
            assert (known := [each for each in times if each]) == sorted(known)
            assert not job.ended_at or view.now - job.ended_at <= timedelta(minutes=30)
            assert job.time_limit_s <= view.partitions[job.partition].max_time_s


def test_ids_are_unique_and_read_as_slurms(views):
    for view in views:
        assert len({job.job_id for job in view.jobs}) == len(view.jobs)
        assert len({job.display_id for job in view.jobs}) == len(view.jobs)
        for job in view.jobs:
            printed = job_ids.parse(job.display_id)
            assert printed.job_id == (job.array_job_id or job.het_job_id or job.job_id)
            assert printed.task_count == job.task_count


def test_closed_nodes_take_no_new_jobs(views):
    for view in views:
        reserved = {
            node: held
            for held in view.reservations
            if held.starts_at <= view.now
            for node in hostlist.expand(held.nodelist)
        }
        assert set(reserved) == {n.name for n in view.nodes.values() if "RESERVED" in n.flags}
        for job in view.running:
            for name in hostlist.expand(job.nodelist):
                node = view.nodes[name]
                assert "POWERED_DOWN" not in node.flags
                assert not node.reason or job.started_at <= node.reason_at
                assert job.reservation == (reserved[name].name if name in reserved else "")


def test_quotas_agree_with_the_running_jobs_and_hold(views):
    for view in views:
        assert view.accounts["root"].gpus_in_use == sum(job.gpus for job in view.running)
        for account in view.accounts.values():
            jobs = [job for job in view.running if job.account == account.account]
            use = {"cpu": sum(j.cpus for j in jobs), "gres/gpu": sum(j.gpus for j in jobs)}
            for each in account.limits:
                assert each.used <= each.value
                assert each.name != "GrpTRES" or each.used == use[each.resource]
        for qos in view.qos.values():
            held = Counter()
            for job in view.running:
                held[job.user] += job.gpus * (job.qos == qos.name)
            per_user = limit(qos, "MaxTRESPU", "gres/gpu")
            assert dict(per_user.used_by) == +held
            assert max(held.values()) <= per_user.value


def test_budgets_are_spent_at_the_rate_of_the_running_jobs(views):
    first, last = (limit(v.accounts["nlp"], "GrpTRESMins", "gres/gpu") for v in views[:2])
    expected = 20 * views[0].accounts["nlp"].gpus_in_use
    assert last.used - first.used == pytest.approx(expected, rel=0.1)


def is_true(reason, job, view):
    account = view.accounts[job.account]
    match reason:
        case "QOSMaxGRESPerUser":
            per_user = limit(view.qos[job.qos], "MaxTRESPU", "gres/gpu")
            return dict(per_user.used_by)[job.user] + job.gpus > per_user.value
        case "AssocGrpGRES":
            return account.gpus_in_use + job.gpus > limit(account, "GrpTRES", "gres/gpu").value
        case "AssocGrpCpuLimit":
            return account.cpus_in_use + job.cpus > limit(account, "GrpTRES", "cpu").value
        case "AssocGrpGRESMinutes":
            budget = limit(account, "GrpTRESMins", "gres/gpu")
            return budget.used + job.gpus * job.time_limit_s / 60 > budget.value
        case "JobArrayTaskLimit":
            tasks = [other for other in view.running if other.array_job_id == job.array_job_id]
            return len(tasks) == job_ids.parse(job.display_id).throttle
        case "Dependency":
            awaited = {f"afterok:{j.job_id}(unfulfilled)" for j in view.running + view.pending}
            return job.dependency in awaited
        case "DependencyNeverSatisfied":
            return job.dependency.endswith("(failed)")
        case "ReqNodeNotAvail, Reserved for maintenance":
            start = next(held.starts_at for held in view.reservations if "MAINT" in held.flags)
            return view.now + timedelta(seconds=job.time_limit_s) > start
        case "Priority":
            ahead = [other for other in view.pending if other.reason == "Resources"]
            return any(o.priority >= job.priority or o.partition != job.partition for o in ahead)
        case "Resources":
            return sum(has_room(node, job) for node in view.nodes.values()) < job.node_count
    return False


def has_room(node, job):
    idle = sum(gpu.use == "idle" and gpu.type in job.gpu_types for gpu in node.gpus)
    shards = max((gpu.shares - gpu.shares_used for gpu in node.gpus if gpu.shares), default=0)
    return (
        job.partition in node.partitions
        and set(node.flags) <= {"PLANNED"}
        and shards >= tres.amounts(job.tres).get("gres/shard", 0)
        and idle * job.node_count >= job.gpus
        and (node.cpus - node.cpus_allocated) * job.node_count >= job.cpus
        and (node.memory_mib - node.memory_allocated_mib) * job.node_count >= job.memory_mib
    )


def test_pending_reasons_are_true(views):
    for view in views:
        assert [job for job in view.pending if not is_true(job.reason, job, view)] == []


def test_the_cluster_stays_busy_with_something_to_explain(views):
    for view in views:
        nodes = view.nodes.values()
        gpus = [gpu for node in nodes for gpu in node.gpus]
        assert 0.74 < sum(gpu.use != "idle" for gpu in gpus) / len(gpus) < 0.86
        assert any("PLANNED" in node.flags for node in nodes)
        assert any("DRAIN" in node.flags and node.cpus_allocated for node in nodes)
        assert any(n.state == "ALLOCATED" and "idle" in {g.use for g in n.gpus} for n in nodes)
        assert any(job.het_job_id for job in view.running)


def test_the_viewer_always_has_jobs_of_every_kind(views):
    for view in views:
        mine = [job for job in view.jobs if job.user == "you"]
        assert any(job.state == "RUNNING" and job.node_count > 1 for job in mine)
        assert any(job.state == "PENDING" and job.array_job_id for job in mine)
        assert any(job.reason == "QOSMaxGRESPerUser" for job in mine)
        assert {job.state for job in mine} >= {"COMPLETED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY"}


def test_the_first_view_has_jobs_of_all_ages(views):
    ages = sorted(views[0].now - job.started_at for job in views[0].running)
    assert ages[0] < timedelta(minutes=2) < timedelta(hours=8) < ages[-1]


def test_something_changes_every_half_minute(tmp_path, clock):
    backend, seen = demo(tmp_path, clock), set()
    for clock.now in range(START, START + 600, 30):
        seen.add(frozenset((job.job_id, job.state) for job in backend.jobs().records))
    assert len(seen) == 20


def test_the_seed_decides_the_cluster(tmp_path, clock):
    one, same, other = (demo(tmp_path / str(n), clock, s) for n, s in enumerate((1, 1, 2)))
    for clock.now in (START, START + 300):
        assert look(one, clock) == look(same, clock) != look(other, clock)


def test_instances_in_several_threads_agree(tmp_path, clock):
    victims = [job for job in demo(tmp_path, clock).jobs().records if job.user == "you"]
    victims = [job for job in victims if job.state == "RUNNING"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda job: demo(tmp_path, clock).cancel(job.job_id, job.name), victims))
    clock.now += 60
    with ThreadPoolExecutor(4) as pool:
        first, *rest = pool.map(lambda _: look(demo(tmp_path, clock), clock), range(4))
    assert rest == [first] * 3
    cancelled = {job.job_id for job in first.jobs if job.state == "CANCELLED"}
    assert cancelled >= {job.job_id for job in victims}


@pytest.mark.parametrize("gap_s", [90 * 86_400, -3600])
def test_a_jump_in_time_starts_afresh_with_new_ids(tmp_path, clock, gap_s):
    backend = demo(tmp_path, clock)
    last_id = max(job.job_id for job in backend.jobs().records)
    clock.now += gap_s
    view = look(backend, clock)
    assert len(view.running) > 100
    assert all(job.job_id > last_id and job.submitted_at <= view.now for job in view.jobs)


@pytest.mark.parametrize("damage", [b"", b'{"now": 1', b"[]", b"\xff\x00"])
def test_a_corrupt_state_file_starts_afresh(tmp_path, clock, damage):
    backend = demo(tmp_path, clock)
    before = backend.jobs()
    (state_file,) = tmp_path.glob("*.json")
    state_file.write_bytes(damage)
    assert backend.jobs() == before


def test_cancelling_an_array_ends_all_its_tasks(tmp_path, clock):
    backend = demo(tmp_path, clock)
    array = job_of(backend, "you", "PENDING", name="lr-sweep")
    backend.cancel(array.job_id, array.name)
    assert all(job.ended_at for job in backend.jobs().records if job.array_job_id == array.job_id)


def test_cancel_spares_a_job_of_another_name(tmp_path, clock):
    backend = demo(tmp_path, clock)
    job = job_of(backend, "you", "RUNNING")
    backend.cancel(job.job_id, "another")
    assert job in backend.jobs().records


def test_the_viewer_is_an_operator_who_can_cancel_others_jobs(tmp_path, clock):
    backend = demo(tmp_path, clock)
    job = job_of(backend, "ines", "RUNNING")
    backend.cancel(job.job_id, job.name)
    assert [one.state for one in backend.recall([job.job_id]).records] == ["CANCELLED"]


def test_the_viewers_job_can_be_requeued_held_and_released(tmp_path, clock):
    backend = demo(tmp_path, clock)
    job = job_of(backend, "you", "RUNNING", name="jupyter")
    backend.act(ActionType.REQUEUE, job.display_id)
    assert job_of(backend, "you", "RUNNING", job_id=job.job_id).restarts == 1
    waiting = job_of(backend, "you", "PENDING", name="finetune-8b")
    backend.act(ActionType.HOLD, waiting.display_id)
    assert job_of(backend, "you", "PENDING", job_id=waiting.job_id).reason == "JobHeldUser"
    backend.act(ActionType.RELEASE, waiting.display_id)
    assert job_of(backend, "you", "PENDING", job_id=waiting.job_id).reason == waiting.reason


def test_a_simulated_job_claims_no_measurement(tmp_path, clock):
    backend = demo(tmp_path, clock)
    job = job_of(backend, "you", "COMPLETED")
    (step,) = backend.job_details(job.job_id, job.submitted_at).steps
    assert (step.cpu_time_s, step.memory_mib) == (None, None)
