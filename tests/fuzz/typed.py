"""What people type into forms."""

import itertools

from launcher.core import figures, inputs, stated_parameters, value_lists, values
from launcher.core.spec import NUMERIC, Parameter
from queues import units
from queues.db import sync
from queues.forecast.forms import RequestForm
from queues.scheduler import sbatch_flags, sbatch_options
from tests.fuzz.rules import assert_storable, must, on_text, refusal
from tests.support.templates import BUILT_IN

_AMOUNTS = ("64 GB", "1,5 GiB", "2h30m", "1.5 hours", "1-12:00:00", "90", "4 KB")
_LISTS = ("1, 2, 4", "1..8", "8..64 step 8", "1K..1G x4", "0.1..0.5 by 0.1", "1m to 1h x2", "1 000")
_SBATCH = (
    "sbatch -N 2-4 --gres=gpu:h100:4,nvme:1 -c8 --mem=64G -t 1-12 -p gpu -C 'ib&a100' job.sh",
    "#!/bin/bash\n#SBATCH -n 16 --gpus-per-task=1 # eight\n#SBATCH -a 0-9:2%4 -w n[1-2]\nsrun a",
    "$ salloc --exclusive \\\n  --mem-per-cpu 2500 -L ansys:5 -x n3 --switches=1 -G a100:8",
)


def _quantities(text):
    with refusal():
        assert 0 <= units.read_size_mib(text) < 2**63
    with refusal():
        seconds = units.read_duration_s(text)
        assert 0 <= must(units.read_duration_s, units.duration(seconds % 10**9)) <= seconds


def _ranges(text):
    for kind in (*NUMERIC, "flag", "path"):
        parameter = Parameter(label="", type=kind)
        with refusal():
            found = value_lists.read(parameter, text)
            assert len(found) <= value_lists.MAX_POINTS
            for value in found[:3] if kind != "number" else ():
                assert must(values.read, parameter, values.write(parameter, value)) == value


def _variables(text):
    found = inputs.read(Parameter(label="", type="variables"), text)
    assert_storable(found, most=20 * inputs.MAX_CHARACTERS)


def _sbatch(text):
    request = sbatch_options.read(text)
    written = must(sbatch_flags.write, request)
    if written and not request.shape.unread:
        assert must(sbatch_flags.write, must(sbatch_options.read, written)) == written


def _request(text):
    typed = dict(zip(RequestForm.base_fields, text.split("\n", 7), strict=False))
    form = RequestForm(typed)
    if form.is_valid():
        sync.digest(form.request.shape)  # which takes no number of more than 64 bits
        must(sbatch_flags.write, form.request)
    return form.is_valid()


def _patterns(text):
    declared = figures.read_declarations(text)
    log = "answer: 42\ntook 1,500.5 ms\n" + "a" * 12
    found = must(figures.parse_log, BUILT_IN["custom"].spec, log, {"figures": declared})
    assert_storable(dict(found.figures))


def _claims(text):
    name, *pairs = text.split("\n")
    if name not in BUILT_IN:
        return False
    assert_storable(stated_parameters.read(BUILT_IN[name], pairs).values)
    return True


def _claim_seeds():
    for name, template in BUILT_IN.items():
        typed = ((key, inputs.as_typed(one)) for key, one in template.spec.parameters.items())
        pairs = (f"{key}={text}" for key, text in typed if text and not set(text) & {*",\n"})
        yield "\n".join([name, *itertools.islice(pairs, 8)])
    yield "training\nconfig=parallelism: {dp: 2}\nconfig=model: {dtype: 16}\nworld_size=4"


TARGETS = {
    "quantities": on_text(_quantities, lambda: _AMOUNTS, ()),
    "ranges": on_text(_ranges, lambda: (*_LISTS, *_AMOUNTS), ()),
    "variables": on_text(_variables, lambda: ["export A={Ring,Tree}\n# b\nB={1..5}\nC='$x'\nD=$E"]),
    "sbatch": on_text(_sbatch, lambda: _SBATCH),
    "request": on_text(
        _request, lambda: [f"h100:4\n8\n64 GB\n2\n2h30m\nib&(a|b)\non\n{s}" for s in _SBATCH], ()
    ),
    "patterns": on_text(
        _patterns,
        lambda: ["A = answer: (\\S+)\nStep [ms] (median, lower) = (?i)took ([\\d,.]{1,9}) (?:ms)+"],
    ),
    "claims": on_text(_claims, lambda: list(_claim_seeds())),
}
