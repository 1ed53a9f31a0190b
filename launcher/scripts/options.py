"""This module reads the changes that a person makes to a script's options."""

import re
import shlex
from collections.abc import Iterable

from queues import units
from queues.scheduler import sbatch_flags, sbatch_options
from queues.scheduler.records import UNLIMITED
from queues.scheduler.sbatch import arguments, table, values
from queues.scheduler.sbatch.precedence import ALIASES, Options
from queues.scheduler.sbatch_options import Changes

MEMORY = ("mem", "mem-per-cpu", "mem-per-gpu")
GPUS = ("gpus-per-node", "gpus", "gpus-per-task", "gpus-per-socket")
YES = "yes"  # stands for an option that is given without a value
# These are about the call of sbatch and not about the job, or would make it someone else's.
NOT_OF_THE_JOB = frozenset(
    {"autocomplete", "clusters", "gid", "help", "parsable", "quiet", "test-only", "uid", "usage"}
    | {"verbose", "version", "wait", "wrap"}
)
_TIMES = ("time", "time-min")
_MAX_LENGTH = 60_000


def known(release: str) -> tuple[table.Option, ...]:
    return (*table.of_release(release), *table.PLUGINS)


def takes_value(name: str) -> bool:
    return table.BY_NAME[name].takes == "="


def whole_name(typed: str, release: str) -> str:
    name = typed.strip().lower().removeprefix("--").replace("_", "-")
    if name not in {one.name for one in known(release)}:
        raise ValueError(f"This cluster's sbatch has no option --{name[:40]}.")
    if (name := ALIASES.get(name, name)) in NOT_OF_THE_JOB:
        raise ValueError(f"--{name} cannot be given here.")
    return name


def value_of(name: str, text: str, release: str, *, as_sbatch: bool) -> str | None:
    """Returns the value for sbatch, or None to take the option away.

    Sizes and times may be written as people do. With `as_sbatch`, what sbatch can read keeps that
    meaning; without, a bare 64 or 1:30 is refused as ambiguous.
    """
    takes = table.BY_NAME[name].takes
    if len(text) > _MAX_LENGTH or re.search("[\0\ud800-\udfff]", text):
        raise ValueError("It is too long, or holds a character that a command cannot.")
    if not text or (takes != "=" and text.lower() in ("no", "false")):
        return None
    if takes != "=" and text.lower() in (YES, "true"):
        return ""
    if not takes:
        raise ValueError(f"--{name} takes no value.")
    if name == "array" and re.fullmatch("[0-9][0-9,:%-]{1999,}", text):
        return text
    if name in (*MEMORY, "tmp", *_TIMES) and not (as_sbatch and _is_read(name, text, release)):
        text = _as_people_write(name, text)
    values.read(name, text, release)
    return text


def _is_read(name: str, text: str, release: str) -> bool:
    try:
        values.read(name, text, release)
    except ValueError:
        return False
    return True


def _as_people_write(name: str, text: str) -> str:
    if text == "0" or text.lower() in ("unlimited", "infinite"):
        return text
    if name in _TIMES:
        return sbatch_options.clock_time(units.read_duration_s(text))
    return sbatch_flags.size(units.read_size_mib(text))


def for_field(name: str, text: str | None, release: str) -> str:
    """Writes a value of sbatch's so that a person cannot misread it."""
    if not text:
        return "" if text is None or takes_value(name) else YES
    if name in (*MEMORY, "tmp", *_TIMES) and _is_read(name, text, release):
        amount = values.read(name, text, release)
        if name in _TIMES:
            return "unlimited" if amount == UNLIMITED else sbatch_options.clock_time(amount)
        return sbatch_flags.size(amount) if amount else "0"
    return text


def of_flags(text: str, release: str) -> Options:
    """Reads options as they would stand on sbatch's command line."""
    found, rest = arguments.getopt(words(text), known(release))
    if rest:
        raise ValueError(f"“{rest[0][:40]}” is not an option like --mail-type=END.")
    return {whole_name(name, release): value for name, value in found}


def words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise ValueError("A quote is left open, or it ends in a backslash.") from error


def applied(header: Options, changes: Changes) -> Options:
    """A change also takes the place of the header's other ways to ask for the same thing."""
    changes = {name: _with_model(header, name, text) for name, text in changes.items()}
    given = {name for name, text in changes.items() if text is not None}
    replaced = [*_others(MEMORY, given), *_others(("exclusive", "oversubscribe"), given)]
    if "gpu" in (changes.get("gres") or "") and "gpu" not in header.get("gres", ""):
        replaced += GPUS
    if new := [name for name in GPUS if name in given and name not in header]:
        replaced += [name for name in GPUS if name not in new]
    # Taking --gpus-per-node away also takes the GPUs out of --gres, so only then is it named.
    takes_gres = bool(new) and "gres" not in changes
    gone = [name for name in replaced if name in header or (name == GPUS[0] and takes_gres)]
    if "gres" in changes:
        merged = {**header, **dict.fromkeys(gone), **changes}
        return {name: text for name, text in merged.items() if text is not None}
    return sbatch_options.changed(header, {**dict.fromkeys(gone), **changes})


def _with_model(header: Options, name: str, text: str | None) -> str | None:
    """A bare count of GPUs keeps the model that the header names in another option."""
    if name not in GPUS or name in header or not (text and text.isdecimal()):
        return text
    asked = [f"gpu:{header[one]}" for one in GPUS if one in header]
    models = set(re.findall(r"\bgpu:([^:,]+):", ",".join([header.get("gres", ""), *asked])))
    return f"{models.pop()}:{text}" if len(models) == 1 else text


def _others(names: Iterable[str], given: set[str]) -> list[str]:
    return [name for name in names if name not in given] if given.intersection(names) else []
