"""This module is the demo's file system: the viewer's home, with the simulated jobs' logs in it.

A log is never written to disk. It is made from its job when it is read, and goes when that does.
"""

import hashlib
import io
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from queues.backends.demo import logs, records, samples, site
from queues.backends.demo.logs import Log
from queues.backends.demo.paths import inside
from queues.backends.demo.store import Store
from queues.scheduler.backend import BackendError
from queues.scheduler.files import (
    MAX_ENTRIES,
    MAX_MATCHES,
    FileChunk,
    FileSystem,
    FileType,
    FolderEntry,
    Match,
    PathRecord,
    SearchResult,
)

_SEARCH_BYTES, _OVERLAP_BYTES = 8 << 20, 1024
_OF_OTHERS = b"This job is simulated, so it prints nothing.\n"


class Home(FileSystem):
    def __init__(self, store: Store, *, is_writable: bool) -> None:
        self._store, self._home, self._is_writable = store, store.directory / "home", is_writable
        self._outside = f"The demo has only files under {self._home}."

    def read_file(self, path: str, max_bytes: int, start: int | None = None) -> FileChunk | None:
        with _reporting(path), suppress(FileNotFoundError, NotADirectoryError):
            with self._open(path) as file:
                size = file.seek(0, os.SEEK_END)
                start = start if start is not None and start < size else max(0, size - max_bytes)
                file.seek(start)
                data = file.read(min(size - start, max_bytes))
            return FileChunk(data=data, start=start, size_bytes=size)
        return None

    def modified_at(self, path: str) -> datetime | None:
        place = inside(self._home, path)
        return self._entry(place, self._logs()).modified_at if place else None

    def search_file(
        self, path: str, texts: Sequence[str], start: int, *, ignore_case: bool = False
    ) -> SearchResult:
        with _reporting(path), self._open(path) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(min(start, size))
            data = file.read(_SEARCH_BYTES + _OVERLAP_BYTES)
        wanted = re.compile(b"|".join(re.escape(one.encode()) for one in texts), re.I * ignore_case)
        matches, end = list[Match](), start + _SEARCH_BYTES
        for line in re.finditer(rb"[^\r\n\0]+", data):
            if (found := wanted.search(line[0])) and line.start() + found.start() < _SEARCH_BYTES:
                text = line[0][max(0, found.start() - 150) :][:500].decode(errors="replace")
                matches.append(Match(start + line.start() + found.start(), text))
                if len(matches) == MAX_MATCHES:
                    end = start + line.end()
                    break
        return SearchResult(matches=matches, end=min(end, size), size_bytes=size)

    def inspect_paths(self, paths: Sequence[str]) -> Sequence[PathRecord]:
        known = self._logs()
        return [
            PathRecord(
                type=_type(place, known), is_writable=self._is_writable and place not in known
            )
            if (place := inside(self._home, path))
            else PathRecord(type="missing", error=self._outside)
            for path in paths
        ]

    def list_folder(self, path: str, containing: str = "") -> Sequence[FolderEntry]:
        folder, found = self._place(path), dict[str, bool]()
        for log in (one for one in self._logs() if folder in one.parents):
            name, *below = log.relative_to(folder).parts
            found[name] = bool(below)
        with _reporting(path):
            if folder.is_dir() or not found:
                with os.scandir(folder) as entries:
                    found |= {one.name: one.is_dir(follow_symlinks=False) for one in entries}
        return [
            FolderEntry(name=os.fsencode(name), type="folder" if is_folder else "file")
            for name, is_folder in found.items()
            if containing.lower() in name.lower()
        ][:MAX_ENTRIES]

    def describe_entries(self, path: str, names: Sequence[bytes]) -> Sequence[FolderEntry]:
        folder, known = self._place(path), self._logs()
        entries = (self._entry(folder / os.fsdecode(name), known) for name in names)
        return [entry for entry in entries if entry.type != "missing" or entry.link_target]

    def replace_file(self, path: str, data: bytes, sha256: str) -> bool:
        place = self._place(path)
        if not self._is_writable or place in self._logs():
            raise BackendError("You may not write to this file.")
        with self._store.present(), _reporting(path):  # the lock makes two saves take turns
            if not place.is_file() or hashlib.sha256(place.read_bytes()).hexdigest() != sha256:
                return False
            draft = self._store.directory / "saved.new"
            draft.write_bytes(data)
            shutil.copymode(place, draft)
            draft.replace(place)
        return True

    def _seed(self) -> None:
        """Writes the sample files once, and over nothing. Call it with the world locked."""
        self._home.mkdir(exist_ok=True)
        if not (mark := self._store.directory / "home-seeded").exists():
            for name, data in samples.files().items():
                if (place := inside(self._home, name)) and not place.exists():
                    place.parent.mkdir(parents=True, exist_ok=True)
                    place.write_bytes(data)
            mark.touch()

    def _logs(self) -> dict[Path, Log]:
        with self._store.present() as world:
            return logs.by_path(world, self._home, max(self._store.now(), world.now))

    def _place(self, path: str) -> Path:
        if not (place := inside(self._home, path)):
            raise BackendError(self._outside)
        return place

    def _open(self, path: str) -> BinaryIO:
        if path.startswith(records.SIMULATED_HOMES):
            return io.BytesIO(_OF_OTHERS)
        place = self._place(path)
        if log := self._logs().get(place):
            return io.BytesIO(log.data)
        if place.exists() and not place.is_file():  # a pipe would block
            raise BackendError("It is not a regular file.")
        return place.open("rb")

    def _entry(self, path: Path, known: dict[Path, Log]) -> FolderEntry:
        place, size, at, target = inside(self._home, path), None, None, ""
        kind = _type(place, known) if place else "missing"
        with suppress(OSError, ValueError):
            target = os.fsencode(path.readlink()).decode(errors="replace")
        if place and place in known:
            size, at = len(known[place].data), site.moment(known[place].written_at)
        elif place:
            with suppress(OSError):
                about = place.stat()
                size, at = about.st_size, site.moment(int(about.st_mtime))
        return FolderEntry(
            name=os.fsencode(path.name),
            type=kind,
            size_bytes=size if kind == "file" else None,
            modified_at=at,
            link_target=target,
        )


def _type(place: Path, known: dict[Path, Log]) -> FileType:
    if place.is_dir():
        return "folder"
    if place in known or place.is_file():
        return "file"
    if place.exists():
        return "other"
    return "folder" if any(place in log.parents for log in known) else "missing"


@contextmanager
def _reporting(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BackendError(f"The demo cannot use {path}: {error.strerror}.") from error
