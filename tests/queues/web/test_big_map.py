"""The compact map groups nodes as they stand, and lets trouble and free GPUs show."""

import pytest

from queues.scheduler.records import SwitchRecord
from queues.snapshot.columns import Categorical
from queues.web.maps import racks

MAP = "/clusters/alpha/"


@pytest.mark.parametrize(
    ("names", "found"),
    [
        ([f"r{r}n{n:02}" for r in (1, 2) for n in range(10)], {"r1", "r2"}),
        ([f"x1c{c}s{s}b{b}" for c in (0, 1) for s in range(8) for b in (0, 1)], {"x1c0", "x1c1"}),
        ([f"h100-{n:02}" for n in range(40)], {""}),
        ([f"n{n:03}" for n in range(40)], {""}),
    ],
)
def test_names_give_racks_only_where_they_divide_the_nodes(names, found):
    assert set(racks.of_nodes(Categorical.of(names), ()).values) == found


@pytest.fixture
def page(slurm, collect, visit):
    for number in range(400):
        slurm.add_node(f"n{number:03}", gpus=2)
        slurm.add_job(on=f"n{number:03}", gpu_indices=[0, 1][: 1 + (number != 3)], user="bob")
    slurm.all_switches = [
        SwitchRecord(name=name, nodelist=nodes)
        for name, nodes in (("east", "n[000-019,380-399]"), ("west", "n[020-059]"))
    ]
    slurm.add_node("n399", gpus=2, state="DOWN", reason="PSU")
    collect()
    return visit(MAP)


def test_a_switch_is_a_block_that_opens_to_its_own_nodes(page, visit):
    assert page.all(".blocks a")[:2] == ["east 1 usable 1 out", "west"]
    opened = visit(page.link(".blocks li:first-child a"))
    assert opened.all(".node .name") == [f"n{n:03}" for n in (*range(20), *range(380, 400))]


def test_trouble_is_named_and_the_legend_has_only_what_is_drawn(page):
    assert page.all("#outages li") == ["n399 PSU"]
    keys = {one[-1] for one in page.attributes("#legends i.cell", "class")}
    assert keys <= {one[0] for one in page.attributes(".tiles path", "class")}
    assert {"usable", "down"} < keys


def test_a_block_of_nodes_on_no_switch_opens_only_those(slurm, page, collect, visit):
    slurm.all_switches.append(SwitchRecord(name="north", nodelist="n[061-378]"))
    collect()
    opened = visit(visit(MAP).link(".blocks a[href*='rack=-']"))
    assert opened.all(".node .name") == ["n060", "n379"]
