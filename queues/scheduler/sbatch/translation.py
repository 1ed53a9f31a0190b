"""This module translates #PBS and #BSUB lines into sbatch's options, as sbatch does."""

import re
from collections.abc import Iterator, Mapping, Sequence

from queues.scheduler.sbatch import arguments
from queues.scheduler.sbatch.table import Option

Pairs = Iterator[tuple[str, str]]

_BSUB = {"c": "chdir", "e": "error", "J": "job-name", "m": "nodelist", "M": "mem-per-cpu"}
_BSUB |= {"n": "ntasks", "o": "output", "q": "partition", "W": "time", "x": "exclusive"}
_PBS = {"a": "begin", "A": "account", "d": "chdir", "e": "error", "h": "hold", "J": "array"}
_PBS |= {"M": "mail-user", "N": "job-name", "o": "output", "p": "nice", "q": "partition"}
_PBS |= {"t": "array", "v": "export", "w": "chdir"}
_MAIL = {"b": "BEGIN", "e": "END", "a": "FAIL"}
_RESOURCES = {"cput": "time", "pcput": "time", "walltime": "time", "file": "tmp", "mem": "mem"}
_RESOURCES |= {"nice": "nice", "select": "nodes", "ncpus": "mincpus", "mpiprocs": "ntasks-per-node"}
# sbatch skips a character at a time until it meets a name that it knows. That is how it finds no
# GPU in "ngpus=2", and how a value runs on to the end of "mem=4gb:ncpus=2".
_RESOURCE = re.compile(
    r"(?i:(select|ncpus|mpiprocs))=([^:]*)|(?i:(naccelerators))=([^,]*)|(?i:(accelerator))=(\w*)"
    r"|(arch|p?cput|file|host|p?v?mem|nice|nodes|opsys|other|proc|software|walltime)=([^,]*)"
)


def options(directives: Sequence[str], earlier: Mapping[str, str]) -> Pairs:
    """If a script has both kinds of line, only #BSUB counts."""
    for mark, translate in (("#BSUB", _bsub), ("#PBS", _pbs)):
        if lines := [line.removeprefix(mark) for line in directives if line.startswith(mark)]:
            try:
                yield from translate([w for line in lines for w in arguments.words(line)], earlier)
            except ValueError as error:
                raise ValueError(f"sbatch reads {mark} lines too. {error}") from error
            return


def _letters(argv: list[str], with_value: str, without: str) -> list[tuple[str, str]]:
    known = [Option(one, one, "=" if one in with_value else "") for one in with_value + without]
    found, rest = arguments.getopt(argv, known)
    if rest:
        raise ValueError(f"It cannot read {rest[0][:40]!r} there.")
    return found


def _bsub(argv: list[str], _: Mapping[str, str]) -> Pairs:
    argv = ["-c" if word == "-cwd" else word for word in argv]
    for letter, value in _letters(argv, "ceJmMnoqW", "x"):
        changed = {
            "m": value.replace(" ", ","),
            "M": value + "K" * value[-1:].isdigit(),
            "n": value.split(",", 1)[-1],
        }
        yield _BSUB[letter], changed.get(letter, value)


def _pbs(argv: list[str], earlier: Mapping[str, str]) -> Pairs:
    for letter, value in _letters(argv, "aAcCdejJklmMNopqrStuvWw", "hIVz"):
        if letter in _PBS:
            yield _PBS[letter], value
        elif letter == "l":
            yield from _resources(value, earlier)
        elif letter == "m":
            kinds = [kind for one, kind in _MAIL.items() if one in value.lower()]
            yield "mail-type", "NONE" if "n" in value.lower() else ",".join(kinds)
        elif letter == "W" and value.lower().startswith("depend="):
            yield "dependency", value[7:]


def _resources(text: str, earlier: Mapping[str, str]) -> Pairs:
    found = {}
    for match in _RESOURCE.finditer(text):
        name, value = (part for part in match.groups() if part is not None)
        found[name := name.lower()] = value
        if name in _RESOURCES:
            yield _RESOURCES[name], re.sub("[bB]$", "", value) if name in ("file", "mem") else value
        elif name == "nodes":
            yield from _nodes(value)
        elif name == "proc":
            yield "constraint", ",".join(filter(None, (value, earlier.get("constraint"))))
    if found.keys() >= {"select", "ncpus", "mpiprocs"}:
        cpus, tasks = int(found["ncpus"]), int(found["mpiprocs"])
        if cpus > tasks:
            yield "cpus-per-task", str(cpus // tasks)
    if gpus := found.get("naccelerators") or "1" * (found.get("accelerator", "").lower() == "true"):
        yield "gres", ",".join(filter(None, (earlier.get("gres"), f"gpu:{gpus}")))


def _nodes(text: str) -> Pairs:
    """Reads `2:ppn=8:gpus=1`. sbatch takes any other word there for a node's name."""
    nodes, per_node, names = 0, 0, []
    for part in re.split("[:+]", text):
        if part.startswith("gpus="):
            yield "gpus-per-node", part[5:]
        elif found := re.match("(ppn=)?([0-9]{1,9})", part):
            nodes += 0 if found[1] else int(found[2])
            per_node += int(found[2]) if found[1] else 0
        elif part:
            names.append(part)
    translated = {"nodes": nodes, "ntasks": per_node * (nodes or 1), "nodelist": ",".join(names)}
    yield from ((name, str(value)) for name, value in translated.items() if value)
