"""This module works out which options hold for each part of a job.

#PBS and #BSUB lines replace #SBATCH lines, and the command line replaces both. An option replaces
only an earlier one of its own name, so --gpus-per-node does not replace --gres.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from queues.scheduler.sbatch import arguments, table, translation, values
from queues.scheduler.sbatch.pasted import Pasted

Options = dict[str, str]  # by whole name, in the order in which they were last given

MAX_PARTS = 16
ALIASES = {"cluster": "clusters", "tasks-per-node": "ntasks-per-node"}
ALIASES |= {"ntasks-per-tres": "ntasks-per-gpu"}
_OF_SRUN = {option.name for option in table.SRUN_AND_SALLOC}


def parts(pasted: Pasted, release: str) -> list[Options]:
    """Returns the options of each component. Only a heterogeneous job has more than one."""
    known = (*table.of_release(release), *table.PLUGINS)
    more = table.SRUN_AND_SALLOC if pasted.program != "sbatch" else ()
    scripts = [_of_script(words, known) for words in _script_parts(pasted.directives, release)]
    commands = list(_of_command(pasted.command, (*known, *more)))
    if max(len(scripts), len(commands)) > MAX_PARTS:
        raise ValueError(f"That job has more than {MAX_PARTS} parts.")
    found: list[Options] = []
    # The command's last part also holds for any further parts of the script.
    for script, command in itertools.zip_longest(scripts, commands):
        earlier = found[-1] if found else {}
        options = {name: text for name, text in earlier.items() if table.BY_NAME[name].carries_over}
        if any(name.startswith("mem-per") for name, _ in script or ()):
            options.pop("mem", None)
        command = commands[-1] if command is None else command
        _update(options, script or (), release)
        if "ignore-pbs" not in options:
            _update(options, translation.options(pasted.directives, options), release)
        _update(options, command, release)
        found.append(options)
    return found


def _update(options: Options, given: Iterable[tuple[str, str]], release: str) -> None:
    """Applies the given options in order, checking each value.

    sbatch refuses most bad values even if a later one replaces them.
    """
    for spelled, text in given:
        if (name := ALIASES.get(spelled, spelled)) not in values.CHECKED_LAST:
            values.read(name, text, release)
        options.pop(name, None)
        if name not in _OF_SRUN:
            options[name] = text


def _script_parts(directives: Sequence[str], release: str) -> list[list[str]]:
    found: list[list[str]] = [[]]
    for line in directives:
        if line.startswith(("#SBATCH", "#SLURM")):
            rest = line.removeprefix("#SBATCH").removeprefix("#SLURM")
            if release < "24.05":  # a backslash did not yet keep a space within a word
                rest = rest.replace("\\ ", " ")
            if "".join(rest.lower().split()[:1]) in arguments.SEPARATORS:
                found.append([])
            found[-1] += arguments.words(rest)
    return found


def _of_script(words: list[str], known: Sequence[table.Option]) -> list[tuple[str, str]]:
    found, rest = arguments.getopt(words, known)
    if rest:
        hint = "A value with a space in it needs quotes, and no space may stand beside an =."
        if rest[0].startswith(("–", "—", "\xa0")):
            hint = "It starts with a typographic dash or space. Type it again, with --."
        raise ValueError(f"Invalid directive: {rest[0][:40]!r} is no option. {hint}")
    return found


def _of_command(
    words: Sequence[str], known: Sequence[table.Option]
) -> Iterator[list[tuple[str, str]]]:
    """Yields the command line's options for each component.

    The first word that is not an option is the script, and the words after it are its arguments.
    """
    for _ in range(MAX_PARTS + 1):
        found, rest = arguments.getopt(words, known)
        yield found
        if ":" not in rest[:1]:
            return
        words = rest[1:]
