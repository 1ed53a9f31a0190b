"""This module reads the command line that Slurm keeps of a job, which has lost its quotes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from launcher.scripts import options
from queues.scheduler.sbatch import arguments
from queues.scheduler.sbatch.precedence import ALIASES, Options

_MOST_SPACES_IN_VALUES, _MOST_SPACES_IN_A_PATH = 8, 3
_WRAPPED = re.compile(r"#!/bin/sh\n# This script was created by sbatch --wrap.\n\n(.*)\n", re.S)


@dataclass(frozen=True)
class Reading:
    options: Options
    script: str = ""  # blank if it came on standard input or from --wrap
    arguments: tuple[str, ...] = ()


def is_of_sbatch(line: str) -> bool:
    return not re.match(r"(\S*/)?(srun|salloc)( |$)", line)


def is_wrapped(script: bytes) -> bool:
    return bool(_WRAPPED.fullmatch(script.decode(errors="replace")))


def readings(line: str, script: bytes, release: str) -> Iterator[Reading]:
    """Yields what the line could have been, with the fewest quoted spaces first."""
    if wrapped := _WRAPPED.fullmatch(script.decode(errors="replace")):
        line = re.sub(rf" --wr[ap]*[ =]{re.escape(wrapped[1])}(?= |$)", "", line, count=1)
    words = line.split(" ")[1:]
    for _ in range(_MOST_SPACES_IN_VALUES + 1):
        try:
            found, rest = arguments.getopt(words, options.known(release))
        except ValueError:
            return
        given = {ALIASES.get(name, name): text for name, text in found}
        if "wrap" in given or ":" in rest[:1]:
            return
        if not rest:
            yield Reading(given)
        for count in range(1, min(len(rest), _MOST_SPACES_IN_A_PATH + 1) + 1):
            yield Reading(given, " ".join(rest[:count]), tuple(rest[count:]))
        if not (rest and found and found[-1][1]):
            return
        at = len(words) - len(rest)
        words = [*words[: at - 1], f"{words[at - 1]} {rest[0]}", *rest[1:]]
