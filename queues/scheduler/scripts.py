"""These records describe a person's own batch script, on its way to Slurm and back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True, kw_only=True)
class SbatchCall:
    """A call stands for `cd folder; sbatch flags path arguments`, run in a fresh login."""

    home: str
    folder: str
    path: str  # of a copy, only the last part counts: it is the job's default name
    copy: bytes | None = None  # what to submit in place of the file, which need not exist
    flags: Sequence[str] = ()
    arguments: Sequence[str] = ()
    new_folders: Sequence[str] = ()  # to be made first


@dataclass(frozen=True, slots=True, kw_only=True)
class JobScriptRecord:
    """This record holds what Slurm kept of a job's submission. A blank field is unknown."""

    script: bytes = b""
    kept_by: Literal["controller", "accounting", ""] = ""
    submit_line: str = ""  # its words, joined by spaces without any quotes
    command: str = ""  # the script's absolute path; some releases add its arguments


def starts_like_a_script(data: bytes) -> bool:
    return b"#!" in data[:20] or b"#SBATCH" in data[:2000]
