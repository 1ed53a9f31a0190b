"""This module finds the command line and the script's directives in what a person has pasted."""

import itertools
import re
import shlex
import textwrap
from dataclasses import dataclass

MAX_CHARACTERS = 64 << 10
_PROMPT = r"(?:\[[^]]*\] ?|[\w.@:~/-]*)\$ "
_LEAD_IN = re.compile(r"cd [^;&]+(?:&&|;) *|(?!SBATCH_)\w+=[^\s$]* +")
_CAPTURED = re.compile(r'\w+="?\$\((.*)\)"?')
_DASH = re.compile(r"(?<!\S)[–—]-?(?=\w)")
_OF_OTHERS = ("#PBS", "#BSUB")


@dataclass(frozen=True, slots=True)
class Pasted:
    directives: tuple[str, ...] = ()  # the lines that sbatch would look at
    command: tuple[str, ...] = ()  # the words after the program's name
    program: str = "sbatch"
    is_mended: bool = False  # whether a directive had a typographic dash or space
    ignored: tuple[str, ...] = ()  # #SBATCH lines that are indented, or come after a command

    @property
    def warning(self) -> str:
        if self.is_mended:
            return "sbatch refuses a typographic dash or space in a directive. It was corrected."
        if not (lines := self.ignored):
            return ""
        more = f" and {len(lines) - 1} more" if lines[1:] else ""
        return (
            f"sbatch ignores “{lines[0].strip()[:60]}”{more}. "
            "A directive must start its line, and come before the first command."
        )


def parse(text: str) -> Pasted:
    """A command counts if it comes before the script, or after a prompt.

    After #SBATCH lines that are no whole script, it also counts if it is the first thing there.
    """
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"That is more than {MAX_CHARACTERS >> 10} KiB. Paste its #SBATCH lines.")
    lines = re.split("\r\n|\r|\n", text.lstrip("\ufeff"))
    starts = (at for at, line in enumerate(lines) if re.match(r"\s*#(!|SBATCH|PBS|BSUB)", line))
    start = next(starts, len(lines))
    # In a here-document, a prompt is only text.
    plain = itertools.takewhile(lambda at: "<<" not in lines[at], range(start, len(lines)))
    prompts = (at for at in plain if re.match(_PROMPT, lines[at]))
    end = next(prompts, len(lines))
    script = textwrap.dedent("\n".join(lines[start:end])).split("\n")
    header = header_of(script)
    body, is_whole = script[len(header) :], script[0].lstrip().startswith("#!")
    is_command = not is_whole and re.match(r"\s*(\S*/)?sbatch\s", "".join(body[:1]))
    around = [*lines[:start], *(_joined(body)[:1] if is_command else ()), *lines[end:]]
    found = _directives(script)
    # A whole script is taken as the file that sbatch will get, typographic dashes and all.
    directives = tuple(found if is_whole else map(_mended, found))
    # A script's own srun is a step within the job, and not the job.
    program, command = _command(around, "sbatch" if directives else "sbatch|srun|salloc")
    if not (is_whole or directives or command):
        raise ValueError("It holds no option. Paste an sbatch line, or a script's #SBATCH lines.")
    return Pasted(directives, command, program, list(directives) != found, _ignored(script))


def of_file(text: str) -> Pasted:
    """Parses the text as a script file, without looking for a command line in it."""
    script = text.split("\n")
    return Pasted(tuple(_directives(script)), ignored=_ignored(script))


def header_of(script: list[str]) -> list[str]:
    """Returns the lines before the first command."""
    return list(itertools.takewhile(lambda line: line.strip()[:1] in ("", "#"), script))


def _directives(script: list[str]) -> list[str]:
    own = [line for line in header_of(script) if line.startswith(("#SBATCH", "#SLURM"))]
    return own + _of_others(script)


def _ignored(script: list[str]) -> tuple[str, ...]:
    header = header_of(script)
    late = itertools.takewhile(lambda line: "<<" not in line, script[len(header) :])
    skipped = (*(line for line in header if line[:1].isspace()), *late)
    return tuple(line for line in skipped if line.lstrip().startswith("#SBATCH"))


def _of_others(script: list[str]) -> list[str]:
    """Returns the #PBS and #BSUB lines.

    sbatch looks for them in the script's body too, until it has passed 100 lines that are not
    comments.
    """
    passed = itertools.accumulate(not line.startswith("#") for line in script)
    pairs = zip(script, passed, strict=True)
    return [line for line, count in pairs if count <= 100 and line.startswith(_OF_OTHERS)]


def _mended(line: str) -> str:
    return _DASH.sub("--", line.replace("\xa0", " "))


def _joined(lines: list[str]) -> list[str]:
    commands = "\n".join(line for line in lines if not line.lstrip().startswith("#"))
    return re.sub(r"\\[ \t]*\n", " ", commands).split("\n")


def _bare(line: str) -> str:
    """Takes a command out of a line like `cd run && A=1 sbatch` or `id=$(sbatch)`."""
    at = 0
    while lead_in := _LEAD_IN.match(line, at):
        at = lead_in.end()
    captured = _CAPTURED.fullmatch(line, at)
    return captured[1] if captured else line[at:]


def _command(lines: list[str], programs: str) -> tuple[str, tuple[str, ...]]:
    """Returns the first command among the lines. Bare options may take several lines."""
    words: list[str] = []
    for line in map(_mended, _joined(lines)):
        start = rf"(?:{_PROMPT})?(?:(?:\S*/)?({programs})\s|(?='?-))(.*)"
        if found := re.match(start, _bare(line.strip())):
            try:
                words += shlex.split(found[2], comments=True)
            except ValueError as error:
                raise ValueError(f"A quote is left open in: {found[2][:60]}") from error
            if found[1]:
                return found[1], tuple(words)
    return "sbatch", tuple(words)
