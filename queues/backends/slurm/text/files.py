"""This module reads part of a file, at a cost that does not depend on the file's size.

Only `stat` and `tail` touch the file, so they are all that a sudo rule has to allow.
"""

import re
from collections.abc import Sequence

from queues.scheduler.backend import BackendError
from queues.scheduler.records import FileChunk
from queues.scheduler.transports import Reply

# A pipe or a device could block, or give its data to us instead of its reader.
_SCRIPT = """path=$1 most=$2 start=$3; shift 3
about=$("$@" stat -L -c %s:%F -- "$path") || exit 1
case $about in *:regular*) ;; *) echo "It is not a regular file." >&2; exit 1 ;; esac
size=${about%%:*}
test "$start" -ge 0 && test "$start" -lt "$size" || start=$((size > most ? size - most : 0))
echo "$size $start"
"$@" tail -c +$((start + 1)) -- "$path" | head -c "$most"
"""


def command(path: str, max_bytes: int, start: int | None, prefix: Sequence[str]) -> list[str]:
    arguments = (path, str(max_bytes), str(-1 if start is None else start))
    return ["sh", "-c", _SCRIPT, "sh", *arguments, *prefix]


def parse(reply: Reply, max_bytes: int) -> FileChunk | None:
    said = reply.stderr.strip()
    if reply.status and said.endswith(("No such file or directory", "Not a directory")):
        return None
    if reply.status:
        raise BackendError(said[-300:] or f"exit status {reply.status}")
    head, _, text = reply.stdout.partition("\n")
    found = re.fullmatch("([0-9]{1,18}) ([0-9]{1,18})", head)
    if not found or int(found[2]) > int(found[1]):
        raise BackendError(f"The file's size was given as {head[:40]!r}.")
    size, start = map(int, found.groups())
    if len(text.encode()) < min(max_bytes, size - start):  # the pipe hides the status of tail
        raise BackendError(said[-300:] or "Reading it was cut short.")
    return FileChunk(text=text, start=start, size_bytes=size)
