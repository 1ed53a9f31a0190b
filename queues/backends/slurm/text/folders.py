"""This module looks at paths, lists folders and replaces files, in a shell of the user's."""

import base64
import re
from collections.abc import Sequence
from datetime import UTC, datetime

from queues.backends.slurm.text.runner import Runner
from queues.scheduler.backend import BackendError
from queues.scheduler.files import MAX_ENTRIES, FileType, FolderEntry, PathRecord

_DESCRIBE_S = 3  # An entry may be the mount point of a file system that hangs.
_CHANGED = 3  # an exit status
_TYPES: dict[bytes, FileType] = {b"f": "file", b"d": "folder"}
_TYPES |= dict.fromkeys((b"N", b"L", b"?"), "missing")  # a link that leads nowhere

_INSPECT = r"""for path; do
    above=$path; while test -n "$above" && ! test -e "$above"; do above=${above%/*}; done
    test "$above" = "$path" || above=$above/.
    test -w "$above" && writable=yes || writable=
    test -L "$path" && link=yes || link=
    printf '%s\0' "$writable" "$link" "$(stat -L -c %F -- "$path" 2>&1)"
done"""
# The type comes with the name, so no entry is looked at.
_LIST = rf"""cd -- "$1" && ls -d . >/dev/null && test -r . || {{ ls -- "$1/" >/dev/null; exit 1; }}
find . -mindepth 1 -maxdepth 1 -iname "$2" -printf '%y%f\0' | head -z -n {MAX_ENTRIES}"""
_DESCRIBE = r"""cd -- "$1" || exit 1
base64 -d | xargs -0 sh -c 'find "$@" -maxdepth 0 -printf "%f\0%Y\0%s\0%T@\0%l\0"' sh; true"""
# A rename is safe from a full disk, and a running script keeps its old text. The file is written
# in place only if a rename would cut its other hard links or change its owner.
_REPLACE = rf"""path=$(readlink -e -- "$1" && echo .) && path=${{path%??}} && test -f "$path" ||
    exit {_CHANGED}
test -w "$path" || {{ echo "You may not write to this file." >&2; exit 1; }}
beside=yes
new=$(mktemp -- "${{path%/*}}/.nodeglass.XXXXXX" 2>/dev/null) || {{
    test -w "${{path%/*}}/" && {{ echo "Its folder takes no new file. Is it full?" >&2; exit 1; }}
    beside=; new=$(mktemp) || exit 1
}}
trap 'rm -f -- "$new"' EXIT
base64 -d >"$new" && test "$(wc -c <"$new")" -eq "$3" ||
    {{ echo "It could not be written, and is as it was. Is the disk or quota full?" >&2; exit 1; }}
test "$(sha256sum <"$path")" = "$2  -" || exit {_CHANGED}
if test -n "$beside" && test -O "$path" && test "$(stat -c %h -- "$path")" = 1 &&
    cp --attributes-only --preserve=mode,ownership -- "$path" "$new" 2>/dev/null
then mv -f -- "$new" "$path"
else cat -- "$new" >"$path"
fi"""


def inspect(runner: Runner, paths: Sequence[str]) -> list[PathRecord]:
    fields = runner.in_shell(_INSPECT, paths).stdout.split("\0")[:-1]
    if len(fields) != 3 * len(paths):
        raise BackendError("The answer of `stat` made no sense.")
    return [_path(*fields[at : at + 3]) for at in range(0, len(fields), 3)]


def _path(writable: str, link: str, about: str) -> PathRecord:
    if not about.startswith("stat:"):
        is_file = about.startswith("regular")
        kind: FileType = "file" if is_file else "folder" if about == "directory" else "other"
        return PathRecord(type=kind, is_writable=bool(writable))
    error = f"{about.rpartition(': ')[2]}."
    if error == "No such file or directory.":
        error = "It is a symbolic link to something that does not exist." if link else ""
    return PathRecord(type="missing", is_writable=bool(writable and not error), error=error)


def listing(runner: Runner, path: str, containing: str) -> list[FolderEntry]:
    pattern = re.sub(r"[][*?\\]", r"\\\g<0>", containing)
    entries = bytes(runner.in_shell(_LIST, [path, f"*{pattern}*"]).output).split(b"\0")[:-1]
    return [
        FolderEntry(name=one[1:], type="folder" if one[:1] == b"d" else "file") for one in entries
    ]


def describe(runner: Runner, path: str, names: Sequence[bytes]) -> list[FolderEntry]:
    listed = base64.encodebytes(b"".join(b"./%s\0" % name for name in names)).decode()
    reply = runner.in_shell(_DESCRIBE, [path], stdin=listed, timeout_s=_DESCRIBE_S)
    fields = iter(bytes(reply.output).split(b"\0"))
    return [
        FolderEntry(
            name=name,
            type=_TYPES.get(kind, "other"),
            size_bytes=int(size) if kind == b"f" and not target else None,
            modified_at=datetime.fromtimestamp(min(max(float(at), 0), 2**33), UTC),
            link_target=target.decode(errors="replace"),
        )
        for name, kind, size, at, target in zip(*[fields] * 5, strict=False)
    ]


def replace(runner: Runner, path: str, data: bytes, sha256: str) -> bool:
    arguments, packed = [path, sha256, str(len(data))], base64.encodebytes(data).decode()
    return not runner.in_shell(_REPLACE, arguments, stdin=packed, allowed=_CHANGED).status
