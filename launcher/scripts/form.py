"""This form shows a script's header as fields, and reads what a person has changed in it.

Beside each option's field goes the header's value as it was shown. Only a field that differs from
that is a change, so the others follow the script when it is edited.
"""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from launcher.scripts import options
from launcher.scripts.options import GPUS, MEMORY, YES
from launcher.scripts.plan import FIXES, MAX_BYTES, Plan, ScriptRequest
from queues.files import paths
from queues.scheduler.sbatch.table import BY_NAME
from queues.scheduler.sbatch_options import Changes

Value = TypeVar("Value")

MAX_ARGUMENTS, MAX_ARGUMENTS_LENGTH = 1000, 100_000
_OPTION, _SHOWN = "option-", "shown-"
_NEVER_SHOWN = "\N{REPLACEMENT CHARACTER}"  # so that the field counts as changed
# Each has a label and an example. The first of each group has a field even if no header names it.
_LABELS = {
    "job-name": ("Name", "the script’s"),
    "partition": ("Partition", "the default"),
    "account": ("Account", "your default"),
    "qos": ("QOS", "your default"),
    "time": ("Time limit", "the default"),
    "nodes": ("Nodes", "1"),
    "ntasks": ("Tasks", "1"),
    "ntasks-per-node": ("Tasks per node", ""),
    "cpus-per-task": ("CPUs per task", "1"),
    "cpus-per-gpu": ("CPUs per GPU", ""),
    "mem": ("Memory per node", "the default"),
    "mem-per-cpu": ("Memory per CPU", ""),
    "mem-per-gpu": ("Memory per GPU", ""),
    "gpus-per-node": ("GPUs per node", "like 4 or h100:4"),
    "gpus": ("GPUs", ""),
    "gpus-per-task": ("GPUs per task", ""),
    "gres": ("GRES per node", "like gpu:4"),
    "constraint": ("Features", ""),
    "reservation": ("Reservation", ""),
    "exclusive": ("Whole nodes", ""),
    "exclude": ("Not on the nodes", ""),
    "array": ("Array", "like 1-10%4"),
    "dependency": ("Dependency", "like afterok:123"),
    "output": ("Output", "slurm-%j.out"),
    "error": ("Errors", ""),
}
_OTHER_LABELS = {"path": "Path", "script": "Text", "name": "File name", "folder": "Folder"}
_OTHER_LABELS |= {"arguments": "Arguments", "flags": "Other options"}
_GROUPS = (
    *(("job-name",), ("partition",), ("account",), ("qos",), ("time",), ("nodes",)),
    *(("ntasks", "ntasks-per-node"), ("cpus-per-task", "cpus-per-gpu"), MEMORY, (*GPUS, "gres")),
    *(("array",), ("dependency",), ("output",)),
)
_OF_A_SHELL = re.compile(
    r"""'[^']*'|\\.|"(?:\\.|[^"\\$`])*\""""  # These are quoted, and match no group.
    r"""|("(?:\\.|[^"\\$`])*[$`])|([$`*<>|;&]|\{(?=[^ }]*(?:,|\.\.)))"""
)
_QUOTED_OR_HOME = re.compile(r"""('[^']*'|"(?:\\.|[^"\\])*"|\\.)|(?<!\S)~(?=/|\s|$)|\$HOME\b""")


@dataclass(frozen=True)
class OptionField:
    option: str
    value: str
    shown: str  # the header's

    @property
    def label(self) -> str:
        return _label(self.option)

    @property
    def example(self) -> str:
        return _LABELS.get(self.option, ("", ""))[1]

    @property
    def is_switch(self) -> bool:
        return not options.takes_value(self.option) and self.value in ("", YES)


def _label(option: str) -> str:
    return _LABELS.get(option, (f"--{option}",))[0]


def typed_for(asked: ScriptRequest, home: str, release: str) -> dict[str, str]:
    """Returns what a person would have typed to ask for this."""
    is_usual = asked.path and asked.folder == posixpath.dirname(asked.path)
    typed = {
        "folder": "" if is_usual else paths.short(asked.folder, home),
        "arguments": shlex.join(asked.arguments),
        **{f"fix-{name}": YES for name in asked.fixes},
    }
    if asked.path:
        typed["path"] = paths.short(asked.path, home)
    else:
        typed |= {"script": asked.text.decode(errors="replace"), "name": asked.file_name}
    return with_changes(typed, asked.changes, release)


def with_changes(typed: Mapping[str, str], changes: Changes, release: str) -> dict[str, str]:
    """A change of the memory also undoes an earlier one that was of another kind."""
    changed = dict(typed)
    if any(changes.get(name) for name in MEMORY):
        changed = {k: text for k, text in typed.items() if k.removeprefix(_SHOWN) not in MEMORY}
    for name in (name for name in changes if name in BY_NAME):
        changed[_OPTION + name] = options.for_field(name, changes[name], release)
        changed[_SHOWN + name] = _NEVER_SHOWN
    return changed


def file_name(text: str) -> str:
    if "/" in text or text in (".", "..") or not text.isprintable() or len(text.encode()) > 100:
        raise ValueError("Give a file name of up to 100 characters, without a slash.")
    return text or "script.sh"


def checked_arguments(words: list[str]) -> list[str]:
    whole = "".join(words)
    if len(words) > MAX_ARGUMENTS or len(whole) > MAX_ARGUMENTS_LENGTH:
        raise ValueError(f"Give at most {MAX_ARGUMENTS:,}, of {MAX_ARGUMENTS_LENGTH:,} characters.")
    if re.search("[\0\ud800-\udfff]", whole):
        raise ValueError("One holds a character that a command cannot.")
    return words


def survives_a_browser(data: bytes) -> bool:
    """Says whether a text area would give these bytes back as they are."""
    return data.decode(errors="replace").encode() == data and not re.search(b"[\0\r]", data)


def script_bytes(text: str) -> bytes:
    """A carriage return within a line is the script's own, as in an expression for sed."""
    line_end = "\r\n" if "\n" in text else "\r"
    data = text.removeprefix("\N{BYTE ORDER MARK}").replace(line_end, "\n").encode(errors="replace")
    if len(data) > MAX_BYTES:
        raise ValueError("It is larger than 1 MiB. Put it on the cluster, and give its path.")
    return data


class ScriptForm:
    """Its fields depend on the script, which a worker has to read, so it is no form of Django's."""

    def __init__(self, typed: Mapping[str, str], home: str, release: str) -> None:
        self.typed, self.home, self.release = typed, home, release
        self.errors: dict[str, str] = {}
        self.is_pasted = "script" in typed

    @cached_property
    def asked(self) -> ScriptRequest:
        """A field with an error counts as not filled in."""
        path = "" if self.is_pasted else self._read("path", self._path, "")
        usual = posixpath.dirname(path) or self.home
        return ScriptRequest(
            path=path,
            text=self._read("script", script_bytes, b"", strip=False),
            name=self._read("name", file_name, "") if self.is_pasted else "",
            folder=self._read("folder", lambda text: self._path(text or usual), usual),
            arguments=self._read("arguments", self._arguments, []),
            changes=self._changes(),
            fixes=[name for name in FIXES if self.typed.get(f"fix-{name}")],
            ignores_folders=bool(self.typed.get("ignores_folders")),
        )

    def fields(self, plan: Plan | None) -> Iterator[OptionField]:
        """A field shows what will hold, also if it is another field's change that replaces it."""
        header = {} if plan is None or plan.is_heterogeneous else plan.header
        edited, release = self._edited(), self.release
        wanted = options.applied(header, self._changes_in_fields)
        merged = {name for name, text in self._changes_in_fields.items() if text} - wanted.keys()
        names = {*header, *self._shown} - merged - options.NOT_OF_THE_JOB
        if plan and not (plan.is_heterogeneous or plan.why_unreadable):
            names |= {group[0] for group in _GROUPS if names.isdisjoint(group)}
        order = [*_LABELS, *sorted(names - _LABELS.keys())]
        for name in sorted(names, key=order.index):
            shown, held = (
                options.for_field(name, one.get(name), release) for one in (header, wanted)
            )
            yield OptionField(name, edited.get(name, held), shown)

    def labelled_errors(self) -> list[tuple[str, str]]:
        return [
            (_OTHER_LABELS.get(name) or _label(name), text) for name, text in self.errors.items()
        ]

    def shows(self, fields: list[OptionField]) -> bool:
        """Says whether the browser already has these fields, with the header's present values."""
        return self._shown == {one.option: one.shown for one in fields}

    @cached_property
    def _shown(self) -> dict[str, str]:
        return {name: self.typed[_SHOWN + name] for name in BY_NAME if _SHOWN + name in self.typed}

    def _edited(self) -> dict[str, str]:
        texts = {name: self.typed.get(_OPTION + name, "") for name in self._shown}
        return {name: text for name, text in texts.items() if text != self._shown[name]}

    @cached_property
    def _changes_in_fields(self) -> dict[str, str | None]:
        changes = {}
        for name, text in self._edited().items():
            try:
                value = options.value_of(name, text.strip(), self.release, as_sbatch=False)
                changes[options.whole_name(name, self.release)] = value
            except ValueError as error:
                self.errors[name] = str(error)
        return changes

    def _changes(self) -> dict[str, str | None]:
        more = self._read("flags", self._flags, dict[str, str | None]())
        if twice := [name for name in more if self._changes_in_fields.get(name) is not None]:
            self.errors["flags"] = f"--{twice[0]} is also changed in its own field."
        return self._changes_in_fields | more

    def _flags(self, text: str) -> dict[str, str | None]:
        given = options.of_flags(text, self.release)
        return {
            name: value and options.value_of(name, value, self.release, as_sbatch=True)
            for name, value in given.items()
        }

    def _path(self, text: str) -> str:
        if not text:
            raise ValueError("Give the script’s path.")
        return paths.absolute(text, self.home)

    def _arguments(self, text: str) -> list[str]:
        """Of all that a shell would expand, only the home is known here."""
        home = shlex.quote(self.home)
        text = _QUOTED_OR_HOME.sub(lambda found: found[1] or home, text)
        words = checked_arguments(options.words(text))
        if sign := next(filter(None, map("".join, _OF_A_SHELL.findall(text))), ""):
            raise ValueError(
                f"No shell reads them, so {sign[-1]} has no meaning here. "
                "Write out what it stands for, or put it in single quotes to pass it as it is."
            )
        return words

    def _read(
        self, name: str, parse: Callable[[str], Value], blank: Value, *, strip: bool = True
    ) -> Value:
        text = self.typed.get(name, "")
        try:
            return parse(text.strip() if strip else text)
        except ValueError as error:
            self.errors[name] = str(error)
            return blank
