from datetime import timedelta

import pytest

from queues.scheduler.records import UNLIMITED, SwitchRecord
from queues.web.maps import cluster_map
from tests.support.fake import now


@pytest.fixture
def look(collect, visit):
    def looking(query=""):
        collect()
        return visit(f"/clusters/alpha/?{query}")

    return looking


@pytest.fixture
def _room(slurm):
    slurm.add_partition("big")
    slurm.add_node("g1", gpus=4, partitions=("main", "big"), features=("ib",))
    slurm.add_node("g10", gpus=2, model="a100", partitions=("big",))
    slurm.add_node("h2", gpus=4, flags=("DRAIN",), reason="ECC errors")
    slurm.add_node("c1")
    slurm.all_switches = [SwitchRecord(name="leaf", nodelist="g[1,10]")]
    slurm.add_job(job_id=1, on="g1", gpu_indices=[0], cpus=8, memory_mib=65536)
    slurm.add_job(job_id=2, on="g10", gpu_indices=[0, 1], user="bob", account="bio")


room = pytest.mark.usefixtures("_room")


@room
@pytest.mark.parametrize(
    ("mode", "legend"),
    [
        ("", ["Mine 1", "Others’ 2", "Usable now 3", "Draining 4", "Total 10"]),
        ("CPU", ["Mine 8", "Others’ 4", "Usable now 84", "Draining 32", "Total 128"]),
        (
            "memory",
            [
                "Mine 64 GiB",
                "Others’ 8 GiB",
                "Usable now 696 GiB",
                "Draining 256 GiB",
                "Total 1 TiB",
            ],
        ),
    ],
)
def test_the_legend_adds_up_in_every_mode(look, mode, legend):
    assert look(f"mode={mode}").all("#classes li") == legend


def test_a_cluster_without_gpus_opens_on_its_cpus(slurm, look):
    slurm.add_node("c1")
    page = look()
    assert page.all("#filters .segments label") == ["CPU", "Memory"]
    assert page.text("#node-c1") == "c132 of 32 free"


@room
@pytest.mark.parametrize(
    ("by", "titles"),
    [
        ("model", ["H100", "A100"]),
        ("partition", ["big + main", "main", "big"]),
        ("switch", ["leaf", "On no switch that Slurm knows"]),
        ("prefix", ["g", "h"]),
    ],
)
def test_every_grouping_shows_each_node_once(look, by, titles):
    page = look(f"group={by}")
    assert page.all("#sections h2") == titles
    assert sorted(page.all(".node .name")) == ["g1", "g10", "h2"]


@room
@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("partition=BIG", ["g1", "g10"]),
        ("feature=ib", ["g1"]),
        ("state=usable", ["g1"]),
        ("state=out", ["h2"]),
        ("state=idle&mode=cpu", ["c1"]),
        ("user=+Bob+", ["g10"]),
        ("account=ml", ["g1"]),
        ("nodes=g1", ["g1"]),
        ("nodes=G[2-10]+h2", ["g10", "h2"]),
        ("nodes=g*", ["g1", "g10"]),
        ("partition=big&user=carol", []),
    ],
)
def test_filters_narrow_the_map(look, query, names):
    assert sorted(look(query).all(".node .name")) == names


@room
@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("nodes=g[1-", "the brackets in 'g[1-' do not match"),
        ("nodes=n[1-60000][1-60000]", "more than 200,000 hosts"),
        ("partition=gone", "There is no “gone”"),
        ("user=%00", "Null characters"),
    ],
)
def test_a_bad_filter_is_named_and_ignored(look, query, message):
    page = look(query)
    assert message in page.text("main [role=alert]")
    assert len(page.all(".node")) == 3


@room
def test_what_was_typed_stays_in_the_form(look):
    assert look("nodes=g[1-").attributes("[name=nodes]", "value") == ["g[1-"]


@room
def test_the_address_holds_only_what_was_chosen(collect, visit):
    collect()
    headers = {"HX-Request": "true", "HX-Trigger": "filters"}
    page = visit("/clusters/alpha/?mode=gpu&group=&user=bob&nodes=", **headers)
    assert page.response["HX-Replace-Url"] == "/clusters/alpha/?user=bob"


@room
def test_a_cell_names_its_job_and_its_end_and_links_to_it(slurm, look):
    page = look()
    end = f"{slurm.all_jobs[2].ends_by:%H:%M}"
    first, _ = page.attributes("#node-g10 .cell", "aria-label")
    assert first.startswith("g10, GPU 0 (A100)\nJob 2 train (bob), ends by ")
    assert first.endswith(end)
    assert set(page.attributes("[data-job='2']:any-link", "href")) == {"/clusters/alpha/jobs/2/"}
    assert page.text("#node-g1") == "g124 CPUs192 GiB"


def test_only_the_largest_holders_get_a_colour(slurm, look):
    for size in range(1, 8):
        slurm.add_node(f"n{size}", gpus=8)
        slurm.add_job(
            on=f"n{size}", gpu_indices=range(size), user=f"u{size}", account=f"a{size % 2}"
        )
    page = look()
    assert page.all("#holders a") == ["u7 7", "u6 6", "u5 5", "u4 4", "u3 3"]
    assert len(page.all("#sections [class*=hue-]")) == 25
    assert look("colour=account").all("#holders a") == ["a1 16", "a0 12"]


def test_colour_by_time_until_free(slurm, look):
    slurm.add_node("n1", gpus=4)
    slurm.add_job(on="n1", gpu_indices=[0], ends_by=now() + timedelta(minutes=5))
    slurm.add_job(on="n1", gpu_indices=[1, 2])
    slurm.add_job(on="n1", gpu_indices=[3], time_limit_s=UNLIMITED)
    found = look("colour=time").all("#holders li")
    assert found == ["Free", "Within an hour 1", "6 hours 2", "Later or unknown 1"]


def test_a_large_cluster_opens_compact_and_drills_down(slurm, look, visit):
    for number in range(cluster_map.MAX_DETAILED_NODES + 1):
        slurm.add_node(f"n{number}", gpus=1)
    page = look()
    assert not page.all(".node")
    assert page.all(".blocks a")[1] == "n50 – n99 50 usable"
    assert len(page.all(".blocks a")) == 7
    block = visit(page.link(".blocks li:nth-child(2) a"))
    assert block.all(".node .name") == [f"n{number}" for number in range(50, 100)]
    assert visit(block.link("#zoom-out")).all(".blocks a") == page.all(".blocks a")


def test_a_compact_map_shows_my_nodes_and_highlights_only_listed_jobs(slurm, look):
    for number in range(cluster_map.MAX_DETAILED_NODES + 1):
        slurm.add_node(f"n{number}", gpus=1)
        user = "ines" if number == 121 else "bob"
        slurm.add_job(job_id=1000 + number, on=f"n{number}", gpu_indices=[0], user=user)
    page = look()
    assert page.attributes(".blocks li:nth-child(3) .mine", "d") == ["m9 12h8v5h-8z"]
    assert len(page.all(".blocks .mine")) == 1
    listed = page.attributes("#side a[data-job]", "data-job")
    assert sorted(" ".join(page.attributes(".step", "data-job")).split()) == sorted(listed)


def test_an_array_is_listed_once_and_by_the_task_that_ends_last(slurm, look):
    slurm.add_node("n1", gpus=4)
    for task, hours in enumerate((0.5, 20, 3)):
        more = {"user": "bob", "ends_by": now() + timedelta(hours=hours)}
        slurm.add_task(7, task, job_id=10 + task, on="n1", gpu_indices=[task], **more)
    page = look("colour=time")
    assert page.text("#others li").startswith("train 7 3 GPUs bob, 3 tasks, ends by ")
    assert page.link("#holder-7 a") == "/clusters/alpha/jobs/11/"
    assert page.all("#holder-7 .cell.others.ends-3")
    slurm.change_job(12, ends_by=None)
    assert look().text("#holder-7 .note") == "bob, 3 tasks, running"


def free_hour_by_hour(page, hours=8):
    tips = page.attributes(".lane .step", "aria-label")
    return [int(tip.split()[1]) for tip in tips[:hours]]


@pytest.fixture
def in_hours(wait):
    """Our clock is put at five past an hour, and this gives a time in the middle of a later one."""
    ahead = timedelta(seconds=3600 - now().timestamp() % 3600 + 300)
    wait(seconds=ahead.total_seconds())
    start = now() + ahead
    return lambda hours: start + timedelta(hours=hours, minutes=25)


def test_the_timeline_says_what_frees_when(slurm, look, in_hours):
    slurm.add_node("n1", gpus=8)
    slurm.add_node("broken", gpus=8, flags=("DRAIN",))
    slurm.add_job(on="n1", gpu_indices=[0, 1], ends_by=in_hours(2))
    slurm.add_job(on="n1", gpu_indices=[2], ends_by=in_hours(5))
    slurm.add_job(on="n1", gpu_indices=[3], ends_by=in_hours(1), time_limit_s=UNLIMITED)
    slurm.add_job(on="broken", gpu_indices=[0], ends_by=in_hours(1))
    assert free_hour_by_hour(look("ahead=3d")) == [4, 4, 6, 6, 6, 7, 7, 7]


def test_stranded_gpus_free_with_the_job_that_strands_them(slurm, look, in_hours):
    slurm.add_node("n1", gpus=4)
    slurm.add_job(on="n1", gpu_indices=[0], cpus=32, ends_by=in_hours(2))
    assert free_hour_by_hour(look("ahead=3d"), 4) == [0, 0, 4, 4]


@pytest.mark.parametrize(("user", "free"), [("bob", [2, 2, 0, 0, 2]), ("ines", [2, 2, 2, 2, 2])])
def test_a_reservation_takes_its_nodes_unless_it_is_mine(slurm, look, in_hours, user, free):
    slurm.add_node("n1", gpus=2)
    slurm.add_reservation("course", "n1", users=(user,), starts_at=in_hours(2), ends_at=in_hours(4))
    page = look("ahead=3d")
    assert free_hour_by_hour(page, 5) == free
    assert page.all("a.lane-title") == ["course"]


def test_maintenance_is_a_quiet_line_until_its_last_day_and_then_a_banner(slurm, look, visit, wait):
    slurm.add_node("n1")
    slurm.add_reservation("course", "n1", starts_in_h=1)
    slurm.add_reservation("fans", "n1", starts_in_h=51.5, flags=("MAINT",))
    for page in (look(), visit("/")):
        assert page.text(".maintenance-ahead").endswith("in 2 d 3 h")
        assert not page.all("p.maintenance")
    wait(hours=30)
    assert "for 8 h. fans covers n1." in look().text("p.maintenance")
    assert not look().all(".maintenance-ahead")
    wait(hours=22)
    for path in ("/", "/clusters/alpha/", "/clusters/alpha/nodes/n1/"):
        assert "Maintenance is in progress" in visit(path).text("p.maintenance")
    wait(hours=8)
    assert not visit("/").all("p.maintenance")


def test_one_maintenance_does_not_hide_another(slurm, look):
    for hours, nodes in ((10, "n1"), (20, "n2"), (30, "n[1-2]")):
        slurm.add_reservation(f"in-{hours}", nodes, starts_in_h=hours, flags=("MAINT",))
    assert look().all("p.maintenance a") == ["in-10", "in-20"]
    assert look().text(".maintenance-ahead").startswith("Maintenance of 2 nodes")


def test_maintenance_shades_only_the_lanes_of_its_nodes(slurm, look):
    slurm.add_node("n1", gpus=4)
    slurm.add_node("n2", gpus=2, model="a100")
    slurm.add_reservation("fans", "n2", starts_in_h=2, flags=("MAINT",), users=("root",))
    assert [len(lane.select(".shade")) for lane in look().html.select(".lane:not(.thin)")] == [0, 1]


def test_a_daily_reservation_takes_its_nodes_every_day(slurm, look, in_hours):
    slurm.add_node("n1", gpus=2)
    times = {"starts_at": in_hours(2), "ends_at": in_hours(4)}
    slurm.add_reservation("course", "n1", users=("bob",), flags=("DAILY",), **times)
    free = free_hour_by_hour(look("ahead=3d"), 72)
    assert [hour for hour, count in enumerate(free) if not count] == [2, 3, 26, 27, 50, 51]


def test_a_reservation_of_cores_takes_only_those(slurm, look):
    slurm.add_node("n1", gpus=2, flags=("RESERVED",), threads_per_core=2)
    slurm.add_reservation("few", "n1", users=("bob",), cores=(("n1", 4),))
    slurm.add_job(on="n1", user="bob", reservation="few", cpus=2)
    assert look().all("#classes li") == ["Usable now 2", "Total 2"]
    assert free_hour_by_hour(look(), 1) == [2]
    assert look("mode=cpu").all("#classes li") == [
        "Others’ 2",
        "Usable now 24",
        "Reserved 6",
        "Total 32",
    ]


@room
def test_a_filter_that_leaves_no_gpu_shows_cpus(look):
    assert look("nodes=c1").text("#node-c1") == "c132 of 32 free"


def test_my_suspended_job_does_not_make_me_one_of_the_others(slurm, look):
    slurm.add_node("n1", gpus=1)
    slurm.add_job(on="n1", gpu_indices=[0], state="SUSPENDED")
    assert not look().all("#holders")


def test_my_array_leads_to_my_tasks_and_not_to_another_array_with_its_id(slurm, look, visit):
    slurm.add_node("n1")
    slurm.add_task(7, 0, user="bob", state="COMPLETED", ended_at=now())
    slurm.add_task(7, 1, on="n1")
    slurm.add_task(7, 2, on="n1")
    tasks = visit(look().link("#my-jobs li a")).column("Job")
    assert sorted(tasks) == ["7_1", "7_2"]
