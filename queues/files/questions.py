"""A page puts these questions about files, and a worker answers them."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from msgspec import Struct

from queues.scheduler.backend import Backend, BackendError
from queues.scheduler.files import (
    MAX_ENTRIES,
    MAX_MATCHES,
    FileChunk,
    FolderEntry,
    Match,
    PathRecord,
    SearchResult,
)

Answer = TypeVar("Answer")

PIECE_BYTES = 64 << 10
MAX_EDITED_BYTES = 256 << 10
ENTRIES_PER_PAGE = 200
MAX_SORTED_BY_TIME = 2000  # each of them costs the file system a look
_SEARCH_S = 4  # after which the page shows how far the search has come


class Question(Struct, Generic[Answer], frozen=True):
    """A question is stored as its fields, and its answer as the type that `answer` returns."""

    is_followed_at_once: ClassVar[bool] = False  # by another, so that its worker should stay

    def answer(self, backend: Backend) -> Answer:
        raise NotImplementedError


@dataclass(frozen=True)
class Piece:
    path: str
    chunk: FileChunk | None  # None: there is no such file


class ReadPiece(Question[Piece], frozen=True):
    """This question reads part of the first of these files that exists."""

    paths: Sequence[str]
    start: int | None = None
    size_bytes: int = PIECE_BYTES

    def answer(self, backend: Backend) -> Piece:
        for path in self.paths:
            if chunk := backend.read_file(path, self.size_bytes, self.start):
                return Piece(path, chunk)
        return Piece(self.paths[0], None)


class DownloadPiece(ReadPiece, frozen=True):
    is_followed_at_once = True

    download: str = ""  # no two downloads share a piece


@dataclass(frozen=True)
class Folder:
    entries: Sequence[FolderEntry]  # of one page
    count: int
    is_whole: bool
    is_by_time: bool


@dataclass(frozen=True)
class Opened:
    about: PathRecord
    chunk: FileChunk | None = None
    folder: Folder | None = None


class Open(Question[Opened], frozen=True):
    """This question reads part of a file or a page of a folder, whichever the path names."""

    path: str
    start: int | None = 0
    size_bytes: int = PIECE_BYTES
    containing: str = ""
    page: int = 1
    by_time: bool = False

    def answer(self, backend: Backend) -> Opened:
        (about,) = backend.inspect_paths([self.path])
        if about.type == "file":
            chunk = backend.read_file(self.path, self.size_bytes, self.start)
            return Opened(about, chunk) if chunk else Opened(PathRecord(type="missing"))
        return Opened(about, folder=self._folder(backend) if about.type == "folder" else None)

    def _folder(self, backend: Backend) -> Folder:
        entries = sorted(backend.list_folder(self.path, self.containing), key=_by_name)
        page = slice((self.page - 1) * ENTRIES_PER_PAGE, self.page * ENTRIES_PER_PAGE)
        by_time = self.by_time and len(entries) <= MAX_SORTED_BY_TIME
        shown = entries if by_time else entries[page]
        with contextlib.suppress(BackendError):  # names alone are better than nothing
            if shown:
                names = [one.name for one in shown]
                known = {one.name: one for one in backend.describe_entries(self.path, names)}
                shown = sorted((known.get(one.name, one) for one in shown), key=_by_name)
        if by_time:
            shown = sorted(shown, key=_latest_first)[page]
        return Folder(shown, len(entries), len(entries) < MAX_ENTRIES, by_time)


def _by_name(entry: FolderEntry) -> tuple[bool, bool, bytes]:
    return entry.name.startswith(b"."), entry.type != "folder", entry.name.lower()


def _latest_first(entry: FolderEntry) -> float:
    return -entry.modified_at.timestamp() if entry.modified_at else 0


class Inspect(Question[Sequence[PathRecord]], frozen=True):
    paths: Sequence[str]

    def answer(self, backend: Backend) -> Sequence[PathRecord]:
        return backend.inspect_paths(self.paths)


class Search(Question[SearchResult], frozen=True):
    """This question searches a file until it ends, time is up or there are enough matches."""

    path: str
    text: str
    start: int = 0

    def answer(self, backend: Backend) -> SearchResult:
        """The cluster ignores the case of ASCII letters alone, so others go in each usual case."""
        text = self.text
        cases = (
            () if text.isascii() else (text.lower(), text.upper(), text.title(), text.capitalize())
        )
        texts = [*dict.fromkeys((text, *cases))]
        deadline, matches, start = time.monotonic() + _SEARCH_S, list[Match](), self.start
        while True:
            found = backend.search_file(self.path, texts, start, ignore_case=True)
            matches += found.matches
            start, is_enough = found.end, len(matches) >= MAX_MATCHES
            if start >= found.size_bytes or is_enough or time.monotonic() > deadline:
                return SearchResult(matches=matches, end=start, size_bytes=found.size_bytes)


class Save(Question[bool], frozen=True):
    """This replaces a file's content, and answers False if the file has changed meanwhile."""

    path: str
    data: bytes
    sha256: str
    key: str  # of the form, so that posting it twice saves once

    def answer(self, backend: Backend) -> bool:
        return backend.replace_file(self.path, self.data, self.sha256)
