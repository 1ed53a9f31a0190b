"""A backend reads and changes a cluster's files through this protocol, with these records."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

# A link counts as what it leads to. "other" is a pipe, a socket or a device.
FileType = Literal["file", "folder", "other", "missing"]

MAX_ENTRIES = 200_000  # of one folder
MAX_MATCHES = 100  # of one search


@dataclass(frozen=True, slots=True, kw_only=True)
class FileChunk:
    data: bytes
    start: int  # in bytes
    size_bytes: int  # of the whole file

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")

    @property
    def end(self) -> int:
        return self.start + len(self.data)


@dataclass(frozen=True, slots=True, kw_only=True)
class PathRecord:
    type: FileType
    is_writable: bool = False  # for a missing path, whether it could be made
    error: str = ""  # why it is missing, if that is not simply because nothing has its name


@dataclass(frozen=True, slots=True, kw_only=True)
class FolderEntry:
    name: bytes  # which need not be UTF-8
    type: FileType
    size_bytes: int | None = None
    modified_at: datetime | None = None
    link_target: str = ""


@dataclass(frozen=True, slots=True)
class Match:
    offset: int  # in bytes
    text: str  # its line, cut short around it


@dataclass(frozen=True, slots=True, kw_only=True)
class SearchResult:
    matches: Sequence[Match]
    end: int  # where the search would go on
    size_bytes: int


class FileSystem(Protocol):
    """Paths are absolute. A failed call raises BackendError, also if the file system hangs."""

    def read_file(self, path: str, max_bytes: int, start: int | None = None) -> FileChunk | None:
        """Returns part of a file, or None if it is missing.

        It is the file's end if `start` is None, or lies beyond that end.
        """

    def modified_at(self, path: str) -> datetime | None:
        """Returns when a file was last written, or None if that cannot be told."""

    def search_file(
        self, path: str, texts: Sequence[str], start: int, *, ignore_case: bool = False
    ) -> SearchResult:
        """Finds lines that hold any of these texts, in as much of a file as is quick to search."""

    def inspect_paths(self, paths: Sequence[str]) -> Sequence[PathRecord]: ...

    def list_folder(self, path: str, containing: str = "") -> Sequence[FolderEntry]:
        """Returns up to MAX_ENTRIES in any order, with only a name and a type. Links are files."""

    def describe_entries(self, path: str, names: Sequence[bytes]) -> Sequence[FolderEntry]:
        """Returns the details of these entries of a folder, except any that no longer exist."""

    def replace_file(self, path: str, data: bytes, sha256: str) -> bool:
        """Replaces a file's content, or returns False if that no longer has this digest."""
