"""This module finds what would certainly make a script fail, before it is submitted."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from launcher.scripts.plan import LINE_ENDS, OUTPUT_FOLDER, SHEBANG, Plan, has_foreign_line_ends
from queues.files import paths
from queues.files.questions import Opened
from queues.scheduler.files import PathRecord

_MAKES_FOLDERS_FROM = "23.02"  # the release of Slurm


@dataclass(frozen=True)
class Problem:
    text: str
    fix: str = ""  # one of FIXES
    offer: str = ""  # what that does
    is_of_folder: bool = False
    is_remark: bool = False  # the job runs all the same
    folder: str = ""  # that the fix makes

    def stops(self, plan: Plan) -> bool:
        is_ignored = self.is_of_folder and plan.asked.ignores_folders
        return not (self.is_remark or is_ignored or self.fix in plan.asked.fixes)


def why_no_script(opened: Opened, path: str) -> str:
    if opened.about.type == "missing":
        return f"There is no file {path}. {opened.about.error}".strip()
    if opened.chunk is None:
        return f"{path} is {'a folder' if opened.folder else 'not a regular file'}, not a script."
    return ""


def of_script(plan: Plan, cluster_name: str) -> Iterator[Problem]:
    """`cluster_name` is Slurm's own name for the cluster."""
    data = plan.data
    if not data.strip():
        yield Problem("The script is empty.")
        return
    if b"\0" in data:
        yield Problem("It holds null characters, so it is a program or is saved as UTF-16.")
        return
    if has_foreign_line_ends(data):
        text = "It has Windows line ends (CRLF), which sbatch refuses."
        text = text if b"\n" in data else "Its lines end in carriage returns, so it is one line."
        yield Problem(text, LINE_ENDS, "Submit a copy with Unix line ends")
    if not data.startswith(b"#!"):
        if data.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"#!"):
            text = "A byte order mark or white space stands before its #!, so sbatch refuses it."
            yield Problem(text, SHEBANG, "Submit a copy without that")
        else:
            text = "Its first line does not start with #!, so sbatch refuses it."
            yield Problem(text, SHEBANG, "Submit a copy that starts with #!/bin/bash")
    if (named := plan.options.get("clusters", cluster_name)).lower() != cluster_name:
        yield Problem(f"Its header sends it elsewhere, with --clusters={named[:60]}.")
    if "test-only" in plan.options:
        yield Problem("Its header has --test-only, with which sbatch submits nothing.")
    try:
        _ = plan.copy
    except ValueError as error:
        yield Problem(str(error))
    if warning := plan.pasted.warning:
        yield Problem(warning, is_remark=True)


def folders(plan: Plan, user: str) -> list[str]:
    """Returns where sbatch runs, where the job starts, and then where its output goes."""
    found = []
    for name in ("output", "error"):
        pattern = plan.options.get(name, "")
        if pattern.lower() in ("/dev/null", "none") or (name == "error" and not pattern):
            continue
        filled = pattern.replace("%u", user).replace("%x", plan.job_name)
        # What else a pattern stands for is known only once the job exists.
        folder = posixpath.dirname(re.split(r"[%\\]", filled)[0])
        found.append(paths.joined(plan.directory, folder))
    return [plan.asked.folder, plan.directory, *dict.fromkeys(found)]


def of_folders(plan: Plan, named: Sequence[str], found: Sequence[PathRecord]) -> Iterator[Problem]:
    """Takes what `folders` returned, and what is at each of those paths."""
    if found[0].type != "folder":
        yield Problem(f"There is no folder {named[0]} to run it in. {found[0].error}".strip())
        return
    if found[1].type != "folder":
        yield Problem(f"There is no folder {named[1]}, which --chdir names.", is_of_folder=True)
        return
    for folder, about in zip(named[2:], found[2:], strict=True):
        hint = " Slurm expands neither ~ nor $ there." if re.search("/~|[$]", folder) else ""
        if not about.is_writable or about.type not in ("folder", "missing"):
            how = "write to" if about.type == "folder" else "make"
            text = f"Its output goes to {folder}, which you cannot {how}, so the job will fail."
            yield Problem(text + hint, is_of_folder=True)
        elif about.type == "missing" and plan.release >= _MAKES_FOLDERS_FROM:
            text = f"Its output folder {folder} does not exist yet. Slurm will make it."
            yield Problem(text + hint, is_remark=True)
        elif about.type == "missing":
            text = f"Its output folder {folder} does not exist, so the job will fail without a log."
            offer = "Make the folder first"
            yield Problem(text + hint, OUTPUT_FOLDER, offer, is_of_folder=True, folder=folder)
