"""An uploaded working directory: loose files, or one zip or tar archive."""

import bz2
import codecs
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Any

from queues import texts
from queues.slurm.records import StagedFile

MAX_BYTES = 20 << 20  # unpacked
MAX_FILES = 2000

_TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
    *(OSError, EOFError, RuntimeError, UnicodeError),
)
_TOO_LARGE = f"That is more than {MAX_BYTES >> 20} MiB unpacked. Keep data on the cluster."

Entry = tuple[str, Any, int]  # its name, what opens it (None for a folder), and its mode


def read(uploads: Sequence[tuple[str, bytes]]) -> list[StagedFile]:
    """An archive that holds one folder gives what is in that folder."""
    name, data = uploads[0]
    if len(uploads) > 1 or not name.lower().endswith((".zip", *_TARS)):
        return _gather((name, partial(io.BytesIO, data), 0) for name, data in uploads)
    try:
        files = _gather(_zip(data) if name.lower().endswith(".zip") else _tar(data))
    except _DAMAGE as error:
        raise ValueError(f"{name} is damaged, encrypted or not an archive: {error}") from error
    if not files:
        raise ValueError(f"{name} holds no file.")
    top = files[0].path.partition("/")[0] + "/"
    if all(file.path.startswith(top) for file in files):
        return [StagedFile(f.path.removeprefix(top), f.data, f.is_program) for f in files]
    return files


def pack(files: Sequence[StagedFile]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for file in files:
            entry = zipfile.ZipInfo(file.path)
            entry.external_attr = (0o100755 if file.is_program else 0o100644) << 16
            archive.writestr(entry, file.data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def unpack(packed: bytes) -> list[StagedFile]:
    return _gather(_zip(packed))


def _zip(data: bytes) -> Iterator[Entry]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for entry in archive.infolist():
            mode, name = entry.external_attr >> 16, entry.filename.replace("\\", "/")
            if mode & 0o170000 == 0o120000:
                raise _link(name)
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                # The others are unpacked without a bound, however little is asked for.
                raise ValueError(f"{name[:80]} is packed in an unusual way. Use a plain zip.")
            yield name, None if name.endswith("/") else partial(archive.open, entry), mode


def _tar(data: bytes) -> Iterator[Entry]:
    with tarfile.open(fileobj=io.BytesIO(_uncompressed(data)), mode="r:") as archive:
        for entry in archive:
            if not (entry.isfile() or entry.isdir()):
                raise _link(entry.name)
            opener = partial(archive.extractfile, entry) if entry.isfile() else None
            yield entry.name, opener, entry.mode


def _uncompressed(data: bytes) -> bytes:
    """Ahead of tarfile, which would read a header of any length."""
    most = MAX_BYTES + 3072 * MAX_FILES
    for magic, module in ((b"\x1f\x8b", gzip), (b"BZh", bz2), (b"\xfd7zXZ", lzma)):
        if data.startswith(magic):
            with module.open(io.BytesIO(data)) as stream:
                data = stream.read(most + 1)
            break
    if len(data) > most:
        raise ValueError(_TOO_LARGE)
    return data


def _link(name: str) -> ValueError:
    return ValueError(f"{name[:80]} is a link or a device. Pack plain files alone.")


def _gather(entries: Iterator[Entry]) -> list[StagedFile]:
    files: dict[str, StagedFile] = {}
    room = MAX_BYTES
    for count, (name, opener, mode) in enumerate(entries):
        path = PurePosixPath(name)
        if len(files) == MAX_FILES or count == 5 * MAX_FILES:
            raise ValueError(f"That is more than {MAX_FILES:,} files.")
        if opener is None or "__MACOSX" in path.parts or path.name.startswith(("._", ".DS_S")):
            continue
        if path.is_absolute() or ".." in path.parts or not path.parts:
            raise ValueError(f"{name[:80]!r} would lie outside the run's directory.")
        if not name.isprintable() or len(name) > 1000:
            raise ValueError(f"The name {name[:80]!r} is too long, or has invisible characters.")
        stream: IO[bytes] = opener()
        data = stream.read(room + 1)
        if (room := room - len(data)) < 0:
            raise ValueError(_TOO_LARGE)
        is_script = data.removeprefix(codecs.BOM_UTF8).startswith(b"#!")
        if is_script or path.suffix == ".sh":
            data = _for_unix(data)
        files[str(path)] = StagedFile(str(path), data, is_script or bool(mode & 0o100))
    return list(files.values())


def _for_unix(script: bytes) -> bytes:
    """The shell cannot run one that was saved on Windows."""
    try:
        return texts.decode(script).encode()
    except UnicodeError:  # it carries binary data
        return script
