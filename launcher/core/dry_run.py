"""A dry run renders a template's defaults on a made-up node, to find errors that only use shows."""

import itertools
import shutil
import subprocess

from launcher.core import check_script, inputs, points, script
from launcher.core.points import NodeHardware
from launcher.core.software import Software
from launcher.core.spec import SWEPT, Parameter
from launcher.core.template import Template

NODE = NodeHardware(cpus=64, threads_per_core=2, memory_mib=512 << 10, gpus=8)


def fault(template: Template) -> str:
    spec, software = template.spec, Software()
    try:
        read = {name: inputs.read(one, _sample_value(one)) for name, one in spec.parameters.items()}
    except ValueError:  # we could not make up what it has to be given
        return ""
    given = {"node": NODE, "program": software.program}
    tried = list(itertools.islice(points.expand(template, read, lambda _: given), 100))
    valid = next((point for point in tried if not point.refusal), None)
    if valid is None:  # which its own constraints may rightly do, on this node
        return tried[0].refusal if tried[0].refusal.startswith("The template") else ""
    fixed = {name: read[name] for name, one in spec.parameters.items() if one.type not in SWEPT}
    try:
        job = script.Job(template, fixed | valid.values, software, "/run", "/home")
        probes = check_script.render(job, job.resources).files[check_script.PROBES]
    except ValueError as error:
        return str(error)
    return _syntax_error(job.render().script, "script") or _syntax_error(probes, script.PROBES)


def _syntax_error(text: str, name: str) -> str:
    if not text or not (bash := shutil.which("bash")):
        return ""
    checked = subprocess.run([bash, "-n"], input=text, capture_output=True, text=True)
    return checked.stderr and f"bash cannot read its {name}: {checked.stderr.splitlines()[0]}"


def _sample_value(parameter: Parameter) -> str:
    if parameter.default is not None or parameter.auto or parameter.optional:
        return inputs.as_typed(parameter)
    by_type = {"size": "1G", "duration": "1m", "yaml": "a: 1", "flag": "no"}
    by_type |= dict.fromkeys(("folder", "variables", "figures"), "")
    return str(next(iter(parameter.choices), parameter.min or by_type.get(parameter.type, 1)))
