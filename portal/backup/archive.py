"""This module packs and unpacks a backup, a .tar.gz of `rows.sqlite3` and `home/`."""

import contextlib
import os
import shutil
import sqlite3
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from django.core.management import CommandError

from portal.config.home import SECRETS, Home
from queues import text_files, toml

ROWS, HOME = "rows.sqlite3", "home"
REVOKED = "revoked"  # This folder is not backed up, since it has to outlive a restore.


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for one in value.values() if isinstance(value, dict) else ():
        yield from _texts_in(one)


def _files_of(home: Home) -> list[Path]:
    """Lists the home's secrets, templates, suites and configuration, and the files it names."""
    found = {home.config_file, *(home.path / name for name in SECRETS)}
    found.update((home.path / "cluster-names").glob("*"))
    found.update(home.suite_folder.glob("*"))
    for folder in home.template_folder.glob("*"):  # each may be a link
        found.update(folder.rglob("*"))
    if home.config_file.exists():
        named = _texts_in(toml.load(text_files.decode(home.config_file.read_bytes())))
        paths = (home.path / os.path.expanduser(text.strip()) for text in named)  # noqa: PTH111
        found.update(Path(os.path.normpath(path)) for path in paths)
    is_file = os.path.isfile  # Unlike Path.is_file, this does not raise for too long a text.
    return sorted(path for path in found if path.is_relative_to(home.path) and is_file(path))


@contextlib.contextmanager
def writing(file: Path, home: Home) -> Iterator[Path]:
    """Yields where to put the rows. The backup appears whole or not at all, and is private."""
    with tempfile.TemporaryDirectory(prefix=".nodeglass-", dir=file.parent) as folder:
        rows, draft = Path(folder, ROWS), Path(folder, "draft")
        yield rows
        with contextlib.closing(sqlite3.connect(rows)) as database, database:
            database.execute("CREATE TABLE origin AS SELECT ? AS home", [os.fsencode(home.path)])
        draft.touch(0o600)
        with tarfile.open(draft, "w:gz", compresslevel=3, dereference=True) as archive:
            for path in _files_of(home):
                archive.add(path, f"{HOME}/{path.relative_to(home.path)}")
            archive.add(rows, ROWS)
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(file)


@contextlib.contextmanager
def unpacked(file: Path, within: Path) -> Iterator[Path]:
    """Unpacks a backup into a temporary folder, and yields that once the checksum has passed."""
    with tempfile.TemporaryDirectory(prefix=".restoring-", dir=within) as name:
        folder = Path(name)
        try:
            with tarfile.open(file, "r:gz") as archive:
                for member in archive:
                    _unpack(archive, member, folder)
                while archive.fileobj.read(1 << 20):  # gzip checks itself at its end
                    pass
        except (tarfile.TarError, zlib.error, EOFError, OSError) as error:
            if isinstance(error, OSError) and error.errno:
                raise
            raise CommandError(f"{file} is damaged, or is no backup: {error}.") from error
        if not (folder / ROWS).exists():
            raise CommandError(f"{file} is no backup of Nodeglass: it holds no {ROWS}.")
        yield folder


def _unpack(archive: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    parts = PurePosixPath(member.name).parts
    if member.isdir():
        return
    is_ours = parts == (ROWS,) or (len(parts) > 1 and parts[0] == HOME and ".." not in parts)
    if not is_ours or not member.isfile() or not (source := archive.extractfile(member)):
        raise tarfile.TarError(f"it holds {member.name[:80]!r}")
    path = folder.joinpath(*parts)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600 | member.mode & 0o100)
    with path.open("wb") as target:
        shutil.copyfileobj(source, target)


def origin(folder: Path) -> Path | None:
    """Returns the home that an unpacked backup was made of, or None for one from 0.1.0."""
    with contextlib.closing(sqlite3.connect(folder / ROWS)) as rows:
        try:
            return Path(os.fsdecode(rows.execute("SELECT home FROM origin").fetchone()[0]))
        except sqlite3.Error:
            return None
