"""Only `tar` copies files into a job's directory, so a sudo rule need allow no more."""

import base64
import io
import tarfile
import time
from collections.abc import Sequence

from queues.scheduler.submissions import StagedFile

_SCRIPT = 'folder=$1; shift; base64 -d | "$@" tar -x -m -f - -C "$folder"'


def command(directory: str, prefix: Sequence[str]) -> list[str]:
    return ["sh", "-c", _SCRIPT, "sh", directory, *prefix]


def packed(files: Sequence[StagedFile]) -> str:
    """Returns a tar archive in base64, since a transport carries only text."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for file in files:
            entry = tarfile.TarInfo(file.path)
            entry.size, entry.mtime = len(file.data), int(time.time())
            entry.mode = 0o755 if file.is_program else 0o644
            archive.addfile(entry, io.BytesIO(file.data))
    return base64.encodebytes(buffer.getvalue()).decode()
