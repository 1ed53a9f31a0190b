import re
from pathlib import Path

import pytest

from queues.backends.slurm.text import partitions
from queues.scheduler import settings_table
from tests.support.recordings import FOLDER

MANUAL = Path(__file__).parents[3] / "docs" / "reference" / "fit-limits.md"


def test_the_manual_lists_exactly_what_is_not_modelled():
    section = MANUAL.read_text().partition("## Settings that are not modelled")[2]
    rows = re.findall(r"(?m)^\| (`.*) \| (.*) \|$", section)
    listed = {entry: scope for names, scope in rows for entry in re.findall("`(.*?)`", names)}
    assert listed == settings_table.NOT_MODELLED


@pytest.mark.parametrize(
    ("settings", "found"),
    [
        ({"AllocNodes": "ALL", "DisableRootJobs": "no", "Alternate": "(null)"}, ()),
        ({"AllocNodes": "login[1-2],head"}, ("AllocNodes",)),
        ({"OverSubscribe": "FORCE:4", "SchedulerParameters": "bf_window=60, Ignore_NUMA"}, ()),
        ({"SchedulerParameters": "defer,bf_novel=2"}, ("SchedulerParameters=bf_novel",)),
        ({"SlurmctldParameters": "novel"}, ()),
        (
            {"SlurmctldParameters": "max_powered_nodes=9"},
            ("SlurmctldParameters=max_powered_nodes",),
        ),
        ({"SomePluginsSetting": "on"}, ()),
    ],
)
def test_only_what_is_switched_on_and_could_matter_is_recorded(settings, found):
    assert settings_table.not_modelled(settings) == found


def test_a_group_that_a_partition_allows_may_have_spaces_in_its_name():
    text = (FOLDER / "24.11" / "scontrol-show-partitions.txt").read_text()
    text = text.replace("AllowGroups=ALL", "AllowGroups=domain admins,lab", 1)
    assert partitions.parse(text).records[0].allow_groups == ("domain admins", "lab")
