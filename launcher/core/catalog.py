"""This module loads the built-in templates and those in the instance's template folder."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from launcher.core import template
from launcher.core.template import Template, TemplateError
from queues import text_files

BUILT_IN = template.COMMON.parent
MAX_BYTES = 1 << 20  # of one folder


@dataclass(frozen=True)
class Catalog:
    templates: dict[str, Template]
    faults: dict[Path, str]


def load(own: Path) -> Catalog:
    """Loads all templates. One in `own` replaces a built-in one of the same name."""
    catalog = Catalog({}, {})
    for folder in (*_entries(BUILT_IN), *_entries(own)):
        if folder.is_dir():
            try:
                catalog.templates[folder.name] = read(folder)
            except TemplateError as error:
                catalog.templates.pop(folder.name, None)
                catalog.faults[folder] = str(error)
    return catalog


def read(folder: Path) -> Template:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", folder.name):
        raise TemplateError("Its name may hold only letters, digits, - and _, and at most 40.")
    files, room = {}, MAX_BYTES
    for file in _files(folder):
        name = file.relative_to(folder).as_posix()
        try:
            if (room := room - file.stat().st_size) < 0:
                raise TemplateError(f"It is larger than {MAX_BYTES >> 20} MiB.")
            files[name] = text_files.decode(file.read_bytes())
        except OSError as error:
            raise TemplateError(f"{name} cannot be read: {error.strerror}.") from error
        except UnicodeError as error:
            raise TemplateError(f"{name} is not text. Save it as UTF-8.") from error
        if "\0" in files[name]:
            raise TemplateError(f"{name} is not text. Save it as UTF-8.")
    return template.build(folder.name, files)


def _files(folder: Path) -> Iterator[Path]:
    for entry in _entries(folder):
        if entry.is_dir() and not entry.is_symlink():
            yield from _files(entry)
        elif entry.is_file():
            yield entry


def _entries(folder: Path) -> list[Path]:
    """Lists a folder, leaving out what editors, git and Python put there."""
    found = sorted(folder.glob("[!.]*"))
    return [one for one in found if one.name != "__pycache__" and not one.name.endswith("~")]
