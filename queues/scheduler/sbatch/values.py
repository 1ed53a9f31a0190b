"""This module reads the value of each of sbatch's options, and refuses those that sbatch does."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from queues.scheduler import features, gres, hostlist, parsing
from queues.scheduler.records import UNLIMITED
from queues.scheduler.sbatch import times
from queues.scheduler.sbatch.table import BY_NAME

Resource = tuple[str, str, int]  # a name, a type and a count

_MOST_HOSTS = 65_536
_GPUS = ("gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task")
_TIME = r"(?:[0-9]{1,9}-)?[0-9]{1,9}(?::[0-9]{1,9}){0,2}|[0-9]{1,9}-|-1|infinite|unlimited"
_SIGNAL = "[0-9]+|(SIG)?(HUP|INT|QUIT|ABRT|KILL|ALRM|TERM|CHLD|USR[12]|PIPE|URG|CONT|STOP|TSTP|TTIN"
_SIGNAL += "|TTOU|XCPU)"
_MAIL = "NONE|ALL|BEGIN|END|FAIL|REQUEUE|INVALID_DEPEND|STAGE_OUT|TIME_LIMIT(_[589]0)?|ARRAY_TASKS"
_WAY = r"(\*|block|cyclic)"
_BINDING = "((dis|en)(able|force)-binding|(one-task|multiple-tasks)-per-sharing)"
_JOB = r"[1-9][0-9]*(_([0-9]+|\*))?(\+[0-9]+)?"
_DEPENDENCY = rf"(singleton|{_JOB}|(after(any|burstbuffer|corr|notok|ok)?|expand)(:{_JOB})+)"
# Each has a pattern, and an example for whoever misses it.
_FORMS = {
    "acctg-freq": ("(([0-9]+|(task|energy|network|filesystem|lustre)=[0-9]+)(,|$))*", "task=30"),
    "cpu-freq": ("([0-9]|lo|hi|med|co|perf|pow|user|onde|sche).*", "high"),
    "delay-boot": (_TIME, "10"),
    "dependency": (
        rf"|0|{_DEPENDENCY}((,{_DEPENDENCY})*|(\?{_DEPENDENCY})*)",
        "afterok:123:124",
    ),
    "distribution": (
        rf"plane=[1-9][0-9]*|(arbitrary|hostfile|{_WAY}(:({_WAY}|fcyclic)){{0,2}})(,(no)?pack)?"
        "|(no)?pack",
        "block:cyclic",
    ),
    "exclusive": ("|exclusive|allocation|oversubscribe|user|mcs|topo", "user, or with no value"),
    "extra-node-info": (r"(\*|[0-9]{0,4}(-[0-9]+)?)(:(\*|[0-9]{0,4}(-[0-9]+)?)){0,2}", "2:8:1"),
    "gpu-bind": ("(verbose,)?([cn].*|(map|mask)(_gpu)?:.+|(per_task|single):[0-9]+)", "closest"),
    "gpu-freq": ("((verbose|(memory=)?([0-9]+|low|medium|high|highm1))(,|$))+", "high"),
    "gres": (".*(?<!,)", "gpu:h100:4, with no comma at the end"),
    "gres-flags": (f"{_BINDING}(,{_BINDING})*", "enforce-binding"),
    "hint": ("((compute_bound|memory_bound|(no)?multithread)(,(?!$)|$))+", "nomultithread"),
    "kill-on-invalid-dep": ("yes|no", "yes"),
    "mail-type": (f"(.*,)?({_MAIL})(,.*)?", "END,FAIL"),
    "mem-bind": ("(p|q|v|no|sort|rank|local|map_?mem|mask_?mem).*", "local"),
    "no-kill": ("|set|off|no", "off, or with no value"),
    "oom-kill-step": ("|0|1", "1"),
    "open-mode": ("[at].*", "append"),
    "profile": (".*(none|all|energy|task|lustre|network).*", "task"),
    "requeue": ("|expedite", "expedite, or with no value"),
    "signal": (f"R?B?R?:?({_SIGNAL})(@[0-9]{{0,5}})?", "B:USR1@60"),
    "wait-all-nodes": ("|0|1", "1"),
}
# Of these, only the value that holds in the end is checked.
CHECKED_LAST = frozenset(
    {*_GPUS, "gres", "tres-per-task", "constraint", "prefer", "nodelist", "exclude"}
    | {"array", "dependency", "hint"}
)
# These values came with a later release.
_LATER = {
    "nodes": ("[,:]", "23.02"),
    **dict.fromkeys(("gres", *_GPUS), ("=|gres/", "23.11")),
    "gres-flags": ("sharing|,", "23.11"),
    "exclusive": ("topo", "24.05"),
}


def read(name: str, text: str, release: str) -> Any:
    """Returns a number or a tuple where the option has a reader here, and otherwise its text."""
    try:
        if len(text) > 2000 and BY_NAME[name].effect != "harmless":
            raise ValueError("it is longer than 2,000 characters")
        if name in _FORMS and not re.fullmatch(_FORMS[name][0], text, re.I | re.ASCII):
            raise ValueError(f"write it like {_FORMS[name][1]}")
        if name in _LATER and release < _LATER[name][1] and re.search(_LATER[name][0], text, re.I):
            raise ValueError(f"that takes Slurm {_LATER[name][1]}")
        return _READERS[name](text) if name in _READERS else text
    except ValueError as error:
        hint = " A short option takes no =." if text.startswith("=") else ""
        hint += (
            " Write the value in place of the variable, which sbatch does not expand."
            if "$" in text
            else ""
        )
        raise ValueError(f"--{name}={text[:40]} cannot be read: {error}.{hint}") from error


def _count(text: str) -> int:
    if not re.fullmatch(r" *\+?0*[1-9][0-9]{0,6}", text):
        raise ValueError("it needs a whole number from 1")
    return int(text)


def _nice(text: str) -> int:
    """sbatch reads as far as there are digits."""
    number = re.match(r" *[+-]?[0-9]+", text)
    return parsing.whole(number[0], 2**31 - 3) if number else 0 if text else 100


def _nodes(text: str) -> tuple[int, int]:
    """Returns the least and the most. A list of sizes, like 2,4,8, gives its two ends."""
    if re.search("[,:]", text):
        sizes = [size for span in parsing.index_ranges(text) for size in (span[0], span[-1])]
        return _count(str(min(sizes))), max(sizes)
    ends = [re.fullmatch("(.*?)([kK]?)", end) for end in text.split("-", 1)]
    counts = [_count(end[1]) * (1024 if end[2] else 1) for end in ends if end]
    if counts[-1] < counts[0]:
        raise ValueError("the least comes first")
    return counts[0], counts[-1]


def _mib(text: str) -> int:
    found = re.fullmatch(r" *\+?([0-9]{1,12})(?:([KMGT])B?)?", text.upper())
    if not found:
        raise ValueError("Slurm takes a whole number, like 2500M or 64G")
    return parsing.whole(math.ceil(int(found[1]) * 1024.0 ** ("KMGT".index(found[2] or "M") - 1)))


def _duration_s(text: str) -> float | None:
    is_time = re.fullmatch(_TIME, text, re.I | re.ASCII)
    return parsing.duration_s(text + "0" * text.endswith("-")) if is_time else None


def _time_s(text: str) -> float:
    seconds = _duration_s(text)
    if seconds is None or 10**9 < seconds != UNLIMITED:
        raise ValueError("write it like 2:30:00 or 1-12")
    return UNLIMITED if seconds in (0, UNLIMITED) else seconds + -seconds % 60


def _moment(text: str) -> str:
    times.moment(text, datetime.now(UTC))
    return text


def _hosts(text: str) -> str:
    if hostlist.count(text) > _MOST_HOSTS:
        raise ValueError(f"it names more than {_MOST_HOSTS:,} nodes")
    return text


def _features(text: str) -> str:
    """Checks a constraint. Counts and brackets always pass, since releases differ about them."""
    text = re.sub("(?<=.)[&|,]$", "", text)
    if " " in text or not (features.parse(text) or re.search(r"[][*!]|.{1000}", text)):
        raise ValueError("join features with & or | and no spaces, like ib&(a100|h100)")
    return text


def _array(text: str) -> str:
    """Slurm passes over brackets, and over a limit on running tasks that it cannot read."""
    ranges = ",".join(filter(None, (one.partition("%")[0] for one in text.split(","))))
    parsing.index_ranges(ranges := re.sub("[][]", "", ranges))
    limit = re.search("%[0-9]{1,9}", text)
    return ranges + (limit[0] if limit and ranges else "")


def _switches(text: str) -> tuple[int, int | None]:
    count, _, wait = text.partition("@")
    wait_s = _duration_s(wait)
    return _count(count), None if wait_s is None else int(min(wait_s, 10**9))


def _resources(text: str, prefix: str = "") -> tuple[Resource, ...]:
    found = []
    for entry in filter(None, [] if text.lower() == "none" and not prefix else text.split(",")):
        parts = re.fullmatch(
            r"(?:gres/)?([\w.+-]+)(?::([\w.+-]+?))??(?:[:=]([0-9]+[kmgtp]?)b?)?",
            prefix + entry,
            re.I | re.ASCII,
        )
        if not parts:
            raise ValueError("write it like h100:4" if prefix else "write it like gpu:h100:4")
        count = gres.parse_count(parts[3].upper()) if parts[3] else 1
        if parts[1] == "gpu" and count >= 10**7:
            raise ValueError("no cluster has so many")
        found.append((parts[1], parts[2] or "", count))
    return tuple(one for one in found if one[2])


def _tres(text: str) -> tuple[Resource, ...]:
    """Reads `cpu=4,gres/gpu:h100=1,license/ansys=2`. A licence's name becomes its type."""
    entries = [re.sub("^license[/:]", "gres/license:", one) for one in text.split(",") if one]
    if not all(re.match("cpu[:=]|gres[/:]", one) for one in entries):
        raise ValueError("it takes cpu, gres and license, like cpu=4,gres/gpu=1")
    found = _resources(",".join(re.sub("^gres:", "", one) for one in entries))
    if len(found) < len(entries):
        raise ValueError("each needs a count from 1")
    return found


_COUNTS = "cores-per-socket cpus-per-gpu cpus-per-task mincpus ntasks ntasks-per-core segment "
_COUNTS += "ntasks-per-gpu ntasks-per-node ntasks-per-socket sockets-per-node threads-per-core"
_READERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(_COUNTS.split(), _count),
    **dict.fromkeys(("mem", "mem-per-cpu", "mem-per-gpu", "tmp"), _mib),
    **dict.fromkeys(("time", "time-min"), _time_s),
    **dict.fromkeys(("begin", "deadline"), _moment),
    **dict.fromkeys(("nodelist", "exclude"), _hosts),
    **dict.fromkeys(_GPUS, lambda text: _resources(text, "gpu:")),
    **{name: lambda _: True for name, option in BY_NAME.items() if not option.takes},
    **dict.fromkeys(("constraint", "prefer"), _features),
    "array": _array,
    "gres": _resources,
    "nice": _nice,
    "nodes": _nodes,
    "switches": _switches,
    "tres-per-task": _tres,
}
