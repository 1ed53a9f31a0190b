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


def paths_of(plan: Plan, user: str) -> list[tuple[str, str]]:
    """Returns the paths that the job needs, each after its role."""
    found = [("folder", plan.asked.folder), ("chdir", plan.directory)]
    for name in ("output", "error", "input"):
        pattern = plan.options.get(name, "slurm-%j.out" if name == "output" else "")
        if not pattern or pattern.lower() == "none" or pattern.startswith(("/dev/", "/proc/")):
            continue
        # What else a pattern stands for is known only once the job exists.
        known, *rest = re.split(r"[%\\]", pattern.replace("%u", user).replace("%x", plan.job_name))
        if name != "input":
            found.append(("log folder", paths.joined(plan.directory, posixpath.dirname(known))))
        if not rest:
            role = "input" if name == "input" else "no file" if known.endswith("/") else "log"
            found.append((role, paths.joined(plan.directory, known)))
    return list(dict.fromkeys(found))


def of_paths(
    plan: Plan, named: Sequence[tuple[str, str]], found: Sequence[PathRecord]
) -> Iterator[Problem]:
    """Takes what `paths_of` returned, and what is at each of those paths."""
    if found[0].type != "folder":
        yield Problem(f"There is no folder {named[0][1]} to run it in. {found[0].error}".strip())
    elif found[1].type != "folder":
        yield Problem(f"There is no folder {named[1][1]}, which --chdir names.", is_of_folder=True)
    else:
        problems = (_of_path(plan, *one, about) for one, about in zip(named, found, strict=True))
        yield from dict.fromkeys(filter(None, problems))


def _of_path(plan: Plan, role: str, path: str, about: PathRecord) -> Problem | None:
    hint = " Slurm expands neither ~ nor $ there." if re.search("/~|[$]", path) else ""

    def fails(text: str) -> Problem:
        return Problem(f"{text}, so the job will fail.{hint}", is_of_folder=True)

    if role == "input":
        return fails(f"Its input {path} does not exist") if about.type == "missing" else None
    if role == "no file" or (role == "log" and about.type == "folder"):
        return Problem(f"Its output goes to the folder {path}. Give a file’s name.")
    if role == "log":
        is_locked = about.type == "file" and not about.is_writable
        return fails(f"You cannot write to its output {path}") if is_locked else None
    if role != "log folder":
        return None
    if not about.is_writable or about.type not in ("folder", "missing"):
        how = "write to" if about.type == "folder" else "make"
        return fails(f"Its output goes to {path}, which you cannot {how}")
    if about.type == "folder":
        return None
    if plan.release >= _MAKES_FOLDERS_FROM:
        text = f"Its output folder {path} does not exist yet. Slurm will make it."
        return Problem(text + hint, is_remark=True)
    text = f"Its output folder {path} does not exist, so the job will fail without a log.{hint}"
    return Problem(text, OUTPUT_FOLDER, "Make the folder first", is_of_folder=True, folder=path)
