"""This module names the files that we write, and signs them to tell them from those of others."""

import hashlib
import re
from dataclasses import dataclass, field

import msgspec

SLURM_CONF = "/etc/slurm/slurm.conf"
LOCAL_CONF = "/etc/slurm/slurm.local.conf"
GRES_CONF = "/etc/slurm/gres.conf"
CGROUP_CONF = "/etc/slurm/cgroup.conf"
DBD_CONF = "/etc/slurm/slurmdbd.conf"
PYXIS_CONF = "/etc/slurm/plugstack.conf.d/pyxis.conf"
ENROOT_CONF = "/etc/enroot/enroot.conf.d/nodeglass.conf"
CONTROLLER_UNIT = "/etc/systemd/system/slurmctld.service.d/nodeglass.conf"
RECORD = "/etc/slurm/nodeglass.json"
MUNGE_KEY = "/etc/munge/munge.key"
HOSTS = "/etc/hosts"
READ = (
    *(SLURM_CONF, LOCAL_CONF, GRES_CONF, CGROUP_CONF, DBD_CONF, PYXIS_CONF, ENROOT_CONF),
    *(CONTROLLER_UNIT, RECORD, MUNGE_KEY, HOSTS),
)

_HEADER = "# Written by `nodeglass provision`, which stops if this file is edited. Checksum: "


@dataclass(frozen=True, slots=True)
class File:
    data: bytes = field(repr=False)
    owner: str = "root"
    mode: str = "644"

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")

    @property
    def is_secret(self) -> bool:
        return self.mode.endswith("00")

    @property
    def was_ours(self) -> bool:
        return _HEADER in self.text

    @property
    def is_ours(self) -> bool:
        return self.data == signed(body(self.text)).data


class Record(msgspec.Struct, frozen=True):
    """Each host keeps this record of its cluster in RECORD, so that this machine need not.

    A record without nodes only says that what is installed from now on is ours.
    """

    name: str
    controller: str
    nodes: dict[str, str] = {}  # addresses by name
    accounting: bool = False
    containers: bool = False

    @property
    def file(self) -> File:
        return File(msgspec.json.format(msgspec.json.encode(self)) + b"\n")


def signed(text: str, owner: str = "root", mode: str = "644") -> File:
    checksum = hashlib.sha256(text.encode()).hexdigest()[:16]
    return File(f"{_HEADER}{checksum}\n{text}".encode(), owner, mode)


def body(text: str) -> str:
    return re.sub(rf"\A{re.escape(_HEADER)}\w+\n", "", text)
