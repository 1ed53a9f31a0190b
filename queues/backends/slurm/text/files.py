"""This module reads and searches a file, in memory that does not depend on the file's size.

Only `stat` and `tail` touch the file, so they are all that a sudo rule has to allow for logs.
"""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from queues.backends.slurm.text.runner import Runner
from queues.scheduler.backend import BackendError
from queues.scheduler.files import MAX_MATCHES, FileChunk, Match, SearchResult
from queues.scheduler.transports import Reply

SEARCH_BYTES = 32 << 20  # at once, which is also the most that grep must hold for one line
_OVERLAP_BYTES = 1024  # for a text that lies across the end
_SMALL_BYTES = 2 << 20  # a longer piece gets the time of a whole command

# A pipe or a device could block, or give its data to us instead of its reader.
_OPEN = """path=$1 most=$2 start=$3 options=$4; shift 4
about=$("$@" stat -L -c %s:%F -- "$path") || exit 1
case $about in *:regular*) ;; *) echo "It is not a regular file." >&2; exit 1 ;; esac
size=${about%%:*}
"""
_READ = """test "$start" -ge 0 && test "$start" -lt "$size" ||
    start=$((size > most ? size - most : 0))
echo "$size $start"
"$@" tail -c +$((start + 1)) -- "$path" | head -c "$most"
"""
# A progress bar's states count as lines. awk prints where the text is, and what stands around it.
_SEARCH = r"""echo "$size 0"; TEXTS=$(cat); export TEXTS
{ "$@" tail -c +$((start + 1)) -- "$path"; echo "tail ended with $?" >&2; } | head -c "$most" |
tr '\r\000' '\n\n' | grep $options -e "$TEXTS" | awk '
BEGIN { count = split(tolower(ENVIRON["TEXTS"]), texts, "\n") } {
    colon = index($0, ":"); line = substr($0, colon + 1); lower = tolower(line); at = 0
    for (n = 1; n <= count && !at; n++) at = index(lower, texts[n])
    if (at) at--
    printf "%.0f %s\n", substr($0, 1, colon - 1) + at, substr(line, at > 150 ? at - 150 : 1, 500)
}'
"""


def read(runner: Runner, path: str, max_bytes: int, start: int | None) -> FileChunk | None:
    arguments = path, str(max_bytes), str(-1 if start is None else start), "", *runner.prefix
    timeout_s = runner.timeout_s if max_bytes > _SMALL_BYTES else runner.file_timeout_s
    return parse(runner.on_files(_OPEN + _READ, arguments, timeout_s=timeout_s), max_bytes)


def parse(reply: Reply, max_bytes: int) -> FileChunk | None:
    said = reply.stderr.strip()
    if reply.status and said.endswith(("No such file or directory", "Not a directory")):
        return None
    size, start, data = _split(reply)
    if len(data) < min(max_bytes, size - start):  # the pipe hides the status of tail
        raise BackendError(said[-300:] or "Reading it was cut short.")
    return FileChunk(data=data, start=start, size_bytes=max(size, start + len(data)))


def _split(reply: Reply) -> tuple[int, int, bytes]:
    """Returns the file's size, where the reading started, and the rest of the answer."""
    if reply.status:
        raise BackendError(reply.stderr.strip()[-300:] or f"exit status {reply.status}")
    head, _, data = bytes(reply.output).partition(b"\n")
    found = re.fullmatch(b"([0-9]{1,18}) ([0-9]{1,18})", head)
    if not found or int(found[2]) > int(found[1]):
        raise BackendError(f"The file's size was given as {head[:40].decode(errors='replace')!r}.")
    return int(found[1]), int(found[2]), data


def modified_at(runner: Runner, path: str) -> datetime | None:
    reply = runner.on_files('"$@"; exit', [*runner.prefix, "stat", "-L", "-c", "%Y", "--", path])
    is_told = re.fullmatch(r"[0-9]{1,11}\n", reply.stdout)
    return datetime.fromtimestamp(int(reply.stdout), UTC) if is_told else None


def search(
    runner: Runner, path: str, texts: Sequence[str], start: int, ignore_case: bool
) -> SearchResult:
    options = f"-abF{'i' * ignore_case} -m {MAX_MATCHES}"
    arguments = path, str(SEARCH_BYTES + _OVERLAP_BYTES), str(start), options, *runner.prefix
    reply = runner.on_files(_OPEN + _SEARCH, arguments, stdin="\n".join(texts))
    size, _, lines = _split(reply)
    # 141 is SIGPIPE, with which tail ends when enough has been read.
    is_read = re.search("^tail ended with (0|141)$", reply.stderr, re.MULTILINE)
    if not is_read or re.search("^(head|tr|grep|awk|sh):", reply.stderr, re.MULTILINE):
        raise BackendError(reply.stderr.strip().partition("\n")[0][-300:])
    found = re.findall("^([0-9]{1,18}) (.*)", lines.decode(errors="replace"), re.MULTILINE)
    matches = [Match(start + int(at), text) for at, text in found if int(at) < SEARCH_BYTES]
    end = matches[-1].offset + 1 if len(matches) == MAX_MATCHES else start + SEARCH_BYTES
    return SearchResult(matches=matches, end=min(end, size), size_bytes=size)
