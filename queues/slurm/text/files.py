"""A piece of a file, read by whoever the commands run as. Its cost does not depend on the size."""

from queues.slurm.backend import BackendError
from queues.slurm.records import FilePiece
from queues.slurm.transports import Reply

# A pipe or a device could block, or give its data to us instead of its reader.
_SCRIPT = """test -e "$1" || exit 0
test -f "$1" || { echo "it is not a regular file" >&2; exit 1; }
test -r "$1" || { echo "you may not read it" >&2; exit 1; }
size=$(wc -c < "$1") || exit 1
start=$3
test "$start" -ge 0 && test "$start" -lt $size || start=$((size > $2 ? size - $2 : 0))
echo $size $start
tail -c +$((start + 1)) < "$1" | head -c "$2"
"""


def command(path: str, max_bytes: int, start: int | None) -> list[str]:
    return ["sh", "-c", _SCRIPT, "sh", path, str(max_bytes), str(-1 if start is None else start)]


def parse(reply: Reply) -> FilePiece | None:
    if reply.status:
        raise BackendError(reply.stderr.strip()[-300:] or f"exit status {reply.status}")
    if not reply.stdout:
        return None
    head, _, text = reply.stdout.partition("\n")
    size, start = map(int, head.split())
    return FilePiece(text=text, start=start, size_bytes=size)
