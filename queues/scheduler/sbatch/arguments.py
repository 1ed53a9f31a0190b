"""This module splits a directive into words as sbatch does, and words into options as getopt."""

import re
from collections.abc import Iterator, Sequence

from queues.scheduler.sbatch.table import BY_NAME, RELEASES, Option

MAX_OPTIONS = 200
SEPARATORS = ("hetjob", "packjob")
_WORD = re.compile(r"""\s*((?:\\.?|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s"'#\\])*)""", re.ASCII)
_QUOTED = re.compile(r"""\\(.?)|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'""")


def words(directive: str) -> Iterator[str]:
    """Unlike in a shell, a # starts a comment even within a word, and an empty word ends a line."""
    for found in _WORD.finditer(directive):
        if directive.startswith(("'", '"'), found.end()):
            raise ValueError(f"A quote is left open in: {directive.strip()[:60]}")
        if found[1].startswith(":"):
            raise ValueError("In a script, the line #SBATCH hetjob parts a job, and not a colon.")
        word = _QUOTED.sub(lambda one: one[1] or re.sub(r"\\(.)", r"\1", one[0][1:-1]), found[1])
        if not word or found[1].lower() in SEPARATORS:
            return
        yield word


def quote(word: str) -> str:
    """Writes a word so that `words` reads it back."""
    name, equals, value = word.partition("=")
    escaped = re.sub(r'["\\]', r"\\\g<0>", value)
    return f'{name}{equals}"{escaped}"' if re.search(r"""[\s"'#\\]""", value) else word


def getopt(
    argv: Sequence[str], known: Sequence[Option]
) -> tuple[list[tuple[str, str]], Sequence[str]]:
    """Returns each option's whole name with its value, and the words from the first other one."""
    found, at = [], 0
    while at < len(argv) and argv[at].startswith("-") and argv[at] != "-":
        word, at = argv[at], at + 1
        if word == "--":
            break
        for option, value in _long(word, known) if word[1] == "-" else _short(word, known):
            if value is None and option.takes == "=":
                if at == len(argv):
                    raise ValueError(f"{word[:40]} needs a value.")
                value, at = argv[at], at + 1
            found.append((option.name, value or ""))
            if len(found) > MAX_OPTIONS:
                raise ValueError(f"That is more than {MAX_OPTIONS} options.")
    return found, argv[at:]


def _long(word: str, known: Sequence[Option]) -> Iterator[tuple[Option, str | None]]:
    name, equals, value = word[2:].partition("=")
    alike = [one for one in known if one.name.startswith(name)]
    if not alike and (newer := BY_NAME.get(name)) and (newer.since or newer.until):
        when = f"came with {newer.since}" if newer.since else f"went with {newer.until}"
        raise ValueError(f"This sbatch has no --{name}, which {when}.")
    if not alike:
        raise ValueError(
            f"sbatch {RELEASES[0]} to {RELEASES[-1]} has no option --{name[:40]}. "
            "If a plugin of your site adds it, leave it out here."
        )
    option, *others = [one for one in alike if one.name == name] or alike
    if others:
        names = ", ".join(f"--{one.name}" for one in alike[:6])
        raise ValueError(f"--{name} is short for more than one option: {names}.")
    if equals and not option.takes:
        raise ValueError(f"--{option.name} takes no value.")
    yield option, value if equals else None


def _short(word: str, known: Sequence[Option]) -> Iterator[tuple[Option, str | None]]:
    for at, letter in enumerate(word[1:], 2):
        option = next((one for one in known if one.letter == letter), None)
        if option is None:
            raise ValueError(f"sbatch has no option -{letter}, as in {word[:40]}.")
        yield option, (word[at:] or None) if option.takes else None
        if option.takes:
            return
