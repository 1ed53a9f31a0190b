"""Whatever viewers share, each gets the page that would be rendered for them without any cache.

A cache key that leaves something out fails here, as long as some two of these requests differ in
just that. So a new key wants a viewer, a path or a change that tells its parts apart.
"""

import random
import re
import sys
from dataclasses import replace
from datetime import timedelta

import pytest
import time_machine

from queues.cache import Cache
from queues.collector import cycle
from queues.scheduler.records import LimitRecord, SwitchRecord
from tests.support.fake import now

# alice has the same rights as bob, and coordinates his account. dana has the same as carol, and is
# an admin. The last two differ only in their zone.
VIEWERS = [(name, "UTC") for name in ("alice", "carol", "dana", "bob")] + [("bob", "Asia/Tokyo")]
MAPS = (
    *("", "state=mine", "colour=account", "mode=cpu", "group=partition", "group=switch"),
    *("partition=main", "user=bob", "ahead=7d", "section=H100&first=n1&last=n2"),
)
PATHS = (
    *("/", "/jobs/", "/jobs/?who=all&sort=-gpus", "/search/?q=b"),
    *(f"/fit/?gpus={gpus}" for gpus in ("1", "4&time=1h", "4&time=2d", "a100:1", "1&nodes=2")),
    *(f"/clusters/alpha/?{query}" for query in MAPS),
    *(f"/clusters/alpha/{path}/" for path in ("nodes", "nodes/n1", "partitions", "allocations")),
    *(f"/clusters/alpha/jobs/{job_id}/" for job_id in (11, 12)),
)
BY_THE_CLOCK = ("/", "/clusters/alpha/", "/fit/?gpus=4&time=4h")


def arrange(slurm):
    slurm.add_partition("main", is_default=True, nodelist="n[1,3-4]")
    slurm.add_partition("physics", allow_accounts=("physics",), nodelist="n2")
    slurm.add_partition("closed", allow_accounts=("nobody",), nodelist="n1")
    slurm.add_node("n1", gpus=4, partitions=("main", "closed"))
    slurm.add_node("n2", gpus=4, partitions=("physics",))
    slurm.add_node("n3", gpus=4, flags=("RESERVED",))
    slurm.add_node("n4", gpus=2, model="a100")
    slurm.all_switches = [SwitchRecord(name="s1", nodelist="n[1-2]")]
    slurm.add_reservation("course", "n3", lasts_h=1.5, users=("alice", "bob"))
    slurm.add_reservation("upgrade", "n[1-4]", starts_in_h=20, flags=("MAINT",), users=("root",))
    slurm.add_job(on="n1", gpu_indices=[3], user="eve", account="physics")
    for at, (user, account) in enumerate((("bob", "ml"), ("carol", "physics"), ("alice", "ml"))):
        own = {"user": user, "account": account, "name": f"job of {user}"}
        node, end = ("n1", "n2", "n3")[at], now() + timedelta(hours=at + 1)
        slurm.add_job(on=node, gpu_indices=[at], ends_by=end, **own)
        slurm.add_job(job_id=11 + at, gpus=4, reason="Priority", priority=9 - at, **own)


def collect_all_but_the_snapshot(cluster):
    """The snapshot stays the same, and with it all that is cached on it."""
    before = cluster.live_revision
    cycle.collect(cluster, ("partitions", "reservations", "switches", "allocations"))
    assert cluster.live_revision == before


def change_the_rights(slurm, cluster, clock):
    slurm.add_partition("physics", allow_accounts=("ml",), nodelist="n2")
    limit = LimitRecord(name="GrpTRES", resource="gres/gpu", value=5, used=2)
    slurm.associations[0] = replace(slurm.associations[0], limits=(limit,))
    collect_all_but_the_snapshot(cluster)


def change_a_switch(slurm, cluster, clock):
    slurm.all_switches = [SwitchRecord(name="s2", nodelist="n[2-3]")]
    collect_all_but_the_snapshot(cluster)


def move_the_maintenance(slurm, cluster, clock):
    upgrade = slurm.all_reservations.pop()
    slurm.all_reservations.append(replace(upgrade, starts_at=now() + timedelta(hours=3)))
    collect_all_but_the_snapshot(cluster)


def wait(minutes):
    return lambda slurm, cluster, clock: clock.shift(timedelta(minutes=minutes))


def start_a_job(slurm, cluster, clock):
    slurm.add_job(on="n4", gpu_indices=[0], user="carol", account="physics")
    cycle.collect(cluster)


def clear_function_caches():
    for name, module in list(sys.modules.items()):
        if name.startswith("queues.web"):
            for function in vars(module).values():
                if hasattr(function, "cache_clear"):
                    function.cache_clear()


@pytest.mark.parametrize(
    ("private", "change", "paths"),
    [
        ((), change_the_rights, PATHS),
        (("jobs", "usage", "reservations"), start_a_job, PATHS),
        ((), change_a_switch, ["/clusters/alpha/?group=switch"]),
        ((), move_the_maintenance, BY_THE_CLOCK),
        ((), wait(25), BY_THE_CLOCK),
        ((), wait(70), BY_THE_CLOCK),  # a reservation ends, and a job runs over its limit
    ],
)
def test_every_page_is_the_same_as_without_caches(
    slurm, cluster, as_, make_private, monkeypatch, private, change, paths
):
    def get(viewer, path):
        browser = browsers[viewer[0]]
        browser.cookies["zone"] = viewer[1]
        response = browser.get(path, headers={"HX-Request": "true"})
        assert response.status_code in (200, 404)
        return re.sub(r"\b\w{64}\b", "", response.text).splitlines()  # without CSRF tokens

    requests = [(viewer, path) for viewer in VIEWERS for path in paths]
    random.Random(1).shuffle(requests)
    with time_machine.travel(now(), tick=False) as clock:
        make_private(*private)
        arrange(slurm)
        browsers = {name: as_(name) for name, _ in VIEWERS}
        for request in requests:
            get(*request)
        change(slurm, cluster, clock)
        cached = [get(*request) for request in requests]

        monkeypatch.setattr(Cache, "__call__", lambda self, key, compute: compute())
        for request, page in zip(requests, cached, strict=True):
            clear_function_caches()
            assert page == get(*request), request
    assert len({tuple(page) for page in cached}) > 2 * len(paths)
