"""Each host keeps a record of its cluster, so that this machine need not."""

import msgspec

from portal.provision.files import File


class Record(msgspec.Struct, frozen=True):
    """A record without nodes only says that what is installed from now on is ours."""

    name: str
    controller: str
    nodes: dict[str, str] = {}  # addresses by name
    accounting: bool = False
    containers: bool = False

    @property
    def file(self) -> File:
        return File(msgspec.json.format(msgspec.json.encode(self)) + b"\n")


def read(file: File) -> Record | None:
    try:
        return msgspec.json.decode(file.data, type=Record)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
