"""A template's points and scripts, with no database."""

from pathlib import Path

from launcher.core import catalog, inputs, points, script, template
from launcher.core.points import NodeHardware
from launcher.core.software import Software

BUILT_IN = catalog.load(Path("/nonexistent")).templates


def own(spec="", job="true", **files):
    head = 'title = "T"\nsummary = "S"\n'
    return template.build("own", {"template.toml": head + spec, "job.sh.j2": job, **files})


def expand(chosen, gpus=8, **typed):
    chosen = BUILT_IN.get(chosen, chosen)
    read = {
        name: inputs.read(one, str(typed.get(name, inputs.as_typed(one))))
        for name, one in chosen.spec.parameters.items()
    }
    given = {"node": NodeHardware(64, 2, 256 << 10, gpus), "program": Software().program}
    return list(points.expand(chosen, read, lambda _: given))


def render(chosen, software=None, directory="/runs/1", **typed):
    chosen = BUILT_IN.get(chosen, chosen)
    point = expand(chosen, **typed)[0]
    assert not point.refusal
    values = chosen.constants(typed) | point.values
    return script.render(chosen, values, software or Software(), directory, "/home/ines")
