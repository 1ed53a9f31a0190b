"""This module unpacks an uploaded working directory: loose files, or one zip or tar archive."""

import codecs
import io
import itertools
import struct
import tarfile
import time
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from launcher.core import compression
from queues import text_files
from queues.scheduler.submissions import StagedFile

MAX_BYTES = 20 << 20  # unpacked
MAX_FILES = 2000
MAX_ENTRIES = 5 * MAX_FILES  # with folders, and what macOS adds
MAX_HEADER_BYTES = 16 << 10
MAX_S = 5

_TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_EXTENSIONS = (b"x", b"X", b"g", b"L", b"K")  # tar's headers for long names and attributes
_READ_ERRORS = (
    *(tarfile.TarError, zipfile.BadZipFile, struct.error, *compression.READ_ERRORS),
    *(RuntimeError, ValueError, OverflowError, LookupError),
)
_LINK = "{:.80} is a link or a device. Pack plain files alone."
_TOO_MANY = f"That is more than {MAX_FILES:,} files."
_TOO_LARGE = f"That is more than {MAX_BYTES >> 20} MiB unpacked. Keep data on the cluster."

Entry = tuple[str, Any, int]  # its name, what opens it (None for a folder), and its mode


class _Rejected(ValueError):
    """The upload breaks a rule of ours, as opposed to being damaged."""


def read(uploads: Sequence[tuple[str, bytes]]) -> list[StagedFile]:
    """Returns the uploaded files. An archive that holds one folder gives that folder's contents."""
    name, data = uploads[0]
    if len(uploads) > 1 or not name.lower().endswith((".zip", *_TARS)):
        return _gather((name, partial(io.BytesIO, data), 0) for name, data in uploads)
    try:
        files = _gather(_zip(data) if name.lower().endswith(".zip") else _tar(data))
    except _Rejected:
        raise
    except _READ_ERRORS as error:
        raise ValueError(f"{name} is damaged, encrypted or not an archive: {error}") from error
    if not files:
        raise ValueError(f"{name} holds no file.")
    top = files[0].path.partition("/")[0] + "/"
    if all(file.path.startswith(top) for file in files):
        return [replace(file, path=file.path.removeprefix(top)) for file in files]
    return files


def pack(files: Sequence[StagedFile]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for file in files:
            entry = zipfile.ZipInfo(file.path)
            entry.external_attr = (0o100755 if file.is_program else 0o100644) << 16
            archive.writestr(entry, file.data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def pack_folder(folder: Path) -> bytes:
    """Returns a zip that holds this one folder, without git's files."""

    def entries() -> Iterator[Entry]:
        for path in folder.rglob("*"):
            name = path.relative_to(folder)
            if path.is_file() and ".git" not in name.parts:
                with path.open("rb") as stream:
                    yield str(name), lambda: stream, path.stat().st_mode

    files = sorted(_gather(entries()), key=lambda file: file.path)
    return pack([replace(file, path=f"top/{file.path}") for file in files])


def unpack(packed: bytes) -> list[StagedFile]:
    return _gather(_zip(packed))


def _zip(data: bytes) -> Iterator[Entry]:
    # zipfile lists every entry before it gives the first.
    if data.count(b"PK\1\2") > 5 * MAX_ENTRIES:
        raise _Rejected(_TOO_MANY)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for entry in archive.infolist():
            mode, name = entry.external_attr >> 16, entry.filename.replace("\\", "/")
            if mode & 0o170000 == 0o120000:
                raise _Rejected(_LINK.format(name))
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                # The others are unpacked without a bound, however little is asked for.
                raise _Rejected(f"{name[:80]} is packed in an unusual way. Use a plain zip.")
            yield name, None if name.endswith("/") else partial(archive.open, entry), mode


def _tar(data: bytes) -> Iterator[Entry]:
    deadline = time.thread_time() + MAX_S

    class Header(tarfile.TarInfo):
        def _proc_member(self, archive: tarfile.TarFile) -> Any:
            """Bounds each header, which tarfile before 3.11.10 reads in quadratic time."""
            if self.size < 0 or (self.type in _EXTENSIONS and self.size > MAX_HEADER_BYTES):
                raise OverflowError(f"a header's size is {self.size:,}")
            _check_deadline(deadline)
            return super()._proc_member(archive)  # type: ignore[misc]

    plain = io.BytesIO(_uncompressed(data, deadline))
    with tarfile.open(fileobj=plain, mode="r:", tarinfo=Header) as archive:
        for entry in archive:
            if not (entry.isfile() or entry.isdir()):
                raise _Rejected(_LINK.format(entry.name))
            opener = partial(archive.extractfile, entry) if entry.isfile() else None
            yield entry.name, opener, entry.mode


def _check_deadline(deadline: float) -> None:
    if time.thread_time() > deadline:
        raise _Rejected(f"It takes more than {MAX_S} s to unpack. Pack it again, as a zip.")


def _uncompressed(data: bytes, deadline: float) -> bytes:
    """Decompresses ahead of tarfile, which would read a header of any length.

    The deadline is checked on the input, since a million empty streams unpack slowly to nothing.
    """
    most = MAX_BYTES + 3072 * MAX_FILES
    packed = compression.CheckedReader(io.BytesIO(data), lambda _: _check_deadline(deadline))
    with compression.decompressed(packed) as stream:
        data = stream.read(most + 1)
    if len(data) > most:
        raise _Rejected(_TOO_LARGE)
    return data


def _gather(entries: Iterator[Entry]) -> list[StagedFile]:
    files: dict[str, StagedFile] = {}
    room = MAX_BYTES
    for count, (name, opener, mode) in enumerate(entries):
        path = PurePosixPath(name.replace("\\", "/"))
        if count == MAX_ENTRIES:
            raise _Rejected(_TOO_MANY)
        if opener is None or "__MACOSX" in path.parts or path.name.startswith(("._", ".DS_S")):
            continue
        if len(files) == MAX_FILES:
            raise _Rejected(_TOO_MANY)
        if path.is_absolute() or ".." in path.parts or not path.parts:
            raise _Rejected(f"{name[:80]!r} would lie outside the run's directory.")
        lengths = (len(part.encode()) for part in path.parts)
        if not name.isprintable() or len(name) > 1000 or max(lengths) > 255:
            raise _Rejected(f"The name {name[:80]!r} is too long, or has invisible characters.")
        data = opener().read(room + 1)
        if (room := room - len(data)) < 0:
            raise _Rejected(_TOO_LARGE)
        is_script = data.removeprefix(codecs.BOM_UTF8).startswith(b"#!")
        if path.suffix == ".sh" and data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise _Rejected(f"The shell cannot run {name[:80]}. Save it as UTF-8.")
        if is_script or path.suffix == ".sh":
            data = _with_unix_newlines(data)
        files[str(path)] = StagedFile(str(path), data, is_script or bool(mode & 0o100))
    for one, following in itertools.pairwise(sorted(f"{path}/" for path in files)):
        if following.startswith(one):
            raise _Rejected(f"{one[:-1][:80]} is both a file and a folder. Rename one.")
    return list(files.values())


def _with_unix_newlines(script: bytes) -> bytes:
    """Converts a script that was saved on Windows, which the shell could not run."""
    try:
        return text_files.decode(script).encode()
    except UnicodeError:  # An installer script may carry binary data.
        return script
