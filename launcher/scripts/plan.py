"""This module works out the call of sbatch for a script and a person's changes to its options.

A change goes as a flag. Where no flag can undo a directive, a changed copy of the script goes.
"""

import posixpath
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from launcher.scripts import options
from queues.files import paths
from queues.scheduler import sbatch_flags, sbatch_options
from queues.scheduler.sbatch import arguments, pasted, precedence
from queues.scheduler.sbatch.pasted import Pasted
from queues.scheduler.sbatch.precedence import ALIASES, Options
from queues.scheduler.sbatch_options import Request

MAX_BYTES = 1 << 20  # of a script that is pasted or copied; of a larger file, this much is read
LINE_ENDS, SHEBANG, OUTPUT_FOLDER = FIXES = ("line_ends", "shebang", "output_folder")
# These would keep sbatch from telling the job's id, and change nothing about the job.
_ALWAYS_DROPPED = ("wait", "quiet")


@dataclass(frozen=True, kw_only=True)
class ScriptRequest:
    """This is what a person asks to submit: a file on the cluster, or else a text."""

    path: str = ""
    text: bytes = b""
    name: str = ""  # of a text, as if it were a file's
    folder: str
    arguments: Sequence[str] = ()
    changes: Mapping[str, str | None] = field(default_factory=dict)  # None takes an option away
    fixes: Collection[str] = ()
    ignores_folders: bool = False  # the nodes may have a folder that the login host lacks

    @property
    def file_name(self) -> str:
        return posixpath.basename(self.path) or self.name or "script.sh"


@dataclass(frozen=True)
class Plan:
    asked: ScriptRequest
    data: bytes  # the script as it is now
    release: str
    is_whole: bool = True

    @cached_property
    def pasted(self) -> Pasted:
        """Reads the script as it is once it has been fixed, since sbatch takes it only then."""
        return pasted.of_file(_fixed(self.data, FIXES).decode(errors="replace"))

    @cached_property
    def _read(self) -> tuple[list[Options], str]:
        try:
            return precedence.parts(self.pasted, self.release), ""
        except ValueError as error:
            return [{}], str(error)

    @property
    def why_unreadable(self) -> str:
        """A site's plugin can add options that we do not know, so only sbatch refuses a header."""
        return self._read[1]

    @property
    def is_heterogeneous(self) -> bool:
        return len(self._read[0]) > 1

    @property
    def header(self) -> Options:
        return self._read[0][0]

    @cached_property
    def options(self) -> Options:
        """Returns the options that the job will have."""
        wanted = options.applied(self.header, self.asked.changes)
        return {name: text for name, text in wanted.items() if name not in _ALWAYS_DROPPED}

    @property
    def flags(self) -> list[str]:
        """A change is sent even if the header agrees, so that no SBATCH_ variable overrides it."""
        changed = self.options.items() - self.header.items()
        given = self.asked.changes.keys() | dict(changed).keys()
        return sbatch_flags.words({k: text for k, text in self.options.items() if k in given})

    @property
    def dropped(self) -> list[str]:
        return [name for name in self.header if name not in self.options]

    @cached_property
    def copy(self) -> bytes | None:
        """Returns what goes in place of the file, if anything. Raises ValueError if nothing can."""
        if self.why_unreadable and None in self.asked.changes.values():
            raise ValueError(f"No option can be taken out of this header. {self.why_unreadable}")
        data = _fixed(self.data, self.asked.fixes)
        data = _without(data, self.dropped, self.release) if self.dropped else data
        if self.asked.path and data == self.data and not self.dropped:
            return None
        if not self.is_whole:
            raise ValueError("That needs a changed copy, and the script is larger than 1 MiB.")
        copied = Plan(self.asked, data, self.release)
        if left := [name for name in self.dropped if name in copied.header]:
            raise ValueError(f"--{left[0]} cannot be taken out of its header. Edit the script.")
        if copied.why_unreadable != self.why_unreadable:
            raise ValueError("Its header cannot be changed in this way. Edit the script.")
        return data

    @property
    def request(self) -> Request:
        """Returns what Fit is asked. Raises ValueError if sbatch may refuse or we cannot tell."""
        copy = self.copy or self.data
        directives = Plan(self.asked, copy, self.release).pasted.directives
        return sbatch_options.of_pasted(Pasted(directives, tuple(self.flags)), self.release, {})

    @property
    def job_name(self) -> str:
        return self.options.get("job-name") or self.asked.file_name

    @property
    def directory(self) -> str:
        """Returns where the job starts."""
        return paths.joined(self.asked.folder, self.options.get("chdir", ""))

    @property
    def command(self) -> str:
        asked = self.asked
        script = asked.path.removeprefix(f"{asked.folder}/") or asked.file_name
        return shlex.join(["sbatch", *self.flags, script, *asked.arguments])


def _fixed(data: bytes, fixes: Collection[str]) -> bytes:
    if LINE_ENDS in fixes and has_foreign_line_ends(data):
        data = re.sub(rb"\r+\n", b"\n", data) if b"\n" in data else data.replace(b"\r", b"\n")
    if SHEBANG in fixes and not data.startswith(b"#!"):
        data = data.removeprefix(b"\xef\xbb\xbf")
        data = data.lstrip() if data.lstrip().startswith(b"#!") else b"#!/bin/bash\n" + data
    return data


def has_foreign_line_ends(data: bytes) -> bool:
    return b"\r\n" in data or (b"\r" in data and b"\n" not in data)


def _without(data: bytes, names: Collection[str], release: str) -> bytes:
    """Takes options out of their lines. Every line keeps its number, which error messages name."""
    lines = data.decode(errors="surrogateescape").split("\n")
    for at, line in enumerate(pasted.header_of(lines)):
        if found := re.match("#(SBATCH|SLURM)(.*)", line):
            given, _ = arguments.getopt([*arguments.words(found[2])], options.known(release))
            kept = {name: text for name, text in given if ALIASES.get(name, name) not in names}
            if len(kept) < len(dict(given)):
                flags = map(arguments.quote, sbatch_flags.words(kept))
                lines[at] = " ".join(["#SBATCH", *flags]) if kept else f"#{line}"
    return "\n".join(lines).encode(errors="surrogateescape")
