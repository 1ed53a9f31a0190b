"""The table of settings knows all that real Slurm prints."""

import re

from queues.backends.slurm.text import formats
from queues.scheduler import settings_table


def test_every_setting_is_in_the_table(lab):
    # Plugins' own files follow slurm.conf, after a blank line.
    config = lab.run("scontrol", "show", "config").partition("\n\n")[0]
    settings = dict(re.findall(r"(?m)^(\w+) *= *(.*)", config))
    partitions = formats.blocks(lab.run("scontrol", "show", "partitions"), "PartitionName")
    every = [settings, *map(formats.pairs, partitions)]
    names = {name for one in every for name in one}
    for entity in ("associations", "qos"):
        header = lab.run("sacctmgr", "--parsable2", "show", entity).splitlines()[0]
        names.update(header.replace(" ", "").split("|"))
    assert {"SchedulerParameters", "MaxTime", "GrpTRESMins", "UsageFactor"} <= names
    listed = {entry.partition("=")[0] for entry in settings_table._SCOPES}
    assert sorted(name for name in names if name.lower() not in listed) == []
    assert [entry for one in every for entry in settings_table.not_modelled(one)] == []


def test_every_flag_of_a_qos_is_in_the_table(lab):
    refusal = lab.run("sh", "-c", "sacctmgr -i modify qos normal set flags=nonsense 2>&1 || true")
    flags = re.search(r"Valid QOS flags are\s+'(.*)'", refusal)[1]
    assert "DenyOnLimit" in flags
    assert set(settings_table.not_modelled({"Flags": flags})) <= settings_table.NOT_MODELLED.keys()
